"""The docs' page on the papers, generated from the recipes and their results."""

import math
from collections import Counter
from dataclasses import replace

import results
from claims import NOT_HELD, NOT_RUN, VERDICTS
from lab import DIRTY
from plan import HERE, LONGER, REFERENCES, column_of, run_of

MARKER = "<!-- experiments/run.py writes everything below this line. -->\n"
UNREAD = "run, not yet read"
AFTER_LONGER = f"After {LONGER} times the training"


def page(recipes, folder):
    """The generated part: every claim's verdict, then each experiment that has a result."""
    found = {
        name: result
        for name, recipe in recipes.items()
        if (result := results.read(folder / f"{name}.json", recipe))
    }
    lines = _claims(recipes, found)
    for name, result in found.items():
        lines += ["", f"## {recipes[name]['title']}", "", *_section(name, recipes[name], result)]
    if waiting := [f"`{name}`" for name in recipes if name not in found]:
        lines += ["", "## Recipes with no result yet", "", ", ".join(waiting) + "."]
    return "\n".join(lines) + "\n"


def publish(recipes, folder):
    path = HERE.parent / "docs" / "papers.md"
    path.write_text(path.read_text().partition(MARKER)[0] + MARKER + page(recipes, folder))


def _claims(recipes, found):
    rows, counts = [], Counter()
    for name, recipe in recipes.items():
        for claim in recipe.get("claims", []):
            verdict, partly, texts = _verdict(claim, recipe, found.get(name))
            counts[verdict, partly] += 1
            rows.append([claim["text"], f"`{name}`", *texts])
    kinds = [*VERDICTS, *[UNREAD] * ((UNREAD, False) in counts)]
    tally = [
        [f"All {len(rows)}", *(counts[kind, False] + counts[kind, True] for kind in kinds)],
        ["Of those, with some comparisons not run", *(counts[kind, True] or "" for kind in kinds)],
    ]
    header = ["Claim", "Experiment", "Verdict", "Weakest comparison", "Share of steps, of tasks"]
    return ["", "## Claims", "", *_table(["Claims", *kinds], tally), "", *_table(header, rows)]


def _verdict(claim, recipe, result):
    """The verdict, whether it lacks some comparisons, and its three cells of the table."""
    nothing = NOT_RUN, False, [NOT_RUN, "", ""]
    if result is None or _superseded(recipe, result):
        return nothing
    plan = results.plan_of(result)
    if "row" not in claim:
        # No comparison of cells settles it. Our reading stands for the set-up that it was made of.
        reading = claim.get("reading", {})
        if reading.get("setup") != plan.setup(recipe):
            reading = {"verdict": UNREAD, "note": f"set-up `{plan.setup(recipe)}`"}
        runs = [run_of(recipe, r, t) for r in recipe["rows"] for t in recipe.get("columns", ())]
        runs = runs or recipe["rows"].values()
        again = reading.get("longer")
        again = result.get("longer") and (
            f"{again['note']}, {again['verdict']}" if again else UNREAD
        )
        texts = _evidence(reading["verdict"], reading["note"], again, plan, runs)
        texts[1] *= recipe.get("kind") != "timing"
        return reading["verdict"], False, [reading["verdict"], *texts]

    judged = next(one for one in result["claims"] if one["text"] == claim["text"])
    if judged["verdict"] == NOT_RUN:
        return nothing
    counts = [f"{count} {kind}" for kind, count in judged["comparisons"].items() if count]
    verdict = judged["verdict"] + (f" ({', '.join(counts)})" if len(counts) > 1 else "")
    pair = judged["weakest"]
    evidence = f"{pair['row']} − {pair['than']}; {pair['column']}: {_interval(pair, recipe)}"
    rows = [row for row in (pair["row"], pair["than"]) if row in recipe["rows"]]
    runs = [run_of(recipe, row, pair["column"]) for row in rows]
    again = judged.get("longer")
    again = again and f"{_interval(again, recipe)}, {again['verdict']}"
    texts = _evidence(judged["verdict"], evidence, again, plan, runs)
    return judged["verdict"], judged["comparisons"][NOT_RUN] > 0, [verdict, *texts]


def _evidence(verdict, first, again, plan, runs):
    """What a verdict rests on and its share of training, then the same for its longer run."""
    share = _share(plan, runs)
    if again:
        longer = _share(replace(plan, stretch=LONGER), runs)
        return [f"{first}. {LONGER} times as long: {again}", f"{share}; then {longer}"]
    return [first + ". No longer run yet" * (verdict == NOT_HELD), share]


def _interval(pair, recipe):
    middle, reach = pair["difference"], pair["reach"]
    digits = 4 if column_of(recipe, pair["column"]).get("metric") and reach < 0.01 else 3
    low, value, high = (f"{middle + side * reach:+.{digits}f}" for side in (-1, 0, 1))
    return f"{value} ({low} to {high}{'' if pair['paired'] else ', unpaired'})"


def _share(plan, runs):
    """Of the run that had the least."""
    least = map(min, zip(*map(plan.share, runs), strict=True))
    return ", ".join(
        f"{100 * share:.3g}%" if share > 0.1 else f"{100 * share:.2g}%" for share in least
    )


def _superseded(recipe, result):
    """A picture cannot lose only its outdated parts, as a table does."""
    return "cells" not in result and result["setup"] != results.plan_of(result).setup(recipe)


def _table(header, rows):
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    return [lines[0], "|---" * len(header) + "|", *lines[1:]]


def _section(name, recipe, result):
    cells = result.get("cells", [])
    steps = sorted({cell["steps"] for cell in cells if "steps" in cell})
    facts = [f"`{result['command']}`, on {result['hardware']}"]
    facts[0] += f"; {_span(steps)} steps." if steps else "."
    if _superseded(recipe, result):
        facts.append("**This is from an earlier set-up, and supports no verdict.**")
    parts = [result, *cells, *(result["longer"] if cells else ())]
    if any(DIRTY in part.get("commit", "") for part in parts):
        facts.append("Uncommitted code made some or all of it, so a rerun may differ.")
    lines = [" ".join(filter(None, [*facts, *result["stand_ins"], recipe.get("note")]))]
    if cells:
        lines += ["", *_cells(recipe, {(cell["row"], cell["column"]): cell for cell in cells})]
        lines += _longer_cells(recipe, result["longer"])
    if result.get("picture"):
        lines += ["", f"![{recipe['title']}](../experiments/results/{name}.png)"]
        if not cells and result.get("longer"):
            path = f"../experiments/results/{name}-longer.png"
            lines += ["", f"{AFTER_LONGER}:", "", f"![{AFTER_LONGER}]({path})"]
    elif recipe.get("private"):
        lines += ["", "The picture shows CelebA's faces, so it stays with the runs."]
    return lines


def _cells(recipe, cells):
    titles = [title for title in recipe["columns"] if any(key[1] == title for key in cells)]
    names = [*recipe["rows"], *(r for r in REFERENCES if any(key[0] == r for key in cells))]
    costs = ["parameters", "steps", "minutes"] if recipe.get("equal_compute") else []
    if costs:  # a leaderboard, best first
        names.sort(key=lambda row: -cells.get((row, titles[0]), {}).get("value", -math.inf))
    rows = []
    for row in names:
        figures = recipe.get("published", {}).get(row, [])
        published = dict(zip(recipe["columns"], figures, strict=False))
        absent = "" if row in REFERENCES else NOT_RUN  # only GP tasks have those
        texts = [_cell(cells.get((row, t)), published.get(t), absent, recipe) for t in titles]
        first = cells.get((row, titles[0]), {})
        rows.append([row, *texts, *(f"{first[key]:,}" if key in first else "" for key in costs)])
    return _table(["", *titles, *costs], rows)


def _longer_cells(recipe, cells):
    rows = [
        [f"{cell['row']}; {cell['column']}", _cell(cell, None, NOT_RUN, recipe)]
        for cell in cells
        if "run" in cell
    ]
    return ["", *_table(["", AFTER_LONGER], rows)] if rows else []


def _span(counts):
    if len(counts) > 2:
        return f"{counts[0]:,} to {counts[-1]:,}"
    return " or ".join(f"{count:,}" for count in counts)


def _cell(cell, published, absent, recipe):
    if cell is None:
        text = absent
    elif "error" not in cell:
        text = f"{cell['value']:g}"
    else:
        text = f"{cell['value']:.3f} ± {cell['error']:.3f}"
        if "gap" in cell:
            text += f", gap {cell['gap']['value']:.3f} ± {cell['gap']['error']:.3f}"
        if "seeds" in cell and len(cell["seeds"]) < recipe.get("seeds", 1):
            text += f" ({len(cell['seeds'])} of {recipe['seeds']} seeds)"
    return text if published is None else f"{text} [{published:g}]"

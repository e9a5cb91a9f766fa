"""The docs' pages on the papers, generated from the recipes and their results."""

import itertools
import re
from collections import Counter
from dataclasses import replace

import results
from claims import HELD, LOSS, MIXED, NOT_HELD, NOT_RUN, OTHER_TASKS, TIED, VERDICTS, weakest
from plan import HERE, LONGER, column_of, run_of
from sections import section, table
from verdicts import judge_all, spreads_in

DOCS = HERE.parent / "docs"
MARKER = "<!-- experiments/run.py writes everything below this line. -->\n"
#: The pages of tables, which a recipe's `page` names.
PAGES = {
    "gp": "DANP on Gaussian processes",
    "images": "DANP on images, video and vital signs",
    "ablations": "DANP's ablations",
    "optimisation": "DANP in Bayesian optimisation",
    "anp-plus-plus": "ANP++",
    "baselines": "The leaderboard and the baselines",
}
HEADINGS = {
    HELD: "What reproduces",
    MIXED: "What reproduces in part",
    NOT_HELD: "What does not reproduce",
    TIED: "What is too close to call",
    NOT_RUN: "What has not run",
}


def pages(recipes, folder):
    """The generated part of each page, by its path under `docs/`."""
    found = results.read_all(folder, recipes)
    judged = judge_all(recipes, found)
    made = {
        "papers.md": _summary(recipes, found, judged),
        "papers/claims.md": _evidence(recipes, found, judged),
    }
    for page, title in PAGES.items():
        lines = made[f"papers/{page}.md"] = [f"# {title}", ""]
        lines.append("[The method](method.md#reading-the-tables) says how to read these tables.")
        for name, recipe in recipes.items():
            if recipe["page"] == page:
                lines += section(name, recipe, found.get(name))
    return {path: "\n".join(["", *lines, ""]) for path, lines in made.items()}


def publish(recipes, folder):
    for name, text in pages(recipes, folder).items():
        path = DOCS / name
        by_hand = path.read_text().partition(MARKER)[0] if path.exists() else ""
        path.write_text(by_hand + MARKER + text)


def _summary(recipes, found, judged):
    counts = Counter(one.verdict for one in judged)
    partial = Counter(one.verdict for one in judged if one.waiting and one.differences)
    strict = Counter(one.strict for one in judged)
    rows = {
        "By all their comparisons": counts,
        "Of those, with some comparisons not run": partial,
        "By their weakest one alone, at the shortest training": strict,
    }
    rows = [[label, *(counted[kind] for kind in VERDICTS)] for label, counted in rows.items()]
    lines = table([f"The {len(judged)} claims", *VERDICTS], rows)
    lines += ["", _seeds_so_far(spreads_in(recipes, found))]
    for kind, heading in HEADINGS.items():
        if counts[kind]:
            lines += ["", f"## {heading}", ""]
            lines += [_item(one, recipes[one.name]) for one in judged if one.verdict == kind]
    links = ", ".join(f"[{title}](papers/{page}.md)" for page, title in PAGES.items())
    return [*lines, "", "## The tables", "", f"{links}.", *_unfinished(recipes, found)]


def _unfinished(recipes, found):
    """A row that no claim rests on can be missing too, and the verdicts would not show it."""
    links = [
        f"[{recipe['title']}](papers/{_link(recipe)})"
        for name, recipe in recipes.items()
        if _lacks_cells(recipe, found.get(name))
    ]
    return ["", f"These have not run in full: {'; '.join(links)}."] if links else []


def _lacks_cells(recipe, result):
    if result is None or "cells" not in result:  # a picture is made whole
        return result is None
    stored = {(cell["row"], cell["column"]) for cell in result["cells"]}
    return not stored.issuperset(itertools.product(recipe["rows"], recipe["columns"]))


def _item(judged, recipe):
    text = f"- [{judged.claim['text']}](papers/{_link(recipe)})"
    if judged.differences:
        checked = [pair.longer for pair in judged.differences if pair.outcome == LOSS]
        text += f": {_counts(judged)}" + " †" * (bool(checked) and not any(checked))
    caveat = judged.verdict != NOT_RUN and judged.claim.get("caveat")
    sentences = text, _why(judged, recipe), caveat
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def _why(judged, recipe):
    """A recipe's `why` explains a loss, so it goes when the losses do. Its `caveat` stays."""
    if judged.verdict in (HELD, NOT_RUN):
        return ""
    if not judged.differences:
        return judged.note
    if judged.verdict == TIED:
        return ""
    pair = weakest(judged.differences)
    loss = f"{pair.row} − {pair.than} is {pair.value:+.{_digits(pair, recipe)}f}"
    return judged.claim.get("why") or f"In its clearest loss ({pair.column}), {loss}"


def _seeds_so_far(spreads):
    if not spreads.measured:
        return "No model has three seeds yet, so a tie covers only the noise of the test tasks."
    tasks = sorted({f"`{key[1]}`" for key in spreads.measured if key[1:]})
    # One run's cells for several metrics are no further evidence.
    count = max(len(found) for key, found in spreads.measured.items() if not key[1:])
    return (
        "[The spread between seeds](papers/claims.md#the-spread-between-seeds) is measured in "
        f"at most {count} cells for each metric, on {', '.join(tasks)}. A cell with one seed "
        "borrows it, and its own may be larger."
    )


def _link(recipe):
    anchor = re.sub(r"[^\w -]", "", recipe["title"].lower()).replace(" ", "-")
    return f"{recipe['page']}.md#{anchor}"


def _counts(judged):
    return "–".join(map(str, judged.tally)) + f", {judged.waiting} not run" * bool(judged.waiting)


def _evidence(recipes, found, judged):
    rows = []
    for one in judged:
        recipe = recipes[one.name]
        row = [f"[{one.claim['text']}]({_link(recipe)})", one.verdict]
        if pair := weakest(one.differences):
            share = _share(pair, recipe, results.plan_of(found[one.name]))
            rows.append([*row, _counts(one), _difference(pair, recipe), pair.spread, share])
        else:
            rows.append([*row, "", one.note, "", ""])
    header = ["Claim", "Verdict", "Wins–ties–losses", "Weakest comparison", "Its spread"]
    return [
        "# The evidence for each verdict",
        "",
        "[The method](method.md#verdicts) gives the rule, and explains the columns.",
        "",
        *table([*header, "Its share of steps, of tasks"], rows),
        "",
        "## The spread between seeds",
        "",
        *_spreads(spreads_in(recipes, found)),
    ]


def _spreads(spreads):
    rows = []
    for (metric, *tasks), found in sorted(spreads.measured.items()):
        deviations = [spread.deviation for spread in found]
        figures = (f"{x:.4f}" for x in (spreads.lent(metric, *tasks).deviation, max(deviations)))
        rows.append([metric, f"`{tasks[0]}`" if tasks else OTHER_TASKS, len(found), *figures])
    header = ["Metric", "Stands in on", "Cells with three seeds", "Median deviation", "Largest"]
    return table(header, rows) if rows else ["No cell has three seeds, so none is measured."]


def _digits(pair, recipe):
    return 4 if column_of(recipe, pair.column).get("metric") and pair.reach < 0.01 else 3


def _difference(pair, recipe):
    digits = _digits(pair, recipe)
    low, value, high = (f"{pair.value + side * pair.reach:+.{digits}f}" for side in (-1, 0, 1))
    interval = f"{low} to {high}" + ", unpaired" * (not pair.paired)
    longer = f", trained {LONGER} times as long" * pair.longer
    return f"{pair.row} − {pair.than}; {pair.column}{longer}: {value} ({interval})"


def _share(pair, recipe, plan):
    """Of the run that had the least."""
    plan = replace(plan, stretch=LONGER if pair.longer else 1)
    rows = [row for row in (pair.row, pair.than) if row in recipe["rows"]]
    shares = [plan.share(run_of(recipe, row, pair.column)) for row in rows]
    return ", ".join(
        f"{100 * share:.3g}%" if share > 0.1 else f"{100 * share:.2g}%"
        for share in map(min, zip(*shares, strict=True))
    )

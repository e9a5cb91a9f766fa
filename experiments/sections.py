"""One experiment's section of a generated page: how it was run, its table and its picture."""

import math

import results
from claims import NOT_RUN
from lab import DIRTY
from plan import LONGER, REFERENCES

AFTER_LONGER = f"After {LONGER} times the training"
PICTURES = "../../experiments/results"


def table(header, rows):
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    return [lines[0], "|---" * len(header) + "|", *lines[1:]]


def section(name, recipe, result):
    lines = ["", f"## {recipe['title']}", ""]
    if result is None:
        return [*lines, " ".join([f"`{name}` has not run.", recipe.get("note", "")]).strip()]
    facts = [*_facts(recipe, result), *result["stand_ins"], recipe.get("note")]
    lines.append(" ".join(filter(None, facts)))
    if "cells" in result:
        lines += ["", *table_of(recipe, result), *_longer_table(recipe, result["longer"])]
    if result.get("picture"):
        lines += ["", f"![{recipe['title']}]({PICTURES}/{name}.png)"]
        if "cells" not in result and result.get("longer"):
            path = f"{PICTURES}/{name}-longer.png"
            lines += ["", f"{AFTER_LONGER}:", "", f"![{AFTER_LONGER}]({path})"]
    elif recipe.get("private"):
        lines += ["", "The picture shows CelebA's faces, so it stays with the runs."]
    return lines


def _facts(recipe, result):
    cells = result.get("cells", [])
    parts = [cell for cell in cells + result["longer"] if "run" in cell] if cells else [result]
    machines = "; ".join(sorted({machine for part in parts for machine in part["hardware"]}))
    steps = sorted({cell["steps"] for cell in cells if "steps" in cell})
    yield f"`{result['command']}`" + f", with {_span(steps)} steps" * bool(steps) + "."
    yield f"Hardware: {machines}."
    if results.superseded(recipe, result):
        yield "**This is from an earlier set-up, and supports no verdict.**"
    if any(DIRTY in part["commit"] for part in parts):
        yield "Uncommitted code made some or all of it, so a rerun may differ."
    if count := sum(part.get("precision") == "unrecorded" for part in parts):
        which = "" if count == len(parts) else f" for {count} of {len(parts)} cells"
        yield f"[Muon's precision is unrecorded](method.md#repeating-a-result){which}."


def table_of(recipe, result):
    cells = {(cell["row"], cell["column"]): cell for cell in result["cells"]}
    titles = list(recipe["columns"])
    names = [*recipe["rows"], *(r for r in REFERENCES if any(key[0] == r for key in cells))]
    costs = ["parameters", "steps", "minutes"] if recipe.get("equal_compute") else []
    if costs:  # a leaderboard, best first
        names.sort(key=lambda row: -cells.get((row, titles[0]), {}).get("value", -math.inf))
    rows = []
    for row in names:
        figures = recipe.get("published", {}).get(row, [])
        published = dict(zip(titles, figures, strict=False))
        absent = "" if row in REFERENCES else NOT_RUN  # only GP tasks have those
        texts = [_cell(cells.get((row, t)), published.get(t), absent, recipe) for t in titles]
        first = cells.get((row, titles[0]), {})
        rows.append([row, *texts, *(f"{first[key]:,}" if key in first else "" for key in costs)])
    return table(["", *titles, *costs], rows)


def _longer_table(recipe, longer):
    """Only the rows and columns that have such a run, in the order of the whole table."""
    cells = {(cell["row"], cell["column"]): cell for cell in longer if "run" in cell}
    titles = [title for title in recipe["columns"] if any(title == key[1] for key in cells)]
    rows = [
        [row, *(_cell(cells.get((row, title)), None, "", {}) for title in titles)]
        for row in recipe["rows"]
        if any(row == key[0] for key in cells)
    ]
    return ["", *table([AFTER_LONGER, *titles], rows)] if rows else []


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
        if "repeats" in cell:
            text += f", {cell['repeats']:.0%} repeats"
        if "seeds" in cell and len(cell["seeds"]) < recipe.get("seeds", 1):
            text += f" ({len(cell['seeds'])} of {recipe['seeds']} seeds)"
    return text if published is None else f"{text} [{published:g}]"

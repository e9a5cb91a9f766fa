"""The docs' page on the papers, generated from the recipes and their results."""

import json

from comparisons import BLIND, ORACLE
from lab import HERE

MARKER = "<!-- experiments/run.py writes everything below this line. -->\n"


def page(recipes, results):
    """The generated part: every claim's verdict, then each experiment that has a result."""
    found = {
        name: json.loads(path.read_text())
        for name in recipes
        if (path := results / f"{name}.json").exists()
    }
    lines = ["", "## Claims", "", "| Claim | Experiment | Here |", "|---|---|---|"]
    for name, recipe in recipes.items():
        verdicts = {claim["text"]: _tally(claim) for claim in found.get(name, {}).get("claims", [])}
        for claim in recipe.get("claims", []):
            # A claim that no comparison of cells settles has our reading of it, for each budget.
            unjudged = "not run"
            if name in found and "row" not in claim:
                unjudged = claim.get(found[name]["budget"], "see the result")
            lines.append(
                f"| {claim['text']} | `{name}` | {verdicts.get(claim['text'], unjudged)} |"
            )
    for name, result in found.items():
        lines += ["", f"## {recipes[name]['title']}", "", *_section(name, recipes[name], result)]
    if waiting := [f"`{name}`" for name in recipes if name not in found]:
        lines += ["", "## Recipes with no result yet", "", ", ".join(waiting) + "."]
    return "\n".join(lines) + "\n"


def publish(recipes, results):
    path = HERE.parent / "docs" / "papers.md"
    path.write_text(path.read_text().partition(MARKER)[0] + MARKER + page(recipes, results))


def _tally(claim):
    """The verdict, and the comparisons behind it unless they all agree."""
    counts = [f"{count} {kind}" for kind, count in claim["comparisons"].items() if count]
    return claim["verdict"] + (f" ({', '.join(counts)})" if len(counts) > 1 else "")


def _section(name, recipe, result):
    steps = sorted({cell["steps"] for cell in result.get("cells", []) if "steps" in cell})
    facts = f"`{name}` at the `{result['budget']}` budget, on {result['hardware']}"
    facts += f"; {_span(steps)} steps." if steps else "."
    lines = [" ".join([facts, *result["stand_ins"], recipe.get("note", "")]).strip()]
    if "cells" in result:
        cells = {(cell["row"], cell["column"]): cell for cell in result["cells"]}
        titles = [title for title in recipe["columns"] if any(key[1] == title for key in cells)]
        lines += ["", f"| | {' | '.join(titles)} |", "|---" * (len(titles) + 1) + "|"]
        for row in (*recipe["rows"], ORACLE, BLIND):
            published = dict(
                zip(recipe["columns"], recipe.get("published", {}).get(row, []), strict=False)
            )
            if any(key[0] == row for key in cells):
                absent = "" if row in (ORACLE, BLIND) else "not run"  # only GP tasks have those
                texts = (
                    _cell(cells.get((row, t)), published.get(t), absent, recipe) for t in titles
                )
                lines.append(f"| {row} | {' | '.join(texts)} |")
    if result.get("picture"):
        lines += ["", f"![{recipe['title']}](../experiments/results/{name}.png)"]
    elif recipe.get("private"):
        lines += ["", "The picture shows CelebA's faces, so it stays with the runs."]
    return lines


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

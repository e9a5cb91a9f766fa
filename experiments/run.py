"""Run the papers' experiments, and write our figures beside the published ones.

Whatever is finished is reused, between experiments too, and an interrupted run resumes.
"""

import argparse
import json
import re
import tomllib
from pathlib import Path

import comparisons
import figures
from claims import judge
from lab import HERE, SETUP, Lab, NotRun, commit, hardware
from publish import publish
from searches import searches

from anydim.report.figures import save_figure

KINDS = {
    "scores": comparisons.scores,
    "timing": comparisons.timing,
    "searches": searches,
    "functions": figures.functions,
    "pictures": figures.pictures,
    "latents": figures.latents,
    "learning": figures.learning,
}
RESULTS = HERE / "results"


def _in_paper_order(path):
    return [
        "danp" not in path.stem,
        "figure" in path.stem,
        *map(int, re.findall(r"\d+", path.stem)),
        99,
    ], path.stem


RECIPES = {
    path.stem: tomllib.loads(path.read_text())
    for path in sorted((HERE / "recipes").glob("*.toml"), key=_in_paper_order)
}


def run(lab, name, results):
    recipe = RECIPES[name]
    lab.machines.clear()
    found = KINDS[recipe.get("kind", "scores")](lab, recipe)
    found = found if isinstance(found, dict) else {"figure": found}
    results.mkdir(parents=True, exist_ok=True)
    if figure := found.pop("figure", None):
        # CelebA's terms forbid passing its faces on, so such a picture stays with the runs.
        found["picture"] = not recipe.get("private")
        save_figure(figure, (results if found["picture"] else lab.out) / f"{name}.png")
    path = results / f"{name}.json"
    machines = lab.machines or {hardware(lab.device)}
    if "cells" in found:
        earlier = _earlier(path, lab.budget_name)
        kept = [{"commit": earlier["commit"]} | cell for cell in earlier["cells"]]
        cells = {(cell["row"], cell["column"]): cell for cell in [*kept, *found["cells"]]}
        if len(cells) > len(found["cells"]):
            machines |= set(earlier["hardware"].split(" and "))
        found["cells"] = list(cells.values())
        found["claims"] = judge(recipe, found["cells"])
    named = json.dumps(found.get("cells", recipe))
    used = [task for task in SETUP["tasks"] if re.search(rf"\b{task}\b", named)]
    about = {
        "recipe": f"experiments/recipes/{name}.toml",
        "budget": lab.budget_name,
        "hardware": " and ".join(sorted(machines)),
        "commit": commit(),
        "stand_ins": [note for task in used if (note := lab.entries(task)[0].get("stand_in"))],
    }
    path.write_text(json.dumps(about | found, indent=1, ensure_ascii=False) + "\n")


def _earlier(path, budget):
    """A table can be filled a part at a time, on machines that share no checkpoints."""
    earlier = json.loads(path.read_text()) if path.exists() else {}
    return earlier if earlier.get("budget") == budget else {"cells": []}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(RECIPES)}"
    )
    parser.add_argument("--budget", choices=list(SETUP["budgets"]), default="cpu")
    parser.add_argument("--data", type=Path, default=Path("data"), help="the folder of real data")
    parser.add_argument("--original", action="store_true", help="it holds the papers' own files")
    parser.add_argument(
        "--out", type=Path, default=Path("runs/experiments"), help="for checkpoints"
    )
    parser.add_argument(
        "--only", default="", metavar="REGEX", help="start only the runs that match"
    )
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    for name in set(args.names) - set(RECIPES):
        parser.error(f"there is no recipe {name}")
    lab = Lab(args.budget, args.data, args.out, args.original, args.device, args.only)
    results = args.out / "smoke-results" if args.budget == "smoke" else RESULTS
    for name in args.names or RECIPES:
        try:
            run(lab, name, results)
        except NotRun as reason:
            print(f"{name}: not run ({reason})")
        else:
            print(f"{name}: wrote {results / name}.json")
            publish(RECIPES, RESULTS)


if __name__ == "__main__":
    main()

"""Run the papers' experiments, and write our figures beside the published ones.

Whatever is finished is reused, between experiments too, and an interrupted run resumes.
"""

import argparse
import itertools
import json
import multiprocessing
import re
import tomllib
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import comparisons
import figures
import results
import torch
from claims import NOT_HELD
from lab import Lab, NotRun, hardware
from plan import HERE, LONGER, SETUP, Plan, run_of
from publish import publish
from searches import regret_figure, searches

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
        "anp" not in path.stem,
        "figure" in path.stem,
        *map(int, re.findall(r"\d+", path.stem)),
        99,
    ], path.stem


RECIPES = {
    path.stem: tomllib.loads(path.read_text())
    for path in sorted((HERE / "recipes").glob("*.toml"), key=_in_paper_order)
}


def run(lab, name, folder, longer=False):
    """Write the recipe's result. With `longer`, each failed claim's weakest pair trains again."""
    recipe, path = RECIPES[name], folder / f"{name}.json"
    lab.machines.clear()
    lab.commits.clear()
    try:
        found = _measure(lab, recipe)
    except NotRun:
        # The verdicts that call for a longer run may all be another machine's.
        if not (longer and "columns" in recipe and results.read(path, recipe, lab.plan)):
            raise
        found = {"cells": []}
    figure = found.pop("figure", None)
    if "cells" in found:
        earlier = results.read(path, recipe, lab.plan) or {"cells": [], "longer": []}
        cells = results.merged(earlier["cells"], found["cells"])
        if len(cells) > len(found["cells"]):
            lab.machines.update(earlier["hardware"].split(" and "))
        found = results.judged(found | {"cells": cells, "longer": earlier["longer"]}, recipe)
        for claim in found["claims"] if longer else ():
            if claim["verdict"] == NOT_HELD:
                with suppress(NotRun):
                    again = _longer(lab, recipe, claim["weakest"])
                    found["longer"] = results.merged(found["longer"], again)
        found = results.judged(found, recipe)
    else:
        found |= {"setup": lab.plan.setup(recipe), "commit": lab.take_commits()}
    folder.mkdir(parents=True, exist_ok=True)
    if recipe.get("kind") == "searches":
        figure = regret_figure(recipe, found["cells"])
    if figure:
        # CelebA's terms forbid passing its faces on, so such a picture stays with the runs.
        found["picture"] = not recipe.get("private")
        save_figure(figure, (folder if found["picture"] else lab.out) / f"{name}.png")
    named = json.dumps(found.get("cells", recipe))
    used = [task for task in SETUP["tasks"] if re.search(rf"\b{task}\b", named)]
    about = {
        "command": _command(lab, name, found),
        "recipe": f"experiments/recipes/{name}.toml",
        "budget": lab.plan.budget_name,
        "original": lab.plan.original,
        "hardware": " and ".join(sorted(lab.machines or {hardware(lab.device)})),
        "stand_ins": [note for t in used if (note := lab.plan.entries(t)[0].get("stand_in"))],
    }
    results.write(path, about | found)


def prepare(lab, names, jobs, longer=False):
    """Train and score in `jobs` processes. Each takes a run with all that is fine-tuned from it."""
    work = {}
    for name in names:
        recipe = RECIPES[name]
        # What is timed must have the machine to itself.
        if recipe.get("kind", "scores") in ("scores", "searches") and "equal_compute" not in recipe:
            stored = results.read(RESULTS / f"{name}.json", recipe, lab.plan) if longer else None
            failed = (
                [c["weakest"] for c in stored["claims"] if c["verdict"] == NOT_HELD]
                if stored
                else []
            )
            parts = [(1, recipe), *((LONGER, _narrowed(recipe, pair)) for pair in failed)]
            for stretch, part in parts:
                for row, title in itertools.product(part["rows"], part["columns"]):
                    if re.search(lab.only, run := run_of(part, row, title)):
                        cell = _narrowed(part, {"row": row, "than": None, "column": title})
                        work.setdefault((stretch, run.split(">")[0]), []).append(cell)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(jobs, context, torch.set_num_threads, (1,)) as pool:
        list(pool.map(partial(_prepare, lab), work, work.values()))


def _prepare(lab, key, cells):
    lab = replace(lab, plan=replace(lab.plan, stretch=key[0]))
    for cell in cells:
        with suppress(NotRun):
            _measure(lab, cell)


def _measure(lab, recipe):
    lab = replace(lab, plan=lab.plan.for_recipe(recipe))
    found = KINDS[recipe.get("kind", "scores")](lab, recipe)
    found = found if isinstance(found, dict) else {"figure": found}
    for cell in found.get("cells", ()):
        cell["setup"] = lab.plan.cell_setup(recipe, cell["row"], cell["column"])
    return found


def _longer(lab, recipe, pair):
    lab = replace(lab, plan=replace(lab.plan, stretch=LONGER))
    return _measure(lab, _narrowed(recipe, pair))["cells"]


def _narrowed(recipe, pair):
    rows = {row: run for row, run in recipe["rows"].items() if row in (pair["row"], pair["than"])}
    return recipe | {"rows": rows, "columns": {(t := pair["column"]): recipe["columns"][t]}}


def _command(lab, name, found):
    """What makes the whole result again, with DATA for the folder of real data."""
    seeds = max((len(cell.get("seeds", ())) for cell in found.get("cells", ())), default=0)
    seeds = seeds or lab.first_seeds or 0
    flags = {"--original": lab.plan.original, "--longer": found.get("longer")}
    flags[f"--device {lab.device}"] = lab.device != "cpu"
    flags[f"--seeds {seeds}"] = 0 < seeds < len(lab.seeds(RECIPES[name]))
    start = f"python experiments/run.py {name} --budget {lab.plan.budget_name} --data DATA"
    return " ".join([start, *(flag for flag, given in flags.items() if given)])


def main(arguments=None):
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
    parser.add_argument("--seeds", type=int, metavar="N", help="start only each run's first N")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=1, help="runs to train at once")
    parser.add_argument(
        "--longer",
        action="store_true",
        help=f"also train each failed claim's weakest pair {LONGER} times as long",
    )
    parser.add_argument(
        "--publish", action="store_true", help="run nothing: only write the docs' page again"
    )
    args = parser.parse_args(arguments)
    for name in set(args.names) - set(RECIPES):
        parser.error(f"there is no recipe {name}")
    if args.publish:
        publish(RECIPES, RESULTS)
        return
    plan = Plan(args.budget, args.original)
    lab = Lab(plan, args.data, args.out, args.device, args.only, args.seeds)
    folder = args.out / "smoke-results" if args.budget == "smoke" else RESULTS
    if args.jobs > 1:
        prepare(lab, args.names or RECIPES, args.jobs, args.longer)
    for name in args.names or RECIPES:
        try:
            run(lab, name, folder, args.longer)
        except NotRun as reason:
            print(f"{name}: not run ({reason})")
        else:
            print(f"{name}: wrote {folder / name}.json")
            if folder == RESULTS:
                publish(RECIPES, RESULTS)


if __name__ == "__main__":
    main()

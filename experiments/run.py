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
from dataclasses import replace
from functools import partial
from pathlib import Path

import comparisons
import figures
import results
import torch
from claims import NOT_HELD, failed_pairs
from lab import Lab, NotRun, commit, hardware
from plan import HERE, LONGER, REFERENCES, SETUP, Plan, run_of
from publish import publish
from searches import regret_figure, searches

from anydim.report.figures import save_figure

TABLES = {"scores": comparisons.scores, "timing": comparisons.timing, "searches": searches}
PICTURES = {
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
    """Write the recipe's result. With `longer`, what each failed claim rests on trains again."""
    recipe, path = RECIPES[name], folder / f"{name}.json"
    lab.machines.clear()
    lab.commits.clear()
    found = (_table if recipe.get("kind", "scores") in TABLES else _picture)(
        lab, recipe, path, longer
    )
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


def _table(lab, recipe, path, longer):
    """The cells that can be made here, over those that `path` already holds."""

    def joined():
        # Read anew each time: training takes hours, in which another run may write its cells.
        earlier = results.read(path, recipe, lab.plan) or {"cells": [], "longer": []}
        return earlier, {key: results.merged(earlier[key], fresh[key]) for key in fresh}

    fresh = {"cells": _cells(lab, recipe), "longer": []}
    for pair in failed_pairs(recipe, joined()[1]["cells"]) if longer else ():
        fresh["longer"] += _cells(_stretched(lab), _of_pair(recipe, pair))
    if not any(fresh.values()):
        raise NotRun("no cell")
    earlier, found = joined()
    found["longer"] = behind_verdicts(recipe, found["cells"], found["longer"])
    if any(cell not in fresh[key] for key in found for cell in found[key]):
        lab.machines.update(earlier["hardware"].split(" and "))
    if recipe.get("kind") == "searches":
        found["picture"] = _save(lab, recipe, regret_figure(recipe, found["cells"]), path)
    return results.judged(found, recipe)


def _picture(lab, recipe, path, longer):
    """The picture and its longer twin. Whichever cannot be drawn here stays as it is stored."""
    parts, fresh, reason = {"picture": (lab, path)}, {}, None
    readings = [claim.get("reading", {}) for claim in recipe.get("claims", [])]
    if longer and any(reading.get("verdict") == NOT_HELD for reading in readings):
        parts["longer"] = _stretched(lab), path.with_stem(f"{path.stem}-longer")
    for key, (its_lab, beside) in parts.items():
        try:
            fresh[key] = _save(lab, recipe, PICTURES[recipe["kind"]](its_lab, recipe), beside)
        except NotRun as error:
            reason = error
    setup, earlier = lab.plan.setup(recipe), results.read(path, recipe)
    earlier = earlier if earlier and earlier["setup"] == setup else {}
    found = {key: earlier[key] for key in ("picture", "longer") if key in earlier} | fresh
    if not (fresh and "picture" in found):
        raise reason
    if len(found) > len(fresh):
        lab.machines.update(earlier["hardware"].split(" and "))
        lab.commits.update(earlier["commit"].split())
    return found | {"setup": setup, "commit": lab.take_commits()}


def _save(lab, recipe, figure, path):
    """Whether the picture lies beside `path`. CelebA's terms forbid passing its faces on."""
    public = not recipe.get("private")
    folder = path.parent if public else lab.out
    folder.mkdir(parents=True, exist_ok=True)
    save_figure(figure, folder / f"{path.stem}.png")
    return public


def prepare(lab, names, folder, jobs, longer=False):
    """Train and score in `jobs` processes. Each takes a run with all that is fine-tuned from it."""
    work = {}
    for name in names:
        recipe = RECIPES[name]
        # What is timed must have the machine to itself.
        if recipe.get("kind", "scores") in ("scores", "searches") and "equal_compute" not in recipe:
            stored = results.read(folder / f"{name}.json", recipe, lab.plan) if longer else None
            failed = failed_pairs(recipe, stored["cells"]) if stored else []
            parts = [(lab, recipe), *((_stretched(lab), _of_pair(recipe, p)) for p in failed)]
            for its_lab, part in parts:
                for row, title in itertools.product(part["rows"], part["columns"]):
                    if its_lab.wants(run := run_of(part, row, title)):
                        cell = _narrowed(part, [row], [title])
                        key = its_lab.plan.stretch, run.split(">")[0]
                        work.setdefault(key, []).append(cell)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(jobs, context, torch.set_num_threads, (1,)) as pool:
        list(pool.map(partial(_prepare, lab), work, work.values()))


def _prepare(lab, key, parts):
    commit()  # as in `main`, which a spawned process does not run
    for part in parts:
        _cells(_stretched(lab, key[0]), part)


def _cells(lab, recipe):
    lab = replace(lab, plan=lab.plan.for_recipe(recipe))
    return [
        {"row": row, "column": title} | cell | {"setup": lab.plan.cell_setup(recipe, row, title)}
        for (row, title), cell in TABLES[recipe.get("kind", "scores")](lab, recipe).items()
    ]


def _stretched(lab, stretch=LONGER):
    return replace(lab, plan=replace(lab.plan, stretch=stretch))


def _of_pair(recipe, pair):
    """A pair's rows, in every column that scores the same runs: any may be the weakest later."""
    rows = [row for row in recipe["rows"] if row in (pair["row"], pair["than"])]
    runs = {title: [run_of(recipe, row, title) for row in rows] for title in recipe["columns"]}
    return _narrowed(recipe, rows, [title for title in runs if runs[title] == runs[pair["column"]]])


def behind_verdicts(recipe, cells, longer):
    """The longer cells that a rerun would make: a pair may no longer be the weakest."""
    places = set()
    for pair in failed_pairs(recipe, cells):
        part = _of_pair(recipe, pair)
        places.update(itertools.product([*part["rows"], *REFERENCES], part["columns"]))
    return [cell for cell in longer if (cell["row"], cell["column"]) in places]


def _narrowed(recipe, rows, titles):
    return recipe | {
        "rows": {row: recipe["rows"][row] for row in rows},
        "columns": {title: recipe["columns"][title] for title in titles},
    }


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
        "--only",
        default="",
        metavar="REGEX",
        help="start only the runs that match; a longer one's name ends in :longer",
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
    commit()  # kept from now, since HEAD may move while a model trains
    plan = Plan(args.budget, args.original)
    lab = Lab(plan, args.data, args.out, args.device, args.only, args.seeds)
    folder = args.out / "smoke-results" if args.budget == "smoke" else RESULTS
    if args.jobs > 1:
        prepare(lab, args.names or RECIPES, folder, args.jobs, args.longer)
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

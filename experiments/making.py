"""Running a recipe, or a part of one, and adding what it gives to its result file."""

import json
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import comparisons
import figures
import results
import torch
from backlog import Part, comes_in_cells, longer_places, narrowed, wants_longer_picture
from lab import NotRun, commit
from plan import LONGER, RECIPES, SETUP
from searches import regret_figure, searches

from anydim.report.figures import save_figure

TABLES = {"scores": comparisons.scores, "timing": comparisons.timing, "searches": searches}
PICTURES = {
    "functions": figures.functions,
    "pictures": figures.pictures,
    "latents": figures.latents,
    "learning": figures.learning,
}


def run(lab, name, folder, longer=False):
    """Write the recipe's result. With `longer`, each claim's worst loss also trains again."""
    recipe = RECIPES[name]
    if recipe.get("kind") in PICTURES:
        _picture(lab, name, folder, longer)
        return
    fresh = {"cells": _cells(lab, recipe), "longer": []}
    for part in _longer_parts(lab, name, folder, fresh["cells"]) if longer else ():
        fresh["longer"] += _cells(_stretched(lab), part.recipe)
    _add_cells(lab, name, folder, fresh)


def run_part(lab, part, folder):
    if part.recipe.get("kind") in PICTURES:
        _picture(lab, part.name, folder, part.stretch > 1)
    else:
        key = "longer" if part.stretch > 1 else "cells"
        cells = _cells(replace(_stretched(lab, part.stretch), seed=part.seed), part.recipe)
        _add_cells(lab, part.name, folder, {"cells": [], "longer": [], key: cells})


def prepare(lab, names, folder, jobs, longer=False):
    """Train and score in `jobs` processes. Each takes a run with all that is fine-tuned from it."""
    work = {}
    for name in names:
        recipe = RECIPES[name]
        # What is timed must have the machine to itself.
        if comes_in_cells(recipe) and "equal_compute" not in recipe:
            parts = [Part(name, narrowed(recipe, *place)) for place in lab.plan.places(recipe)]
            for part in parts + (_longer_parts(lab, name, folder) if longer else []):
                work.setdefault((part.stretch, part.base), []).append(part)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(jobs, context, torch.set_num_threads, (1,)) as pool:
        list(pool.map(partial(_prepare, lab), work.values()))


def _prepare(lab, parts):
    commit()  # as in `main`, which a spawned process does not run
    for part in parts:
        _cells(_stretched(lab, part.stretch), part.recipe)


def _stored(lab, name, folder):
    """Read anew each time: training takes hours, in which another run may write its cells."""
    stored = results.read(folder / f"{name}.json", RECIPES[name], lab.plan)
    return stored or {"cells": [], "longer": []}


def _longer_parts(lab, name, folder, fresh=()):
    """Those that are stored too, so that a result's command makes all of it again."""
    recipe, stored = RECIPES[name], _stored(lab, name, folder)
    places = [(cell["row"], cell["column"]) for cell in stored["longer"] if "run" in cell]
    places += longer_places(recipe, results.merged(stored["cells"], fresh))
    return [Part(name, narrowed(recipe, *place), LONGER) for place in dict.fromkeys(places)]


def _cells(lab, recipe):
    lab = replace(lab, plan=lab.plan.for_recipe(recipe))
    lab.take_origin()  # forgets what a part that was not run had read
    return [
        {"row": row, "column": title} | cell | {"setup": lab.plan.cell_setup(recipe, row, title)}
        for (row, title), cell in TABLES[recipe.get("kind", "scores")](lab, recipe).items()
    ]


def _add_cells(lab, name, folder, fresh):
    if not any(fresh.values()):
        raise NotRun("no cell")
    recipe, stored = RECIPES[name], _stored(lab, name, folder)
    # A stored cell with more seeds stays, so the file alone would not show how a rerun came out.
    for key in fresh:
        for row, column, seed, before, now in results.reruns(stored[key], fresh[key]):
            if now != before:
                run = f"seed {seed}" + ", longer" * (key == "longer")
                print(f"{row}; {column}; {run}: {now:.4f}, where {before:.4f} was stored")
    found = {key: results.merged(stored[key], fresh[key]) for key in fresh}
    if recipe.get("kind") == "searches":
        figure = regret_figure(recipe, found["cells"])
        found["picture"] = _save(lab, recipe, figure, folder / f"{name}.png")
    _write(lab, name, folder, found)


def _picture(lab, name, folder, longer):
    """The picture and its longer twin. Whichever cannot be drawn here stays as it is stored."""
    recipe, parts, fresh, reason = RECIPES[name], {"picture": (lab, name)}, {}, None
    if longer and wants_longer_picture(recipe):
        parts["longer"] = _stretched(lab), f"{name}-longer"
    lab.take_origin()
    for key, (its_lab, stem) in parts.items():
        try:
            figure = PICTURES[recipe["kind"]](its_lab, recipe)
        except NotRun as error:
            reason = error
        else:
            fresh[key] = _save(lab, recipe, figure, folder / f"{stem}.png")
    setup, earlier = lab.plan.setup(recipe), results.read(folder / f"{name}.json", recipe)
    earlier = earlier if earlier and earlier["setup"] == setup else {}
    found = {key: earlier[key] for key in ("picture", "longer") if key in earlier} | fresh
    if not (fresh and "picture" in found):
        raise reason
    if len(found) > len(fresh):
        lab.machines.update(earlier["hardware"])
        lab.commits.update(earlier["commit"].split())
    _write(lab, name, folder, found | {"setup": setup} | lab.take_origin())


def _save(lab, recipe, figure, path):
    """Whether the picture lies at `path`. CelebA's terms forbid passing its faces on."""
    public = not recipe.get("private")
    folder = path.parent if public else lab.out
    folder.mkdir(parents=True, exist_ok=True)
    save_figure(figure, folder / path.name)
    return public


def _write(lab, name, folder, found):
    named = json.dumps(found.get("cells", RECIPES[name]))
    used = [task for task in SETUP["tasks"] if re.search(rf"\b{task}\b", named)]
    notes = (lab.plan.entries(task)[0].get("stand_in") for task in used)
    about = {
        "command": _command(lab, name, found),
        "recipe": f"experiments/recipes/{name}.toml",
        "budget": lab.plan.budget_name,
        "original": lab.plan.original,
        "stand_ins": list(dict.fromkeys(filter(None, notes))),
    }
    results.write(folder / f"{name}.json", about | found)


def _command(lab, name, found):
    """What makes the whole result again, with DATA for the folder of real data."""
    stored = [seed for cell in found.get("cells", ()) for seed in cell.get("seeds", ())]
    seeds = max(stored) + 1 if stored else lab.first_seeds or 0
    flags = {"--original": lab.plan.original, "--longer": found.get("longer")}
    flags[f"--device {lab.device}"] = lab.device != "cpu"
    flags[f"--seeds {seeds}"] = 0 < seeds < len(lab.plan.seeds(RECIPES[name]))
    start = f"python experiments/run.py {name} --budget {lab.plan.budget_name} --data DATA"
    return " ".join([start, *(flag for flag, given in flags.items() if given)])


def _stretched(lab, stretch=LONGER):
    return replace(lab, plan=replace(lab.plan, stretch=stretch))

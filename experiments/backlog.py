"""What the stored results lack: cells never run or retired since, further seeds and longer runs."""

from dataclasses import dataclass, replace

import results
from claims import NOT_HELD, worst_losses
from plan import LONGER, run_of, runs_of, shown_tasks


@dataclass(frozen=True)
class Part:
    """Some of a recipe, to be trained for `stretch` times the budget's steps."""

    name: str
    recipe: dict
    stretch: int = 1
    #: If set, the one seed to run.
    seed: int | None = None

    @property
    def base(self):
        """The run that its first model is, or is fine-tuned from."""
        return runs_of(self.recipe)[0].split(">")[0]


def comes_in_cells(recipe):
    """A timing, like a picture, is made whole."""
    return recipe.get("kind", "scores") in ("scores", "searches")


def narrowed(recipe, row, title):
    return recipe | {
        "rows": {row: recipe["rows"][row]},
        "columns": {title: recipe["columns"][title]},
    }


def longer_places(recipe, cells):
    """The rows of each claim's worst loss, in every column that scores the same runs."""
    places = []
    for loss in worst_losses(recipe, cells):
        rows = [row for row in recipe["rows"] if row in (loss.row, loss.than)]
        runs = {title: [run_of(recipe, row, title) for row in rows] for title in recipe["columns"]}
        places += [(row, t) for row in rows for t in runs if runs[t] == runs[loss.column]]
    return list(dict.fromkeys(places))


def wants_longer_picture(recipe):
    readings = [claim.get("reading", {}) for claim in recipe.get("claims", [])]
    return any(reading.get("verdict") == NOT_HELD for reading in readings)


def missing(lab, recipes, folder):
    """The parts that `lab` could add: absent cells, then seeds, pictures and longer runs.

    Those that share a run come together, so that little is lost with the checkpoints.
    """
    stages = absent, seeds, wholes, longer = [], [], [], []
    for name, recipe in recipes.items():
        stored = results.read(folder / f"{name}.json", recipe, lab.plan) or {}
        cells, again = (_seeds(stored, key) for key in ("cells", "longer"))
        if not comes_in_cells(recipe):
            wholes += _whole(lab, name, recipe, stored, cells)
            continue
        wanted = len(lab.plan.seeds(recipe)[: lab.first_seeds])
        for place in lab.plan.places(recipe):
            for seed in sorted(set(range(wanted)) - cells.get(place, set())):
                (seeds if seed else absent).append(Part(name, narrowed(recipe, *place), seed=seed))
        for place in longer_places(recipe, stored.get("cells", [])):
            if place not in again:
                longer.append(Part(name, narrowed(recipe, *place), LONGER))
    return [part for stage in stages for part in _by_base(stage) if _can_run(lab, part)]


def _seeds(stored, key):
    """The seeds that each place has."""
    cells = stored.get(key, []) if "cells" in stored else []
    return {(cell["row"], cell["column"]): set(cell.get("seeds", [0])) for cell in cells}


def _whole(lab, name, recipe, stored, cells):
    if recipe["kind"] == "timing":
        return [Part(name, recipe)] * any(place not in cells for place in lab.plan.places(recipe))
    if stored.get("setup") != lab.plan.setup(recipe):
        return [Part(name, recipe)]
    return [Part(name, recipe, LONGER)] * (wants_longer_picture(recipe) and "longer" not in stored)


def _by_base(parts):
    first = list(dict.fromkeys(part.base for part in parts))
    return sorted(parts, key=lambda part: (first.index(part.base), part.seed or 0))


def _can_run(lab, part):
    lab, runs = replace(lab, plan=replace(lab.plan, stretch=part.stretch)), runs_of(part.recipe)
    tasks = [name for run in runs for name in run.removesuffix(":frozen").split("@")[1].split(">")]
    return all(map(lab.wants, runs)) and all(map(lab.has_data, tasks + shown_tasks(part.recipe)))

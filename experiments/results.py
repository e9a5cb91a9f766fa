"""Result files, which hold only the cells that today's set-ups would make."""

import json
import re
from collections import ChainMap

import numpy as np
from plan import HERE, LONGER, Plan

RESULTS = HERE / "results"
#: The figures that seeds pool by their mean, with the digits that are kept.
_AVERAGED = {"blocks": 5, "simple": 4, "cumulative": 4, "repeats": 3}


def read(path, recipe, plan=None):
    """The result without its superseded cells; None if nothing is left.

    It is held against `plan`, or else the plan that made it.
    """
    if not path.exists():
        return None
    result = json.loads(path.read_text())
    plan = plan or plan_of(result)
    if "cells" not in result:
        return result
    for key, stretch in (("cells", 1), ("longer", LONGER)):
        setup = Plan(plan.budget_name, plan.original, stretch).cell_setup
        cells = result.get(key, [])
        result[key] = [c for c in cells if c["setup"] == setup(recipe, c["row"], c["column"])]
    return result if any("run" in cell for cell in result["cells"]) else None


def read_all(folder, recipes):
    found = {name: read(folder / f"{name}.json", recipe) for name, recipe in recipes.items()}
    return {name: result for name, result in found.items() if result}


def superseded(recipe, result):
    """A picture cannot lose only its outdated parts, as a table does."""
    return "cells" not in result and result["setup"] != plan_of(result).setup(recipe)


def plan_of(result):
    return Plan(result["budget"], result["original"])


def merged(earlier, cells):
    """A table can be filled a part at a time, on machines that share no checkpoints.

    A cell of other seeds joins the earlier one. Any other takes its place, unless that would lose
    a seed.
    """
    places = {}
    for cell in [*earlier, *cells]:
        rival = places.get(place := (cell["row"], cell["column"]), cell)
        if "seeds" in cell and set(cell["seeds"]).isdisjoint(rival["seeds"]):
            places[place] = pooled(rival, cell)
        elif set(cell.get("seeds", ())) >= set(rival.get("seeds", ())):
            places[place] = cell
    return list(places.values())


def reruns(earlier, cells):
    """The place, the seed, and the earlier and the new score of each seed that both have."""
    before, now = (
        {
            (cell["row"], cell["column"], seed): score
            for cell in some
            if "seeds" in cell
            for seed, score in zip(cell["seeds"], _by_seed(cell), strict=True)
        }
        for some in (earlier, cells)
    )
    return [(*key, before[key], score) for key, score in now.items() if key in before]


def pooled(*cells):
    """One cell from several with different seeds.

    The test tasks' share of the error is the mean of theirs. That is an upper bound, and a close
    one where every seed finds the same tasks hard.
    """
    by_cell = [_by_seed(cell) for cell in cells]
    scores, weights = np.concatenate(by_cell), list(map(len, by_cell))

    def mean(values, digits):
        return np.average(values, 0, weights).round(digits).tolist()

    def estimate(parts):
        variances = np.square([part["error"] for part in parts]) - list(map(seed_variance, by_cell))
        variance = mean(variances.clip(0) ** 0.5, 8) ** 2 + seed_variance(scores)
        return {"value": mean([p["value"] for p in parts], 4), "error": round(variance**0.5, 4)}

    whole = {key: value for key, value in ChainMap(*cells).items() if key not in _AVERAGED}
    for key, digits in _AVERAGED.items():
        if all(key in cell for cell in cells):
            whole[key] = mean([cell[key] for cell in cells], digits)
    if "gap" in whole:
        whole["gap"] = estimate([cell["gap"] for cell in cells])
    return whole | {
        **estimate(cells),
        "seeds": [seed for cell in cells for seed in cell["seeds"]],
        "by_seed": scores.tolist(),
        "commit": " ".join(sorted({name for cell in cells for name in cell["commit"].split()})),
        "hardware": sorted({machine for cell in cells for machine in cell["hardware"]}),
    }


def _by_seed(cell):
    """A cell of one seed stores only its value."""
    return cell.get("by_seed", [cell["value"]])


def seed_variance(scores):
    """That of the mean of some seeds' scores."""
    return np.var(scores, ddof=1) / len(scores) if len(scores) > 1 else 0


def write(path, result):
    text = json.dumps(result, indent=1, ensure_ascii=False)
    on_one_line = re.sub(r"\[\n[-+\d\s.,e]+\]", lambda list_: "".join(list_[0].split()), text)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(on_one_line + "\n")

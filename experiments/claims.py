"""Whether a paper's claim held in our results."""

import itertools
from collections import Counter

import numpy as np
from comparisons import estimate

LOWER_IS_BETTER = {"crps", "mae", "rmse", "rmsce", "mace", "miscalibration_area"}


def judge(claim, recipe, cells, jackknives):
    """`row` beats each of `than` in each of `columns`, or with `alike` does not differ from them.

    A difference within two standard errors is a tie.
    """
    outcomes = Counter({"better": 0, "tie": 0, "worse": 0, "not run": 0})
    for other, title in itertools.product(claim["than"], claim.get("columns", recipe["columns"])):
        own, rival = (claim["row"], title), (other, title)
        if own not in cells or rival not in cells:
            outcomes["not run"] += 1
            continue
        gain, error = _difference(own, rival, cells, jackknives)
        column = recipe["columns"][title]
        if isinstance(column, dict) and (
            "problem" in column or column.get("metric") in LOWER_IS_BETTER
        ):
            gain = -gain
        outcomes["tie" if abs(gain) <= 2 * error else "better" if gain > 0 else "worse"] += 1
    return {"text": claim["text"], "verdict": _verdict(claim, outcomes), "comparisons": outcomes}


def _difference(own, rival, cells, jackknives):
    """Paired by test batch if both runs are at hand; else through the oracle, if there is one."""
    a, b = jackknives.get(own), jackknives.get(rival)
    if a is not None and b is not None and a.shape == b.shape:
        return estimate(a - b).values()
    a, b = cells[own], cells[rival]
    if "gap" in a and "gap" in b:
        a, b = b["gap"], a["gap"]
    return a["value"] - b["value"], np.hypot(a["error"], b["error"])


def _verdict(claim, outcomes):
    better, tie, worse, missing = outcomes.values()
    if not better + tie + worse:
        return "not run"
    if claim.get("alike"):
        verdict = "did not hold" if better + worse else "held"
    elif worse:
        verdict = "did not hold"
    else:
        verdict = "held" if not tie else "held in part" if better else "tie"
    return f"{verdict}, where run" if missing else verdict

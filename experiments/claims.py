"""Whether a paper's claim held, from the differences between a table's cells."""

import itertools
import math
from collections import Counter

import numpy as np
from plan import column_of
from scipy import stats

VERDICTS = HELD, TIE, NOT_HELD, NOT_RUN = "held", "tie", "not held", "not run"
LOWER_IS_BETTER = {"crps", "mae", "rmse", "rmsce", "mace", "miscalibration_area", "std_ratio"}
#: Log-likelihoods this close are alike: DANP's paper says so of its Table 23, where they differ
#: by up to 0.021.
ALIKE = 0.02
LEVEL = 0.95


def judge(recipe, cells, longer=()):
    """A verdict on each of the recipe's claims that compares rows, from the table's cells alone.

    `longer` holds the cells of pairs that trained for longer.
    """
    claims = [claim for claim in recipe.get("claims", []) if "row" in claim]
    return [_judge(claim, recipe, _by_place(cells), _by_place(longer)) for claim in claims]


def failed_pairs(recipe, cells):
    """The weakest comparison of each claim that is not held."""
    return [claim["weakest"] for claim in judge(recipe, cells) if claim["verdict"] == NOT_HELD]


def _by_place(cells):
    return {(cell["row"], cell["column"]): cell for cell in cells}


def _judge(claim, recipe, cells, longer):
    """A claim is as good as its weakest comparison."""
    rows = [claim["row"]] if isinstance(claim["row"], str) else claim["row"]
    places = list(itertools.product(rows, claim["than"], claim.get("columns", recipe["columns"])))
    made = [found for place in places if (found := _compare(claim, recipe, cells, *place))]
    counts = Counter(found["verdict"] for found in made) | Counter(
        {NOT_RUN: len(places) - len(made)}
    )
    judged = {"text": claim["text"], "verdict": NOT_RUN}
    judged["comparisons"] = {verdict: counts[verdict] for verdict in VERDICTS}
    if made:
        weakest = min(made, key=lambda found: (-VERDICTS.index(found["verdict"]), found["margin"]))
        judged |= {"verdict": weakest["verdict"], "weakest": weakest}
        place = (weakest[key] for key in ("row", "than", "column"))
        if again := _compare(claim, recipe, longer, *place):
            judged["longer"] = again
    return judged


def _compare(claim, recipe, cells, row, other, title):
    """`row` beats `other`, which is a row or a number; or with `alike`, does not differ from it."""
    own = cells.get((row, title))
    baseline = cells.get((other, title)) if isinstance(other, str) else _constant(other, own)
    if not (own and baseline):
        return None
    value, reach, paired = difference(own, baseline)
    column = column_of(recipe, title)
    gain = -value if "problem" in column or column.get("metric") in LOWER_IS_BETTER else value
    if claim.get("alike"):
        held, failed = abs(gain) + reach <= ALIKE, abs(gain) > max(reach, ALIKE)
        gain = ALIKE - abs(gain)
    else:
        held, failed = gain > reach, gain < -reach
    return {
        "row": row,
        "than": other,
        "column": title,
        "verdict": HELD if held else NOT_HELD if failed else TIE,
        "difference": round(value, 5),
        "reach": round(reach, 5),
        "paired": paired,
        "margin": round(gain / max(reach, 1e-9), 2),
    }


def _constant(value, like):
    blocks = {"blocks": [value] * len(like["blocks"])} if like and "blocks" in like else {}
    return {"value": value, "error": 0} | blocks


def difference(own, baseline):
    """own − baseline, the half-width of its interval, and whether that is paired by task.

    The variance is that of the difference over blocks of the same test tasks, plus each model's
    over its seeds. A cell without blocks gives a wider interval, from the two standard errors:
    the gaps' where there is an oracle, since they leave out how hard the tasks were.
    """
    if not ("blocks" in own and "blocks" in baseline):
        if "gap" in own and "gap" in baseline:
            own, baseline = baseline["gap"], own["gap"]
        reach = stats.norm.interval(LEVEL)[1] * math.hypot(own["error"], baseline["error"])
        return own["value"] - baseline["value"], float(reach), False
    by_block = np.subtract(own["blocks"], baseline["blocks"])
    samples = [by_block, *(cell.get("by_seed", ()) for cell in (own, baseline))]
    parts = [(np.var(x, ddof=1) / len(x), len(x) - 1) for x in samples if len(x) > 1]
    variance, reach = sum(part for part, _ in parts), 0
    if variance:
        freedom = variance**2 / sum(part**2 / count for part, count in parts)  # Satterthwaite
        reach = stats.t.interval(LEVEL, freedom)[1] * variance**0.5
    return float(by_block.mean()), float(reach), True

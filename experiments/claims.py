"""Whether a paper's claim held, from the differences between a table's cells."""

import itertools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
from plan import REFERENCES, column_of
from scipy import stats

OUTCOMES = WIN, TIE, LOSS = "win", "tie", "loss"
VERDICTS = HELD, MIXED, TIED, NOT_HELD, NOT_RUN = "held", "mixed", "tie", "not held", "not run"
#: The verdict on a claim that makes one comparison.
VERDICT_OF = {WIN: HELD, TIE: TIED, LOSS: NOT_HELD}
#: Where a cell's spread between seeds comes from, from the best source to the worst.
SOURCES = OWN, SAME_TASKS, OTHER_TASKS, UNMEASURED = "own", "same tasks", "other tasks", "none"
LOWER_IS_BETTER = {"crps", "mae", "rmse", "rmsce", "mace", "miscalibration_area", "std_ratio"}
#: Log-likelihoods this close are alike: DANP's paper says so of its Table 23, where they differ
#: by up to 0.021.
ALIKE = 0.02
LEVEL = 0.95
#: The seeds that it takes to measure a spread.
ENOUGH_SEEDS = 3


@dataclass(frozen=True)
class Spread:
    """The standard deviation of a score between seeds."""

    deviation: float = 0.0
    freedom: int = 1
    source: str = UNMEASURED


class Spreads:
    """The spreads that were measured, which stand in for those of cells with too few seeds."""

    def __init__(self, tables=()):
        """From (recipe, cells) pairs. A table with no claim may be about erratic scores."""
        self.measured = defaultdict(list)
        for recipe, cells in tables:
            for cell in cells if recipe.get("claims") else ():
                if len(cell.get("by_seed", ())) >= ENOUGH_SEEDS:
                    for key in _lenders(column_of(recipe, cell["column"])):
                        self.measured[key].append(_own_spread(cell))

    def of(self, cell, column):
        if len(cell.get("by_seed", ())) >= ENOUGH_SEEDS:
            return _own_spread(cell)
        for key in _lenders(column):
            if key in self.measured:
                return self.lent(*key)
        return _own_spread(cell) if "by_seed" in cell else Spread()

    def lent(self, metric, *tasks):
        """The median for a metric, on the given test tasks or else on all."""
        found = self.measured[metric, *tasks]
        deviation = float(np.median([spread.deviation for spread in found]))
        freedom = sum(spread.freedom for spread in found)
        return Spread(deviation, freedom, SAME_TASKS if tasks else OTHER_TASKS)


def _own_spread(cell):
    return Spread(float(np.std(cell["by_seed"], ddof=1)), len(cell["by_seed"]) - 1, OWN)


def _lenders(column):
    if "problem" in column:
        metric, tasks = f"regret on {column['problem']}", column["train"]
    else:
        metric, tasks = column.get("metric", "target_ll"), column["test"]
    return (metric, tasks), (metric,)


@dataclass(frozen=True)
class Difference:
    """One comparison: `row` less `than`, and the half-width of its interval."""

    row: str
    than: str | float
    column: str
    value: float
    reach: float
    outcome: str
    #: How far it is on the claim's side, in units of `reach`.
    margin: float
    paired: bool
    longer: bool
    spread: str


def places(claim, recipe):
    """The (row, rival, column) of each comparison that a claim makes."""
    rows = [claim["row"]] if isinstance(claim["row"], str) else claim["row"]
    pairs = [*itertools.product(rows, claim["than"]), *claim.get("also", ())]
    return [(*pair, title) for pair in pairs for title in claim.get("columns", recipe["columns"])]


def differences(claim, recipe, cells, longer=(), spreads=None):
    """The claim's comparisons that have run, each at the longest training that both rows have."""
    usual, spreads = _by_place(cells), spreads or Spreads()
    untrained = {place: cell for place, cell in usual.items() if place[0] in REFERENCES}
    longer = untrained | _by_place(longer)
    found = (
        _compare(claim, recipe, longer, spreads, place, longer=True)
        or _compare(claim, recipe, usual, spreads, place, longer=False)
        for place in places(claim, recipe)
    )
    return [one for one in found if one]


def tally(outcomes):
    """Wins, ties and losses."""
    counts = Counter(outcomes)
    return tuple(counts[outcome] for outcome in OUTCOMES)


def verdict(wins, ties, losses):
    if losses:
        return MIXED if wins > losses else NOT_HELD
    return HELD if wins > ties else TIED if ties else NOT_RUN


def weakest(found):
    """The comparison that is furthest from a win."""
    return min(found, key=lambda one: (-OUTCOMES.index(one.outcome), one.margin), default=None)


def worst_losses(recipe, cells):
    """Each claim's weakest comparison at the usual length of training, if it is a loss."""
    claims = [claim for claim in recipe.get("claims", []) if "row" in claim]
    found = (weakest(differences(claim, recipe, cells)) for claim in claims)
    return [one for one in found if one and one.outcome == LOSS]


def _by_place(cells):
    return {(cell["row"], cell["column"]): cell for cell in cells}


def _compare(claim, recipe, cells, spreads, place, longer):
    """`row` beats `other`, which is a row or a number; or with `alike`, does not differ from it."""
    row, other, title = place
    own = cells.get((row, title))
    baseline = cells.get((other, title)) if isinstance(other, str) else _constant(other, own)
    if not (own and baseline):
        return None
    column = column_of(recipe, title)
    trained = [cell for name, cell in ((row, own), (other, baseline)) if _is_trained(name)]
    seeded = [(spreads.of(cell, column), len(cell.get("by_seed", [0]))) for cell in trained]
    value, reach, paired = interval(own, baseline, seeded)
    gain = -value if "problem" in column or column.get("metric") in LOWER_IS_BETTER else value
    if claim.get("alike"):
        won, lost = abs(gain) + reach <= ALIKE, abs(gain) > max(reach, ALIKE)
        gain = ALIKE - abs(gain)
    else:
        won, lost = gain > reach, gain < -reach
    outcome = WIN if won else LOSS if lost else TIE
    source = max((spread.source for spread, _ in seeded), key=SOURCES.index)
    margin = gain / max(reach, 1e-9)
    return Difference(*place, value, reach, outcome, margin, paired, longer, source)


def _is_trained(row):
    return isinstance(row, str) and row not in REFERENCES


def _constant(value, like):
    blocks = {"blocks": [value] * len(like["blocks"])} if like and "blocks" in like else {}
    return {"value": value, "error": 0} | blocks


def interval(own, baseline, seeded=()):
    """own − baseline, the half-width of its interval, and whether that is paired by task.

    The variance is that of the difference over blocks of the same test tasks, plus that of each
    trained model's mean, from its (spread, number of seeds) in `seeded`. A cell without blocks
    gives a wider interval, from the two standard errors: the gaps' where there is an oracle, since
    they leave out how hard the tasks were.
    """
    if paired := "blocks" in own and "blocks" in baseline:
        by_block = np.subtract(own["blocks"], baseline["blocks"])
        value, count = by_block.mean(), len(by_block)
        parts = [(by_block.var(ddof=1) / count, count - 1)]
    else:
        if "gap" in own and "gap" in baseline:
            own, baseline = baseline["gap"], own["gap"]
        value = own["value"] - baseline["value"]
        parts = [(own["error"] ** 2 + baseline["error"] ** 2, 1 / np.finfo(float).eps)]
    parts += [(spread.deviation**2 / seeds, spread.freedom) for spread, seeds in seeded]
    variance, reach = sum(part for part, _ in parts), 0
    if variance:
        freedom = variance**2 / sum(part**2 / count for part, count in parts)  # Satterthwaite
        reach = stats.t.interval(LEVEL, freedom)[1] * math.sqrt(variance)
    return float(value), float(reach), paired

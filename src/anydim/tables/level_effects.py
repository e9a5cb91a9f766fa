"""Several categories of many levels in a large table, such as customers and products.

Tiles can keep the rows of each level together for one category only, and the landmarks are too few
to carry the others. So each of the others is replaced by its levels' effects in a ridge regression
on all rows. A labelled row's effects come from a fit without it, as a new row's will.
"""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from anydim.tables.encoding.columns import canonical_order
from anydim.tables.wide import summarised

_FEWEST_ROWS, _FEWEST_LEVELS = 1000, 100
_FOLDS, _PENALTIES = 10, (0.1, 1.0, 10.0)


def crowded(x: np.ndarray, categorical: np.ndarray) -> list[int]:
    """A large table's categories of many levels, with the most levels first.

    Levels seen only once have nothing to share, so they do not count.
    """
    if len(x) < _FEWEST_ROWS:
        return []
    columns = np.flatnonzero(categorical).tolist()
    levels = {j: (pd.Series(x[:, j]).value_counts() > 1).sum() for j in columns}
    return sorted((j for j in levels if levels[j] > _FEWEST_LEVELS), key=lambda j: -levels[j])


class LevelEffects:
    def __init__(
        self, x: np.ndarray, y: np.ndarray, categorical: np.ndarray, classes: bool, many: list[int]
    ) -> None:
        y, order = summarised(y, classes), canonical_order(x, y, categorical)
        self._replaced = many[1:]
        self._kept = np.setdiff1d(np.arange(x.shape[1]), self._replaced)
        columns = np.flatnonzero(categorical).tolist()
        self._levels = {j: pd.Index(np.unique(x[:, j])) for j in columns}
        ends = np.cumsum([len(levels) for levels in self._levels.values()])
        self._starts = dict(zip(self._levels, [0, *ends[:-1]], strict=True))
        places = np.column_stack([self._places(x, j) for j in self._levels])
        rows = np.arange(len(x)).repeat(places.shape[1])
        ranks = pd.DataFrame(x[:, ~categorical]).rank(pct=True).fillna(0.5).to_numpy() - 0.5
        indicators = scipy.sparse.coo_array((np.ones(places.size), (rows, places.ravel())))
        design = scipy.sparse.hstack([indicators, ranks, ranks**3], format="csr")

        folds = np.empty(len(x), int)
        folds[order] = np.arange(len(x)) % _FOLDS
        weights = np.stack([_ridge_by_fold(design, target, folds) for target in y.T], -1)
        # The last place is that of a level that no labelled row has.
        self._effects = np.pad(weights.mean(0), ((0, 1), (0, 0)))
        left_out = [weights[folds, self._places(x, j)] for j in self._replaced]
        self.labelled = np.hstack([x[:, self._kept], *left_out])
        self.categorical = np.pad(categorical[self._kept], (0, len(left_out) * y.shape[1]))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        effects = [self._effects[self._places(x, j)] for j in self._replaced]
        return np.hstack([x[:, self._kept], *effects])

    def shared_out(self, effects: np.ndarray) -> np.ndarray:
        """The new inputs' effects on the prediction, given to the columns that they stand for."""
        owners = [*self._kept, *np.repeat(self._replaced, self._effects.shape[1])]
        return pd.DataFrame(effects).groupby(np.array(owners)).sum().to_numpy()

    def _places(self, x: np.ndarray, j: int) -> np.ndarray:
        level = self._levels[j].get_indexer(pd.Index(x[:, j]))
        return np.where(level < 0, -1, self._starts[j] + level)


def _ridge_by_fold(design: Any, y: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """(folds, coefficients), each without its fold. The first fold chooses the penalty."""
    seen, y = ~np.isnan(y), y - np.nanmean(y)

    def without(fold: int, penalty: float) -> np.ndarray:
        rows = seen & (folds != fold)
        return np.asarray(scipy.sparse.linalg.lsqr(design[rows], y[rows], penalty**0.5)[0])

    held = seen & (folds == 0)
    first = {penalty: without(0, penalty) for penalty in _PENALTIES}
    best = min(first, key=lambda p: np.square(design[held] @ first[p] - y[held]).sum())
    return np.array([first[best], *(without(fold, best) for fold in range(1, _FOLDS))])

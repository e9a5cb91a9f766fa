"""The lines of one fold: what anydim and each baseline said about each held-out row."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from anydim.evaluation.baselines import BASELINES, Scored
from anydim.evaluation.classes import CLASS_BASELINES, scored
from anydim.evaluation.folds import Fold
from anydim.evaluation.result import OURS
from anydim.tables.prediction import Prediction

#: The inputs as the baselines take them, for the rows that are seen and for those that are hidden.
Inputs = tuple[np.ndarray, np.ndarray]


def number_lines(
    p: Prediction, x: Inputs, y: pd.DataFrame, fold: Fold, level: float
) -> Iterator[pd.DataFrame]:
    seen, truth = (y.to_numpy()[rows] for rows in fold)
    filled = np.where(np.isnan(truth), p.mean, truth)
    ours = Scored(p.mean, *p.interval(level), p.crps(filled))._asdict() | {"cdf": p.cdf(filled)}
    for j, target in enumerate(y):
        found = {OURS: {name: values[:, j] for name, values in ours.items()}}
        rows = ~np.isnan(seen[:, j])
        for method, baseline in BASELINES.items():
            found[method] = baseline(x[0][rows], seen[rows, j], x[1], truth[:, j], level)._asdict()
        for method, cells in found.items():
            yield pd.DataFrame(cells).assign(target=target, method=method, observed=truth[:, j])


def class_lines(
    p: Prediction, x: Inputs, y: pd.DataFrame, fold: Fold, classes: np.ndarray
) -> Iterator[pd.DataFrame]:
    """The one column of `y` holds positions in `classes`."""
    seen, truth = (y.to_numpy()[rows, 0] for rows in fold)
    found = {method: baseline(x[0], seen, x[1]) for method, baseline in CLASS_BASELINES.items()}
    for method, probabilities in ({OURS: p.mean} | found).items():
        lines = scored(probabilities, np.unique(seen), truth, classes)
        yield lines.assign(target=y.columns[0], method=method)

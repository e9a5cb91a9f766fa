"""The simple methods that a model must beat to be worth using."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import BayesianRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from anydim.core.mixtures import Mixture

_MOST_LEVELS, FOREST_ROWS = 100, 10_000
#: Past this many rows, the tenth that stops the boosting is not worth a second fit.
_REFITTED_ROWS = 2_000


class Scored(NamedTuple):
    """For each row: a prediction, its interval, and its CRPS against the truth."""

    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    crps: np.ndarray


def preprocessor(categorical: np.ndarray) -> Any:
    numbers = make_pipeline(
        SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()
    )
    levels = OneHotEncoder(
        handle_unknown="ignore", max_categories=_MOST_LEVELS, sparse_output=False
    )
    return make_column_transformer((numbers, ~categorical), (levels, categorical))


def plain_mean(
    x: np.ndarray, y: np.ndarray, xq: np.ndarray, yq: np.ndarray, level: float
) -> Scored:
    """The values seen, whatever the inputs. Their own shape is kept, so skew alone wins nothing."""
    ordered, count = np.sort(y), len(y)
    below, sums = np.searchsorted(ordered, yq), np.append(0, ordered.cumsum())
    error = ((2 * below - count) * yq + sums[-1] - 2 * sums[below]) / count
    spread = ordered @ (2 * np.arange(count) - count + 1) / (count * max(count - 1, 1))
    ends = np.quantile(y, [(1 - level) / 2, (1 + level) / 2], method="weibull")
    mean, lower, upper = (np.full(len(yq), value) for value in (y.mean(), *ends))
    return Scored(mean, lower, upper, error - spread)


def linear(x: np.ndarray, y: np.ndarray, xq: np.ndarray, yq: np.ndarray, level: float) -> Scored:
    centre, scale = y.mean(), y.std() or 1
    mean, std = BayesianRidge().fit(x, (y - centre) / scale).predict(xq, return_std=True)
    return _gaussian(centre + scale * mean, scale * std, yq, level)


def forest(x: np.ndarray, y: np.ndarray, xq: np.ndarray, yq: np.ndarray, level: float) -> Scored:
    """Its deviation is that of its out-of-bag errors."""
    centre, scale, rows = y.mean(), y.std() or 1, min(len(y), FOREST_ROWS)
    trees = RandomForestRegressor(60, oob_score=len(y) > 2, max_samples=rows, random_state=0)
    trees.fit(x, z := (y - centre) / scale)
    std = np.sqrt(np.mean((getattr(trees, "oob_prediction_", 0) - z) ** 2)) + 1e-9
    return _gaussian(centre + scale * trees.predict(xq), np.full(len(yq), scale * std), yq, level)


def boosting(x: np.ndarray, y: np.ndarray, xq: np.ndarray, yq: np.ndarray, level: float) -> Scored:
    """Its deviation is that of its errors on the rows that stopped it."""
    centre, scale = y.mean(), y.std() or 1
    trees, loss = boosted(HistGradientBoostingRegressor(), x, (y - centre) / scale, len(y) > 4)
    std = scale * (1 if loss is None else np.sqrt(2 * loss) + 1e-9)
    return _gaussian(centre + scale * trees.predict(xq), np.full(len(yq), std), yq, level)


def boosted(trees: Any, x: np.ndarray, y: np.ndarray, stop: bool) -> tuple[Any, float | None]:
    """Histogram gradient boosting, with its loss on held-out rows if it may `stop` early.

    Leaves may be smaller than the usual 20 rows, or a small table would get no split at all.
    """
    few = len(y) <= _REFITTED_ROWS
    trees.set_params(min_samples_leaf=int(np.clip(len(y) // 10, 1, 20)), random_state=0)
    trees.set_params(early_stopping=stop, validation_fraction=0.2 if few else 0.1).fit(x, y)
    if not stop:
        return trees, None
    loss = -trees.validation_score_[-1]
    if few:
        trees.set_params(early_stopping=False, max_iter=trees.n_iter_).fit(x, y)
    return trees, loss


def _gaussian(mean: np.ndarray, std: np.ndarray, y: np.ndarray, level: float) -> Scored:
    p = Mixture(*(torch.tensor(part).view(1, -1, 1, 1) for part in (mean, std)))
    results = *p.interval(level), p.crps(torch.tensor(y).view(1, -1, 1))
    return Scored(mean, *(part.flatten().numpy() for part in results))


BASELINES: dict[str, Callable[..., Scored]] = {
    "mean": plain_mean,
    "linear": linear,
    "forest": forest,
    "boosting": boosting,
}

"""Hundreds to thousands of inputs, narrowed to a few that the model can weigh.

Each output gets two linear summaries of the columns: boosting suits sparse effects, and partial
least squares correlated ones. A labelled row's summaries come from fits without it, so the model
sees them as they will be for a new row. Where a few columns explain as much as the summaries do,
those go to the model as they are, and the summaries cover only the rest.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
import torch

from anydim.tables.encoding.columns import canonical_order

#: The most inputs that go to the model as they are.
MOST_UNNARROWED = 256

_MOST_SELECTED, _MOST_CATEGORIES, _MOST_CLASSES = 96, 32, 32
_LEVELS, _FOLDS, _FARTHEST, _CHARGE = 3, 20, 8.0, 0.4
_FEWEST_ROWS, _CHANCE = 5, 0.01
_MOST_COMPARED, _NEIGHBOURS, _NEAR = 8192, 10, 0.3
_BOOSTING_STEPS, _BOOSTING_RATE, _LEAST_SQUARES_STEPS = 400, 0.15, 30


class _Summary(NamedTuple):
    weights: np.ndarray
    left_out: np.ndarray
    error: float


class Narrowing:
    def __init__(
        self, x: np.ndarray, y: np.ndarray, categorical: np.ndarray, classes: bool
    ) -> None:
        self._numeric = np.flatnonzero(~categorical)
        numbers = np.ma.masked_invalid(x[:, self._numeric])
        self._mean, std = numbers.mean(0).filled(0), numbers.std(0).filled(0)
        self._std = np.where(std > 0, std, np.inf)
        self._levels = [
            (j, level)
            for j in np.flatnonzero(categorical)
            for level in pd.Series(x[:, j]).value_counts().index[:_LEVELS]
        ]
        self._owners = np.array([*self._numeric, *(j for j, _ in self._levels)], int)
        order = canonical_order(x, y, categorical)
        features = self._features(x)
        self._centre = features.mean(0)
        features -= self._centre

        specimens = np.empty(len(x), int)
        specimens[order] = _specimens(features[order])
        copies, y = [specimens, *y.T], summarised(y, classes)
        kept = set(_worthiest(x, y, np.flatnonzero(categorical))[:_MOST_CATEGORIES])
        weights, summaries = [np.zeros(features.shape[1])], [np.zeros(len(x))]
        for target in y.T:
            rows = order[~np.isnan(target[order])]
            seen, target = features[rows], target[rows]
            _, firsts, units = np.unique(specimens[rows], return_index=True, return_inverse=True)
            if len(firsts) < _FEWEST_ROWS:
                continue
            found = list(_summaries(seen, target, _Folds(units, seen[:, :0])))
            # A column may matter through its square alone.
            candidates = np.hstack([seen, np.square(seen)])
            chosen, error = _forward(
                candidates[firsts], target[firsts], _MOST_SELECTED // y.shape[1]
            )
            if len(chosen) and all(error < summary.error for summary in found):
                kept |= set(self._owners[chosen % len(self._owners)])
                found = list(_summaries(seen, target, _Folds(units, candidates[:, chosen])))
            for summary in found:
                weights.append(summary.weights)
                summaries.append(features @ summary.weights)
                summaries[-1][rows] = summary.left_out

        # The constant stays only if nothing at all was found.
        first = int(bool(kept) or len(weights) > 1)
        self._kept, self._weights = np.array(sorted(kept), int), np.array(weights).T[:, first:]
        self.labelled = np.column_stack([x[:, self._kept], *summaries[first:]])
        self.categorical = np.pad(categorical[self._kept], (0, self._weights.shape[1]))
        self._width = x.shape[1]
        # Scans that share their outputs become exact copies, which the model counts once.
        scans = pd.DataFrame(self.labelled[:, ~self.categorical]).groupby(copies, dropna=False)
        self.labelled[:, ~self.categorical] = scans.transform("mean")

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.hstack([x[:, self._kept], (self._features(x) - self._centre) @ self._weights])

    def shared_out(self, effects: np.ndarray) -> np.ndarray:
        """The narrowed inputs' effects, given to the columns that make them up."""
        result, squares = np.zeros((self._width, effects.shape[1])), np.square(self._weights)
        result[self._kept] = effects[: len(self._kept)]
        shares = squares / squares.sum(0).clip(min=1e-300)
        np.add.at(result, self._owners, shares @ effects[len(self._kept) :])
        return result

    def _features(self, x: np.ndarray) -> np.ndarray:
        numbers = np.nan_to_num((x[:, self._numeric] - self._mean) / self._std)
        indicators = [2.0 * (x[:, j] == level) for j, level in self._levels]
        return np.column_stack([numbers.clip(-_FARTHEST, _FARTHEST), *indicators])


def summarised(y: np.ndarray, classes: bool) -> np.ndarray:
    """The columns to summarise: the commonest classes, or outputs held to twice the range of their
    middle 90%, since a typo must not choose the inputs."""
    if classes:  # the second of two follows from the first
        most = 1 if y.shape[1] == 2 else _MOST_CLASSES
        return y[:, np.argsort(-y.sum(0), kind="stable")[:most]]
    low, high = np.nanquantile(y, [0.05, 0.95], axis=0)
    margin = np.where(high > low, (high - low) / 2, np.inf)
    return y.clip(low - margin, high + margin)


def _specimens(x: np.ndarray) -> np.ndarray:
    """A number for each row, shared by copies and repeated scans: rows that are far nearer to each
    other than to their tenth neighbour. In another fold, one would give the other's output away."""
    if not _NEIGHBOURS < len(x) <= _MOST_COMPARED:
        return np.arange(len(x))
    points = torch.as_tensor(x, dtype=torch.float32)
    nearest = [
        torch.cdist(some, points).topk(_NEIGHBOURS + 1, largest=False)
        for some in points.split(1024)
    ]
    distance, other = (torch.cat(part).numpy() for part in zip(*nearest, strict=True))
    scale = distance[:, -1]
    rows, places = np.nonzero(distance < _NEAR * np.minimum(scale[:, None], scale[other]))
    links = scipy.sparse.coo_array(
        (np.ones(len(rows)), (rows, other[rows, places])), (len(x), len(x))
    )
    return np.asarray(scipy.sparse.csgraph.connected_components(links, directed=False)[1])


def _worthiest(x: np.ndarray, y: np.ndarray, categories: np.ndarray) -> list[int]:
    """First those whose levels differ beyond chance, by analysis of variance; then those with the
    most levels, which the summaries cover least."""
    y = np.nan_to_num(y - np.nanmean(y, 0))
    total, tests = np.square(y).sum(0) + 1e-300, len(categories) * y.shape[1]

    def rank(j: int) -> tuple[float, int, int]:
        _, level, counts = np.unique(x[:, j], return_inverse=True, return_counts=True)
        between = np.array([np.square(np.bincount(level, each)) @ (1 / counts) for each in y.T])
        within, levels, p = (1 - between / total).clip(0, 1), len(counts), 1.0
        if 1 < levels < len(x):
            p = scipy.special.betainc((len(x) - levels) / 2, (levels - 1) / 2, within).min()
        return min(p * tests, _CHANCE), -levels, -j

    return sorted(categories, key=rank)


def _forward(x: np.ndarray, y: np.ndarray, most: int) -> tuple[np.ndarray, float]:
    """Forward selection by the extended BIC (Chen and Chen, 2008), and the mean squared error to
    expect of it: its own, with a charge for the search."""
    rows, x, y = len(x), x - x.mean(0), y - y.mean()
    cost, left = np.log(rows) + 2 * np.log(x.shape[1]), np.square(x).sum(0)
    least, chosen, basis = 1e-8 * left + 1e-300, [], np.zeros((rows, 0))
    for taken in range(min(most, rows // 4)):
        explained = np.square(y @ x) / np.maximum(left, least) / (y @ y + 1e-300) * (left > least)
        gain = -(rows - taken - 2) * np.log1p(-explained.clip(max=1 - 1e-12)) - cost
        if gain.max() <= 0:
            break
        chosen.append(gain.argmax())
        new = x[:, chosen[-1]] - basis @ (x[:, chosen[-1]] @ basis)
        new /= np.linalg.norm(new)
        basis, y, left = np.c_[basis, new], y - new * (new @ y), left - np.square(new @ x)
    return np.array(chosen, int), y @ y / rows * np.exp(_CHARGE * cost * len(chosen) / rows)


class _Folds:
    """Columns of values, one for each fold, with the chosen columns regressed out in that fold."""

    def __init__(self, specimens: np.ndarray, chosen: np.ndarray) -> None:
        self.own = specimens % _FOLDS
        self.trains = self.own[:, None] != np.arange(_FOLDS)
        self.basis = np.linalg.qr(np.c_[np.ones(len(chosen)), chosen]).Q
        self._solvers = np.linalg.pinv(self.basis * self.trains.T[..., None])

    def rest(self, values: np.ndarray) -> np.ndarray:
        return values - self.basis @ (self._solvers @ values.T[..., None])[..., 0].T

    def left_out(self, values: np.ndarray) -> np.ndarray:
        return self.rest(values)[np.arange(len(values)), self.own]


def _summaries(x: np.ndarray, y: np.ndarray, folds: _Folds) -> Iterator[_Summary]:
    """Each path's coefficients at its best step, and its out-of-fold predictions.

    They predict only what the chosen columns leave. Beside those columns, a prediction of all of
    y would give away its own fold's residuals.
    """
    each = np.tile(y[:, None], _FOLDS)
    target = folds.left_out(each)
    for path in (_boosting, _partial_least_squares):
        least, best = np.square(target).mean(), None
        for weights in path(x, folds.rest(each) * folds.trains, folds):
            left_out = folds.left_out(x @ weights)
            if (error := np.square(target - left_out).mean()) < least:
                least, best = error, (weights.mean(1), left_out)
        if best is not None:
            weight, left_out = best
            yield _Summary(weight, left_out + folds.basis @ (x @ weight @ folds.basis), least)


def _boosting(x: np.ndarray, residual: np.ndarray, folds: _Folds) -> Iterator[np.ndarray]:
    """Least-squares boosting, one column at a time, which follows the lasso (Bühlmann, 2006)."""
    each, norms = np.arange(_FOLDS), np.square(x).T @ folds.trains + 1e-6 * len(x)
    weights = np.zeros_like(norms)
    for step in range(_BOOSTING_STEPS):
        products = x.T @ residual
        best = (np.square(products) / norms).argmax(0)
        change = _BOOSTING_RATE * products[best, each] / norms[best, each]
        weights[best, each] += change
        residual = residual - folds.rest(x[:, best]) * change * folds.trains
        if step % 5 == 4:
            yield weights


def _partial_least_squares(
    x: np.ndarray, residual: np.ndarray, folds: _Folds
) -> Iterator[np.ndarray]:
    """Conjugate gradients on the normal equations: step k gives the fit with k components."""
    gradient = direction = x.T @ residual
    weights, size = np.zeros_like(gradient), np.square(gradient).sum(0)
    for _ in range(_LEAST_SQUARES_STEPS):
        moved = folds.rest(x @ direction) * folds.trains
        step = size / (np.square(moved).sum(0) + 1e-300)
        weights, residual = weights + step * direction, residual - step * moved
        gradient, before = x.T @ residual, size
        size = np.square(gradient).sum(0)
        direction = gradient + size / (before + 1e-300) * direction
        yield weights

"""Tables too large for one exact solve: a global trend, and local contexts that correct it."""

from collections.abc import Iterator

import numpy as np
from sklearn.cluster import KMeans
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import QuantileTransformer
from sklearn.utils import gen_batches

from anydim.tables.conditioning import Job

_ROWS_AT_ONCE = 4096
_MOST_LANDMARKS, _ROWS_PER_LANDMARK = 1024, 16
_MOST_LEVELS = 16


class Embedding:
    """Rows as points in a space where distance follows each input's relevance."""

    def __init__(self, x: np.ndarray, categorical: np.ndarray, relevance: np.ndarray) -> None:
        self.numeric = ~categorical & ~np.isnan(x).all(0)
        # Every input keeps some weight: a small pilot fit misses small effects.
        weights = np.sqrt(relevance) + 0.1 * np.sqrt(relevance.mean()) + 1e-9
        self.weights = weights / np.linalg.norm(weights)
        self.ranks = QuantileTransformer(n_quantiles=min(len(x), 200), subsample=None)
        if self.numeric.any():
            self.ranks.fit(x[:, self.numeric])
        self.levels = {}
        for j in np.flatnonzero(categorical):
            codes, counts = np.unique(x[:, j], return_counts=True)
            self.levels[j] = codes[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        parts = [(x[:, [j]] == codes) * self.weights[j] for j, codes in self.levels.items()]
        if self.numeric.any():
            ranks = np.nan_to_num(self.ranks.transform(x[:, self.numeric]) - 0.5)
            parts.append(12**0.5 * ranks * self.weights[self.numeric])
        return np.hstack([*parts, np.zeros((len(x), 1))])


class Trend:
    """A low-rank kernel ridge fit to every row, which local contexts take as a further input.

    It carries what no few hundred rows can show, such as many small effects under noise.
    """

    def __init__(self, points: np.ndarray, y: np.ndarray) -> None:
        landmarks = max(1, min(_MOST_LANDMARKS, len(points) // _ROWS_PER_LANDMARK))
        self.basis = Nystroem(gamma=0.5, n_components=landmarks, random_state=0).fit(points)
        self.spread = points.std(0).clip(min=1e-9)
        self.coefficients = np.stack([self._solve(points, column) for column in y.T], -1)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        pieces = gen_batches(len(points), _ROWS_AT_ONCE)
        return np.vstack([self._features(points[piece]) @ self.coefficients for piece in pieces])

    def _features(self, points: np.ndarray) -> np.ndarray:
        linear = np.hstack([points / self.spread, np.ones((len(points), 1))])
        return np.hstack([self.basis.transform(points), linear])

    def _solve(self, points: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Ridge regression, with the penalty that generalised cross-validation prefers."""
        points, y = points[~np.isnan(y)], y[~np.isnan(y)]
        y = y.clip(*np.quantile(y, [0.002, 0.998]))  # a typo must not bend the whole table
        y = (y - y.mean()) / (y.std() or 1)
        size = self._features(points[:1]).shape[1]
        gram, moment = np.zeros((size, size)), np.zeros(size)
        for piece in gen_batches(len(y), _ROWS_AT_ONCE):
            features = self._features(points[piece])
            gram += features.T @ features
            moment += features.T @ y[piece]
        values, vectors = np.linalg.eigh(gram)
        values, moment = values.clip(min=0), vectors.T @ moment
        penalties = np.logspace(-5, 3, 17)[:, None]
        ridged = values + penalties
        residual = y @ y - (moment**2 * (values + 2 * penalties) / ridged**2).sum(1)
        best = np.argmin(residual / (1 - (values / ridged).sum(1) / (len(y) + 1)) ** 2)
        return vectors @ (moment / ridged[best])


class Neighbourhoods:
    """Cells of about half a context each. A cell's context is its rows and those just outside."""

    def __init__(
        self, rows: np.ndarray, points: np.ndarray, labelled: np.ndarray, context_size: int
    ) -> None:
        self.rows, self.points, self.labelled, self.size = rows, points, labelled, context_size
        cells = min(-(-2 * len(rows) // context_size), len(np.unique(points, axis=0)))
        self.cells = KMeans(cells, init="random", n_init=1, max_iter=15, random_state=0).fit(points)
        self.own = np.square(points - self.cells.cluster_centers_[self.cells.labels_]).sum(1)

    def jobs(self, queries: np.ndarray, points: np.ndarray) -> Iterator[Job]:
        cell_of = self.cells.predict(points)
        norms = np.square(self.points).sum(1)
        for cell in np.unique(cell_of):
            centre = self.cells.cluster_centers_[cell]
            outside = (norms - 2 * self.points @ centre + centre @ centre - self.own).round(9)
            nearest = np.argsort(outside, kind="stable")
            # An output that is seldom measured brings its own nearest rows.
            labelled = self.labelled[nearest]
            wanted = (labelled & (labelled.cumsum(0) <= self.size // labelled.shape[1])).any(1)
            wanted[: self.size] = True
            yield Job(self.rows[nearest[wanted]], queries[cell_of == cell])

"""Blanks from the rows that are most alike in the cells that a row does have.

A regression guesses at a row's other blanks before it looks for neighbours. Where rows come in
clusters or on a grid, the cells that are there often name the neighbours on their own.
"""

import numpy as np
from scipy import special

from anydim.tables.batching import rows_by_group

_CHECKED, _MOST_COMPARED, _ROWS_AT_ONCE = 60, 20, 500
_BANDWIDTHS = np.array([0.1, 0.25, 0.5, 1.0])


class Donors:
    """The conditional mean of a kernel density, whose kernels have the table's own covariance.

    So each donor lends its value, moved along the regression line by the gap between the two rows,
    as in local residual draws (Schenker and Taylor, 1996). `given` has blanks, and `whole` is the
    same rows with first guesses in them.
    """

    def __init__(self, given: np.ndarray, whole: np.ndarray) -> None:
        self.centre, self.scale = whole.mean(0), np.where(whole.std(0) > 0, whole.std(0), 1)
        z = (whole - self.centre) / self.scale
        self.covariance = z.T @ z / len(z) + 0.01 * np.eye(z.shape[1])
        self.rows, self.known = z, ~np.isnan(given)

    def guess(self, x: np.ndarray, column: int) -> tuple[np.ndarray, float]:
        """That column's value for each row of x, and the mean squared error of such guesses.

        The error, and the bandwidth that makes it least, come from leaving out donors in turn.
        """
        own = np.flatnonzero(self.known[:, column])[:_CHECKED]
        guesses = self._means(np.where(self.known[own], self.rows[own], np.nan), column, own)
        errors = np.square(guesses - self.rows[own, column]).mean(1)
        trust = special.softmax(-len(own) / 8 * np.log(errors + 1e-12))
        z = trust @ self._means((x - self.centre) / self.scale, column, None)
        scale = self.scale[column]
        return self.centre[column] + scale * z, float(trust @ errors * scale**2)

    def _means(self, z: np.ndarray, column: int, left_out: np.ndarray | None) -> np.ndarray:
        """(bandwidths, rows)."""
        related = np.argsort(-np.abs(self.covariance[column]), kind="stable")[:_MOST_COMPARED]
        compared = np.isin(np.arange(z.shape[1]), related[related != column])
        seen, width = ~np.isnan(z) & compared, len(related)
        patterns, numbers = np.unique(seen, axis=0, return_inverse=True)
        means = np.empty((len(_BANDWIDTHS), len(z)))
        for number, alike in rows_by_group(numbers.ravel(), len(z)).items():
            used = patterns[number]
            whitener = np.linalg.inv(np.linalg.cholesky(self.covariance[np.ix_(used, used)]))
            donors, slope = (
                self.rows[:, used] @ whitener.T,
                whitener @ self.covariance[used, column],
            )
            residuals = self.rows[:, column] - donors @ slope
            for rows in np.array_split(alike, -(-len(alike) // _ROWS_AT_ONCE)):
                x = z[np.ix_(rows, used)] @ whitener.T
                squared = (x**2).sum(1)[:, None] - 2 * x @ donors.T + (donors**2).sum(1)
                # Student's kernel lets a row with no near donor fall back on the regression line.
                spread = squared.clip(min=0) / (4 * _BANDWIDTHS[:, None, None] ** 2)
                logits = -(width + 6) / 2 * np.log1p(spread)
                # A row that fit saw would otherwise lend itself its own first guess.
                logits[:, (squared < 1e-9) & ~self.known[:, column]] = -np.inf
                if left_out is not None:
                    logits[:, np.arange(len(rows)), left_out[rows]] = -np.inf
                means[:, rows] = x @ slope + special.softmax(logits, -1) @ residuals
        return means

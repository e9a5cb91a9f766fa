"""The doubt about a query's cells that the context gives no example of: blanks and new levels.

The kernel puts such a cell in the middle of its column, where the GP is sure. So the cell is also
filled with values from the context, and the variance of those predictions is added.
"""

import torch
from torch import Tensor

from anydim.gp.features import FeatureMap
from anydim.gp.solvers.tiled import TiledPosterior, TiledSolver

_DRAWS = 16
#: From so many examples, the left-out predictions show the doubt by themselves.
_ENOUGH_EXAMPLES = 25


class Unfamiliar:
    def __init__(self, x: Tensor, features: FeatureMap) -> None:
        self.features, blank = features, x.isnan()
        self.donors = x.gather(0, blank.byte().argsort(dim=0, stable=True)[:_DRAWS])
        self.seldom_blank = features.transform.numeric[0, 0] & (blank.sum(0) < _ENOUGH_EXAMPLES)
        self.levels = {}
        for j in features.codebooks:
            levels, counts = x[:, j].nan_to_num(-torch.inf).unique(return_counts=True)
            if (counts == 1).sum() < _ENOUGH_EXAMPLES:
                self.levels[j] = levels

    def variance(self, x: Tensor, solver: TiledSolver, posterior: TiledPosterior) -> Tensor:
        """Of the first channel, for each row of `x`."""
        x, result = x.detach(), x.new_zeros(len(x))
        cells = x.isnan() & self.seldom_blank
        for j, levels in self.levels.items():
            cells[:, j] = ~torch.isin(x[:, j].nan_to_num(-torch.inf), levels)
        if not (rows := cells.any(1)).any():
            return result
        x, cells = x[rows], cells[rows]
        means = [
            solver.predict(posterior, self.features(donor.where(cells, x)))[0][:, 0]
            for donor in self.donors
        ]
        # The rest of the row tells something of a blank number, but nothing of a new level.
        left = self.features.transform(x[None]).imputation_variance[0].where(x.isnan(), 1)
        left = left.where(self.seldom_blank, 1).clamp(max=1)
        result[rows] = torch.stack(means).var(0) * (left * cells).amax(1)
        return result

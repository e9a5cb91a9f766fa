"""Finding outputs that are off by orders of magnitude."""

import torch
from torch import Tensor

from anydim.layers.kernel.scaling import quantiles

_GAP = 10.0
_FEWEST_ROWS = 8


def find_typos(x: Tensor, y: Tensor, mask: Tensor) -> Tensor:
    """The few rows that lie ten times as far from the median as all others, and alone.

    These would wreck the output's scale before any solve could weigh them down. Milder outliers
    are left to each row's own noise. A far value that its nearest neighbour shares is a peak.
    """
    rows = mask.sum(1, keepdim=True)
    if y.shape[1] < _FEWEST_ROWS:
        return torch.zeros_like(mask)
    median = quantiles(y[..., None], mask[..., None], y.new_tensor([0.5]))[..., 0]
    deviation = (y - median).abs() * mask
    ordered = deviation.sort(1, descending=True).values
    beyond = torch.arange(1, y.shape[1], device=y.device)
    gap = (ordered[:, :-1] > _GAP * ordered[:, 1:]) & (ordered[:, 1:] > 0)
    gap &= (beyond <= 1 + rows // 12) & (rows >= _FEWEST_ROWS)
    far = deviation >= ordered[:, :-1].where(gap, torch.inf).amin(1, keepdim=True)
    if not far.any():
        return far

    distance = torch.cdist(x, x).masked_fill(~mask[:, None], torch.inf)
    distance.diagonal(dim1=1, dim2=2).fill_(torch.inf)
    nearest = distance <= distance.amin(-1, keepdim=True) + 1e-6
    alike = ((y - median)[:, :, None] * (y - median)[:, None] > 0) & far[:, None]
    return far & ~(nearest & alike).any(-1)

"""Statistics of (batch, rows, columns) tensors over the cells that are present."""

from typing import NamedTuple

import torch
from torch import Tensor

from anydim.core.masking import masked_mean
from anydim.core.warp import Warp

_ROUNDING = 1e-14  # a smaller relative spread is floating-point error


class Standard(NamedTuple):
    """A z-score. A constant column keeps a deviation of 1."""

    mean: Tensor
    std: Tensor

    @classmethod
    def fit(cls, values: Tensor, present: Tensor) -> "Standard":
        mean = masked_mean(values, present, 1, keepdim=True)
        variance = masked_mean((values - mean).square(), present, 1, keepdim=True)
        return cls(mean, variance.where(variance > 1e-20, 1).sqrt())

    def __call__(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.std


def extremes(values: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's least and greatest value; zeros for an empty column."""
    low = values.where(present, torch.inf).amin(1, keepdim=True)
    high = values.where(present, -torch.inf).amax(1, keepdim=True)
    return low.nan_to_num(posinf=0), high.nan_to_num(neginf=0)


def symmetrising_warp(values: Tensor, present: Tensor) -> tuple[Warp, Tensor]:
    """The warp that puts each column's bulk midway between its ends, and which columns vary.

    A warp sends u to ½ when b = −2 logit(u), so the mean logit of the inner values gives the bend.
    A constant column has no span, so it is given its magnitude divided by the number of rows.
    """
    low, high = extremes(values, present)
    varies = high - low > _ROUNDING * high.abs()
    guess = low.abs().where(low != 0, 1) / present.sum(1, keepdim=True).clamp(min=1)
    span = torch.where(varies, high - low, guess)
    u = (values - low) / span
    bend = -2 * masked_mean(u.logit(1e-7), inner(u, present), 1, keepdim=True)
    return Warp(low, span, bend.clamp(-18, 18)), varies


def inner(u: Tensor, present: Tensor) -> Tensor:
    """Which values in [0, 1] lie at neither end."""
    return present & (u > 1e-10) & (u < 1 - 1e-10)


def quantiles(values: Tensor, present: Tensor, levels: Tensor) -> Tensor:
    """(batch, levels, columns); zeros for an empty column."""
    found = values.where(present, torch.nan).nanquantile(levels.to(values), 1)
    return found.transpose(0, 1).nan_to_num()


def shape_statistics(z: Tensor, present: Tensor) -> Tensor:
    """Skewness, kurtosis and the share of distinct values of z-scores, on a new last axis."""
    ordered = z.where(present, torch.nan).sort(1).values
    distinct = 1 + (ordered.diff(dim=1) > 1e-9).sum(1).to(z)
    skewness, kurtosis = (masked_mean(z**power, present, 1) for power in (3, 4))
    share = distinct / present.sum(1).clamp(min=1)
    return torch.stack([skewness.asinh(), kurtosis.log1p(), share, distinct.log() / 3], -1)

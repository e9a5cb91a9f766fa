"""Likelihoods as sites: each row hands the solver a pseudo-observation and a variance.

A row may have several channels, one for each class, which share that variance and so one
factorisation. The noise variance is an argument, so it may be learned or known.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.special import log_ndtr

Channels = Float[Tensor, "batch rows channels"]
PerRow = Float[Tensor, "batch rows"]

_FARTHEST = 8.0  # deviations: an interval farther from its cavity is treated as this far
_NARROWEST = 1e-2  # deviations: narrower intervals would lose their variance to rounding
_LEAST_INFORMATION = 0.02  # caps a site's variance at 49 times its cavity's


class Sites(NamedTuple):
    mean: Channels
    variance: PerRow
    #: The effective number of independent channels, which multiplies the log determinant.
    rank: Float[Tensor, " batch"]


class Cavity(NamedTuple):
    """The function at each row, as predicted from the other rows."""

    mean: Channels
    variance: PerRow


@dataclass(frozen=True)
class Gaussian:
    """y = f + ε. The site is (y, σ²), whatever the cavity."""

    y: Channels
    rank: Float[Tensor, " batch"]

    def sites(self, noise: PerRow, cavity: Cavity) -> Sites:
        return Sites(self.y, noise, self.rank)

    def take(self, rows: Int[Tensor, "batch some"]) -> "Gaussian":
        parts = (
            v.take_along_dim(rows[..., None], 1) if v.ndim == 3 else v for v in vars(self).values()
        )
        return type(self)(*parts)


@dataclass(frozen=True)
class Censored(Gaussian):
    """All that is known is lower < f + ε < upper; a row whose two are equal is observed as y.

    A half line gives Tobit regression and the probit classifier, and an interval a rounded or
    ordinal value. A site is one step of expectation propagation (Rasmussen and Williams, 2006,
    §3.6): it moves the cavity to the moments of the truncated normal. Of several channels, the
    most informative sets the variance, and each still matches its own mean.
    """

    lower: Channels
    upper: Channels

    @cached_property
    def censored(self) -> Bool[Tensor, "batch rows"]:
        return (self.lower < self.upper).any(-1)

    def sites(self, noise: PerRow, cavity: Cavity) -> Sites:
        total = cavity.variance + noise
        std = total.sqrt()[..., None]
        # The limits themselves may be infinite, which would make the gradient NaN.
        lower, upper = (
            (end.clamp(-1e9, 1e9) - cavity.mean) / std for end in (self.lower, self.upper)
        )
        shift, variance = truncated_moments(lower, upper)
        each = 1 - variance
        information = each.amax(-1).clamp(_LEAST_INFORMATION, 1)
        mean = cavity.mean + std * shift / information[..., None]

        censored = self.censored
        rank = ((each.sum(-1) * censored).sum(1) + 1e-9) / (
            (each.amax(-1) * censored).sum(1) + 1e-9
        )
        return Sites(
            mean.where(censored[..., None], self.y),
            noise + censored * total * (1 / information - 1),
            rank.detach().where(censored.any(1), self.rank),
        )


def truncated_moments(lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance of a standard normal between two limits."""
    # Mirror into the left tail, where the distribution function keeps its precision.
    flip = lower + upper > 0
    a, b = (-upper).where(flip, lower), (-lower).where(flip, upper)
    width = (b - a).clamp(_NARROWEST, 4 * _FARTHEST)
    b = b.clamp(-_FARTHEST, _FARTHEST)
    ends = torch.stack([b - width, b])
    below, within = log_ndtr(ends)
    log_mass = within + (-(below - within).expm1()).log()
    densities = (-0.5 * ends.square() - 0.5 * math.log(math.tau) - log_mass).clamp(min=-100).exp()
    mean, moments = densities[0] - densities[1], ends * densities
    return (-mean).where(flip, mean), 1 + moments[0] - moments[1] - mean.square()

"""A one-parameter family of monotone maps between a straight line and a logarithm."""

from typing import NamedTuple

import torch
from torch import Tensor

_STRAIGHT = 1e-9  # the formulas are 0/0 at a bend of exactly zero


class Warp(NamedTuple):
    """g(u) = log(1 + u(eᵇ − 1)) / b, where u = (y − low) / span runs from 0 to 1 over the data.

    The bend b is the log ratio of the slopes at the two ends: 0 is the identity, 13.8 is the
    logarithm of six decades, and a negative bend is the mirror image. Past the ends the map goes
    on straight, so every value is possible and no prediction explodes.
    """

    low: Tensor
    span: Tensor
    bend: Tensor

    def __call__(self, y: Tensor) -> Tensor:
        u, bend = (y - self.low) / self.span, self._bend
        inside, growth = u.clamp(0, 1), bend.expm1()
        return ((inside * growth).log1p() + (u - inside) * growth / (1 + inside * growth)) / bend

    def inverse(self, g: Tensor) -> Tensor:
        inside, bend = g.clamp(0, 1), self._bend
        rise = (inside * bend).expm1()
        return self.low + self.span * (rise + (g - inside) * bend * (1 + rise)) / bend.expm1()

    def log_slope(self, y: Tensor) -> Tensor:
        inside, bend = ((y - self.low) / self.span).clamp(0, 1), self._bend
        return (bend.expm1() / (bend * self.span)).log() - (inside * bend.expm1()).log1p()

    @property
    def _bend(self) -> Tensor:
        return torch.where(self.bend == 0, _STRAIGHT, self.bend)

"""Which rows share a level, for each of several columns: matrices S_j of zeros and ones."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

PerColumn = Float[Tensor, "batch columns"]
Matrices = Float[Tensor, "batch matrices a b"]


class Levels(NamedTuple):
    """S_j in one-hot factors, over the levels that b has. This suits columns of few levels."""

    a: Float[Tensor, "batch a levels"]
    b: Float[Tensor, "batch b levels"]
    column: Float[Tensor, "levels columns"]  # one-hot

    @classmethod
    def of(cls, a: Tensor, b: Tensor) -> "Levels":
        ordered = b.sort(1).values
        first = F.pad(ordered.diff(dim=1) > 0, (0, 0, 1, 0), value=True)[:, : b.shape[1]]
        distinct = ordered.where(first, torch.nan).sort(1).values
        place, column = distinct.isfinite().any(0).nonzero().unbind(1)
        levels = distinct[:, None, place, column]
        hot_b = (b[..., column] == levels).to(b)
        hot_a = hot_b if a is b else (a[..., column] == levels).to(b)
        return cls(hot_a, hot_b, torch.eye(b.shape[2]).to(b)[column])

    def weighted(self, weights: PerColumn) -> Float[Tensor, "batch a b"]:
        """Σ_j w_j S_j."""
        return (self.a * (weights @ self.column.T)[:, None]) @ self.b.mT

    def inner(self, matrices: Matrices) -> Float[Tensor, "batch matrices columns"]:
        """⟨M, S_j⟩."""
        return ((matrices @ self.b[:, None]) * self.a[:, None]).sum(2) @ self.column


class Matches(NamedTuple):
    """S_j in full. This suits a few columns of many levels."""

    same: Float[Tensor, "batch columns a b"]

    @classmethod
    def of(cls, a: Tensor, b: Tensor) -> "Matches":
        return cls((a.mT.contiguous()[..., None] == b.mT.contiguous()[:, :, None]).to(a))

    def weighted(self, weights: PerColumn) -> Float[Tensor, "batch a b"]:
        return (weights[:, None] @ self.same.flatten(2)).view_as(self.same[:, 0])

    def inner(self, matrices: Matrices) -> Float[Tensor, "batch matrices columns"]:
        return matrices.flatten(2) @ self.same.flatten(2).mT


def row_ids(values: Float[Tensor, "batch rows columns"]) -> Float[Tensor, "batch rows 1"]:
    """A hash of each row, as a whole number. Unequal rows collide with probability 2⁻⁵³."""
    bits = (values.double() + 0.0).view(torch.int64)  # the sum turns −0 into 0
    bits = bits + _ODD * torch.arange(1, values.shape[2] + 1, device=values.device)
    for shift in (32, 29):
        bits = (bits ^ (bits >> shift & (2 ** (64 - shift) - 1))) * _ODD
    return ((bits ^ (bits >> 32)).sum(-1, keepdim=True) >> 11).double()


_ODD = 0x2545F4914F6CDD1D

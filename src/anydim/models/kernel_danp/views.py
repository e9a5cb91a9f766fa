"""Two views of each output, each with a GP of its own.

The first takes the values as they are, with Gaussian noise. The second takes them under the
log-like warp that suits them, and knows of a point mass or a class only the cell that it lies in.
"""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from anydim.gp.likelihoods import Channels, Gaussian

VIEWS = 2
ENDLESS = 1e4  # in deviations: the finite stand-in for the limit of an unbounded cell


class Views(NamedTuple):
    """The batch runs over tasks, then outputs, then views."""

    likelihood: Gaussian
    #: The limits of each atom's or class's cell.
    lower: Float[Tensor, "batch 1 cells"]
    upper: Float[Tensor, "batch 1 cells"]
    #: Projects a row's channels on one number: for classes, towards the row's own.
    direction: Channels
    #: Whether the second view censors the row.
    discrete: Bool[Tensor, "batch rows"]


def each_view(values: Tensor) -> Tensor:
    return values.repeat_interleave(VIEWS, 0)


def side_by_side(values: Tensor) -> Tensor:
    """(batch · views, rows, k) → (batch, rows, views · k)."""
    return values.unflatten(0, (-1, VIEWS)).movedim(1, 2).flatten(2)


def second_view_only(flags: Tensor) -> Tensor:
    return torch.stack([torch.zeros_like(flags), flags], 1).flatten(0, 1)

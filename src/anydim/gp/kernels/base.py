"""What every kernel term provides: a Gram matrix, and its part of the likelihood's gradient.

The log marginal likelihood has the gradient ½⟨ααᵀ − K⁻¹, ∂K/∂θ⟩ (Rasmussen and Williams, 2006,
eq. 5.9): a data fit less a complexity cost. Each kernel contracts its own derivatives with both
matrices by matrix products, so no tensor of rows × rows × numeric columns is ever built.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from anydim.gp.inputs import Pairs

PerTask = Float[Tensor, " batch"]
PerColumn = Float[Tensor, "batch columns"]
#: ½⟨G, ∂K/∂log θ⟩ by the parameter's name, (batch, 2, …): for G = ααᵀ, then for G = K⁻¹.
Terms = dict[str, Tensor]


class Adjoint(NamedTuple):
    """What a kernel's derivatives are contracted with. Both are zero in the padding."""

    alpha: Float[Tensor, "batch rows channels"]
    matrices: Float[Tensor, "batch 2 rows rows"]  # ααᵀ and K⁻¹

    def inner(self, terms: Float[Tensor, "batch terms rows rows"]) -> Tensor:
        return self.matrices.flatten(2) @ terms.flatten(2).mT


class Distances(NamedTuple):
    squared: Float[Tensor, "batch a b"]
    position: Float[Tensor, "batch a columns"]  # in length scales
    slope: Callable[[], Tensor]  # ∂k/∂r², zero on the diagonal


class Gram(NamedTuple):
    """Covariances between distinct rows. A row's variance, which may be larger, is separate."""

    matrix: Float[Tensor, "batch a b"]
    variance: Float[Tensor, "batch #a"]  # k(x, x)
    terms: Callable[[Adjoint], Terms]
    distances: Distances | None = None


class Kernel(ABC):
    @abstractmethod
    def __call__(self, pairs: Pairs) -> Gram: ...

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum((self, other))


@dataclass(frozen=True)
class Sum(Kernel):
    parts: tuple[Kernel, ...]

    def __add__(self, other: Kernel) -> Kernel:
        return Sum((*self.parts, other))

    def __call__(self, pairs: Pairs) -> Gram:
        matrices, variances, contractions, distances = zip(
            *(k(pairs) for k in self.parts), strict=True
        )

        def terms(adjoint: Adjoint) -> Terms:
            return {name: term for each in contractions for name, term in each(adjoint).items()}

        matrix = reduce(Tensor.add_, matrices[2:], matrices[0] + matrices[1])
        return Gram(
            matrix, reduce(torch.add, variances), terms, next(filter(None, distances), None)
        )

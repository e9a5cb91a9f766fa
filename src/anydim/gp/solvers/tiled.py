"""A posterior over many rows: low rank between tiles, and exact within each.

This is the partially independent conditional of Snelson and Ghahramani (2007). Write the function
as φ(x)ᵀu + r(x), where u ~ N(0, I) fixes its values at the inducing points, and take the remainder
r as independent between tiles. All that the other tiles say about one tile is then a Gaussian
belief about u, so each tile is an exact GP whose prior has that belief folded in.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.linalg import cholesky_ex, solve_triangular

from anydim.gp.inputs import Inputs, Pairs
from anydim.gp.kernels.base import Gram, Kernel
from anydim.gp.solvers.exact import ExactPosterior, LinearSystem, Marginals, cholesky

Features = Float[Tensor, "batch rows inducing"]
Square = Float[Tensor, "batch inducing inducing"]

_JITTER = 1e-6  # inducing points may coincide; the variance that φ loses stays in the remainder


class InducingPoints:
    """The Nyström features φ(x) = L⁻¹k(Z, x) of the inducing points Z, where k(Z, Z) = LLᵀ."""

    def __init__(self, kernel: Kernel, pairs: Pairs, mask: Bool[Tensor, "batch inducing"]) -> None:
        self.kernel, self.pairs, self.mask = kernel, pairs, mask
        gram = kernel(pairs)
        self.factor = cholesky(gram.matrix, gram.variance * (1 + _JITTER), mask)

    def __call__(self, rows: Inputs) -> Features:
        covariance = self.kernel(replace(self.pairs, a=rows)).matrix * self.mask[:, None]
        return solve_triangular(self.factor, covariance.mT, upper=False).mT


class Evidence(NamedTuple):
    """What some rows say about u, in natural parameters, which add over tiles."""

    precision: Square
    shift: Float[Tensor, "batch inducing channels"]

    @classmethod
    def of(cls, system: LinearSystem, features: Features, auxiliary: Tensor) -> "Evidence":
        """`auxiliary` channels are regressed beside the sites. Their prior means are `trend`."""
        _, _, gram, (y, noise, _), mask = system
        features, y = features * mask[..., None], torch.cat([y, auxiliary], -1) * mask[..., None]
        remainder = torch.baddbmm(gram.matrix, features, features.mT, alpha=-1)
        factor = cholesky(remainder, gram.variance - features.square().sum(-1) + noise, mask)
        white, y = (solve_triangular(factor, part, upper=False) for part in (features, y))
        return cls(white.mT @ white, white.mT @ y)

    def plus(self, other: "Evidence", sign: int = 1) -> "Evidence":
        return Evidence(*(a.add(b, alpha=sign) for a, b in zip(self, other, strict=True)))

    def factor(self) -> Square:
        """The Cholesky factor of u's posterior precision."""
        return cholesky_ex(self.precision + torch.eye(self.shift.shape[1]).to(self.shift)).L


@dataclass(frozen=True)
class TileSolver:
    """Solves one tile, given its own features and evidence, and the total evidence of all tiles."""

    inducing: InducingPoints
    features: Features
    own: Evidence
    total: Evidence

    def __call__(self, system: LinearSystem) -> ExactPosterior:
        return TilePosterior(system, self)


class TilePosterior(ExactPosterior):
    """The prior is k(x, x′) − φ(x)ᵀEφ(x′), where E is what the other tiles explain of Cov(u)."""

    def __init__(self, system: LinearSystem, solver: TileSolver) -> None:
        self.inducing, self.features, self.total = solver.inducing, solver.features, solver.total
        others = self.total.plus(solver.own, -1)
        factor = others.factor()
        self.explained = torch.eye(factor.shape[1]).to(factor) - torch.cholesky_inverse(factor)
        self.weights = torch.cholesky_solve(others.shift, factor)
        self.channels = system.sites.mean.shape[-1]
        gram = self._conditioned(system.gram, self.features, self.features)
        super().__init__(system._replace(gram=gram), *self._prior_means(self.features))

    def predict(self, pairs: Pairs) -> Marginals:
        features = self.inducing(pairs.a)
        gram = self._conditioned(self.kernel(pairs), features, self.features)
        return self._marginals(gram, *self._prior_means(features))

    def prior_covariance(self, pairs: Pairs) -> Tensor:
        a, b = self.inducing(pairs.a), self.inducing(pairs.b)
        return self._conditioned(self.kernel(pairs), a, b).matrix

    def loadings(self, queries: Inputs, covariance: Tensor) -> Features:
        left = self.inducing(queries) - self.solve(covariance.mT).mT @ self.features
        return (left - left @ self.explained) @ self.total.factor()

    def _prior_means(self, features: Features) -> tuple[Tensor, Tensor]:
        means = features @ self.weights
        return means[..., : self.channels], means[..., self.channels :]

    def _conditioned(self, gram: Gram, a: Tensor, b: Tensor) -> Gram:
        known = a @ self.explained
        return gram._replace(
            matrix=torch.baddbmm(gram.matrix, known, b.mT, alpha=-1),
            variance=gram.variance - torch.linalg.vecdot(known, a),
        )

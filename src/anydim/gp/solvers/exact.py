"""The solvers' interface, and the exact posterior by Cholesky factorisation."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from anydim.gp.inputs import Inputs, Pairs
from anydim.gp.kernels.base import Adjoint, Gram, Kernel
from anydim.gp.likelihoods import Cavity, Channels, PerRow, Sites

_SMALLEST_HALVED = 128


class LinearSystem(NamedTuple):
    """(K + diag(site variances)) α = site means. The variances must keep it positive definite."""

    kernel: Kernel
    pairs: Pairs
    gram: Gram  # kernel(pairs)
    sites: Sites
    mask: Bool[Tensor, "batch rows"]


class Marginals(NamedTuple):
    """The function's posterior at some rows, and their prior covariance with the context."""

    mean: Channels
    variance: PerRow
    gram: Gram
    #: The prior mean of any auxiliary channels, which is zero except in a tile.
    trend: Tensor


class ExactPosterior:
    """It keeps L⁻¹, where K = LLᵀ, but not K. Padding rows are unit Gaussians at zero."""

    def __init__(
        self, system: LinearSystem, prior_mean: Tensor | float = 0.0, trend: Tensor | None = None
    ) -> None:
        self.kernel, _, gram, (mean, self.site_variance, self.rank), self.mask = system
        self.trend = mean.new_zeros(len(mean), 1, 1) if trend is None else trend
        factor = cholesky(gram.matrix, gram.variance + self.site_variance, self.mask)
        self.whitener, self.log_det = _inverted(factor), log_determinant(factor)
        self.y = (mean - prior_mean) * self.mask[..., None]
        self.alpha = self.solve(self.y)

        variance = 1 / self.whitener.square().sum(1)
        residual = self.alpha * variance[..., None]
        #: Each site's residual and variance, its own noise included, as predicted from the others.
        self.leave_one_out = residual, variance
        latent = (variance - self.site_variance).clamp(min=0)
        self.cavity = Cavity(self.y - residual + prior_mean, latent)

    def solve(self, values: Channels) -> Channels:
        """K⁻¹ values."""
        return self.whitener.mT @ (self.whitener @ values)

    @property
    def log_marginal_likelihood(self) -> Float[Tensor, " batch"]:
        """Of the sites, up to a constant."""
        return -0.5 * ((self.alpha * self.y).sum((1, 2)) + self.rank * self.log_det)

    @cached_property
    def adjoint(self) -> Adjoint:
        """With `gram.terms`, this gives the marginal likelihood's gradient."""
        alpha, white = self.alpha.detach(), self.whitener.detach()
        matrices = white.new_empty(2, *white.shape)
        torch.bmm(alpha, alpha.mT, out=matrices[0])
        torch.bmm(white.mT, white, out=matrices[1]).diagonal(dim1=1, dim2=2).mul_(self.mask)
        return Adjoint(alpha, matrices.transpose(0, 1))

    def predict(self, pairs: Pairs) -> Marginals:
        """`pairs.a` holds the queries, and `pairs.b` the context."""
        return self._marginals(self.kernel(pairs), 0.0, self.trend)

    def prior_covariance(self, pairs: Pairs) -> Tensor:
        return self.kernel(pairs).matrix

    def loadings(self, queries: Inputs, covariance: Tensor) -> Tensor:
        """Factors whose inner product is the posterior covariance of queries in different tiles.

        `covariance` is the queries' prior covariance with this context.
        """
        return covariance[..., :0]

    def _marginals(self, gram: Gram, prior_mean: Tensor | float, trend: Tensor) -> Marginals:
        gram = gram._replace(matrix=gram.matrix * self.mask[:, None])
        variance = gram.variance - (gram.matrix @ self.whitener.mT).square().sum(-1)
        variance = variance.clamp(min=1e-13 * gram.variance)
        return Marginals(gram.matrix @ self.alpha + prior_mean, variance, gram, trend)


Solver = Callable[[LinearSystem], ExactPosterior]


def cholesky(matrix: Tensor, diagonal: Tensor, mask: Tensor) -> Float[Tensor, "batch rows rows"]:
    """The Cholesky factor of `matrix` with that diagonal, and the identity in the padding."""
    covariance = matrix * mask[:, :, None].to(matrix)
    covariance.mul_(mask[:, None].to(matrix))
    covariance.diagonal(dim1=1, dim2=2).copy_(diagonal.where(mask, 1))
    return torch.linalg.cholesky_ex(covariance).L


def log_determinant(factor: Tensor) -> Tensor:
    return 2 * factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)


def _inverted(factor: Float[Tensor, "batch rows rows"]) -> Float[Tensor, "batch rows rows"]:
    """Invert a lower triangle by blocks, which skips the zeros that a plain solve multiplies."""
    rows, half = factor.shape[1], factor.shape[1] // 2
    if rows <= _SMALLEST_HALVED:
        return torch.linalg.solve_triangular(factor, torch.eye(rows).to(factor), upper=False)
    first, last = _inverted(factor[:, :half, :half]), _inverted(factor[:, half:, half:])
    inverse = factor.new_zeros(factor.shape)
    inverse[:, :half, :half], inverse[:, half:, half:] = first, last
    inverse[:, half:, :half] = -last @ (factor[:, half:, :half] @ first)
    return inverse

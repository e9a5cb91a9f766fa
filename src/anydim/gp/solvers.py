"""The Gaussian-process posterior given a kernel and sites."""

from functools import cached_property
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from anydim.gp.inputs import Pairs
from anydim.gp.kernels import Adjoint, Gram, Kernel
from anydim.gp.likelihoods import Cavity, Channels, PerRow, Sites

_SMALLEST_HALVED = 128


class Marginals(NamedTuple):
    """The function's posterior at some rows, and their prior covariance with the context."""

    mean: Channels
    variance: PerRow
    gram: Gram
    trend: Tensor | None = None


class ExactPosterior:
    """By Cholesky's factorisation. Padding rows become independent unit Gaussians at zero.

    `floor` is added to each site's variance. It keeps K positive definite, so there is no failure
    to check for. `gram` is `kernel(pairs)`, if that is at hand.
    """

    trend: Tensor | None = None

    def __init__(
        self,
        kernel: Kernel,
        pairs: Pairs,
        sites: Sites,
        mask: Bool[Tensor, "batch rows"],
        floor: Tensor | float = 1e-7,
        gram: Gram | None = None,
    ) -> None:
        self.kernel, self.pairs, self.mask, self.rank = kernel, pairs, mask, sites.rank
        self.y = sites.mean * mask[..., None]
        self.gram = gram or kernel(pairs)
        self.site_variance = sites.variance + floor
        self.factor = factorised(self.gram.matrix, self.gram.variance + self.site_variance, mask)

    @cached_property
    def whitener(self) -> Float[Tensor, "batch rows rows"]:
        """L⁻¹, where K = LLᵀ."""
        return inverted(self.factor)

    def solve(self, values: Channels) -> Channels:
        """K⁻¹ values."""
        return self.whitener.mT @ (self.whitener @ values)

    @cached_property
    def alpha(self) -> Channels:
        return self.solve(self.y)

    @cached_property
    def log_det(self) -> Float[Tensor, " batch"]:
        return 2 * self.factor.diagonal(dim1=1, dim2=2).log().sum(1)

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

    @cached_property
    def leave_one_out(self) -> tuple[Channels, PerRow]:
        """Each site's residual and variance, its own included, as predicted from the others."""
        variance = 1 / self.whitener.square().sum(1)
        return self.alpha * variance[..., None], variance

    @cached_property
    def cavity(self) -> Cavity:
        residual, variance = self.leave_one_out
        return Cavity(self.y - residual, (variance - self.site_variance).clamp(min=0))

    def predict(self, pairs: Pairs) -> Marginals:
        """`pairs` sets the queries beside the context."""
        return self._given(self.kernel(pairs))

    def release(self) -> None:
        """Free the large matrices that `predict` and `solve` do not need."""
        self.whitener  # noqa: B018
        del self.gram, self.factor

    def _given(self, gram: Gram) -> Marginals:
        gram = gram._replace(matrix=gram.matrix * self.mask[:, None])
        variance = gram.variance - (gram.matrix @ self.whitener.mT).square().sum(-1)
        variance = variance.clamp(min=1e-13 * gram.variance)
        return Marginals(gram.matrix @ self.alpha, variance, gram)


def inverted(factor: Float[Tensor, "batch rows rows"]) -> Float[Tensor, "batch rows rows"]:
    """A lower triangle's inverse, by halves. A plain solve would work through the zeros too."""
    rows, half = factor.shape[1], factor.shape[1] // 2
    if rows <= _SMALLEST_HALVED:
        return torch.linalg.solve_triangular(factor, torch.eye(rows).to(factor), upper=False)
    first, last = inverted(factor[:, :half, :half]), inverted(factor[:, half:, half:])
    inverse = factor.new_zeros(factor.shape)
    inverse[:, :half, :half], inverse[:, half:, half:] = first, last
    inverse[:, half:, :half] = -last @ (factor[:, half:, :half] @ first)
    return inverse


def factorised(matrix: Tensor, diagonal: Tensor, mask: Tensor) -> Float[Tensor, "batch rows rows"]:
    """The Cholesky factor of `matrix` with that diagonal, and the identity in the padding."""
    covariance = matrix * mask[:, :, None].to(matrix)
    covariance.mul_(mask[:, None].to(matrix))
    covariance.diagonal(dim1=1, dim2=2).copy_(diagonal.where(mask, 1))
    return torch.linalg.cholesky_ex(covariance).L

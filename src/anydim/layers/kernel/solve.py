"""The exact Gaussian-process posterior."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from anydim.core.masking import masked_mean
from anydim.layers.kernel.columns import Inputs
from anydim.layers.kernel.covariance import Gram, Kernel


class Estimate(NamedTuple):
    """The function's posterior at some rows, each (batch, rows), and how far the context lies."""

    mean: Tensor
    variance: Tensor
    squared_distance: Tensor  # (batch, rows, context rows)
    novelty: Tensor  # the share of the variance that is owed to categories not seen before


class Solve:
    """A kernel factored on a context. Padding rows become independent unit Gaussians at zero."""

    def __init__(self, kernel: Kernel, inputs: Inputs, z: Tensor, mask: Tensor) -> None:
        self.kernel, self.z, self.mask = kernel, z * mask, mask
        self.rows = rows = kernel.place(inputs)
        self.gram = kernel(rows, rows)
        self.noise, self.row_noise = kernel.noise(masked_mean(rows.variance, mask, 1, keepdim=True))
        self.pairs = (mask[:, :, None] & mask[:, None]).to(z)
        covariance = self.gram.total * self.pairs
        covariance.diagonal(dim1=1, dim2=2).copy_((rows.variance + self.row_noise).where(mask, 1))
        # The noise floor keeps K positive definite, so there is no failure to check for.
        self.factor = torch.linalg.cholesky_ex(covariance).L

    @cached_property
    def whitener(self) -> Tensor:
        """L⁻¹, where K = LLᵀ."""
        identity = torch.eye(self.z.shape[1]).to(self.z)
        return torch.linalg.solve_triangular(self.factor, identity, upper=False)

    @cached_property
    def alpha(self) -> Tensor:
        """K⁻¹z."""
        return (self.whitener.mT @ (self.whitener @ self.z[..., None]))[..., 0]

    @cached_property
    def log_det(self) -> Tensor:
        return 2 * self.factor.diagonal(dim1=1, dim2=2).log().sum(1)

    @cached_property
    def left_out(self) -> tuple[Tensor, Tensor]:
        """Each row's residual and variance, noise included, as predicted from the others."""
        variance = 1 / self.whitener.square().sum(1)
        return self.alpha * variance, variance

    def at_context(self) -> Estimate:
        """Leave-one-out estimates, which are to a context row what `at` gives a query."""
        residual, variance = self.left_out
        latent = (variance - self.row_noise).clamp(min=0)
        novelty = self._unseen(self.gram, itself=1) / variance
        return Estimate(self.z - residual, latent, self.gram.squared_distance, novelty)

    def at(self, queries: Inputs) -> Estimate:
        rows = self.kernel.place(queries)
        gram = self.kernel(rows, self.rows)
        cross = gram.total * self.mask[:, None]
        variance = rows.variance - (cross @ self.whitener.mT).square().sum(-1)
        mean = (cross @ self.alpha[..., None])[..., 0]
        variance = variance.clamp(min=1e-13 * rows.variance)
        novelty = self._unseen(gram, itself=0) / (variance + self.noise)
        return Estimate(mean, variance, gram.squared_distance, novelty)

    def covariance(self, queries: Inputs) -> Tensor:
        """The function's posterior covariance between the queries."""
        rows = self.kernel.place(queries)
        white = (self.kernel(rows, self.rows).total * self.mask[:, None]) @ self.whitener.mT
        covariance = self.kernel(rows, rows).total - white @ white.mT
        return covariance.diagonal_scatter(self.at(queries).variance, dim1=1, dim2=2)

    def _unseen(self, gram: Gram, itself: int) -> Tensor | float:
        """The variance of the random effects that no context row, but for `itself`, shares."""
        if gram.same_level is None:
            return 0.0
        sharers = torch.einsum("bijc,bj->bic", gram.same_level, self.mask.to(self.z))
        return ((sharers <= itself) * self.kernel.effects[:, None]).sum(-1)

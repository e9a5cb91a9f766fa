"""The exact Gaussian-process posterior."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from anydim.core.masking import masked_mean
from anydim.layers.kernel.columns import Inputs
from anydim.layers.kernel.covariance import Kernel


class Estimate(NamedTuple):
    """The function's posterior at some rows, each (batch, rows), and how far the context lies."""

    mean: Tensor
    variance: Tensor
    squared_distance: Tensor  # (batch, rows, context rows)


class Solve:
    """A kernel factored on a context. Padding rows become independent unit Gaussians at zero."""

    def __init__(self, kernel: Kernel, inputs: Inputs, z: Tensor, mask: Tensor) -> None:
        self.kernel, self.inputs, self.z, self.mask = kernel, inputs, z * mask, mask
        self.gram = kernel(inputs, inputs)
        signal = kernel.variance(inputs)
        self.noise, self.row_noise = kernel.noise(masked_mean(signal, mask, 1, keepdim=True))
        covariance = self.gram.total * self.pairs
        covariance.diagonal(dim1=1, dim2=2).copy_((signal + self.row_noise).where(mask, 1))
        # A failure leaves NaN, which the training loop skips; the noise floor makes it all but moot.
        self.factor = torch.linalg.cholesky_ex(covariance).L

    @cached_property
    def pairs(self) -> Tensor:
        return self.mask[:, :, None] & self.mask[:, None]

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
        return Estimate(self.z - residual, latent, self.gram.squared_distance)

    def at(self, queries: Inputs) -> Estimate:
        gram = self.kernel(queries, self.inputs)
        cross = gram.total * self.mask[:, None]
        prior = self.kernel.variance(queries)
        variance = prior - (cross @ self.whitener.mT).square().sum(-1)
        mean = (cross @ self.alpha[..., None])[..., 0]
        return Estimate(mean, variance.clamp(min=1e-13 * prior), gram.squared_distance)

    def covariance(self, queries: Inputs) -> Tensor:
        """The function's posterior covariance between the queries."""
        white = (self.kernel(queries, self.inputs).total * self.mask[:, None]) @ self.whitener.mT
        covariance = self.kernel(queries, queries).total - white @ white.mT
        return covariance.diagonal_scatter(self.at(queries).variance, dim1=1, dim2=2)

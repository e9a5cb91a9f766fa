"""The exact Gaussian-process posterior."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from anydim.core.masking import masked_mean
from anydim.layers.kernel.columns import Inputs
from anydim.layers.kernel.covariance import JITTER, Gram, Kernel


class Estimate(NamedTuple):
    """The function's posterior at some rows, each (batch, rows), and how far the context lies."""

    mean: Tensor
    variance: Tensor
    covariance: Tensor  # (batch, rows, context rows), under the prior
    squared_distance: Tensor  # the same shape
    novelty: Tensor  # the share of the variance that is owed to categories not seen before


class Solve:
    """A kernel factored on a context. Padding rows become independent unit Gaussians at zero."""

    def __init__(
        self, kernel: Kernel, inputs: Inputs, z: Tensor, mask: Tensor, jitter: float = JITTER
    ) -> None:
        self.kernel, self.z, self.mask = kernel, z * mask, mask
        self.rows = rows = kernel.place(inputs)
        self.gram = kernel(rows, rows)
        floor = jitter * masked_mean(rows.variance, mask, 1, keepdim=True)
        self.noise, self.row_noise = kernel.noise(floor)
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
        novelty = self._new_levels(self.gram, itself=1)[1] / variance
        gram = self.gram
        return Estimate(self.z - residual, latent, gram.total, gram.squared_distance, novelty)

    def at(self, queries: Inputs) -> Estimate:
        rows = self.kernel.place(queries)
        gram = self.kernel(rows, self.rows)
        cross = gram.total * self.mask[:, None]
        variance = rows.variance - (cross @ self.whitener.mT).square().sum(-1)
        mean = (cross @ self.alpha[..., None])[..., 0]
        excess, owed = self._new_levels(gram, itself=0)
        variance = variance.clamp(min=1e-13 * rows.variance) + excess.sum(-1)
        return Estimate(
            mean, variance, cross, gram.squared_distance, owed / (variance + self.noise)
        )

    def covariance(self, queries: Inputs) -> Tensor:
        """The function's posterior covariance between the queries."""
        rows = self.kernel.place(queries)
        cross, own = self.kernel(rows, self.rows), self.kernel(rows, rows)
        white = (cross.total * self.mask[:, None]) @ self.whitener.mT
        covariance = own.total - white @ white.mT
        if own.same_level is not None:
            excess = self._new_levels(cross, itself=0)[0]
            covariance = covariance + (own.same_level * excess[:, :, None]).sum(-1)
        return covariance.diagonal_scatter(self.at(queries).variance, dim1=1, dim2=2)

    def _new_levels(self, gram: Gram, itself: int) -> tuple[Tensor, Tensor]:
        """For the levels that no context row but `itself` shares: the variance that the kernel
        lacks, (batch, rows, categorical columns), and all that they bring, (batch, rows)."""
        nothing = torch.zeros_like(gram.total[..., :1].sum(-1))
        if gram.same_level is None:
            return nothing[..., None], nothing
        new = torch.einsum("bijc,bj->bic", gram.same_level, self.mask.to(self.z)) <= itself
        if not new.any():
            return nothing[..., None], nothing
        found, expected = self._levels_left_out
        excess = (found - expected).clamp(min=0)
        brought = (excess + expected - self.noise[..., None].detach()).clamp(min=0)
        return new * excess, (new * brought).sum(-1)

    @cached_property
    def _levels_left_out(self) -> tuple[Tensor, Tensor]:
        """The mean square of a level's offset from what the others predict, and what the kernel
        expects of it: (batch, 1, categorical columns).

        The fit to known levels hardly depends on that expectation, so it is often too low.
        """
        assert self.gram.same_level is not None
        same = (self.gram.same_level * self.pairs[..., None]).movedim(-1, 1)
        white = self.whitener.detach()[:, None] @ same
        variance = 1 / white.square().sum(2).clamp(min=1e-12)
        offset = (same @ self.alpha.detach()[:, None, :, None])[..., 0] * variance
        share = self.mask[:, None] / same.sum(-1).clamp(min=1)  # each level counts once
        levels = share.sum(-1).clamp(min=1)
        found, expected = ((share * v).sum(-1) / levels for v in (offset.square(), variance))
        return found[:, None], expected[:, None]

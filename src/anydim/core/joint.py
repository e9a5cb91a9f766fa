"""Predictives that model all cells of a task together."""

from collections.abc import Callable
from functools import cached_property

import torch
from jaxtyping import Float
from torch import Generator, Tensor

from anydim.core.mixtures import Mixture, gaussian_log_density
from anydim.core.predictive import Cells
from anydim.core.random import normal


class JointGaussian(Mixture):
    """One Gaussian over all cells of a task.

    `factor` returns a lower-triangular square root of the covariance between the flattened
    cells, and is called only when something joint is asked for.
    """

    def __init__(self, mean: Cells, std: Cells, factor: Callable[[], Tensor]) -> None:
        super().__init__(mean[..., None], std[..., None])
        self._make_factor = factor

    @cached_property
    def _factor(self) -> Float[Tensor, "batch cells cells"]:
        return self._make_factor()

    @property
    def covariance(self) -> Tensor:
        rows = self._factor.unflatten(1, self.mean.shape[1:])
        return torch.einsum("bimk,bjmk->bijm", rows, rows)

    def point_log_prob(self, y: Cells) -> Tensor:
        if y.shape[-1] == 1:
            return super().point_log_prob(y)
        return _observed_log_prob(y - self.mean, self._factor.unflatten(1, y.shape[1:]))

    def joint_log_prob(self, y: Cells) -> Tensor:
        residual = (y - self.mean).flatten(1)
        if residual.isnan().any():
            return _observed_log_prob(residual, self._factor)
        return _triangular_log_prob(residual, self._factor).sum(-1)

    def _sample(self, count: int, generator: Generator) -> Tensor:
        noise = normal((*self._factor.shape[:2], count), generator, self._factor)
        return self.mean + (self._factor @ noise).movedim(-1, 0).unflatten(-1, self.mean.shape[1:])


class Samples(JointGaussian):
    """A set of joint draws, scored by the Gaussian fitted to them."""

    def __init__(
        self, draws: Float[Tensor, "draws batch points outputs"], jitter: float, min_std: float
    ) -> None:
        self.draws = draws
        mean = draws.mean(0)
        spread = (draws - mean).flatten(2).movedim(0, -1).double() / max(len(draws) - 1, 1) ** 0.5
        variance = spread.square().sum(-1)
        diagonal = (min_std**2 - variance).clamp(min=jitter)

        def factor() -> Tensor:
            return torch.linalg.cholesky(spread @ spread.mT + diagonal.diag_embed()).to(draws)

        super().__init__(mean, (variance + diagonal).sqrt().to(draws).view_as(mean), factor)


def _triangular_log_prob(residual: Tensor, factor: Tensor) -> Tensor:
    """Each entry's log density given those before it."""
    white = torch.linalg.solve_triangular(factor, residual[..., None], upper=False)[..., 0]
    scale = factor.diagonal(dim1=-2, dim2=-1).abs()
    return gaussian_log_density(white * scale, torch.zeros_like(scale), scale)


def _observed_log_prob(residual: Tensor, rows: Tensor) -> Tensor:
    """The log density of the entries that are not NaN, under the covariance rows · rowsᵀ."""
    seen = ~residual.isnan()
    # QR gives the factor without squaring the condition number.
    kept = torch.cat([rows * seen[..., None], (~seen).to(rows).diag_embed()], -1)
    factor = torch.linalg.qr(kept.mT).R.mT
    return (_triangular_log_prob(residual.where(seen, 0), factor) * seen).sum(-1)

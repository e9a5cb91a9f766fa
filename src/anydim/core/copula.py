"""Warped mixtures for each cell, joined by a Gaussian copula."""

from collections.abc import Callable
from functools import cached_property

import torch
from numpy.polynomial.hermite_e import hermegauss
from torch import Generator, Tensor
from torch.special import ndtr, ndtri

from anydim.core.errors import AnydimError
from anydim.core.mixtures import Components, Mixture
from anydim.core.predictive import Cells, Predictive
from anydim.core.random import normal
from anydim.core.warp import Warp

_NODES, _WEIGHTS = hermegauss(12)
_LEAST_LEVEL = 1e-12

Dependence = Callable[[], tuple[Tensor, Tensor]]


class CopulaMixture(Mixture):
    """Each component is Gaussian after its own warp of the output.

    `dependence` gives the correlation of the cells' normal scores, and is called only when
    something joint is asked for. It has two parts: between the points of each output,
    (batch, outputs, points, points), and between the outputs, (batch, outputs, outputs).
    """

    def __init__(
        self,
        loc: Components,
        scale: Components,
        logits: Tensor,
        warp: Warp,
        dependence: Dependence | None,
    ) -> None:
        super().__init__(loc, scale, logits)
        self.warp, self._dependence = warp, dependence

    def dependence(self) -> tuple[Tensor, Tensor]:
        if self._dependence is None:
            raise AnydimError("samples and joint scores need a prediction with joint=True")
        return self._dependence()

    def from_scores(self, scores: Tensor) -> Tensor:
        return self.warp.inverse(self.loc + self.scale * scores)

    def crps(self, y: Cells) -> Cells:
        return Predictive.crps(self, y)  # the closed form does not survive a warp

    @property
    def covariance(self) -> Tensor:
        std = self.std
        return self.dependence()[0].movedim(1, -1) * std[:, :, None] * std[:, None]

    def joint_log_prob(self, y: Cells) -> Tensor:
        seen = ~y.isnan().mT.flatten(1)
        points, outputs = (_root(part) for part in self.dependence())
        rows = torch.einsum("baij,bac->baicj", points, outputs).flatten(3).flatten(1, 2)
        rows = rows * seen[..., None]
        factor = torch.linalg.cholesky(rows @ rows.mT + (~seen + 1e-10).to(rows).diag_embed())
        levels = self.cdf(y.nan_to_num()).clamp(_LEAST_LEVEL, 1 - _LEAST_LEVEL)
        scores = (ndtri(levels).mT.flatten(1) * seen)[..., None]
        white = torch.linalg.solve_triangular(factor, scores, upper=False)
        log_det = factor.diagonal(dim1=1, dim2=2).log().sum(1)
        copula = 0.5 * (scores.square() - white.square()).sum((1, 2)) - log_det
        return super().joint_log_prob(y) + copula

    @cached_property
    def _component_moments(self) -> tuple[Tensor, Tensor]:
        values = self.from_scores(self.loc.new_tensor(_NODES)[:, None, None, None, None])
        weights = self.loc.new_tensor(_WEIGHTS / _WEIGHTS.sum())
        mean = torch.tensordot(weights, values, 1)
        return mean, torch.tensordot(weights, (values - mean).square(), 1)

    def _scores(self, y: Tensor) -> Tensor:
        return (self.warp(y[..., None]) - self.loc) / self.scale

    def _log_unit(self, y: Tensor) -> Tensor:
        # A warp is straight past the data's ends, so a shortfall from the least value is exact.
        return self.scale.log() - self.warp.log_slope(y[..., None])

    def _sample(self, count: int, generator: Generator) -> Tensor:
        points, outputs = (_root(part) for part in self.dependence())
        noise = normal((*points.shape[:3], count), generator, points)
        scores = (points @ torch.einsum("bac,bcis->bais", outputs, noise)).permute(3, 0, 2, 1)
        levels = ndtr(scores).clamp(_LEAST_LEVEL, 1 - _LEAST_LEVEL)
        at_once = max(1, 2**18 // self.loc.numel())
        return torch.cat([self._invert_cdf(part) for part in levels.split(at_once)])


def _root(correlation: Tensor) -> Tensor:
    """The symmetric square root, which repeated points do not break as they do Cholesky's."""
    values, vectors = torch.linalg.eigh(correlation.detach())
    return vectors * values.clamp(min=0).sqrt()[..., None, :] @ vectors.mT

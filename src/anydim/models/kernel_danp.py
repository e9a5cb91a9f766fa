"""The default model: DANP with an exact Gaussian-process solve in place of its latent path.

This design is anydim's own, not the papers'; docs/default-model.md describes it.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Generator, Tensor
from torch.special import ndtri

from anydim.core.clipped import Clipped
from anydim.core.copula import CopulaMixture, Dependence
from anydim.core.masking import masked_mean
from anydim.core.patchwork import Patch, patched
from anydim.core.predictive import Predictive
from anydim.core.process import Draws, NeuralProcess, Query
from anydim.core.task import Points, Task
from anydim.core.warp import Warp
from anydim.layers.kernel.columns import Columns, Inputs
from anydim.layers.kernel.gate import Gate
from anydim.layers.kernel.path import KernelPath, Refined
from anydim.layers.kernel.refiner import Components, Memory, Refiner
from anydim.layers.kernel.sampling import sample_rows
from anydim.layers.kernel.solve import Estimate
from anydim.layers.kernel.starts import VIEWS, Start, choose_start, extend
from anydim.layers.kernel.typos import find_typos

_WIDEST = 4.0  # a component's deviation, in those of its GP
_STRETCH = 0.12  # for each row short of five, up to two


@dataclass(frozen=True)
class Fit:
    """A conditioned model. Tensors run over tasks, then outputs, then (but `typos`) views."""

    context: Points
    noise: Tensor | None
    typos: Tensor
    columns: Columns
    start: Start
    refined: Refined
    memory: Memory
    log_weight: Tensor

    def by_output(self, values: Tensor) -> Tensor:
        """(tasks · outputs · views, rows, k) → (tasks, rows, outputs, views · k)."""
        tasks, _, outputs = self.context.y.shape
        return values.unflatten(0, (tasks, outputs, VIEWS)).permute(0, 3, 1, 2, 4).flatten(3)

    def read(self, x: Tensor) -> Inputs:
        return self.columns(_each_output(x, self.context)).repeat(VIEWS)


class KernelDANP(NeuralProcess[Fit]):
    """For each output, as it is and under the log-like warp that suits it:

    1. the kernel path chooses a GP's hyperparameters in a few rounds, and solves it exactly;
    2. the refiner turns the GP's prediction into a mixture that fits its residuals;
    3. a gate weighs the two views.

    Inputs and outputs are scaled on the context, so units do not matter. Predictions are float64.
    """

    abilities = frozenset({"missing", "categorical", "known", "noise_free", "any_units"})

    def __init__(
        self,
        *,
        x_dim: int | None = None,
        y_dim: int | None = None,
        width: int = 64,
        depth: int = 2,
        rounds: int = 4,
        min_std: float = 0.0,
        drop_typos: bool = True,
    ) -> None:
        super().__init__(min_std=min_std, score_context=False)
        self.drop_typos = drop_typos
        self.path = KernelPath(width, rounds)
        self.gate = Gate(width)
        self.decoder = Refiner(width, depth)

    def cast(self, values: Any) -> Tensor:
        """Raw columns, such as timestamps, need float64 until they have been scaled."""
        return torch.as_tensor(values, dtype=torch.float64, device=self.path.round_code.device)

    def encode(self, context: Points, draws: Draws) -> Fit:
        return self.encode_with_noise(context, None)

    def encode_with_noise(self, context: Points, noise: Tensor | None) -> Fit:
        x, y = _each_output(context.x, context), context.y.double().mT.flatten(0, 1).nan_to_num()
        mask, categorical = context.observed.mT.flatten(0, 1), context.categorical
        with torch.no_grad():
            columns = Columns(x, mask, categorical)
            inputs = columns(x)
            typos = find_typos(inputs.readings[..., 2], y, mask) & (
                self.drop_typos and noise is None
            )
            mask = mask & ~typos
            # A known noise or a floor is constant in the output's units, which a warp would undo.
            warps = not self.min_std and (noise is None or not noise.any())
            if (sample := sample_rows(inputs, y, mask)) is None:
                start = choose_start(inputs, y, mask, categorical, warps)
            else:
                some = inputs.take(sample), y.gather(1, sample), mask.gather(1, sample)
                start = extend(choose_start(*some, categorical, warps), y, mask)
                sample = sample.repeat_interleave(VIEWS, 0)

        log_noise = None
        if noise is not None:
            unit = (start.warp.span * start.standard.std)[:, 0]
            log_noise = (noise.repeat(len(context.y)).repeat_interleave(VIEWS) / unit).log()
        mask = mask.repeat_interleave(VIEWS, 0)
        refined = self.path(
            inputs.repeat(VIEWS), mask, categorical, start, context.y.shape[-1], log_noise, sample
        )
        log_weight = self.gate(refined, start)
        memory = self.decoder.remember(refined, log_weight)
        return Fit(context, noise, typos, columns, start, refined, memory, log_weight)

    def decode(self, state: Fit, query: Query) -> Predictive:
        mixture = self._predict(state, query.x, query)
        if query.known is None or query.known.isnan().all():
            return mixture
        measured = ~query.known.isnan()
        patterns = [p for p in measured.flatten(0, 1).unique(dim=0) if p.any() and not p.all()]
        patches = [self._given(pattern, state, query, query.known) for pattern in patterns]
        lower, upper = (query.known.where(measured, limit) for limit in (-torch.inf, torch.inf))
        return Clipped(patched(mixture, patches), lower, upper)

    def loss(self, task: Task, generator: Generator | None = None) -> Tensor:
        """Log-likelihood and CRPS of the mixture, and a Student-t loss on each view's GP."""
        context, targets = self.split(task)
        fit = self.encode_with_noise(context, None)
        inputs = fit.read(targets.x)
        estimate = fit.refined.solve.at(inputs)
        components = self.decoder(fit.refined.solve, fit.memory, inputs, estimate)
        mixture = self._mixture(fit, components)
        gp = self._mixture(fit, _gaussian(fit, estimate, noise_free=False))

        y = targets.y.double().nan_to_num()
        unit = fit.by_output((fit.start.warp.span * fit.start.standard.std)[..., None])[..., 0]
        # A thin Cauchy floor under the density keeps one wild target from ruling a step.
        floor = (
            -11
            - ((y - mixture.from_scores(y.new_zeros(()))[..., 0].detach()) / unit).square().log1p()
        )
        nll = -torch.logaddexp(mixture.log_prob(y) + unit.log(), floor)
        score = (gp.warp(y[..., None]) - gp.loc) / gp.scale
        student = 3 * (score.square() / 5).log1p() + gp.scale.log()
        gp_nll = (student * (0.1 + 0.8 * gp.weight.detach())).sum(-1)

        # Each task's CRPS counts relative to its own spread; the cap tames the same wild targets.
        spread = masked_mean(gp.std.detach(), targets.observed, 1, keepdim=True) + 0.01 * unit
        crps = 10 * (_quantile_crps(mixture, y) / (10 * spread)).tanh()
        losses = masked_mean(0.5 * nll + 0.25 * gp_nll + crps, targets.observed, 1)
        counted = targets.observed.any(1) & fit.by_output(fit.start.varies[..., None])[:, 0, :, 0]
        return masked_mean(losses.flatten(), counted.flatten(), 0)

    def _given(self, measured: Tensor, fit: Fit, query: Query, known: Tensor) -> Patch:
        """The other outputs where just these are measured: they join the inputs, in a new fit."""
        applies = (~known.isnan() == measured).all(-1)
        points, outputs = applies.any(0).nonzero()[:, 0], (~measured).nonzero()[:, 0]
        context = fit.context
        context = Points.of(
            torch.cat([context.x, context.y[..., measured]], -1),
            context.y[..., outputs],
            context.mask,
            torch.cat([context.categorical, ~measured[measured]]),
        )
        refit = self.encode_with_noise(context, None if fit.noise is None else fit.noise[outputs])
        x = torch.cat([query.x, known[..., measured]], -1)[:, points]
        return Patch(self._predict(refit, x, query), points, outputs, applies[:, points])

    def _predict(self, fit: Fit, x: Tensor, query: Query) -> CopulaMixture:
        inputs = fit.read(x)
        estimate = fit.refined.solve.at(inputs)
        if query.noise_free or fit.noise is not None:
            components = _gaussian(fit, estimate, query.noise_free)
        else:
            components = self.decoder(fit.refined.solve, fit.memory, inputs, estimate)
            components = _calibrated(components, fit, estimate)
        if not query.joint:
            return self._mixture(fit, components)
        return self._mixture(fit, components, partial(_dependence, fit, inputs, query.noise_free))

    def _mixture(
        self, fit: Fit, components: Components, dependence: Dependence | None = None
    ) -> CopulaMixture:
        """All views' components as one mixture in the output's units."""
        warp = Warp(*(part[..., None] for part in fit.start.warp))
        mean, std = (part[..., None] for part in fit.start.standard)
        loc, scale = mean + std * components.loc, std * components.scale
        if self.min_std:
            scale = scale.hypot(self.min_std * warp.log_slope(warp.inverse(loc)).exp())
        logits = components.logits + fit.log_weight[:, None, None]
        return CopulaMixture(
            fit.by_output(loc),
            fit.by_output(scale),
            fit.by_output(logits),
            Warp(*(fit.by_output(part.expand(-1, -1, loc.shape[-1])) for part in warp)),
            dependence,
        )


def _each_output(x: Tensor, context: Points) -> Tensor:
    return x.double().repeat_interleave(context.y.shape[-1], 0)


def _gaussian(fit: Fit, estimate: Estimate, noise_free: bool) -> Components:
    variance = estimate.variance if noise_free else estimate.variance + fit.refined.solve.noise
    loc = estimate.mean[..., None]
    return Components(loc, variance.sqrt()[..., None], torch.zeros_like(loc))


def _calibrated(components: Components, fit: Fit, estimate: Estimate) -> Components:
    """Two differences between the prior and real tables.

    The prior's wild outliers teach a rare, very wide component, which would inflate every standard
    deviation by a quarter. And a handful of rows understate their noise more often than it says.
    """
    solve, mean = fit.refined.solve, estimate.mean[..., None]
    widest = _WIDEST * (estimate.variance + solve.noise).sqrt()[..., None]
    stretch = 1 + _STRETCH * (5 - solve.mask.sum(1)).clamp(0, 2).to(mean)[:, None, None]
    loc, scale, logits = components
    return Components(mean + (loc - mean) * stretch, scale.minimum(widest) * stretch, logits)


def _dependence(fit: Fit, inputs: Inputs, noise_free: bool) -> tuple[Tensor, Tensor]:
    """The GP's correlation between rows, and the left-out residuals' between outputs."""
    solve, (tasks, _, outputs) = fit.refined.solve, fit.context.y.shape

    def over_views(values: Tensor) -> Tensor:
        weighted = values * fit.log_weight.exp()[:, None, None]
        return weighted.unflatten(0, (tasks, outputs, VIEWS)).sum(2)

    covariance = solve.covariance(inputs)
    if not noise_free:
        covariance = covariance + solve.noise.expand(-1, covariance.shape[1]).diag_embed()
    residual, variance = solve.left_out
    scores = over_views((residual / variance.sqrt()).clamp(-3, 3)[..., None])[..., 0]
    # Two rows' worth of independence keeps a few rows from tying the outputs together.
    products = scores @ scores.mT + 2 * torch.eye(outputs).to(scores)
    return over_views(_correlation(covariance)), _correlation(products)


def _correlation(covariance: Tensor) -> Tensor:
    std = covariance.diagonal(dim1=-2, dim2=-1).sqrt()
    return (covariance / (std[..., None] * std[..., None, :])).clamp(-1, 1)


def _quantile_crps(mixture: CopulaMixture, y: Tensor, atoms: int = 8) -> Tensor:
    """The CRPS of a few quantiles of each component: cheap, with nearly the same minimum."""
    scores = ndtri((torch.arange(atoms).to(y) + 0.5) / atoms)[:, None, None, None, None]
    values, order = mixture.from_scores(scores).movedim(0, -1).flatten(-2).sort(-1)
    mass = mixture.weight.repeat_interleave(atoms, -1).gather(-1, order) / atoms
    level, error = mass.cumsum(-1) - mass / 2, y[..., None] - values
    return 2 * (mass * error * (level - (error < 0).to(y))).sum(-1)

"""Where the rounds start: a few kernels and output warps, compared by marginal likelihood."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from anydim.core.masking import masked_sum
from anydim.core.warp import Warp
from anydim.gp.inputs import Inputs, Pairs
from anydim.gp.likelihoods import Sites
from anydim.gp.scaling import Standard, symmetrising_warp
from anydim.gp.solvers import ExactPosterior
from anydim.models.kernel_danp.cycles import Cycle, find_cycle
from anydim.models.kernel_danp.hyperparameters import NOISE, PER_TASK, Hyperparameters
from anydim.models.kernel_danp.structure import Structure
from anydim.models.kernel_danp.views import VIEWS, log_slopes

_BENDS = torch.tensor([1, 2, 3, 4, 5.5, 7, 9, 11, 12.5, 14, 16, 18])
_BENDS = torch.cat([torch.zeros(1), _BENDS, -_BENDS])

# Logs of the inverse length and of each term's deviation, and a complexity penalty in nats.
#     length  stationary  linear  additive  noise  cycle  penalty
_KERNELS = torch.tensor(
    [
        [-0.7, -0.4, -0.9, -1.5, -1.1, -3.0, 0.0],  # ordinary
        [-0.7, -0.1, -0.9, -2.5, -3.5, -5.0, 2.0],  # little noise
        [-0.7, -4.0, -0.2, -4.5, -2.5, -5.0, 2.0],  # linear
        [-0.7, -6.5, -0.2, -7.0, -4.5, -7.0, 2.0],  # linear, with little noise
        [0.9, -0.1, -1.5, -2.5, -1.8, -3.0, 3.0],  # short
        [2.2, -0.1, -1.5, -2.5, -1.8, -3.0, 4.0],  # very short
        [-0.7, -0.7, -0.9, -2.0, -2.0, -0.7, 6.0],  # periodic
    ]
)
_PRIOR_ROWS = 3  # pull the overall scale towards 1
_SAME_ROW = PER_TASK.index("same_row")


class Initial(NamedTuple):
    kernels: Tensor  # (batch · views, 7): rows of the table above, each with its overall scale
    residual: Tensor  # (batch, rows, channels): K⁻¹z under the ordinary kernel
    cycle: Cycle | None


class _Warped(NamedTuple):
    """An output under every candidate warp, on the last axis."""

    warp: Warp
    varies: Tensor
    z: Tensor
    #: (batch, warps): the Jacobian that makes their marginal likelihoods comparable, and a prior.
    credit: Tensor


class _Trial(NamedTuple):
    """Some of the kernels, factored on a context."""

    kernels: Tensor
    factor: Tensor  # (batch, kernels, rows, rows)
    log_det: Tensor
    rows: Tensor

    @classmethod
    def of(
        cls, kernels: Tensor, inputs: Inputs, mask: Tensor, categorical: Tensor, cycle: Cycle | None
    ) -> "_Trial":
        kernels, count = kernels.to(inputs.values), len(kernels)
        rows, masks = inputs.repeat(count), mask.repeat_interleave(count, 0)
        hyper = hyperparameters(kernels.repeat(len(mask), 1), *inputs.values.shape[1:])
        noise = (2 * hyper.task[:, NOISE, None]).exp()
        every = ExactPosterior(
            hyper.kernel(Structure(cycle), categorical),
            Pairs(rows, rows, categorical),
            Sites(hyper.rows[..., None], noise.expand_as(masks), noise[:, 0]),
            masks,
        )
        factor, log_det = every.factor.unflatten(0, (-1, count)), every.log_det.view(-1, count, 1)
        return cls(kernels, factor, log_det, mask.sum(1)[:, None, None])

    def misfit(self, z: Tensor) -> Tensor:
        """zᵀK⁻¹z, (batch, kernels, z's last axis)."""
        return torch.linalg.solve_triangular(self.factor, z[:, None], upper=False).square().sum(2)

    def score(self, misfit: Tensor, rank: Tensor | float = 1.0) -> tuple[Tensor, Tensor]:
        """The log marginal likelihood under the overall variance that suits it, and that."""
        variance = (misfit / rank + _PRIOR_ROWS) / (self.rows + _PRIOR_ROWS)
        fit = -0.5 * rank * (self.rows * variance.log() + self.log_det)
        return fit - self.kernels[:, -1:], variance


def for_numbers(
    inputs: Inputs,
    y: Tensor,
    mask: Tensor,
    categorical: Tensor,
    warps: bool,
    reach: float,
    noise: Tensor | None,
    steps: Tensor | None,
) -> tuple[Initial, Warp, Tensor]:
    """Also each view's warp, and whether the output varies. `steps` is `find_cycle`'s."""
    warp, varies, z, credit = _warped(y, mask)
    if noise is not None:
        # A warp makes a known noise lopsided, which its Gaussian sites ignore: charge it for that.
        above, below = (warp.log_slope((y + s * noise.nan_to_num())[..., None]) for s in (1, -1))
        credit = credit - masked_sum((above - below).square(), mask[..., None], 1)
    trial = _Trial.of(_KERNELS[:-1], inputs, mask, categorical, None)
    scores, variances = trial.score(trial.misfit(z))
    residual = torch.cholesky_solve(z[..., :1], trial.factor[:, 0])
    timed = mask[..., None] & (inputs.imputation_variance == 0)
    cycle = find_cycle(inputs.transforms[..., 0], timed, residual[..., 0], steps)
    if cycle is not None:
        trial = _Trial.of(_KERNELS[-1:], inputs, mask, categorical, cycle)
        score, variance = trial.score(trial.misfit(z))
        score = score.masked_fill(cycle.strength[:, None, None] == 0, -torch.inf)
        scores, variances = torch.cat([scores, score], 1), torch.cat([variances, variance], 1)

    score, best = scores.max(1)
    # The second view may be straight too: a needless bend would tilt a line's extrapolation.
    second = (score + credit).argmax(1) * warps
    view = torch.stack([torch.zeros_like(second), second], 1).flatten()
    task = torch.arange(len(y), device=y.device).repeat_interleave(VIEWS)
    kernels = _scaled(best[task, view], variances[task, best[task, view], view])
    low, span = warp.low[task, 0], warp.span[task, 0]
    chosen = Warp(low, span, warp.bend[task, :, view], torch.full_like(low, reach))
    return Initial(kernels, residual, cycle), chosen, varies[task, 0]


def for_classes(
    inputs: Inputs, z: Tensor, rank: Tensor, mask: Tensor, categorical: Tensor
) -> Initial:
    """Only the first view sees the misfit of a hard boundary, so the second starts ordinary."""
    z, trial = z * mask[..., None], _Trial.of(_KERNELS[:-1], inputs, mask, categorical, None)
    scores, variances = trial.score(trial.misfit(z).sum(-1, keepdim=True), rank[:, None, None])
    best = scores.argmax(1)
    best = torch.cat([best, torch.zeros_like(best)], 1)
    kernels = _scaled(best.flatten(), variances[..., 0].gather(1, best).flatten())
    return Initial(kernels, torch.cholesky_solve(z, trial.factor[:, 0]), None)


def best_marginal_likelihood(
    inputs: Inputs, y: Tensor, mask: Tensor, categorical: Tensor
) -> Tensor:
    """The log density of the output in its own units, under the best kernel and warp."""
    warped, trial = _warped(y, mask), _Trial.of(_KERNELS[:-1], inputs, mask, categorical, None)
    scores = trial.score(trial.misfit(warped.z))[0].amax(1) + warped.credit
    return scores.amax(1) - 0.5 * math.log(math.tau * math.e) * mask.sum(1)


def hyperparameters(kernels: Tensor, rows: int, width: int) -> Hyperparameters:
    length, stationary, linear, additive, noise, cycle, _ = kernels.unbind(-1)
    shared, zero = 0.5 * math.log(width), torch.zeros_like(length)
    values = {
        "inverse_length": length - shared,
        "linear": linear - shared,
        "log_linear": linear - (shared + 0.5),
        "coarse": additive - shared,
        "fine": additive - (shared + 1),
        "logged": zero,
        "ranked": zero,
        "same_value": noise,
        "matern": stationary,
        "exponential": stationary - 1.5,
        "squared_exponential": stationary - 1,
        "noise": noise,
        "fundamental": cycle,
        "overtones": cycle - 1.5,
        "decay": zero - 2.5,
        "same_row": noise - 1.5,
        "level": noise - 0.3,
        "trend": additive,
    }
    return Hyperparameters.named(values, rows, width)


def with_pure_error(
    hyper: Hyperparameters, z: Tensor, rank: Tensor, ids: Tensor, mask: Tensor
) -> Hyperparameters:
    """Keep as noise what replicates show of it, and give the rest to the rows' random effect.

    Rows with the same inputs have the same number in `ids`, (batch, rows).
    """
    ids = ids.contiguous()
    group = torch.searchsorted(ids.sort(1).values, ids)[..., None]
    parts = F.pad(z, (0, 1), value=1) * mask[..., None]
    group = group.expand_as(parts)
    sums = torch.zeros_like(parts).scatter_add(1, group, parts).gather(1, group)
    count = sums[..., -1:].where(mask[..., None], 1)
    misfit = masked_sum((z - sums[..., :-1] / count).square().sum(2), mask, 1) / rank
    total = (2 * hyper.task[:, NOISE]).exp()
    noise = torch.minimum(total, (misfit + total) / ((1 - 1 / count).sum((1, 2)) + 1))
    task = hyper.task.clone()
    task[:, NOISE] = 0.5 * noise.log()
    task[:, _SAME_ROW] = torch.maximum(task[:, _SAME_ROW], 0.5 * (total - noise).log())
    return hyper._replace(task=task)


def _scaled(numbers: Tensor, variance: Tensor) -> Tensor:
    kernels = _KERNELS.to(variance)[numbers]
    kernels[:, 1:6] += 0.5 * variance[:, None].log()
    return kernels


def _warped(y: Tensor, mask: Tensor) -> _Warped:
    y, present, bends = y[..., None], mask[..., None], _BENDS.to(y)
    symmetric, varies = symmetrising_warp(y, present)
    warp = symmetric._replace(bend=bends * varies)
    warped = warp(y)
    standard = Standard.fit(warped, present)
    jacobian = masked_sum(log_slopes(warp, y, present) - standard.std.log(), present, 1)
    # The likelihood grows without bound as a warp nears its pole, so stay near the symmetric one.
    too_strong = bends.abs() > 2.01 + 1.2 * (symmetric.bend[:, 0] * bends.sign()).clamp(min=0)
    penalty = 1e9 * too_strong + 0.05 * bends.abs() + 0.5 * (bends < 0)
    return _Warped(warp, varies, standard(warped) * present * varies, jacobian - penalty)

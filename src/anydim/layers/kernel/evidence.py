"""What a solve says about its hyperparameters: the features that the network refines them from.

The log evidence has the gradient ½(fit − cost), where fit = αᵀ(∂K/∂θ)α and cost = tr(K⁻¹ ∂K/∂θ).
Both are ⟨G, ∂K/∂θ⟩, for G = ααᵀ and G = K⁻¹, and both reduce to matrix products: no tensor of
rows × rows × numeric columns is ever built.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from anydim.core.masking import masked_mean
from anydim.layers.kernel.columns import GROUP_OF_FEATURE
from anydim.layers.kernel.covariance import COARSE, INVERSE_LENGTH, PER_COLUMN, PER_TASK, STATIONARY
from anydim.layers.kernel.solve import Solve

COLUMN_FEATURES, TASK_FEATURES, ROW_FEATURES = 5 * PER_COLUMN + 4, 5 * PER_TASK + 11, 9


class Evidence(NamedTuple):
    columns: Tensor  # (batch, columns, COLUMN_FEATURES)
    task: Tensor  # (batch, TASK_FEATURES)
    rows: Tensor  # (batch, rows, ROW_FEATURES)


def read_evidence(solve: Solve) -> Evidence:
    alpha, hyper = solve.alpha[..., None], solve.kernel.hyper
    inverse = (solve.whitener.mT @ solve.whitener) * solve.pairs
    slope = solve.kernel.slope(solve.gram) * solve.pairs
    slope.diagonal(dim1=1, dim2=2).zero_()
    both = torch.stack([alpha * alpha.mT, inverse], 1)

    halves = torch.cat(
        [_task_halves(solve, both)[:, :, None], _column_halves(solve, both, slope)], 2
    )
    fit, cost = halves.unbind(1)
    gradient = fit - cost
    values = torch.cat([hyper.shared[:, None], hyper.columns], 1)
    contrast = gradient / (halves.abs().sum(1) + 1e-4)
    features = torch.cat(
        [values / 3, fit.asinh() / 2, cost.asinh() / 2, gradient.asinh(), contrast], -1
    )
    curvature = _curvature(solve, slope, inverse)[..., None].log1p()
    moments, rows = _residuals(solve)
    return Evidence(
        torch.cat([features[:, 1:], curvature, _interaction(solve)], -1),
        torch.cat([features[:, 0], moments], -1),
        rows,
    )


def _column_halves(solve: Solve, both: Tensor, slope: Tensor) -> Tensor:
    """(batch, 2, columns, PER_COLUMN)."""
    kernel, rows = solve.kernel, solve.rows
    # For symmetric W, Σ_ik W_ik (a_i − a_k)(b_i − b_k) = 2 aᵀ(diag(W1) − W)b.
    weights, position = both * slope[:, None], rows.position[:, None]
    degree = weights.sum(-1, keepdim=True)
    pull = 2 * (degree * position - weights @ position)
    length = (pull * position).addcmul(degree, rows.doubt[:, None], value=2).sum(2)
    towards = (
        rows.inputs.readings[..., 1:] * kernel.inverse_length[..., None] - rows.position[..., None]
    )
    blend = (pull[..., None] * towards[:, None]).sum(2)

    fit = (solve.alpha[:, None] @ rows.features).square()
    cost = (both[:, 1] @ rows.features * rows.features).sum(1, keepdim=True)
    each = torch.cat([fit, cost], 1).unflatten(-1, (-1, len(GROUP_OF_FEATURE)))
    amplitudes = each @ F.one_hot(GROUP_OF_FEATURE).to(each)
    result = torch.cat([length[..., None], amplitudes, blend], -1)

    if (same := solve.gram.same_level) is not None:
        between = torch.einsum("bgij,bijc->bgc", weights, 1 - same)
        within = torch.einsum("bgij,bijc->bgc", both, same)
        result[:, :, kernel.categorical, INVERSE_LENGTH] = 2 * kernel.level_rates[:, None] * between
        result[:, :, kernel.categorical, COARSE] = kernel.effects[:, None] * within
    return result


def _task_halves(solve: Solve, both: Tensor) -> Tensor:
    """(batch, 2, PER_TASK)."""
    flat, variances = both.flatten(2), solve.kernel.variances[:, None, STATIONARY]
    parts = [
        variances * (flat @ solve.gram.stationary.flatten(2).mT),
        both.diagonal(dim1=2, dim2=3) @ solve.row_noise[..., None],
    ]
    if solve.gram.periodic is None:
        return F.pad(torch.cat(parts, -1), (0, 3))
    fundamental, overtones, fading = solve.gram.periodic
    terms = torch.stack([fundamental, overtones, (fundamental + overtones) * fading], 1)
    return torch.cat([*parts, flat @ terms.flatten(2).mT], -1)


def _curvature(solve: Solve, slope: Tensor, inverse: Tensor) -> Tensor:
    """vᵀK⁻¹v with v = (∂K/∂θ)α, for each length scale."""
    p, weighted = solve.rows.position, slope * solve.alpha[:, None]
    v = p.square() * weighted.sum(-1, keepdim=True) - 2 * p * (weighted @ p) + weighted @ p.square()
    return (inverse @ v * v).sum(1).clamp(min=0)


def _interaction(solve: Solve) -> Tensor:
    """How well a column, times its best partner or times itself, explains what is left.

    A pure product such as x₁x₂ leaves no trace in either column alone.
    """
    x = solve.rows.inputs.readings[..., 2]
    weighted = x * solve.alpha[..., None]
    chance = (weighted.square().mT @ x.square() + 1e-12).sqrt()
    score = (weighted.mT @ x / chance).square()
    own = score.diagonal(dim1=1, dim2=2)
    best = (score - own.diag_embed()).amax(-1)
    return torch.stack([own.log1p(), best / 8, (best - best.amax(-1, keepdim=True)).exp()], -1)


def _residuals(solve: Solve) -> tuple[Tensor, Tensor]:
    """The left-out residuals' moments, and for each row whether it or its neighbours are noisy."""
    residual, variance = solve.left_out
    score, mean = residual / variance.sqrt(), (solve.z - residual).asinh()
    square, log_variance = score.square(), variance.log()
    size, magnitude = (square + 0.05).log(), score.abs()
    terms = [size, magnitude, square, square * score, square * square, size * mean, score * mean]
    terms += [log_variance, size + log_variance, 4 * (-8 * square).exp(), 4 * (-square).exp()]
    moments = masked_mean(torch.stack(terms, -1), solve.mask[..., None], 1)

    closeness = solve.pairs / (solve.gram.squared_distance + 0.05).square()
    closeness.diagonal(dim1=1, dim2=2).zero_()
    size = size - moments[:, :1]
    rows = [
        score.asinh(),
        size,
        (closeness @ size[..., None])[..., 0] / (closeness.sum(-1) + 1e-12),
        magnitude.clamp(max=12) / 3,
        solve.z.asinh(),
        mean,
        solve.row_noise / variance,
        (log_variance - solve.noise.log()) / 3,
        solve.kernel.hyper.rows,
    ]
    return moments.asinh(), torch.stack(rows, -1)

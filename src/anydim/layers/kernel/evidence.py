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
from anydim.layers.kernel.columns import FEATURE_GROUPS
from anydim.layers.kernel.covariance import COARSE, INVERSE_LENGTH, PER_COLUMN, PER_TASK
from anydim.layers.kernel.solve import Solve

COLUMN_FEATURES, TASK_FEATURES, ROW_FEATURES = 5 * PER_COLUMN + 4, 5 * PER_TASK + 9, 9


class Evidence(NamedTuple):
    columns: Tensor  # (batch, columns, COLUMN_FEATURES)
    task: Tensor  # (batch, TASK_FEATURES)
    rows: Tensor  # (batch, rows, ROW_FEATURES)


def read_evidence(solve: Solve) -> Evidence:
    alpha, hyper = solve.alpha[..., None], solve.kernel.hyper
    inverse = (solve.whitener.mT @ solve.whitener) * solve.pairs
    slope = solve.kernel.slope(solve.gram) * solve.pairs
    slope.diagonal(dim1=1, dim2=2).zero_()
    halves = torch.stack([alpha * alpha.mT, inverse])

    columns = [
        hyper.columns / 3,
        *_compare(*_column_halves(solve, halves, slope)),
        _curvature(solve, slope, inverse)[..., None].log1p(),
        _interaction(solve),
    ]
    task = [hyper.shared / 3, *_compare(*_task_halves(solve, halves)), _residual_moments(solve)]
    return Evidence(torch.cat(columns, -1), torch.cat(task, -1), _row_features(solve))


def _compare(fit: Tensor, cost: Tensor) -> list[Tensor]:
    contrast = (fit - cost) / (fit.abs() + cost.abs() + 1e-4)
    return [fit.asinh() / 2, cost.asinh() / 2, (fit - cost).asinh(), contrast]


def _column_halves(solve: Solve, halves: Tensor, slope: Tensor) -> Tensor:
    """(2, batch, columns, PER_COLUMN)."""
    kernel, inputs = solve.kernel, solve.inputs
    # For symmetric W, Σ_ik W_ik (a_i − a_k)(b_i − b_k) = 2 aᵀ(diag(W1) − W)b.
    weights, position = halves * slope, kernel.position(inputs)
    degree = weights.sum(-1, keepdim=True)
    pull = 2 * (degree * position - weights @ position)
    doubt = inputs.doubt * kernel.inverse_length.square()
    length = (pull * position + 2 * degree * doubt).sum(2)
    towards = inputs.readings[..., 1:] * kernel.inverse_length[..., None] - position[..., None]
    blend = (pull[..., None] * towards).sum(2)

    features = kernel.features(inputs)
    flat = features.flatten(2)
    each = torch.stack(
        [(solve.alpha[:, None] @ flat)[:, 0].square(), (halves[1] @ flat * flat).sum(1)]
    )
    groups = each.unflatten(-1, features.shape[2:]).split(FEATURE_GROUPS, -1)
    result = torch.cat([torch.stack([length, *(g.sum(-1) for g in groups)], -1), blend], -1)

    if kernel.has_categories:
        same, which = solve.gram.same_level, kernel.categorical
        rates = kernel.inverse_length[:, 0, which].square()
        result[:, :, which, INVERSE_LENGTH] = (
            2 * rates * torch.einsum("gbij,bijc->gbc", weights, 1 - same)
        )
        result[:, :, which, COARSE] = kernel.effects * torch.einsum("gbij,bijc->gbc", halves, same)
    return result


def _task_halves(solve: Solve, halves: Tensor) -> Tensor:
    """(2, batch, PER_TASK)."""

    def against(term: Tensor) -> Tensor:
        return (halves * term).sum((2, 3))

    parts = [against(term) for term in solve.gram.stationary]
    parts.append((halves.diagonal(dim1=2, dim2=3) * solve.row_noise).sum(-1))
    if solve.gram.periodic is not None:
        fundamental, overtones, fading = solve.gram.periodic
        parts += [
            against(fundamental),
            against(overtones),
            against((fundamental + overtones) * fading),
        ]
    return F.pad(torch.stack(parts, -1), (0, PER_TASK - len(parts)))


def _curvature(solve: Solve, slope: Tensor, inverse: Tensor) -> Tensor:
    """vᵀK⁻¹v with v = (∂K/∂θ)α, for each length scale."""
    p, weighted = solve.kernel.position(solve.inputs), slope * solve.alpha[:, None]
    v = p.square() * weighted.sum(-1, keepdim=True) - 2 * p * (weighted @ p) + weighted @ p.square()
    return (inverse @ v * v).sum(1).clamp(min=0)


def _interaction(solve: Solve) -> Tensor:
    """How well a column, times its best partner or times itself, explains what is left.

    A pure product such as x₁x₂ leaves no trace in either column alone.
    """
    x = solve.inputs.readings[..., 2]
    weighted = x * solve.alpha[..., None]
    chance = (weighted.square().mT @ x.square() + 1e-12).sqrt()
    score = (weighted.mT @ x / chance).square()
    own = score.diagonal(dim1=1, dim2=2)
    best = (score - own.diag_embed()).amax(-1)
    return torch.stack([own.log1p(), best / 8, (best - best.amax(-1, keepdim=True)).exp()], -1)


def _residual_moments(solve: Solve) -> Tensor:
    residual, variance = solve.left_out
    score, mean = residual / variance.sqrt(), (solve.z - residual).asinh()
    size = score.square().log1p()
    rows = [score.abs(), size, score.square(), score**3, score**4, size * mean, score * mean]
    rows += [variance.log(), (residual.square() + 1e-8).log()]
    return masked_mean(torch.stack(rows, -1), solve.mask[..., None], 1).asinh()


def _row_features(solve: Solve) -> Tensor:
    """Whether a row is an outlier, and whether its neighbourhood is noisier than the rest."""
    residual, variance = solve.left_out
    score = residual / variance.sqrt()
    size = (score.square() + 0.05).log()
    closeness = solve.pairs / (solve.gram.squared_distance + 0.05).square()
    closeness.diagonal(dim1=1, dim2=2).zero_()
    nearby = closeness @ size[..., None] / (closeness.sum(-1, keepdim=True) + 1e-12)
    typical = masked_mean(size, solve.mask, 1, keepdim=True)
    rows = [
        score.asinh(),
        size - typical,
        nearby[..., 0] - typical,
        score.abs().clamp(max=12) / 3,
        solve.z.asinh(),
        (solve.z - residual).asinh(),
        solve.row_noise / variance,
        (variance / solve.noise).log() / 3,
        solve.kernel.hyper.rows,
    ]
    return torch.stack(rows, -1)

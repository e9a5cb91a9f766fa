"""Where the refinement starts: a few kernels and output warps, compared by their evidence."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from anydim.core.masking import masked_sum
from anydim.core.warp import Warp
from anydim.layers.kernel import covariance as k
from anydim.layers.kernel.columns import Inputs
from anydim.layers.kernel.covariance import Cycle, Hyper, Kernel
from anydim.layers.kernel.cycles import find_cycle
from anydim.layers.kernel.scaling import Standard, extremes, inner, symmetrising_warp
from anydim.layers.kernel.solve import Solve

#: Each output is modelled as it is, and under the warp that suits it best.
VIEWS = 2

_BENDS = torch.tensor([1, 2, 3, 4, 5.5, 7, 9, 11, 12.5, 14, 16, 18])
_BENDS = torch.cat([torch.zeros(1), _BENDS, -_BENDS])

# Logs of the inverse length and of each term's deviation, and the nats that a start must gain.
#     length  stationary  linear  additive  noise  cycle  handicap
_STARTS = torch.tensor(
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


class Start(NamedTuple):
    """One entry for each task and view."""

    warp: Warp  # each (batch · VIEWS, 1)
    standard: Standard
    z: Tensor
    log_slope: Tensor  # (batch · VIEWS,): Σ log dz/dy, which makes the views' evidence comparable
    varies: Tensor
    hyper: Hyper
    cycle: Cycle | None


def choose_start(
    inputs: Inputs, y: Tensor, mask: Tensor, categorical: Tensor, warps: bool
) -> Start:
    warp, varies, implausible = _candidate_warps(y, mask)
    present, rows = mask[..., None], mask.sum(1, keepdim=True)
    warped = warp(y[..., None])
    standard = Standard.fit(warped, present)
    z = standard(warped) * present * varies
    log_slope = masked_sum(
        _log_slopes(warp, y[..., None], present) - standard.std.log(), present, 1
    )

    def try_out(starts: Tensor, cycle: Cycle | None) -> tuple[Tensor, Tensor, Tensor]:
        """Factors, and each start and warp's evidence with the overall scale that suits it."""
        count = len(starts)
        kernel = Kernel(_hyper(starts.repeat(len(y), 1), inputs), cycle, categorical)
        outputs, masks = (v.repeat_interleave(count, 0) for v in (y, mask))
        every = Solve(kernel, inputs.repeat(count), outputs, masks)
        factor, log_det = (part.unflatten(0, (-1, count)) for part in (every.factor, every.log_det))
        misfit = torch.linalg.solve_triangular(factor, z[:, None], upper=False).square().sum(2)
        scale = (misfit + _PRIOR_ROWS) / (rows[..., None] + _PRIOR_ROWS)
        evidence = -0.5 * (rows[..., None] * scale.log() + log_det[..., None])
        return factor, evidence - starts[:, -1:], scale

    starts = _STARTS.to(y)
    factors, scores, scales = try_out(starts[:-1], None)
    residual = torch.cholesky_solve(z[..., :1], factors[:, 0])[..., 0]
    cycle = find_cycle(inputs.readings[..., 0], present & (inputs.doubt == 0), residual)
    if cycle is not None:
        _, score, scale = try_out(starts[-1:], cycle)
        score = score.masked_fill(cycle.strength[:, None, None] == 0, -torch.inf)
        scores, scales = torch.cat([scores, score], 1), torch.cat([scales, scale], 1)

    score, best_start = scores.max(1)
    # The second view may be straight too: a needless bend would tilt a line's extrapolation.
    best_warp = (score + log_slope - implausible).argmax(1) * warps
    view = torch.stack([torch.zeros_like(best_warp), best_warp], 1).flatten()
    task = torch.arange(len(y), device=y.device).repeat_interleave(VIEWS)
    number = best_start[task, view]
    chosen = starts[number]
    chosen[:, 1:6] += 0.5 * scales[task, number, view, None].log()
    return Start(
        Warp(warp.low[task, 0], warp.span[task, 0], warp.bend[task, :, view]),
        Standard(standard.mean[task, :, view], standard.std[task, :, view]),
        z[task, :, view],
        log_slope[task, view],
        varies[task, 0],
        _hyper(chosen, inputs),
        None if cycle is None else Cycle(*(part[task] for part in cycle)),
    )


def extend(start: Start, y: Tensor, mask: Tensor) -> Start:
    """A start that was chosen on some of the rows, for all of them."""
    y, mask = (part.repeat_interleave(VIEWS, 0) for part in (y, mask))
    slopes = _log_slopes(start.warp, y, mask) - start.standard.std.log()
    return start._replace(
        z=start.standard(start.warp(y)) * mask * start.varies,
        log_slope=masked_sum(slopes, mask, 1),
        hyper=start.hyper._replace(rows=torch.zeros_like(y)),
    )


def _candidate_warps(y: Tensor, mask: Tensor) -> tuple[Warp, Tensor, Tensor]:
    """All the bends, whether the output varies, and each bend's handicap in nats."""
    symmetric, varies = symmetrising_warp(y[..., None], mask[..., None])
    bends = _BENDS.to(y)
    # The evidence grows without bound as a warp nears its pole, so stay near the symmetric one.
    too_strong = bends.abs() > 2.01 + 1.2 * (symmetric.bend[:, 0] * bends.sign()).clamp(min=0)
    handicap = 1e9 * too_strong + 0.05 * bends.abs() + 0.5 * (bends < 0)
    return Warp(symmetric.low, symmetric.span, bends * varies), varies, handicap


def _log_slopes(warp: Warp, y: Tensor, present: Tensor) -> Tensor:
    """The two ends define the warp, so they are charged the slope of the nearest inner value."""
    within = inner((y - warp.low) / warp.span, present)
    low, high = extremes(y, within)
    return warp.log_slope(y.clamp(low, high).where(within.any(1, True), warp.low + warp.span / 2))


def _hyper(starts: Tensor, inputs: Inputs) -> Hyper:
    _, rows, width = inputs.doubt.shape
    length, stationary, linear, additive, noise, cycle, _ = starts.unbind(-1)
    columns = starts.new_zeros(len(starts), k.PER_COLUMN)
    columns[:, : k.FINE + 1] = torch.stack(
        [length, linear, linear - 0.5, additive, additive - 1], -1
    )
    columns[:, : k.FINE + 1] -= 0.5 * math.log(width)
    shared = [
        stationary,
        stationary - 1.5,
        stationary - 1,
        noise,
        cycle,
        cycle - 1.5,
        cycle * 0 - 2.5,
    ]
    return Hyper(
        columns[:, None].expand(-1, width, -1),
        torch.stack(shared, -1),
        starts.new_zeros(len(starts), rows),
    )

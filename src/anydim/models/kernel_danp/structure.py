"""Searching a context for what gradients cannot find: a period, a time and repeats.

A kernel term exists only in the tables where its search succeeds, so the others pay nothing.
"""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from anydim.core.masking import masked_mean
from anydim.gp.inputs import Inputs
from anydim.gp.levels import row_ids
from anydim.gp.scaling import extremes
from anydim.models.kernel_danp import plan

_FEWEST_CYCLES, _MOST_CYCLES, _FEWEST_VALUES = 2.0, 160.0, 10
_MOST_CYCLES_IN_TIME = 4000.0
_STEP = 0.25  # cycles over the span; a peak is about one wide
_FEWEST_TIMES, _MOST_REPEATED, _LEAST_SCORE = 6, 3, 2.0


class Cycle(NamedTuple):
    """The one period that a task may have. `column` is one-hot, or zero for a task without."""

    column: Tensor  # (batch, columns)
    frequency: Tensor  # (batch,), in cycles per deviation
    strength: Tensor  # (batch,): how far the periodogram's peak stands above chance


class Repeats(NamedTuple):
    """Numeric columns whose repeated values act as levels, each (batch, chosen)."""

    columns: Tensor
    score: Tensor  # in deviations above chance; 0 marks an unused place


class Structure(NamedTuple):
    cycle: Cycle | None = None
    #: (batch, columns): one-hot, or zero for a task without a time.
    time: Tensor | None = None
    repeats: Repeats | None = None
    #: (batch,): the share of rows whose inputs another row has too.
    replicated: Tensor | None = None

    def repeat(self, times: int) -> "Structure":
        def each(part: Any) -> Any:
            if isinstance(part, tuple):
                return type(part)(*map(each, part))
            return None if part is None else part.repeat_interleave(times, 0)

        return each(self)


def find_cycle(
    x: Tensor, present: Tensor, residual: Tensor, steps: Tensor | None = None
) -> Cycle | None:
    """The highest peak in any column's periodogram of `residual`, if it stands above chance.

    If the rows are a sample of a long series, `steps` has its length in the time's column and 0 in
    the others. Such a sample has no aliases that the whole series lacks.
    """
    if x.shape[2] > plan.MOST_COLUMNS_FOR_CYCLES or x.shape[1] < _FEWEST_VALUES:
        return None
    low, high = extremes(x, present)
    span = (high - low).clamp(min=1e-12)
    time = (x - low) / span
    gaps = time.where(present, torch.nan).sort(1).values.diff(dim=1)
    values = 1 + (gaps > 1e-9).sum(1)
    # On a grid, frequencies past Nyquist's are aliases; scattered points resolve more.
    nyquist = 0.5 / gaps.where(gaps > 1e-9, 1).amin(1) - 0.3
    most = torch.minimum(nyquist, 1.5 * values).clamp(max=_MOST_CYCLES) * (values >= _FEWEST_VALUES)
    if steps is not None:
        most = most.maximum(nyquist.minimum(steps / 2).clamp(max=_MOST_CYCLES_IN_TIME))
    if most.max() <= _FEWEST_CYCLES:
        return None

    signal = residual[..., None] * present
    signal = signal / signal.square().sum(1, keepdim=True).sqrt().clamp(min=1e-12)
    cycles = torch.arange(_FEWEST_CYCLES, float(most.max()) + _STEP, _STEP).to(x)
    power = _power(time.float(), signal.float(), cycles.float()) * (cycles <= most[..., None])
    best = power.flatten(1).argmax(1)
    column = F.one_hot(best // len(cycles), x.shape[2]).to(x)

    time, signal = time @ column[..., None], signal @ column[..., None]
    fine = cycles[best % len(cycles), None] + torch.linspace(-_STEP, _STEP, 41).to(x)
    peak, where = _power(time, signal, fine[:, None, None])[:, 0].max(-1)
    # Under white noise each independent frequency's power is exponential with mean 1.
    strength = peak - (2 * most.sum(1) + 1).log()
    # A false peak leaves ripples in the fit, so the threshold rises with the number of rows.
    found = (strength > (present.sum(1).amax(1) / 20).clamp(2, 6)) & (most.amax(1) > _FEWEST_CYCLES)
    if not found.any():
        return None
    frequency = fine.gather(1, where[:, None])[:, 0] / (span[:, 0] * column).sum(-1)
    return Cycle(column * found[:, None], frequency * found, strength * found)


def find_time(x: Tensor, mask: Tensor, z: Tensor) -> Tensor | None:
    """A column that moves in even steps, with a value of its own for most rows.

    Of several, it is the one that follows the output most closely. `x` is standardised, or NaN.
    """
    x, present = x.nan_to_num(), mask[..., None] & ~x.isnan()
    if x.shape[1] < _FEWEST_TIMES:
        return None
    gaps = x.where(present, torch.nan).sort(1).values.diff(dim=1)
    gaps = gaps.where(gaps > 1e-9, torch.nan)
    steps = ((gaps / gaps.nanmedian(1, keepdim=True).values - 1).abs() < 0.15).sum(1)
    even = (steps >= _FEWEST_TIMES - 1) & (steps > 0.65 * mask.sum(1, keepdim=True))
    if not even.any():
        return None
    closeness = torch.linalg.vector_norm((x * present).mT @ z, dim=-1).where(even, -1)
    return F.one_hot(closeness.argmax(1), x.shape[2]).to(x) * even.any(1, keepdim=True)


def find_repeats(inputs: Inputs, mask: Tensor, numeric: Tensor, residual: Tensor) -> Repeats | None:
    """The columns in which rows of one value share a residual: days, batches, subjects.

    The score is Σ r_i r_k over the pairs that share a value, in its deviations under chance.
    """
    ordered, order = inputs.values.mT.sort(-1)
    level = F.pad((ordered.diff(dim=-1) > 0).cumsum(-1), (1, 0))
    level = torch.empty_like(level).scatter_(-1, order, level)
    residual = residual * mask[..., None]
    square = residual.square().sum(-1, keepdim=True)
    parts = torch.cat([residual, square], -1)[:, None].expand(*level.shape, -1)
    totals = torch.zeros_like(parts).scatter_add_(2, level[..., None].expand_as(parts), parts)
    products = totals[..., :-1].square().sum((2, 3)) - square.sum(1)
    chance = totals[..., -1].square().sum(2) - square.square().sum(1)
    score = (
        products / (2 * chance / residual.shape[-1] + 1e-9 * square.sum(1).square() + 1e-30).sqrt()
    )
    score, columns = (score * numeric).topk(min(_MOST_REPEATED, score.shape[1]))
    used = score > _LEAST_SCORE
    if not (count := int(used.sum(1).max())):
        return None
    return Repeats(columns[:, :count], (score * used)[:, :count])


def find_replicates(x: Tensor, y: Tensor, mask: Tensor) -> tuple[Tensor | None, Tensor]:
    """Each task's share of rows whose inputs recur, if any do; and the rows that are no copies."""
    ids = row_ids(x.nan_to_num(-torch.inf))
    earlier, later = _equals(ids, mask)
    if not earlier.any():
        return None, mask
    copies = _equals(row_ids(torch.cat([ids, y[..., None]], -1)), mask)[0]
    return masked_mean((earlier | later).to(y), mask, 1), mask & ~copies


def _equals(ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Whether an earlier row has the same id, and whether a later one has."""
    ordered, order = ids[..., 0].where(mask, torch.nan).sort(dim=1, stable=True)
    same = ordered[:, 1:] == ordered[:, :-1]
    earlier, later = (
        torch.zeros_like(mask).scatter(1, rows, same) for rows in (order[:, 1:], order[:, :-1])
    )
    return earlier, later


def _power(time: Tensor, signal: Tensor, cycles: Tensor) -> Tensor:
    """(batch, columns, frequencies)."""
    angle = time.mT[..., None] * (2 * math.pi * cycles)
    signal = signal.mT[:, :, None]
    return ((signal @ angle.cos()).square() + (signal @ angle.sin()).square())[:, :, 0]

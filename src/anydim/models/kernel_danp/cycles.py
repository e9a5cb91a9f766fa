"""Finding a period: the marginal likelihood has too many peaks in it for gradients to help."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from anydim.gp.scaling import extremes

_MOST_COLUMNS = 8  # in a wider table the search costs more, and finds more by chance, than it gains
_FEWEST_CYCLES, _MOST_CYCLES, _FEWEST_VALUES = 2.0, 160.0, 10
_MOST_CYCLES_IN_TIME = 4000.0
_STEP = 0.25  # cycles over the span; a peak is about one wide


class Cycle(NamedTuple):
    """The one period that a task may have. `column` is one-hot, or zero for a task without."""

    column: Tensor  # (batch, columns)
    frequency: Tensor  # (batch,), in cycles per deviation
    strength: Tensor  # (batch,): how far the periodogram's peak stands above chance


def find_cycle(
    x: Tensor, present: Tensor, residual: Tensor, steps: Tensor | None = None
) -> Cycle | None:
    """The highest peak in any column's periodogram of `residual`, if it stands above chance.

    If the rows are a sample of a long series, `steps` has its length in the time's column and 0 in
    the others. Such a sample has no aliases that the whole series lacks.
    """
    if x.shape[2] > _MOST_COLUMNS or x.shape[1] < _FEWEST_VALUES:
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
    # A chance peak leaves ripples in the fit, so more is asked where more rows can give it.
    found = (strength > (present.sum(1).amax(1) / 20).clamp(2, 6)) & (most.amax(1) > _FEWEST_CYCLES)
    if not found.any():
        return None
    frequency = fine.gather(1, where[:, None])[:, 0] / (span[:, 0] * column).sum(-1)
    return Cycle(column * found[:, None], frequency * found, strength * found)


def _power(time: Tensor, signal: Tensor, cycles: Tensor) -> Tensor:
    """(batch, columns, frequencies)."""
    angle = time.mT[..., None] * (2 * math.pi * cycles)
    signal = signal.mT[:, :, None]
    return ((signal @ angle.cos()).square() + (signal @ angle.sin()).square())[:, :, 0]

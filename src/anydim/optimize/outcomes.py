"""Limits on measured outcomes, and the chance that an untried point keeps them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from anydim.core.errors import AnydimError
from anydim.core.names import unknown
from anydim.core.process import Posterior
from anydim.optimize.surrogate import Surrogate

_FAR = 1e4  # in deviations: stands for an open end, and keeps the gradients finite
# The power on the chance of success. Improvement is likeliest where no result has come, so the
# plain product would keep going back to where runs fail.
_CAUTION = 3.0


class Limits:
    """Each outcome's (low, high), both included. None leaves an end open."""

    def __init__(self, limits: Mapping[str, tuple[float | None, float | None]]) -> None:
        self.names = list(limits)
        self.low, self.high = np.empty((2, len(limits)))
        for j, (name, ends) in enumerate(limits.items()):
            try:
                low, high = ends
                self.low[j] = -np.inf if low is None else low
                self.high[j] = np.inf if high is None else high
                valid = self.low[j] < self.high[j]
            except (TypeError, ValueError):
                valid = False
            if not valid:
                raise AnydimError(f"the limits of {name!r} must be (low, high), not {ends!r}")

    def encode(self, outcomes: Sequence[Mapping[str, Any]]) -> np.ndarray:
        """(points, outcomes), with NaN for one that was not measured."""
        for name in (name for row in outcomes for name in row):
            if name not in self.names:
                raise unknown("outcome with limits", name, self.names)
        try:
            rows = [[row.get(name) for name in self.names] for row in outcomes]
            rows = [[None if one is pd.NA else one for one in row] for row in rows]
            return np.array(rows, dtype=float).reshape(len(outcomes), len(self.names))
        except (TypeError, ValueError) as error:
            raise AnydimError(f"an outcome must be a number or None: {error}") from error

    def kept_by(self, outcomes: np.ndarray) -> np.ndarray:
        return np.all((self.low <= outcomes) & (outcomes <= self.high), axis=-1)

    def broken_by(self, outcomes: np.ndarray) -> np.ndarray:
        """An outcome that was not measured neither keeps its limits nor breaks them."""
        return np.any((outcomes < self.low) | (outcomes > self.high), axis=1)


class Feasibility:
    """log Πⱼ P(lowⱼ ≤ outcomeⱼ ≤ highⱼ), from a model of each outcome that has been measured.

    Once a run has `failed`, the chance of success is a factor too.
    """

    def __init__(
        self,
        surrogate: Surrogate,
        limits: Limits,
        rows: np.ndarray,
        outcomes: np.ndarray,
        failed: np.ndarray,
    ) -> None:
        self._success = surrogate.log_success(rows, failed) if failed.any() else None
        self._surrogate = surrogate
        self._models: list[tuple[Posterior, float, float]] = []
        for values, low, high in zip(outcomes.T, limits.low, limits.high, strict=True):
            if not len(finite := values[np.isfinite(values)]):
                continue
            centre, scale = finite.mean(), finite.std() or abs(finite[0]) or 1
            measured = ~np.isnan(values)
            ends = [end for end in (low, high) if np.isfinite(end)]
            # An infinite outcome lies past both the others and the limit.
            seen = np.nan_to_num(
                values[measured, None],
                neginf=min(finite.min(), *ends, np.inf) - scale,
                posinf=max(finite.max(), *ends, -np.inf) + scale,
            )
            posterior = surrogate.condition(rows[measured], (seen - centre) / scale)
            lower, upper = np.clip((np.array([low, high]) - centre) / scale, -_FAR, _FAR)
            self._models.append((posterior, float(lower), float(upper)))

    def __call__(self, rows: Tensor) -> Tensor:
        total = _CAUTION * self._success(rows) if self._success else rows.new_zeros(len(rows))
        for posterior, low, high in self._models:
            p = self._surrogate.predict(posterior, rows)
            mean, std = p.mean[0, :, 0], p.std[0, :, 0].clamp(min=1e-6)
            total = total + _log_normal_mass((low - mean) / std, (high - mean) / std)
        return total


def _log_normal_mass(low: Tensor, high: Tensor) -> Tensor:
    """log(Φ(high) − Φ(low)), mirrored into the lower tail, where Φ does not round to 1."""
    mirrored = low + high > 0
    low, high = (-high).where(mirrored, low), (-low).where(mirrored, high)
    below, upto = (torch.special.log_ndtr(end.clamp(-_FAR, _FAR)) for end in (low, high))
    return upto + (-(below - upto).clamp(max=-1e-12).expm1()).log()

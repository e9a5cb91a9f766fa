"""Terms along one column that acts as time: a cycle, and a drifting level and trend."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from anydim.gp.inputs import Inputs, Pairs
from anydim.gp.kernels.base import Adjoint, Gram, Kernel, PerColumn, PerTask, Terms

_HARMONICS = 6


@dataclass(frozen=True)
class QuasiPeriodic(Kernel):
    """Σ_h w_h cos(2π h f Δ) exp(−(dΔ)²/2) along one column. It is 0 where the time is missing."""

    column: PerColumn  # one-hot, or zero for a task without a cycle
    frequency: PerTask  # in cycles per deviation
    fundamental: PerTask
    overtones: PerTask
    decay: PerTask

    def __call__(self, pairs: Pairs) -> Gram:
        (ta, a), (tb, b) = self._waves(pairs.a), self._waves(pairs.b)
        log_envelope = (-0.5 * (self.decay[:, None, None] * (ta - tb.mT)).square()).clamp(min=-60)
        envelope = log_envelope.exp()
        first = envelope * (a[..., :2] @ b[..., :2].mT)
        rest = envelope * (a[..., 2:] @ b[..., 2:].mT)
        matrix = first + rest

        def terms(adjoint: Adjoint) -> Terms:
            parts = adjoint.inner(torch.stack([first, rest, matrix * log_envelope], 1)).unbind(-1)
            return dict(zip(("fundamental", "overtones", "decay"), parts, strict=True))

        variance = (self.fundamental.square() + self.overtones.square()) * self.column.sum(1)
        return Gram(matrix, variance[:, None], terms)

    def _waves(self, rows: Inputs) -> tuple[Tensor, Tensor]:
        harmonic = torch.arange(1, _HARMONICS + 1).to(self.column)
        shares = F.normalize(1 / harmonic[1:], dim=0)
        sizes = torch.cat([self.fundamental[:, None], self.overtones[:, None] * shares], 1)
        time = _time(rows, self.column)
        timed = (rows.imputation_variance == 0).to(time) @ self.column[..., None]
        angle = 2 * math.pi * self.frequency[:, None, None] * time * harmonic
        waves = torch.stack([angle.cos(), angle.sin()], -1) * (sizes[:, None] * timed)[..., None]
        return time, waves.flatten(2)


@dataclass(frozen=True)
class RandomWalk(Kernel):
    """A drifting level and trend along one column: Brownian motion and its integral.

    With s and t the lesser and greater distance from the column's mean, on one side of it,
    k = l² s + r² s²(3t − s)/6. So intervals widen with the horizon (Wahba, 1978).
    """

    column: PerColumn  # one-hot, or zero for a task without a time
    level: PerTask
    trend: PerTask

    def __call__(self, pairs: Pairs) -> Gram:
        a, b = _time(pairs.a, self.column), _time(pairs.b, self.column).mT
        near = torch.minimum(a.abs(), b.abs()) * (a * b > 0)
        shapes = torch.stack([near, near.square() * (3 * (a + b).abs() - 4 * near) / 6], 1)
        variances = torch.stack([self.level, self.trend], 1).square()

        def terms(adjoint: Adjoint) -> Terms:
            level, trend = (variances[:, None] * adjoint.inner(shapes)).unbind(-1)
            return {"level": level, "trend": trend}

        variance = a.abs() * variances[:, None, :1] + a.abs() ** 3 / 3 * variances[:, None, 1:]
        matrix = (variances[:, None] @ shapes.flatten(2)).view_as(near)
        return Gram(matrix, variance[..., 0], terms)


def _time(rows: Inputs, column: PerColumn) -> Tensor:
    return rows.transforms[..., 0] @ column[..., None]

"""The kernel.

k(x, x′) = (m² Matérn₅⸝₂ + e² exponential + s² squared exponential)(r)      r² = Σ_j (Δ_j / ℓ_j)²
           + Σ_j linear_j + log-linear_j + coarse_j + fine_j                  additive, by column
           + a periodic term on one column + ½

Δ_j is a difference in a blend of the column's readings, or for a category 1 between levels.
A category's coarse term is a random effect: amplitude² within a level and 0 between.
"""

import math
from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from anydim.layers.kernel.columns import FEATURE_GROUPS, Inputs

# The last axis of `Hyper.columns`: logs, then the logits of two readings against the plain one.
INVERSE_LENGTH, LINEAR, LOG_LINEAR, COARSE, FINE, LOGGED, RANKED = range(7)
AMPLITUDES, BLEND = slice(LINEAR, FINE + 1), slice(LOGGED, RANKED + 1)
PER_COLUMN = 7
# The last axis of `Hyper.shared`: log deviations, then the log rate at which cycles fade.
MATERN, EXPONENTIAL, SMOOTH, NOISE, FUNDAMENTAL, OVERTONES, FADING = range(7)
PER_TASK = 7

_HARMONICS = 6
_CONSTANT = 0.5
_SOFTENING = 1e-6  # added to r², so that the kernel is differentiable where points coincide
_JITTER = 1e-7  # the least noise variance, as a share of the signal's


class Hyper(NamedTuple):
    columns: Tensor  # (batch, columns, PER_COLUMN)
    shared: Tensor  # (batch, PER_TASK)
    rows: Tensor  # (batch, rows): the log of each row's own factor on the noise deviation


class Cycle(NamedTuple):
    """The one period that a task may have. `column` is one-hot, or zero for a task without."""

    column: Tensor  # (batch, columns)
    frequency: Tensor  # (batch,), in cycles per deviation
    strength: Tensor  # (batch,): how far the periodogram's peak stands above chance


class Gram(NamedTuple):
    """The covariance between two sets of rows, with the parts that its derivatives need."""

    total: Tensor
    squared_distance: Tensor
    distance: Tensor
    stationary: tuple[Tensor, Tensor, Tensor]
    same_level: Tensor  # (batch, rows, rows, categorical columns)
    periodic: tuple[Tensor, Tensor, Tensor] | None  # fundamental, overtones, log of the fading


class Kernel:
    def __init__(self, hyper: Hyper, cycle: Cycle, categorical: Tensor) -> None:
        self.hyper, self.cycle, self.categorical = hyper, cycle, categorical
        self.inverse_length = hyper.columns[:, None, :, INVERSE_LENGTH].exp()
        self.blend = F.pad(hyper.columns[:, None, :, BLEND], (1, 0)).softmax(-1)
        self.amplitudes = hyper.columns[:, None, :, AMPLITUDES].exp()
        self.variances = (2 * hyper.shared).exp()[:, :, None, None].unbind(1)
        self.has_categories = bool(categorical.any())

    def __call__(self, a: Inputs, b: Inputs) -> Gram:
        """Between rows taken as distinct, even if they are equal; `variance` has the diagonal."""
        pa, fa = self.position(a), self.features(a)
        pb, fb = (pa, fa) if b is a else (self.position(b), self.features(b))
        # A missing cell strays in a direction of its own, which adds its variance to r².
        ra, rb = (
            (p.square() + rows.doubt * self.inverse_length.square()).sum(-1)
            for p, rows in ((pa, a), (pb, b))
        )
        squared = torch.baddbmm(ra[:, :, None] + rb[:, None], pa, pb.mT, alpha=-2).clamp(min=0)
        total = fa.flatten(2) @ fb.flatten(2).mT + _CONSTANT

        same = (a.codes[:, :, None] == b.codes[:, None]).to(total)
        if self.has_categories:
            rates = self.inverse_length[:, 0, self.categorical].square()
            squared = squared + 2 * torch.einsum("bijc,bc->bij", 1 - same, rates)
            total = total + torch.einsum("bijc,bc->bij", same, self.effects)

        distance, stationary = self._stationary(squared)
        total = total + stationary[0] + stationary[1] + stationary[2]
        periodic = self._periodic(a, b) if self.has_cycle else None
        if periodic is not None:
            total = total + periodic[0] + periodic[1]
        return Gram(total, squared, distance, stationary, same, periodic)

    def variance(self, a: Inputs) -> Tensor:
        """k(x, x) for each row."""
        unknown = a.doubt * self.amplitudes.square().sum(-1)
        rows = self.features(a).square().sum((2, 3)) + unknown.sum(-1)
        _, stationary = self._stationary(rows.new_zeros(()))
        cycles = self.variances[FUNDAMENTAL] + self.variances[OVERTONES]
        shared = (sum(stationary) + cycles * self._cycling)[..., 0]
        return rows + shared + self.effects.sum(-1, keepdim=True) + _CONSTANT

    def noise(self, signal: Tensor) -> tuple[Tensor, Tensor]:
        """The noise variance of a new row and of each context row, given the signal's variance."""
        base, floor = self.variances[NOISE][..., 0], _JITTER * signal
        return base + floor, base * (2 * self.hyper.rows).exp() + floor

    def position(self, a: Inputs) -> Tensor:
        return (a.readings * self.blend).sum(-1) * self.inverse_length

    def features(self, a: Inputs) -> Tensor:
        return a.features * self._feature_scales

    def slope(self, gram: Gram) -> Tensor:
        """∂k / ∂r²."""
        matern, exponential, smooth = gram.stationary
        r = 5**0.5 * gram.distance
        return -5 / 6 * matern * (1 + r) / (1 + r + r.square() / 3) - 0.5 * (
            exponential / gram.distance + smooth
        )

    @cached_property
    def effects(self) -> Tensor:
        """The variance of each categorical column's random effect."""
        return (2 * self.hyper.columns[:, self.categorical, COARSE]).exp()

    @cached_property
    def has_cycle(self) -> bool:
        return bool(self.cycle.column.any())

    @cached_property
    def _cycling(self) -> Tensor:
        return self.cycle.column.sum(-1)[:, None, None]

    @cached_property
    def _feature_scales(self) -> Tensor:
        return self.amplitudes.repeat_interleave(
            self.categorical.new_tensor(FEATURE_GROUPS, dtype=torch.long), -1
        )

    def _stationary(self, squared: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor, Tensor]]:
        # Past the clamps the terms are nil, and their exponentials would be slow denormals.
        distance = (squared + _SOFTENING).sqrt().clamp(max=30)
        r = 5**0.5 * distance
        return distance, (
            self.variances[MATERN] * ((1 + r + r.square() / 3) * (-r).exp()),
            self.variances[EXPONENTIAL] * (-distance).exp(),
            self.variances[SMOOTH] * (-0.5 * squared.clamp(max=120)).exp(),
        )

    def _periodic(self, a: Inputs, b: Inputs) -> tuple[Tensor, Tensor, Tensor]:
        """Σ_h w_h cos(2π h f Δ), fading with Δ. A row without its time has no phase."""
        harmonic = torch.arange(1, _HARMONICS + 1).to(a.readings)
        weight = 1 / harmonic[1:].square()
        weight = F.pad(weight / weight.sum(), (1, 0), value=1.0).sqrt()

        def waves(rows: Inputs) -> tuple[Tensor, Tensor]:
            time = rows.readings[..., 0] @ self.cycle.column[..., None]
            timed = rows.doubt @ self.cycle.column[..., None] == 0
            angle = 2 * math.pi * self.cycle.frequency[:, None, None] * time * harmonic
            return time, torch.stack([angle.cos(), angle.sin()], -1) * (weight * timed)[..., None]

        (ta, wa), (tb, wb) = waves(a), waves(b)
        fading = (-0.5 * self.variances[FADING] * (ta - tb.mT).square()).clamp(min=-60)
        envelope = fading.exp() * self._cycling
        fundamental = wa[:, :, 0] @ wb[:, :, 0].mT
        overtones = wa[:, :, 1:].flatten(2) @ wb[:, :, 1:].flatten(2).mT
        return (
            self.variances[FUNDAMENTAL] * envelope * fundamental,
            self.variances[OVERTONES] * envelope * overtones,
            fading,
        )

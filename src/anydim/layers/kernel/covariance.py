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

from anydim.layers.kernel.columns import GROUP_OF_FEATURE, Inputs

# The last axis of `Hyper.columns`: logs, then the logits of two readings against the plain one.
INVERSE_LENGTH, LINEAR, LOG_LINEAR, COARSE, FINE, LOGGED, RANKED = range(7)
AMPLITUDES, BLEND = slice(LINEAR, FINE + 1), slice(LOGGED, RANKED + 1)
PER_COLUMN = 7
# The last axis of `Hyper.shared`: log deviations, then the log rate at which cycles fade.
MATERN, EXPONENTIAL, SMOOTH, NOISE, FUNDAMENTAL, OVERTONES, FADING = range(7)
STATIONARY, CYCLES = slice(MATERN, SMOOTH + 1), slice(FUNDAMENTAL, OVERTONES + 1)
PER_TASK = 7

_HARMONICS = 6
_CONSTANT = 0.5
_SOFTENING = 4e-4  # added to r², which rounds off the exponential term's cusp at each data point
#: The least noise variance as a share of the signal's, and the same where the noise is known.
JITTER, FINE_JITTER = 1e-7, 1e-9


class Hyper(NamedTuple):
    columns: Tensor  # (batch, columns, PER_COLUMN)
    shared: Tensor  # (batch, PER_TASK)
    rows: Tensor  # (batch, rows): the log of each row's own factor on the noise deviation


class Cycle(NamedTuple):
    """The one period that a task may have. `column` is one-hot, or zero for a task without."""

    column: Tensor  # (batch, columns)
    frequency: Tensor  # (batch,), in cycles per deviation
    strength: Tensor  # (batch,): how far the periodogram's peak stands above chance


class Placed(NamedTuple):
    """Rows as a kernel's hyperparameters scale them."""

    inputs: Inputs
    position: Tensor  # (batch, rows, columns), in length scales
    #: The variance of an imputed position. It strays in a direction of its own, so it adds to r².
    doubt: Tensor
    features: Tensor  # (batch, rows, columns · features)
    variance: Tensor  # k(x, x)


class Gram(NamedTuple):
    """The covariance between two sets of rows, with the parts that its derivatives need."""

    total: Tensor
    squared_distance: Tensor
    distance: Tensor
    stationary: Tensor  # (batch, 3, rows, rows): the three shapes, before their variances
    same_level: Tensor | None  # (batch, rows, rows, categorical columns)
    periodic: tuple[Tensor, Tensor, Tensor] | None  # fundamental, overtones, log of the fading


class Kernel:
    def __init__(self, hyper: Hyper, cycle: Cycle | None, categorical: Tensor) -> None:
        self.hyper, self.cycle, self.categorical = hyper, cycle, categorical
        scales = hyper.columns[:, None].exp()
        self.inverse_length, self.amplitudes = scales[..., INVERSE_LENGTH], scales[..., AMPLITUDES]
        self.blend = F.pad(hyper.columns[:, None, :, BLEND], (1, 0)).softmax(-1)
        self.variances = (2 * hyper.shared).exp()
        self.has_categories = bool(categorical.any())

    def place(self, inputs: Inputs) -> Placed:
        position = (inputs.readings * self.blend).sum(-1) * self.inverse_length
        features = (inputs.features * self.amplitudes[..., GROUP_OF_FEATURE]).flatten(2)
        common = self.variances[:, STATIONARY] @ _PEAKS.to(position) + _CONSTANT
        if self.has_categories:
            common = common + self.effects.sum(-1)
        if self.cycle is not None:
            common = common + self.variances[:, CYCLES].sum(-1) * self.cycle.column.sum(-1)
        unknown = (inputs.doubt @ self.amplitudes.square().sum(-1).mT)[..., 0]
        variance = torch.linalg.vecdot(features, features) + unknown + common[:, None]
        return Placed(
            inputs, position, inputs.doubt * self.inverse_length.square(), features, variance
        )

    def __call__(self, a: Placed, b: Placed) -> Gram:
        """Between rows taken as distinct, even if they are equal; `variance` is the diagonal."""
        ra, rb = ((rows.position.square() + rows.doubt).sum(-1) for rows in (a, b))
        squared = torch.baddbmm(ra[:, :, None] + rb[:, None], a.position, b.position.mT, alpha=-2)
        total = a.features @ b.features.mT + _CONSTANT

        same = None
        if self.has_categories:
            same = (a.inputs.codes[:, :, None] == b.inputs.codes[:, None]).to(total)
            squared = squared + 2 * torch.einsum("bijc,bc->bij", 1 - same, self.level_rates)
            total = total + torch.einsum("bijc,bc->bij", same, self.effects)

        distance, stationary = _stationary(squared)
        total = total + (self.variances[:, None, STATIONARY] @ stationary.flatten(2)).view_as(total)
        periodic = None
        if self.cycle is not None:
            periodic = self._periodic(a.inputs, b.inputs, self.cycle)
            total = total + periodic[0] + periodic[1]
        return Gram(total, squared, distance, stationary, same, periodic)

    def noise(self, floor: Tensor) -> tuple[Tensor, Tensor]:
        """The noise variance of a new row and of each context row."""
        base = self.variances[:, NOISE, None]
        return base + floor, base * (2 * self.hyper.rows).exp() + floor

    def slope(self, gram: Gram) -> Tensor:
        """∂k / ∂r²."""
        terms = gram.stationary * self.variances[:, STATIONARY, None, None]
        matern, exponential, smooth = terms.unbind(1)
        rising = 1 + 5**0.5 * gram.distance
        matern = matern * rising / rising.addcmul(gram.distance, gram.distance, value=5 / 3)
        return -0.5 * smooth.addcdiv(exponential, gram.distance).add(matern, alpha=5 / 3)

    @cached_property
    def effects(self) -> Tensor:
        """The variance of each categorical column's random effect."""
        return (2 * self.hyper.columns[:, self.categorical, COARSE]).exp()

    @cached_property
    def level_rates(self) -> Tensor:
        return self.inverse_length[:, 0, self.categorical].square()

    def _periodic(self, a: Inputs, b: Inputs, cycle: Cycle) -> tuple[Tensor, Tensor, Tensor]:
        """Σ_h w_h cos(2π h f Δ), fading with Δ. A row without its time has no phase."""
        harmonic = torch.arange(1, _HARMONICS + 1).to(a.readings)
        weight = 1 / harmonic[1:].square()
        weight = F.pad(weight / weight.sum(), (1, 0), value=1.0).sqrt()

        def waves(rows: Inputs) -> tuple[Tensor, Tensor]:
            time = rows.readings[..., 0] @ cycle.column[..., None]
            timed = (rows.doubt == 0).to(time) @ cycle.column[..., None]
            angle = 2 * math.pi * cycle.frequency[:, None, None] * time * harmonic
            return time, torch.stack([angle.cos(), angle.sin()], -1) * (weight * timed)[..., None]

        (ta, wa), (tb, wb) = waves(a), waves(b)
        variances = self.variances[:, :, None, None].unbind(1)
        fading = (-0.5 * variances[FADING] * (ta - tb.mT).square()).clamp(min=-60)
        envelope = fading.exp()
        fundamental = variances[FUNDAMENTAL] * wa[:, :, 0] @ wb[:, :, 0].mT
        overtones = variances[OVERTONES] * wa[:, :, 1:].flatten(2) @ wb[:, :, 1:].flatten(2).mT
        return envelope * fundamental, envelope * overtones, fading


def _stationary(squared: Tensor) -> tuple[Tensor, Tensor]:
    """r, and the three shapes on a new second axis."""
    # Past the clamp the terms are nil, and their exponentials would be slow denormals.
    softened = squared.clamp(0.0, 600.0).add_(_SOFTENING)
    r = softened.sqrt()
    rising = (5**0.5 * r).add_(1.0).add_(softened, alpha=5 / 3)
    matern = rising * (-(5**0.5) * r).exp_()
    return r, torch.stack([matern, (-r).exp_(), (-0.5 * softened).exp_()], 1)


_PEAKS = _stationary(torch.zeros(1, dtype=torch.float64))[1][0]

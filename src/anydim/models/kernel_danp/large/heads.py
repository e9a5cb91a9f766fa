"""What the GP is fitted to for each kind of target, and how its prediction becomes an answer."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from anydim.core.warp import Warp
from anydim.gp.scaling import Standard
from anydim.models.kernel_danp import plan
from anydim.models.kernel_danp.large.pooling import (
    OpinionPool,
    ResidualDensity,
    Ridge,
    stacking_weights,
)
from anydim.models.kernel_danp.targets.base import IMPOSSIBLE, Answer, Components, Target
from anydim.models.kernel_danp.targets.warps import OutputTransform
from anydim.models.kernel_danp.views import VIEWS

_SMEARED, _KNOTS, _SURE = 32, 6, 4.0
#: Of the opinions that `_Indicators` gives.
_FIRST_WEIGHTS = (0.7, 0.3, 0.0, 0.2)
#: Of the GP, the ridge regression and the trees.
_FIRST_SHARES = (0.42, 0.16, 0.42)
#: Prior precisions of a pool's weights.
_WEAK, _FIRM, _NOISY_ENTROPY = 0.1, 20.0, 0.3


class Opinions(NamedTuple):
    """What the GP and the trees say of some rows. For the context, each row is left out."""

    #: The outcome's channels. Numbers may have one more: the first, fitted without its outliers.
    mean: Tensor
    variance: Tensor
    noise: Tensor
    trees: Tensor | None
    covariates: Tensor
    #: The variance that a query's unfamiliar cells add.
    doubt: Tensor | None = None

    def first(self, count: int) -> "Opinions":
        return Opinions(*(part if part is None else part[:count] for part in self))  # type: ignore[arg-type]


class Outcome(NamedTuple):
    """The GP solves for all `channels`. Its kernel is `fitted` to the first of them."""

    channels: Tensor
    fitted: Tensor
    labels: Tensor | None
    #: The noise variance of each row and of a new one; NaN where it is to be learned.
    known_noise: Tensor
    new_noise: Tensor
    head: Callable[[Opinions], Callable[[Opinions], Answer]]


def outcome_of(target: Target, entry: int, rows: Tensor) -> Outcome:
    view, discrete, continuous = VIEWS * entry, target.discrete, target.continuous
    unknown = target.views.direction.new_full(rows.shape, torch.nan)
    if continuous is None:
        assert discrete is not None
        classes = _Indicators(discrete.members[entry, rows])
        head = partial(ClassStack, classes)
        return Outcome(classes.z, classes.z, classes.labels, unknown, unknown[0], head)

    plain, warped = (_one_view(continuous.transform, view + k) for k in range(VIEWS))
    known, new = unknown, unknown[0]
    if target.known_noise is not None and continuous.noise is not None:
        known = target.known_noise[view, rows].square()
        new = (continuous.noise[entry] / plain.unit).square()
    z = target.views.likelihood.y[view : view + VIEWS, rows, 0].T
    z = z if warped.warp.bend != 0 and known.isnan().all() else z[:, :1]
    standard, atoms = Standard(z.mean(0), z.std(0)), continuous.atoms
    z, masses = standard(z), None
    if atoms.used[entry].any():
        members = atoms.members[entry, rows]
        masses = _Indicators(torch.cat([members, ~members.any(1, keepdim=True)], 1).to(z))
    units = _Units(plain, warped, standard, plain(atoms.values[entry]), atoms.used[entry])
    width = 0 if discrete is None else discrete.members.shape[-1]
    channels = z if masses is None else torch.cat([z, masses.z], 1)
    return Outcome(
        channels,
        z,
        None,
        known,
        new,
        partial(NumberStack, z, units, masses, width, bool(new.isfinite())),
    )


class _Indicators:
    """Classes as centred channels of about unit variance. Two classes need only one."""

    def __init__(self, members: Tensor) -> None:
        self.labels, self.shares = members.argmax(1), members.mean(0)
        variance = (self.shares * (1 - self.shares)).sum() / (len(self.shares) - 1)
        self.spread = (variance / 2 if len(self.shares) == 2 else variance).sqrt()
        z = (members - self.shares) / self.spread
        self.z = z[:, 1:] if len(self.shares) == 2 else z

    def opinions(self, mean: Tensor, certainty: Tensor) -> Tensor:
        """(rows, classes, 4). A regressed indicator is nearly a probability where the classes
        overlap, and nearly a logit where they do not."""
        change = self.spread * (torch.cat([-mean, mean], 1) if mean.shape[1] == 1 else mean)
        soft = self.shares.clamp(1e-4, 0.1) / 2
        chance = soft * F.softplus((self.shares + change) / soft) + soft / 50
        prior = (self.shares + 1e-6).log().expand_as(change)
        return torch.stack([chance.log(), 4 * change, 4 * change * certainty[:, None], prior], -1)


def _certainty(opinions: Opinions) -> Tensor:
    return opinions.noise / (opinions.noise + opinions.variance)


class ClassStack:
    """Calibrates the GP's indicators and a ridge regression's, and weighs them against the trees.

    Where the signal is weak, the plain regression has the least variance of the three.
    """

    def __init__(self, classes: _Indicators, left_out: Opinions) -> None:
        self.classes, self.ridge = classes, Ridge(left_out.covariates, classes.z)
        rows = plan.pooled_rows(len(classes.shares))
        left_out, labels = left_out.first(rows), classes.labels[:rows]
        regressed, nothing = (
            self._regressed(left_out, self.ridge.left_out[:rows]),
            left_out.mean[:, :0],
        )
        first = nothing.new_tensor(_FIRST_WEIGHTS)
        self.links = [OpinionPool(each, nothing, labels, first, _WEAK) for each in regressed]

        members = self._members(regressed, left_out.trees)
        shares = nothing.new_tensor(_FIRST_SHARES)[: members.shape[-1]]
        # The kernel was fitted to these rows, which flatters it the more the noisier they are.
        entropy = float(F.nll_loss(members[..., 0], labels))
        pull = _FIRM * min(entropy / _NOISY_ENTROPY, 1)
        self.pool = OpinionPool(members, nothing, labels, shares / shares.sum(), pull)

    def __call__(self, opinions: Opinions) -> Answer:
        regressed, nothing = (
            self._regressed(opinions, self.ridge(opinions.covariates)),
            opinions.mean[:, :0],
        )
        log_masses = self.pool(self._members(regressed, opinions.trees), nothing)
        empty = _in_first_view(Components(nothing, nothing, nothing))
        return Answer(empty, empty, log_masses[None])

    def _regressed(self, opinions: Opinions, linear: Tensor) -> list[Tensor]:
        sure = torch.ones_like(linear[:, 0])
        return [
            self.classes.opinions(opinions.mean, _certainty(opinions)),
            self.classes.opinions(linear, sure),
        ]

    def _members(self, regressed: list[Tensor], trees: Tensor | None) -> Tensor:
        """(rows, classes, members): each one's log probabilities."""
        members = [
            link(each, each[:, :0, 0]) for link, each in zip(self.links, regressed, strict=True)
        ]
        members += [] if trees is None else [trees.log_softmax(1)]
        return torch.stack(members, -1).clamp(min=-14)


class _Units(NamedTuple):
    """The two views' transforms, the channels' own scaling, and the atoms in the first view."""

    plain: OutputTransform
    warped: OutputTransform
    standard: Standard
    atoms: Tensor
    used: Tensor


class NumberStack:
    """Stacks the means, and then fits the point masses and the residuals' density around that.

    `width` is how many log masses an answer has: the atoms', the outliers' and the rest's.
    """

    def __init__(
        self,
        z: Tensor,
        units: _Units,
        masses: _Indicators | None,
        width: int,
        noise_is_known: bool,
        left_out: Opinions,
    ) -> None:
        self.units, self.masses, self.width, self.values = units, masses, width, z.shape[1]
        self.channels = self.values + (0 if masses is None else masses.z.shape[1])
        self.noise_is_known, self.familiar = noise_is_known, left_out.variance.max()
        self.typical = (left_out.variance + left_out.noise).mean()
        # The kernel was fitted to these rows, with some freedom for each of its inputs.
        self.optimism = 1 + left_out.covariates.shape[1] / len(z)
        levels = (torch.arange(_SMEARED).to(z) + 0.5) / _SMEARED
        self.errors = (z - left_out.mean[:, : self.values])[:, -1].quantile(levels)
        self.weights = stacking_weights(
            self._members(left_out), z[:, 0], (-self._log_stretch(left_out)).exp()
        )

        rows = plan.pooled_rows(width + left_out.covariates.shape[1] // 8)
        left_out, y = left_out.first(rows), z[:rows, 0]
        mean, _ = self._mean(left_out)
        self.knots = mean.quantile(torch.linspace(0.01, 0.99, _KNOTS).to(z))
        self.error = (y - mean).square().mean().sqrt() + 1e-12
        self.calibration = ((y - mean).square() / (left_out.variance + left_out.noise)).mean()
        rest, log_rest = torch.ones_like(y, dtype=torch.bool), torch.zeros_like(y)
        if masses is not None:
            opinions, labels = self._mass_opinions(left_out, mean), masses.labels[:rows]
            first = z.new_tensor([*_FIRST_WEIGHTS, 0.0])
            self.pool = OpinionPool(opinions, self._ramps(mean), labels, first, _WEAK)
            rest = labels == len(masses.shares) - 1
            log_rest = self.pool(opinions, self._ramps(mean))[:, -1]
        described = (part[rest] for part in self._described(left_out, log_rest))
        self.density = ResidualDensity((y - mean)[rest], *described)

    def __call__(self, opinions: Opinions) -> Answer:
        mean, _ = self._mean(opinions)
        log_masses = torch.zeros_like(mean[:, None])
        if self.masses is not None:
            log_masses = self.pool(self._mass_opinions(opinions, mean), self._ramps(mean))
        offset, scale, logits = self.density(*self._described(opinions, log_masses[:, -1]))
        loc = mean[:, None] + offset
        if self.masses is not None:
            log_masses = self._tilted(log_masses, (loc * logits.exp()).sum(1), mean)
        # The outliers, and the atoms that only other outputs have, get no probability here.
        atoms, rest = log_masses.tensor_split([-1], 1)
        others = F.pad(atoms, (0, max(self.width - log_masses.shape[1], 0)), value=IMPOSSIBLE)
        log_masses = torch.cat([others, rest], 1)[:, : self.width]

        doubt = 0 if opinions.doubt is None else opinions.doubt[:, None]
        variance = self.calibration * opinions.variance[:, None] + doubt
        function = Components(mean[:, None], variance.sqrt(), torch.zeros_like(variance))
        measurement = Components(loc, (self.optimism * scale.square() + doubt).sqrt(), logits)
        if self.noise_is_known:
            measurement = function._replace(scale=(variance + opinions.noise).sqrt())
        return Answer(self._unscaled(function), self._unscaled(measurement), log_masses[None])

    def _log_stretch(self, opinions: Opinions) -> Tensor:
        """How much the warp widens each row's errors in plain units, up to a constant."""
        (_, warped, (centre, scale), *_), z = self.units, opinions.mean[:, self.values - 1]
        if self.values == 1:
            return torch.zeros_like(z)
        here, middle = (warped.slope(warped.inverse(centre[1] + k * z)) for k in (scale[1], 0))
        return (middle / here).log()

    def _members(self, opinions: Opinions) -> Tensor:
        """Each one's prediction of the plain value. The warped one is smeared (Duan, 1983)."""
        members, (plain, warped, (centre, scale), *_) = [opinions.mean[:, :1]], self.units
        if self.values > 1:
            z = centre[1] + scale[1] * (opinions.mean[:, 1:2] + self.errors)
            members.append((plain(warped.inverse(z)).mean(1, keepdim=True) - centre[0]) / scale[0])
        members.append(opinions.mean[:, self.channels :])
        if opinions.trees is not None:
            # Trees cannot extrapolate, so they fade where the GP is less sure than at any row.
            trust = (self.familiar / opinions.variance.clamp(min=1e-300)).clamp(max=1)
            # They fade too where it is far surer than usual, as it is of a row that it has seen.
            trust = trust * (_SURE * (opinions.variance + opinions.noise) / self.typical).clamp(
                max=1
            )
            members.append(members[0].lerp(opinions.trees, trust[:, None]))
        return torch.cat(members, 1)

    def _mean(self, opinions: Opinions) -> tuple[Tensor, Tensor]:
        """The stacked mean, and the members' mean square distance from it."""
        members = self._members(opinions)
        mean = members @ self.weights
        return mean, (members - mean[:, None]).square().mean(1)

    def _ramps(self, mean: Tensor) -> Tensor:
        """A piecewise linear basis in the mean."""
        return 2 * ((mean[:, None] - self.knots[:-1]) / (self.knots.diff() + 1e-12)).clamp(0, 1) - 1

    def _mass_opinions(self, opinions: Opinions, mean: Tensor) -> Tensor:
        """The regressed indicators, and how near each atom lies to the mean."""
        assert self.masses is not None
        own = self.masses.opinions(
            opinions.mean[:, self.values : self.channels], _certainty(opinions)
        )
        nearness = -((self._atoms - mean[:, None]) / self.error).square().log1p()
        return torch.cat([own, F.pad(nearness, (0, 1), value=-1.0)[..., None]], -1)

    def _described(self, opinions: Opinions, log_rest: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The arguments of `ResidualDensity`."""
        mean, disagreement = self._mean(opinions)
        stretch = self._log_stretch(opinions)
        log_scale = 0.5 * ((opinions.variance + opinions.noise).log() + stretch)
        ramps, doubt = self._ramps(mean), (disagreement / self.error**2 + 0.01).log()
        own = torch.stack([doubt / 4 + 1, 2 * _certainty(opinions) - 1, stretch], 1)
        # All slopes have one prior, so a feature's scale says how freely it may act. The inputs
        # share a fixed allowance, however many they are.
        inputs = opinions.covariates / max(opinions.covariates.shape[1] / 12, 1) ** 0.5
        features = torch.cat([3 * ramps, 3 * own, inputs], 1)
        shifts = F.pad(torch.cat([ramps, log_rest[:, None].exp()], 1), (0, 1), value=1.0)
        return log_scale, features, shifts if self.masses else shifts[:, :0]

    def _tilted(self, log_masses: Tensor, rest: Tensor, mean: Tensor) -> Tensor:
        """A Newton step of exponential tilting moves the distribution's mean to `mean`."""
        values = torch.cat([self._atoms.expand(len(rest), -1), rest[:, None]], 1)
        own = (values * log_masses.exp()).sum(1, keepdim=True)
        values, centre = values - own, mean[:, None] - own
        variance = (values.square() * log_masses.exp()).sum(1, keepdim=True)
        tilt = (centre * values / (variance + 1e-12)).clamp(-1, 1)
        log_masses = log_masses + tilt + IMPOSSIBLE * F.pad(~self.units.used, (0, 1))
        return log_masses.log_softmax(1)

    @property
    def _atoms(self) -> Tensor:
        centre, scale = self.units.standard
        return (self.units.atoms - centre[0]) / scale[0]

    def _unscaled(self, components: Components) -> Components:
        (loc, std, logits), (centre, scale) = components, self.units.standard
        return _in_first_view(Components(centre[0] + scale[0] * loc, scale[0] * std, logits))


def _in_first_view(components: Components) -> Components:
    """With a second view that has no weight."""
    fills = zip(components, (0.0, 1.0, IMPOSSIBLE), strict=True)
    return Components(*(torch.stack([part, torch.full_like(part, fill)]) for part, fill in fills))


def _one_view(transform: OutputTransform, view: int) -> OutputTransform:
    warp, standard = ([part[view, 0] for part in parts] for parts in transform[:2])
    return OutputTransform(Warp(*warp), Standard(*standard), transform.varies[view, 0])

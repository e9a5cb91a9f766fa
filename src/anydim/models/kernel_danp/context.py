"""A context made ready for the networks: all that is worked out without them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from anydim.core.masking import masked_mean
from anydim.gp.inputs import Inputs, InputTransform, Pairs
from anydim.gp.levels import row_ids
from anydim.gp.scaling import extremes
from anydim.models.kernel_danp import initial
from anydim.models.kernel_danp.atoms import Atoms, find_atoms, find_limits
from anydim.models.kernel_danp.diagnostics import describe
from anydim.models.kernel_danp.fitted import Observations
from anydim.models.kernel_danp.hyperparameters import Hyperparameters
from anydim.models.kernel_danp.outliers import find_outliers, mode_share, outlier_component
from anydim.models.kernel_danp.sampling import MOST_UNSAMPLED, Ranking, Sample
from anydim.models.kernel_danp.structure import Structure, find_repeats, find_time
from anydim.models.kernel_danp.views import (
    VIEWS,
    OutputTransform,
    Views,
    class_views,
    each_view,
    log_slopes,
    number_views,
)

_PILOT, _ROWS_FOR_SCALES = 400, 4096


class Options(NamedTuple):
    """The model's options of the same names, and whether to look at every row however many."""

    atoms: int
    structure: bool
    reach: float
    drop_typos: bool
    min_std: float
    exact: bool


class Numbers(NamedTuple):
    """What an output of numbers has and classes do not. The batch runs over tasks, then outputs."""

    transform: OutputTransform  # for each view
    log_slope: Tensor  # for each view and row: log dz/dy
    atoms: Atoms
    limits: Tensor
    outliers: Tensor
    tail: tuple[Tensor, Tensor]  # the outliers' mean and deviation
    mode_share: Tensor
    noise: Tensor | None  # a new row's known deviation; NaN where some row's is not known

    def take(self, some: Sample) -> "Numbers":
        members, ties = some.of(self.atoms.members), some.of(self.atoms.ties)
        return self._replace(
            log_slope=some.repeat(VIEWS).of(self.log_slope),
            atoms=self.atoms._replace(members=members, ties=ties),
            outliers=some.keeps(self.outliers),
        )


@dataclass(frozen=True)
class Context:
    """Every row, with its inputs as they came: reading them all at once would take too much room.

    The views, the structure and the noise have an entry for each view.
    """

    x: Tensor
    mask: Tensor
    read: InputTransform
    views: Views
    structure: Structure
    known_noise: Tensor | None

    @property
    def categorical(self) -> Tensor:
        return self.read.categorical

    def observations(self, some: Sample, inputs: Inputs | None = None) -> Observations:
        """`inputs` are those rows', if they have been read."""
        inputs, mask = (inputs or self.read(some.of(self.x))).repeat(VIEWS), some.keeps(self.mask)
        some, repeats = some.repeat(VIEWS), self.structure.repeats
        pairs = Pairs(inputs, inputs, self.categorical, repeats and repeats.columns)
        views = self.views._replace(
            likelihood=self.views.likelihood.take(some.rows),
            direction=some.of(self.views.direction),
            discrete=some.of(self.views.discrete),
        )
        noise = None if self.known_noise is None else some.of(self.known_noise)
        return Observations(pairs, views, each_view(mask), self.structure, self._ends, noise)

    def with_pure_error(self, hyper: Hyperparameters) -> Hyperparameters:
        """A sample of the rows seldom holds two replicates, so all of them are asked."""
        if self.structure.replicated is None:
            return hyper
        y, ids = self.views.likelihood, each_view(row_ids(self.x.nan_to_num(-torch.inf))[..., 0])
        return initial.with_pure_error(hyper, y.y, y.rank, ids, each_view(self.mask))

    @cached_property
    def _ends(self) -> tuple[Tensor, Tensor]:
        z = torch.linalg.vecdot(self.views.likelihood.y, self.views.direction)
        return extremes(z, each_view(self.mask))


class Prepared(NamedTuple):
    context: Context
    #: The rows that the network looks at: all of them, or a large context's sample.
    data: Observations
    hyper: Hyperparameters
    description: tuple[Tensor, Tensor]
    #: The rows that are no exact copy of an earlier one.
    originals: Tensor
    #: Only a large context has one.
    ranking: Ranking | None


@torch.no_grad()
def prepare_numbers(
    x: Tensor, y: Tensor, mask: Tensor, categorical: Tensor, noise: Tensor | None, options: Options
) -> tuple[Prepared, Numbers]:
    """`y`, `mask` and `noise` are (batch, rows)."""
    read, ranking, some = _sampled(x, y, mask, categorical, options)
    inputs, labelled, outliers = read(some.of(x)), mask, torch.zeros_like(mask)
    if options.drop_typos:
        exact = torch.zeros_like(mask) if noise is None else noise == 0
        outliers = find_outliers(x, y, mask, categorical, ~exact, some, inputs)
    mask = mask & ~outliers
    ranking = ranking and ranking.without(outliers)
    replicated, originals = _replicates(x, y[..., None], mask, options)

    time = find_time(read.standardised(x), mask, (y * mask)[..., None]) if ranking else None
    # A floor on the deviation is constant in the output's units, which a warp would undo.
    start, warp, varies = initial.for_numbers(
        inputs,
        some.of(y),
        some.keeps(originals),
        categorical,
        not options.min_std,
        options.reach,
        None if noise is None else some.of(noise),
        None if time is None else time * mask.sum(1, keepdim=True),
    )
    # With Gaussian noise on it, known or as a floor, no value has a mass of its own.
    learned = mask if noise is None else mask & (noise.isnan() & mask).any(1, keepdim=True)
    atoms = find_atoms(y, learned, 0 if options.min_std else options.atoms)
    views, transform = number_views(y, mask, warp, varies, atoms, originals)

    known = typical = None
    if noise is not None:
        known = each_view(noise) * transform.slope(each_view(y))
        typical = (
            noise.where(mask, torch.nan).nanmedian(1).values.masked_fill(learned.any(1), torch.nan)
        )
    context = Context(x, mask, read, views, Structure(start.cycle), known)
    context = _with_structure(context, inputs, some.keeps(originals), start, replicated, options)
    data = context.observations(some, inputs)
    description = describe(data, warp.bend, varies)
    prepared = Prepared(
        context, data, _hyperparameters(start, data), description, originals, ranking
    )
    log_slope = log_slopes(warp, each_view(y), each_view(mask)) - transform.standard.std.log()
    limits = find_limits(y, labelled & atoms.sought, atoms.binary)
    mode = mode_share(labelled, outliers)
    tail = (
        outlier_component(y, labelled, outliers) if outliers.any() else (y[:, 0], y[:, 0] * 0 + 1)
    )
    return prepared, Numbers(transform, log_slope, atoms, limits, outliers, tail, mode, typical)


@torch.no_grad()
def prepare_classes(
    x: Tensor, members: Tensor, mask: Tensor, categorical: Tensor, options: Options
) -> Prepared:
    """`members` is one-hot, (batch, rows, classes)."""
    read, ranking, some = _sampled(x, members.argmax(-1).to(x), mask, categorical, options)
    inputs, views = read(some.of(x)), class_views(members, mask)
    replicated, originals = _replicates(x, members, mask, options)
    z, rank = some.of(views.likelihood.y[::VIEWS]), views.likelihood.rank[::VIEWS]
    start = initial.for_classes(inputs, z, rank, some.keeps(originals), categorical)
    context = Context(x, mask, read, views, Structure(), None)
    context = _with_structure(context, inputs, some.keeps(originals), start, replicated, options)
    data, straight = context.observations(some, inputs), x.new_zeros(VIEWS * len(x), 1)
    description = describe(data, straight, straight == 0)
    return Prepared(context, data, _hyperparameters(start, data), description, originals, ranking)


def _sampled(
    x: Tensor, y: Tensor, mask: Tensor, categorical: Tensor, options: Options
) -> tuple[InputTransform, Ranking | None, Sample]:
    if options.exact or mask.shape[1] <= MOST_UNSAMPLED:
        return InputTransform(x, mask, categorical), None, Sample.whole(mask)
    ranking = Ranking.of(x, y, mask, categorical)
    some = ranking.random(_ROWS_FOR_SCALES)
    return InputTransform(some.of(x), some.valid, categorical), ranking, ranking.spread(_PILOT)


def _replicates(
    x: Tensor, y: Tensor, mask: Tensor, options: Options
) -> tuple[Tensor | None, Tensor]:
    """Each task's share of rows whose inputs recur, if any do; and the rows that are no copies."""
    if not options.structure:
        return None, mask
    ids = row_ids(x.nan_to_num(-torch.inf))
    earlier, later = _equals(ids, mask)
    if not earlier.any():
        return None, mask
    copies = _equals(row_ids(torch.cat([ids, y], -1)), mask)[0]
    return masked_mean((earlier | later).to(y), mask, 1), mask & ~copies


def _equals(ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Whether an earlier row has the same id, and whether a later one has."""
    ordered, order = ids[..., 0].where(mask, torch.nan).sort(dim=1, stable=True)
    same = ordered[:, 1:] == ordered[:, :-1]
    earlier, later = (
        torch.zeros_like(mask).scatter(1, rows, same) for rows in (order[:, 1:], order[:, :-1])
    )
    return earlier, later


def _with_structure(
    context: Context,
    inputs: Inputs,
    distinct: Tensor,
    start: initial.Initial,
    replicated: Tensor | None,
    options: Options,
) -> Context:
    structure = context.structure
    if options.structure:
        z = context.views.likelihood.y[::VIEWS]
        time = find_time(context.read.standardised(context.x), context.mask, z)
        repeats = find_repeats(inputs, distinct, ~context.categorical, start.residual)
        structure = Structure(start.cycle, time, repeats, replicated)
    return replace(context, structure=structure.repeat(VIEWS))


def _hyperparameters(start: initial.Initial, data: Observations) -> Hyperparameters:
    hyper = initial.hyperparameters(start.kernels, *data.pairs.a.values.shape[1:])
    if data.structure.replicated is None:
        return hyper
    y, ids = data.views.likelihood, row_ids(data.pairs.a.values)[..., 0]
    return initial.with_pure_error(hyper, y.y, y.rank, ids, data.mask)

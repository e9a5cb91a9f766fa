"""The default model's parts, put together."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Generator, Tensor

from anydim.core.categorical import Categorical
from anydim.core.clipped import Clipped
from anydim.core.inflated import Inflated
from anydim.core.masking import masked_mean
from anydim.core.patchwork import Patch, patched
from anydim.core.predictive import Predictive
from anydim.core.process import Draws, NeuralProcess, Query
from anydim.core.task import Points, Task
from anydim.gp.inputs import Inputs, InputTransform
from anydim.models.kernel_danp import losses, masses
from anydim.models.kernel_danp.answers import Answer, Outputs, gaussian, new_noise
from anydim.models.kernel_danp.context import (
    Numbers,
    Options,
    Prepared,
    prepare_classes,
    prepare_numbers,
)
from anydim.models.kernel_danp.dependence import Asked, dependence
from anydim.models.kernel_danp.fitted import Estimate, FittedGP
from anydim.models.kernel_danp.gate import Gate
from anydim.models.kernel_danp.hypernetwork import HyperparameterNetwork, Tuned
from anydim.models.kernel_danp.masses import Classes, MassHead, Summary
from anydim.models.kernel_danp.polish import polished
from anydim.models.kernel_danp.refiner import Components, Encoding, Refiner
from anydim.models.kernel_danp.sampling import Sample
from anydim.models.kernel_danp.tiles import Tiles, Whole
from anydim.models.kernel_danp.views import VIEWS, each_view

Expert = TypeVar("Expert")


class ClassExpert(NamedTuple):
    """All that answers queries about classes, for a context or one of its tiles."""

    gp: FittedGP
    summary: Summary


class NumberExpert(NamedTuple):
    gp: FittedGP
    log_weight: Tensor
    encoding: Encoding
    summary: Summary | None


@dataclass(frozen=True)
class ClassState:
    """The model conditioned on classes."""

    transform: InputTransform
    tiles: Whole[ClassExpert] | Tiles[ClassExpert]


@dataclass(frozen=True)
class NumberState:
    """The model conditioned on numbers. Tensors run over tasks, then outputs, then any views."""

    context: Points
    noise: Tensor | None
    transform: InputTransform
    outputs: Outputs
    tiles: Whole[NumberExpert] | Tiles[NumberExpert]

    @property
    def outliers(self) -> Tensor:
        return self.outputs.numbers.outliers


class KernelDANP(NeuralProcess[NumberState | ClassState]):
    """For each output, in each of two views:

    1. a network chooses a GP's hyperparameters in a few rounds, while its sites settle;
    2. the refiner turns the GP's prediction into a mixture that fits its residuals;
    3. a gate weighs the views, and the mass head gives each point mass its probability.

    Classes share one kernel, and go from the GP straight to the mass head. Inputs and outputs are
    scaled on the context, so units do not matter. Predictions are float64.

    Past 512 rows the network sees a sample, and gradient steps polish its choice. Past 640 the
    rows are cut into tiles that share one posterior.

    `atoms` is the most point masses that an output may have; with 0 it is taken as continuous.
    `structure` adds the kernel terms for a time, repeated values and replicates, and a trend in
    the noise. `reach` is how far a log-like warp goes on above the data, in nats. Without
    `drop_typos`, no value is an outlier.
    """

    abilities = frozenset(
        {"missing", "categorical", "known", "noise_free", "any_units", "classes", "large"}
    )

    def __init__(
        self,
        *,
        x_dim: int | None = None,
        y_dim: int | None = None,
        width: int = 64,
        depth: int = 2,
        rounds: int = 4,
        min_std: float = 0.0,
        drop_typos: bool = True,
        atoms: int = 12,
        structure: bool = True,
        reach: float = 1.5,
    ) -> None:
        super().__init__(min_std=min_std, score_context=False)
        self.drop_typos, self.atoms, self.structure, self.reach = (
            drop_typos,
            atoms,
            structure,
            reach,
        )
        self.hypernetwork = HyperparameterNetwork(width, rounds)
        self.gate = Gate(width)
        self.decoder = Refiner(width, depth)
        self.masses = MassHead(width)

    def cast(self, values: Any) -> Tensor:
        """Raw columns, such as timestamps, need float64 until they have been scaled."""
        return torch.as_tensor(values, dtype=torch.float64, device=self.decoder.locality.device)

    def encode(self, context: Points, draws: Draws) -> NumberState | ClassState:
        return self._encode_classes(context) if context.classes else self._encode(context, None)

    def encode_with_noise(self, context: Points, noise: Tensor) -> NumberState:
        return self._encode(context, noise)

    def decode(self, state: NumberState | ClassState, query: Query) -> Predictive:
        if isinstance(state, ClassState):
            classify = partial(self._classify, state)
            return Categorical(*state.tiles.gather(query.x.double(), classify))
        predictive = self._predict(state, query.x, query)
        if query.known is None or query.known.isnan().all():
            return predictive.simplest()
        measured = ~query.known.isnan()
        patterns = [p for p in measured.flatten(0, 1).unique(dim=0) if p.any() and not p.all()]
        patches = [self._given(pattern, state, query, query.known) for pattern in patterns]
        lower, upper = (query.known.where(measured, limit) for limit in (-torch.inf, torch.inf))
        return Clipped(patched(predictive, patches).simplest(), lower, upper)

    def loss(self, task: Task, generator: Generator | None = None) -> Tensor:
        context, targets = self.split(task)
        y = targets.y.double().nan_to_num()
        if task.classes:
            classes = self._encode_classes(context, exact=True)
            assert isinstance(classes.tiles, Whole)
            gp, summary = classes.tiles.expert
            estimate = gp.at(_read(classes, targets.x))
            log_probabilities, cells = self.masses(gp, summary, estimate), _cells(gp, estimate)
            return losses.class_loss(log_probabilities, cells, y, targets.mask).mean()

        state = self._encode(context, task.noise, exact=True)
        assert isinstance(state.tiles, Whole)
        expert, outputs, seen = state.tiles.expert, state.outputs, targets.observed
        inputs = _read(state, _each_output(targets.x, context))
        estimate = expert.gp.at(inputs)
        noise = 0 if task.noise_free else new_noise(expert.gp, outputs.numbers, estimate)
        plain = outputs.mixture(gaussian(estimate, noise, expert.log_weight))
        unit, varies = (
            outputs.by_output(part[::VIEWS, None])[..., 0]
            for part in (outputs.numbers.transform.unit, outputs.numbers.transform.varies)
        )
        answer = self._answer(expert, outputs.numbers, inputs, estimate)
        predictive = outputs.function(answer) if task.noise_free else outputs.measurement(answer)
        cells = outputs.by_output(_cells(expert.gp, estimate))
        each = losses.number_loss(predictive, plain, cells, y, seen, unit)
        return masked_mean(each.flatten(), (seen.any(1) & varies[:, 0]).flatten(), 0)

    def _options(self, exact: bool) -> Options:
        return Options(self.atoms, self.structure, self.reach, self.drop_typos, self.min_std, exact)

    def _encode_classes(self, context: Points, exact: bool = False) -> ClassState:
        x, members, mask = context.x.double(), context.y.double(), context.mask
        prepared = prepare_classes(x, members, mask, context.categorical, self._options(exact))
        classes = masses.target_classes(members * mask[..., None])
        finish = partial(self._class_expert, classes, prepared.originals)
        return ClassState(prepared.context.read, self._fit(prepared, classes, 1, finish))

    def _encode(self, context: Points, noise: Tensor | None, exact: bool = False) -> NumberState:
        x, y = _each_output(context.x, context), context.y.double().mT.flatten(0, 1).nan_to_num()
        mask, by_row, options = context.observed.mT.flatten(0, 1), None, self._options(exact)
        if noise is not None:
            noise = noise.double().expand_as(context.y)
            by_row = noise.mT.flatten(0, 1)
        prepared, numbers = prepare_numbers(x, y, mask, context.categorical, by_row, options)
        # Training asks the head even about continuous outputs, so that every weight has a gradient.
        needed = self.atoms and (exact or numbers.atoms.values.numel() or numbers.outliers.any())
        classes = masses.value_classes(numbers, prepared.context.mask) if needed else None
        finish = partial(self._number_expert, numbers, classes, prepared.originals)
        tiles = self._fit(prepared, classes, context.y.shape[-1], finish)
        outputs = Outputs(numbers, len(context.y), self.min_std)
        return NumberState(context, noise, prepared.context.read, outputs, tiles)

    def _fit(
        self,
        prepared: Prepared,
        classes: Classes | None,
        outputs: int,
        finish: Callable[[Tuned, Sample], Expert],
    ) -> Whole[Expert] | Tiles[Expert]:
        context, ranking = prepared.context, prepared.ranking
        if ranking is None:
            tuned = self.hypernetwork(prepared, outputs)
            expert = finish(tuned, Sample.whole(context.mask))
            tuned.gp.release()
            return Whole(expert)
        with torch.no_grad():
            tuned = self.hypernetwork(prepared, outputs)
            tuned.gp.release()
            start = context.with_pure_error(tuned.gp.hyper)
            hyper = polished(context, ranking, start, tuned.settle)
            indicators = context.x[..., :0] if classes is None else classes.members - classes.shares
            return Tiles(context, ranking, tuned, hyper, indicators, outputs, finish)

    def _class_expert(
        self, classes: Classes, originals: Tensor, tuned: Tuned, rows: Sample
    ) -> ClassExpert:
        summary = self.masses.encode(tuned, classes, rows, originals, tuned.gp.at_context())
        return ClassExpert(tuned.gp, summary)

    def _number_expert(
        self,
        numbers: Numbers,
        classes: Classes | None,
        originals: Tensor,
        tuned: Tuned,
        rows: Sample,
    ) -> NumberExpert:
        numbers, estimate = numbers.take(rows), tuned.gp.at_context()
        log_weight = self.gate(tuned, numbers)
        encoding = self.decoder.encode(tuned, log_weight, numbers.atoms, estimate, self.structure)
        summary = classes and self.masses.encode(tuned, classes, rows, originals, estimate)
        return NumberExpert(tuned.gp, log_weight, encoding, summary)

    def _given(self, measured: Tensor, state: NumberState, query: Query, known: Tensor) -> Patch:
        """The other outputs where just these are measured: they join the inputs, in a new fit."""
        applies = (~known.isnan() == measured).all(-1)
        points, outputs = applies.any(0).nonzero()[:, 0], (~measured).nonzero()[:, 0]
        context = state.context
        context = Points.of(
            torch.cat([context.x, context.y[..., measured]], -1),
            context.y[..., outputs],
            context.mask,
            torch.cat([context.categorical, ~measured[measured]]),
        )
        refit = self._encode(context, None if state.noise is None else state.noise[..., outputs])
        x = torch.cat([query.x, known[..., measured]], -1)[:, points]
        return Patch(self._predict(refit, x, query), points, outputs, applies[:, points])

    def _predict(self, state: NumberState, x: Tensor, query: Query) -> Inflated:
        numbers, x = state.outputs.numbers, _each_output(x, state.context)
        refine = not query.noise_free or bool(numbers.atoms.values.numel())

        def answer(expert: NumberExpert, x: Tensor) -> list[Tensor]:
            inputs = _read(state, x)
            return self._answer(expert, numbers, inputs, expert.gp.at(inputs), refine).flat()

        answers, joint = Answer.of(state.tiles.gather(x, answer)), None
        if query.joint:
            joint = partial(_dependence, state, x, answers.function.logits, query.noise_free)
        if query.noise_free:
            return state.outputs.function(answers, joint)
        return state.outputs.measurement(answers, joint)

    def _answer(
        self,
        expert: NumberExpert,
        numbers: Numbers,
        inputs: Inputs,
        estimate: Estimate,
        refine: bool = True,
    ) -> Answer:
        gp, log_weight, encoding, summary = expert
        function, log_masses = gaussian(estimate, 0, log_weight), estimate.mean[::VIEWS, :, :0]
        if not refine:
            return Answer(function, function, log_masses)
        refined = self.decoder(gp, encoding, inputs, estimate)
        refined = refined._replace(logits=refined.logits + function.logits)
        if numbers.noise is not None:  # a known noise leaves the refiner nothing to correct
            known = each_view(numbers.noise.isfinite())[:, None, None]
            plain = gaussian(estimate, new_noise(gp, numbers, estimate), log_weight)
            refined = Components(*(a.where(known, b) for a, b in zip(plain, refined, strict=True)))
        if summary is not None:
            log_masses = self.masses(gp, summary, estimate)
        return Answer(function, refined, log_masses)

    def _classify(self, state: ClassState, expert: ClassExpert, x: Tensor) -> list[Tensor]:
        return [self.masses(*expert, expert.gp.at(_read(state, x)))]


def _each_output(x: Tensor, context: Points) -> Tensor:
    return x.double().repeat_interleave(context.y.shape[-1], 0)


def _read(state: NumberState | ClassState, x: Tensor) -> Inputs:
    return state.transform(x.double()).repeat(VIEWS)


def _cells(gp: FittedGP, estimate: Estimate) -> Tensor:
    """(batch, queries, views, cells): each cell's log probability under each view's GP."""
    cells = masses.log_cell_mass(*masses.cell_scores(gp, estimate))
    return cells.unflatten(0, (-1, VIEWS)).transpose(1, 2)


def _dependence(
    state: NumberState, x: Tensor, log_weights: Tensor, noise_free: bool
) -> tuple[Tensor, Tensor]:
    asked = (
        Asked(expert.gp, _read(state, places.of(x)), places)
        for expert, places in state.tiles.route(x)
    )
    log_weight, outputs = log_weights.exp().mean((1, 2)).log(), state.context.y.shape[-1]
    return dependence(asked, state.tiles.evidence, log_weight, noise_free, outputs)

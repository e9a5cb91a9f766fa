"""A large context as tiles that share one posterior, and queries routed to their own tile."""

from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from anydim.gp.likelihoods import Cavity
from anydim.gp.low_rank import Evidence, Landmarks
from anydim.gp.partition import Partition
from anydim.models.kernel_danp.context import Context
from anydim.models.kernel_danp.fitted import Beyond, FittedGP
from anydim.models.kernel_danp.hypernetwork import Tuned
from anydim.models.kernel_danp.hyperparameters import Hyperparameters
from anydim.models.kernel_danp.sampling import Ranking, Sample, positions
from anydim.models.kernel_danp.views import VIEWS, each_view

Expert = TypeVar("Expert")

_MOST_EXACT, _TILE, _LANDMARKS = 640, 384, 320
_QUERIES_AT_ONCE = 256
_KEPT_BYTES = 700_000_000  # tiles past this are solved again whenever they are asked about


class _Settled(NamedTuple):
    """All that fixes a tile's sites."""

    rows: Sample
    noise: Tensor
    cavity: Cavity


class Whole(Generic[Expert]):
    """A context that is small enough to be one tile."""

    evidence = None

    def __init__(self, expert: Expert) -> None:
        self.expert = expert

    def route(self, x: Tensor) -> Iterator[tuple[Expert, Sample]]:
        yield self.expert, Sample.whole(torch.ones_like(x[..., 0], dtype=torch.bool))

    def gather(self, x: Tensor, answer: Callable[[Expert, Tensor], list[Tensor]]) -> list[Tensor]:
        return answer(self.expert, x)


class Tiles(Generic[Expert]):
    """A task's outputs share its tiles. `finish` turns a tile's GP into what answers queries.

    `indicators` are centred columns, (batch, rows, k), whose trends the tiles should share too.
    """

    def __init__(
        self,
        context: Context,
        ranking: Ranking,
        tuned: Tuned,
        hyper: Hyperparameters,
        indicators: Tensor,
        outputs: int,
        finish: Callable[[Tuned, Sample], Expert],
    ) -> None:
        self.context, self.hyper, self.indicators = context, hyper, indicators
        self.outputs, self._tuned, self._finish = outputs, tuned, finish
        self.partitions, tiles = _partitioned(context, ranking, hyper, outputs)
        self.landmarks: Landmarks | None = None
        if len(tiles) > 1:
            data = context.observations(ranking.random(_LANDMARKS))
            kernel = hyper.kernel(context.structure, context.categorical)
            self.landmarks = Landmarks(kernel, data.pairs, data.mask)

        self._settled: list[_Settled] = []
        total, shares = None, []
        kept = _KEPT_BYTES // _bytes_in_a_tile(context)
        for number, rows in enumerate(tiles):
            gp = tuned.settle(context.observations(rows), hyper)
            self._settled.append(_Settled(rows, gp.hyper.rows, gp.cavity))
            share = self._share(gp, rows)
            if share is not None:
                total = share[1] if total is None else total.plus(share[1])
            if number < kept:
                shares.append(share)
        self.evidence = total
        self._experts = [self._expert(number, shares.pop(0)) for number in range(len(shares))]

    def route(self, x: Tensor) -> Iterator[tuple[Expert, Sample]]:
        """Each tile with its queries. `x` and the queries run over tasks, then outputs."""
        points = self.context.read.coordinates(x.detach())[:: self.outputs].cpu().numpy()
        homes = [tree.locate(rows) for tree, rows in zip(self.partitions, points, strict=True)]
        for number in np.unique(homes).tolist() if x.shape[1] else [0]:
            expert = self._experts[number] if number < len(self._experts) else self._expert(number)
            yield expert, _padded([np.flatnonzero(h == number) for h in homes], self.outputs, x)

    def gather(self, x: Tensor, answer: Callable[[Expert, Tensor], list[Tensor]]) -> list[Tensor]:
        """Each query's own tile's `answer`: tensors (batch or batch · views, queries, …)."""
        pieces, answers = [], []
        for expert, asked in self.route(x):
            for piece in map(Sample, *(part.split(_QUERIES_AT_ONCE, 1) for part in asked)):
                pieces.append(piece)
                answers.append(answer(expert, piece.of(x)))
        back = positions(pieces)
        joined = (torch.cat(parts, 1) for parts in zip(*answers, strict=True))
        return [back.repeat(len(part) // len(x)).of(part) for part in joined]

    def _share(self, gp: FittedGP, rows: Sample) -> tuple[Tensor, Evidence] | None:
        if self.landmarks is None:
            return None
        features = self.landmarks(gp.data.pairs.a)
        y = torch.cat([gp.sites.mean, each_view(rows.of(self.indicators))], -1)
        noise = gp.sites.variance + gp.floor
        return features, Evidence.of(gp.prior, features, noise, y * gp.mask[..., None], gp.mask)

    def _expert(self, number: int, share: tuple[Tensor, Evidence] | None = None) -> Expert:
        rows, noise, cavity = self._settled[number]
        data = self.context.observations(rows)
        gp = FittedGP(data, self.hyper._replace(rows=noise), cavity, data.jitter)
        share = share or self._share(gp, rows)
        if share is not None and self.landmarks is not None and self.evidence is not None:
            gp.beyond = Beyond(self.landmarks, share[0], self.evidence.plus(share[1], -1))
        expert = self._finish(self._tuned._replace(gp=gp), rows)
        gp.release()
        return expert


def _partitioned(
    context: Context, ranking: Ranking, hyper: Hyperparameters, outputs: int
) -> tuple[list[Partition], list[Sample]]:
    weights = _locality(context, hyper).unflatten(0, (-1, outputs * VIEWS)).mean(1).sqrt()
    points = context.read.coordinates(context.x)[::outputs].cpu().numpy()
    labelled = context.mask.unflatten(0, (-1, outputs)).any(1).cpu().numpy()
    y = context.views.likelihood.y[:: outputs * VIEWS, :, 0].cpu().numpy()
    size = _TILE if labelled.sum(1).max() > _MOST_EXACT else _MOST_EXACT
    partitions, members = [], []
    for task, order in enumerate(ranking.random(points.shape[1]).rows[::outputs].cpu().numpy()):
        rows = order[labelled[task, order]]
        flags, weight = context.categorical.cpu().numpy(), weights[task].cpu().numpy()
        partitions.append(Partition(points[task, rows], y[task, rows], flags, weight, size))
        members.append([rows[tile] for tile in partitions[-1].tiles])
    tiles = [
        [each[number] if number < len(each) else each[0][:0] for each in members]
        for number in range(max(map(len, members)))
    ]
    return partitions, [_padded(tile, outputs, context.x) for tile in tiles]


def _locality(context: Context, hyper: Hyperparameters) -> Tensor:
    """For each column, the variance along it that landmarks miss and so neighbours must supply."""
    named, time = hyper.named_values, context.structure.time
    stationary = sum(named[name].square() for name in ("matern", "exponential"))
    variance = named["inverse_length"].square() * (
        stationary + named["squared_exponential"].square()
    ).unsqueeze(1)
    for j in context.categorical.nonzero()[:, 0]:
        levels = len(context.x[..., j].nan_to_num().unique())
        variance[:, j] += named["coarse"][:, j].square() * min(1, levels / _LANDMARKS) ** 2
    return variance if time is None else variance + time * named["level"][:, None].square()


def _padded(members: list[np.ndarray], outputs: int, like: Tensor) -> Sample:
    rows = pad_sequence([torch.as_tensor(m) for m in members], True, -1).to(like.device)
    return Sample(rows.clamp(min=0), rows >= 0).repeat(outputs)


def _bytes_in_a_tile(context: Context) -> int:
    columns = context.x.shape[2]
    return (
        8 * VIEWS * len(context.x) * (_TILE * (_TILE + _LANDMARKS + 27 * columns) + _LANDMARKS**2)
    )

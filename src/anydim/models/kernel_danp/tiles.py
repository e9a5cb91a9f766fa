"""A large context as tiles that share one posterior, and queries routed to their own tile."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from anydim.gp.likelihoods import Cavity
from anydim.gp.partition import Partition
from anydim.gp.solvers.tiled import Evidence, InducingPoints, TileSolver
from anydim.models.kernel_danp import plan
from anydim.models.kernel_danp.context import Context
from anydim.models.kernel_danp.fitted import SiteGP, SolvedTile
from anydim.models.kernel_danp.hyperparameters import Hyperparameters
from anydim.models.kernel_danp.networks.hypernetwork import HyperparameterNetwork, Proposal
from anydim.models.kernel_danp.sampling import Ranking, Sample
from anydim.models.kernel_danp.views import VIEWS, each_view


class Tiles:
    """One pass over the tiles infers their sites and sums their evidence; then any can be solved.

    A task's outputs share its tiles. The first `kept` tiles fit in memory once they are solved.
    """

    def __init__(
        self,
        context: Context,
        ranking: Ranking,
        hyper: Hyperparameters,
        network: HyperparameterNetwork,
        proposal: Proposal,
    ) -> None:
        self.context = context
        self.partitions, self.rows = _partitioned(context, ranking, hyper)
        self.kept = min(len(self.rows), plan.tiles_kept(*context.x.shape[::2]))
        self.inducing = _inducing_points(context, ranking, hyper) if len(self.rows) > 1 else None
        self._sites: list[tuple[Hyperparameters, Cavity]] = []
        self._shares: list[tuple[Tensor, Evidence]] = []
        total = None
        for number, rows in enumerate(self.rows):
            gp = network.infer_sites(proposal, context.observations(rows), hyper)
            self._sites.append((gp.hyper, gp.cavity))
            if self.inducing is not None:
                features, own = self._share(self.inducing, gp, rows)
                total = own if total is None else total.plus(own)
                if number < self.kept:
                    self._shares.append((features, own))
        self.evidence = total

    def solve(self, number: int) -> SolvedTile:
        rows = self.rows[number]
        data = self.context.observations(rows)
        gp = SiteGP(data, *self._sites[number], data.jitter)
        if self.inducing is None or self.evidence is None:
            return gp.solve_tile(rows)
        share = self._shares[number] if number < self.kept else self._share(self.inducing, gp, rows)
        return gp.solve_tile(rows, TileSolver(self.inducing, *share, self.evidence))

    def route(self, x: Tensor) -> Iterator[tuple[int, Sample]]:
        """Each tile's number with its queries. `x` and the queries run over tasks, then outputs."""
        outputs = self.context.outputs
        points = self.context.transform.coordinates(x.detach())[::outputs].cpu().numpy()
        homes = [tree.locate(rows) for tree, rows in zip(self.partitions, points, strict=True)]
        for number in np.unique(homes).tolist() if x.shape[1] else [0]:
            yield number, _padded([np.flatnonzero(h == number) for h in homes], outputs, x)

    def _share(self, inducing: InducingPoints, gp: SiteGP, rows: Sample) -> tuple[Tensor, Evidence]:
        """A tile's features and evidence. The class head's indicators are auxiliary channels."""
        features, classes = inducing(gp.data.pairs.a), self.context.target.discrete
        if classes is None:
            return features, Evidence.of(gp.system, features, features[..., :0])
        indicators = each_view(rows.of(classes.members) - classes.shares)
        return features, Evidence.of(gp.system, features, indicators)


def _inducing_points(context: Context, ranking: Ranking, hyper: Hyperparameters) -> InducingPoints:
    data = context.observations(ranking.random(plan.INDUCING_POINTS))
    return InducingPoints(
        hyper.kernel(data.structure, data.pairs.categorical), data.pairs, data.mask
    )


def _partitioned(
    context: Context, ranking: Ranking, hyper: Hyperparameters
) -> tuple[list[Partition], list[Sample]]:
    outputs, target = context.outputs, context.target
    weights = _locality(context, hyper).unflatten(0, (-1, outputs * VIEWS)).mean(1).sqrt()
    points = context.transform.coordinates(context.x)[::outputs].cpu().numpy()
    labelled = target.mask.unflatten(0, (-1, outputs)).any(1).cpu().numpy()
    y = target.views.likelihood.y[:: outputs * VIEWS, :, 0].cpu().numpy()
    size = plan.tile_rows(int(labelled.sum(1).max()))
    partitions, members = [], []
    for task, order in enumerate(ranking.random(points.shape[1]).rows[::outputs].cpu().numpy()):
        rows = order[labelled[task, order]]
        flags, weight = context.transform.categorical.cpu().numpy(), weights[task].cpu().numpy()
        partitions.append(Partition(points[task, rows], y[task, rows], flags, weight, size))
        members.append([rows[tile] for tile in partitions[-1].tiles])
    tiles = [
        [each[number] if number < len(each) else each[0][:0] for each in members]
        for number in range(max(map(len, members)))
    ]
    return partitions, [_padded(tile, outputs, context.x) for tile in tiles]


def _locality(context: Context, hyper: Hyperparameters) -> Tensor:
    """For each column, the variance along it that is too local for the inducing points."""
    named, time = hyper.named_values, context.structure.time
    stationary = sum(named[name].square() for name in ("matern", "exponential"))
    variance = named["inverse_length"].square() * (
        stationary + named["squared_exponential"].square()
    ).unsqueeze(1)
    for j in context.transform.categorical.nonzero()[:, 0]:
        levels = len(context.x[..., j].nan_to_num().unique())
        variance[:, j] += (
            named["coarse"][:, j].square() * min(1, levels / plan.INDUCING_POINTS) ** 2
        )
    return variance if time is None else variance + time * named["level"][:, None].square()


def _padded(members: list[np.ndarray], outputs: int, like: Tensor) -> Sample:
    rows = pad_sequence([torch.as_tensor(m) for m in members], True, -1).to(like.device)
    return Sample(rows.clamp(min=0), rows >= 0).repeat(outputs)

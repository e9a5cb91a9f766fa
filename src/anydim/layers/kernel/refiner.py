"""DANP's aggregator and masked transformer, set to correct what the GP gets wrong."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from anydim.layers.aggregator import DimensionAggregator
from anydim.layers.kernel.branches import Branches, split_branches
from anydim.layers.kernel.columns import Inputs
from anydim.layers.kernel.path import Refined
from anydim.layers.kernel.scaling import extremes
from anydim.layers.kernel.solve import Estimate, Solve
from anydim.layers.kernel.starts import VIEWS
from anydim.layers.mlp import mlp
from anydim.layers.transformer import Transformer

# Three components start on the GP's mean, two on the branches below and above it, and two on the
# least and greatest output seen, where measurements pile up against a limit. These are their first
# offsets, log scales and logits.
_FIRST_GUESS = torch.tensor(
    [
        [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
        [-0.5, 0.1, 1.0, 0.1, 0.1, -1.0, -1.0],
        [0.0, 0.0, -2.0, 0.0, 0.0, -5.0, -5.0],
    ]
)
_CENTRAL, _FREE = 3, 5
_AGGREGATOR_WIDTH = 16


class Components(NamedTuple):
    """A Gaussian mixture for each row: (batch, rows, components)."""

    loc: Tensor
    scale: Tensor
    logits: Tensor


class Memory(NamedTuple):
    codes: Tensor  # each column's identity, in place of a position
    task: Tensor
    low: Tensor
    high: Tensor
    branches: Branches
    layers: list[Tensor]


class Refiner(nn.Module):
    """Rows attend to the context's leave-one-out residuals, more or less locally in each head.

    There is one token for each row and output, which holds what both of its views say.
    """

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.column_code = nn.Linear(VIEWS * width, _AGGREGATOR_WIDTH)
        self.aggregator = DimensionAggregator(
            _AGGREGATOR_WIDTH, 1, position="none", activation=F.silu
        )
        self.read_task = nn.Linear(VIEWS * (width + 3), width)
        self.read_row = nn.Linear(VIEWS * 8 + 2 * _AGGREGATOR_WIDTH, width)
        self.read_label = nn.Linear(VIEWS * 9, width)
        self.locality = nn.Parameter(torch.tensor([0.0, 1.0, 3.0, 8.0]))
        self.transformer = Transformer(depth, width, hidden=3 * width // 2, pre_norm=True)
        head = mlp(width, 2 * width, VIEWS * _FIRST_GUESS.numel(), activation=nn.SiLU)
        weight, bias = head[-1].parameters()
        weight.data.mul_(0.05)
        bias.data.copy_(_FIRST_GUESS.flatten().repeat(VIEWS))
        self.head = nn.Sequential(nn.LayerNorm(width), head)

    def remember(self, refined: Refined, log_weight: Tensor) -> Memory:
        solve, like = refined.solve, self.locality
        columns = torch.cat([refined.columns, refined.task[:, None]], 1)
        branches = split_branches(solve)
        facts = torch.cat([log_weight[:, None].exp(), branches.spread[:, 0].log() + 0.5], -1)
        task = torch.cat([refined.task, facts.to(like)], -1)[:, None]
        low, high = extremes(solve.z, solve.mask)
        memory = Memory(
            self.column_code(_side_by_side(columns)),
            self.read_task(_side_by_side(task)),
            low,
            high,
            branches,
            [],
        )

        estimate = solve.at_context()
        score = (solve.z - estimate.mean) / (estimate.variance + solve.noise).sqrt()
        label = [
            solve.z.asinh(),
            score.asinh(),
            score.abs().asinh(),
            (score.square() + 0.02).log() / 2,
            (2 * score).tanh(),
            (-4 * score.square()).exp(),
            solve.kernel.hyper.rows,
            (-30 * (solve.z - low).abs()).exp(),
            (-30 * (high - solve.z).abs()).exp(),
        ]
        tokens = self._tokens(solve, memory, solve.rows.inputs, estimate)
        tokens = tokens + self.read_label(_side_by_side(torch.stack(label, -1).detach().to(like)))
        others = solve.mask[::VIEWS, None] & ~torch.eye(tokens.shape[1]).to(solve.mask)
        return memory._replace(
            layers=self.transformer.remember(tokens, self._bias(estimate, others))
        )

    def forward(
        self, solve: Solve, memory: Memory, queries: Inputs, estimate: Estimate
    ) -> Components:
        tokens = self._tokens(solve, memory, queries, estimate)
        bias = self._bias(estimate, solve.mask[::VIEWS, None])
        output = self.head(self.transformer.recall(tokens, memory.layers, bias)).to(estimate.mean)
        offset, log_scale, logits = (
            output.unflatten(-1, (VIEWS, -1)).movedim(2, 1).flatten(0, 1).chunk(3, -1)
        )

        mean, std = estimate.mean[..., None], (estimate.variance + solve.noise).sqrt()[..., None]
        branches = memory.branches
        scale = std * (3.5 * (log_scale / 3.5).tanh()).exp()
        scale = scale * F.pad(branches.spread, (_CENTRAL, 2), value=1.0)
        sides = branches.offset - estimate.covariance.detach() @ branches.weights
        shift = F.pad(sides, (_CENTRAL, 0)) + (std * offset)[..., :_FREE]
        varies = (memory.high > memory.low)[..., None]  # a constant is predicted as itself
        ends = torch.stack([memory.low, memory.high], -1)
        loc = torch.cat([mean + shift * varies, ends + (scale * offset)[..., _FREE:] * varies], -1)
        # An end that the GP rules out gets no weight, or it would drag the mean.
        remoteness = ((mean - ends) / (3 * std)).square().clamp(max=200)
        logits = logits + F.pad((2 * branches.share).log(), (_CENTRAL, 2))
        return Components(loc, scale, logits - F.pad(remoteness / 2, (_FREE, 0)))

    def _tokens(self, solve: Solve, memory: Memory, rows: Inputs, estimate: Estimate) -> Tensor:
        variance, like = estimate.variance + solve.noise, self.locality
        mean, std = estimate.mean, variance.sqrt()
        above, below = (mean - memory.low) / std, (memory.high - mean) / std
        features = [
            mean.asinh(),
            std.log() / 2,
            (variance / solve.noise).log().asinh(),
            above.asinh(),
            below.asinh(),
            (above / 2).tanh(),
            (below / 2).tanh(),
            estimate.novelty,
        ]
        views = _side_by_side(torch.stack(features, -1).to(like))
        x = rows.readings[::VIEWS, ..., 1].asinh().to(like)
        aggregated = self.aggregator(x, views[..., :1], memory.codes)[:, :, 0]
        return self.read_row(torch.cat([views, aggregated], -1)) + memory.task

    def _bias(self, estimate: Estimate, visible: Tensor) -> Tensor:
        squared = estimate.squared_distance.unflatten(0, (-1, VIEWS)).mean(1).to(self.locality)
        bias = -self.locality[:, None, None] * (squared + 0.01).clamp(max=100).sqrt()[:, None]
        return bias.masked_fill(~visible[:, None], -torch.inf)


def _side_by_side(values: Tensor) -> Tensor:
    """(batch · views, rows, k) → (batch, rows, views · k)."""
    return values.unflatten(0, (-1, VIEWS)).movedim(1, 2).flatten(2)

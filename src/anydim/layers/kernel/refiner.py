"""DANP's aggregator and masked transformer, set to correct what the GP gets wrong."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from anydim.layers.aggregator import DimensionAggregator
from anydim.layers.kernel.columns import Inputs
from anydim.layers.kernel.path import Refined
from anydim.layers.kernel.scaling import extremes
from anydim.layers.kernel.solve import Estimate
from anydim.layers.mlp import mlp
from anydim.layers.transformer import Transformer

# Five components sit around the GP's mean, and two on the least and greatest output seen, where
# measurements pile up against a limit. These are their first offsets, log scales and logits.
_FIRST_GUESS = torch.tensor(
    [
        [0.0, -0.5, 0.5, 0.0, 0.0, 0.0, 0.0],
        [-0.5, -0.3, -0.3, 0.2, 1.0, -1.0, -1.0],
        [0.0, 0.0, 0.0, 0.0, -2.0, -5.0, -5.0],
    ]
)
_FREE = 5


class Components(NamedTuple):
    """A Gaussian mixture for each row: (batch, rows, components)."""

    loc: Tensor
    scale: Tensor
    logits: Tensor


class Refiner(nn.Module):
    """Rows attend to the context's leave-one-out residuals, more or less locally in each head."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.column_code = nn.Linear(width, width // 2)
        self.aggregator = DimensionAggregator(width // 2, 2, position="none", activation=F.silu)
        self.read_task = nn.Linear(width, width)
        self.read_estimate, self.read_label = nn.Linear(7, width), nn.Linear(9, width)
        self.locality = nn.Parameter(torch.tensor([0.0, 1.0, 3.0, 8.0]))
        self.transformer = Transformer(depth, width, hidden=2 * width, pre_norm=True)
        self.head = nn.Sequential(
            nn.LayerNorm(width), mlp(width, 2 * width, _FIRST_GUESS.numel(), activation=nn.SiLU)
        )
        self.head[1][-1].weight.data.mul_(0.05)
        self.head[1][-1].bias.data.copy_(_FIRST_GUESS.flatten())

    def remember(self, refined: Refined) -> list[Tensor]:
        solve = refined.solve
        estimate = solve.at_context()
        low, high = extremes(solve.z, solve.mask)
        score = (solve.z - estimate.mean) / (estimate.variance + solve.noise).sqrt()
        label = [
            solve.z.asinh(),
            score.asinh(),
            score.abs().asinh(),
            (score.square() + 0.02).log() / 2,
            score.tanh().square(),
            (2 * score).clamp(-6, 6).sin(),
            solve.kernel.hyper.rows,
            (-30 * (solve.z - low).abs()).exp(),
            (-30 * (high - solve.z).abs()).exp(),
        ]
        tokens = self._tokens(refined, solve.inputs, estimate)
        tokens = tokens + self.read_label(torch.stack(label, -1).detach().to(tokens))
        others = solve.mask[:, None] & ~torch.eye(tokens.shape[1]).to(solve.mask)
        return self.transformer.remember(tokens, self._bias(estimate, others))

    def forward(
        self, refined: Refined, memories: list[Tensor], queries: Inputs, estimate: Estimate
    ) -> Components:
        solve = refined.solve
        tokens = self._tokens(refined, queries, estimate)
        tokens = self.transformer.recall(
            tokens, memories, self._bias(estimate, solve.mask[:, None])
        )
        offset, log_scale, logits = self.head(tokens).to(estimate.mean).chunk(3, -1)

        std = (estimate.variance + solve.noise).sqrt()[..., None]
        scale = std * (3.5 * (log_scale / 3.5).tanh()).exp()
        low, high = extremes(solve.z, solve.mask)
        offset = offset * (high > low)[..., None]  # a constant is predicted as itself
        free = estimate.mean[..., None] + std * offset[..., :_FREE]
        piled = torch.stack([low, high], -1) + (scale * offset)[..., _FREE:]
        return Components(torch.cat([free, piled], -1), scale, logits)

    def _tokens(self, refined: Refined, rows: Inputs, estimate: Estimate) -> Tensor:
        solve, like = refined.solve, self.locality
        variance = estimate.variance + solve.noise
        mean, std = estimate.mean, variance.sqrt()
        low, high = extremes(solve.z, solve.mask)
        features = [
            mean.asinh(),
            std.log() / 2,
            (variance / solve.noise).log().asinh(),
            ((mean - low) / std).asinh(),
            ((high - mean) / std).asinh(),
            ((mean - low) / (2 * std)).tanh(),
            ((high - mean) / (2 * std)).tanh(),
        ]
        codes = self.column_code(torch.cat([refined.columns, refined.task[:, None]], 1))
        x, y = rows.readings[..., 1].asinh().to(like), features[0][..., None].to(like)
        return (
            self.aggregator(x, y, codes)[:, :, 0]
            + self.read_estimate(torch.stack(features, -1).to(like))
            + self.read_task(refined.task)[:, None]
        )

    def _bias(self, estimate: Estimate, visible: Tensor) -> Tensor:
        distance = (estimate.squared_distance.to(self.locality) + 0.01).clamp(max=100).sqrt()
        bias = -self.locality[:, None, None] * distance[:, None]
        return bias.masked_fill(~visible[:, None], -torch.inf)

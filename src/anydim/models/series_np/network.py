"""The network that weighs the smoothers and sets the spread round their weighted forecast."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from anydim.models.series_np.quantiles import KERNELS, SCORES
from anydim.models.series_np.tokens import MOST_TOKENS, SUMMARY_FEATURES, TOKEN_FEATURES

_HEADS = 4


class Outputs(NamedTuple):
    quantiles: Float[Tensor, "batch points levels"]
    #: How much of each query's error follows each of the copula's kernels; the squares sum to 1.
    loadings: Float[Tensor, "batch points kernels"]


class Round(nn.Module):
    """The state attends to the tokens, and each token is then revised in the light of the state."""

    def __init__(self, width: int, state_width: int) -> None:
        super().__init__()
        self.keys = nn.Linear(width, _HEADS, bias=False)
        self.gather = nn.Linear(_HEADS * (width + 1), state_width)
        self.think = nn.Sequential(
            nn.LayerNorm(state_width),
            nn.Linear(state_width, 2 * state_width),
            nn.GELU(),
            nn.Linear(2 * state_width, state_width),
        )
        self.tell = nn.Sequential(nn.LayerNorm(state_width), nn.Linear(state_width, 2 * width))
        self.read, self.write = nn.Linear(width, width, bias=False), nn.Linear(width, width)

    def forward(
        self, tokens: Tensor, state: Tensor, gaps: Tensor, merit: Tensor
    ) -> tuple[Tensor, Tensor]:
        attention = (self.keys(tokens) + merit).mT.softmax(-1)
        heard = torch.cat([attention @ tokens, (attention @ gaps).asinh()], -1)
        state = state + self.gather(heard.flatten(1))
        state = state + self.think(state)
        shift, gain = self.tell(state)[:, None].chunk(2, -1)
        return tokens + self.write(torch.addcmul(shift, self.read(tokens), 1 + gain).relu()), state


class SmootherAttention(nn.Module):
    def __init__(self, width: int, state_width: int, depth: int) -> None:
        super().__init__()
        self.embed = nn.Linear(TOKEN_FEATURES, width, bias=False)
        # One axis, so that the optimiser does not take the table for a hidden matrix.
        self.names = nn.Parameter(0.3 * torch.randn(MOST_TOKENS * width))
        self.summarise = nn.Sequential(
            nn.Linear(SUMMARY_FEATURES, state_width), nn.GELU(), nn.Linear(state_width, state_width)
        )
        self.rounds = nn.ModuleList(Round(width, state_width) for _ in range(depth))
        self.weigh = nn.Linear(width, 2, bias=False)
        self.norm = nn.LayerNorm(state_width)
        self.mix, self.spread = nn.Linear(state_width, 2), nn.Linear(state_width, len(SCORES) - 1)
        self.load = nn.Linear(state_width, KERNELS)

    def forward(
        self,
        features: Float[Tensor, "batch points tokens features"],
        summary: Float[Tensor, "batch points summary"],
    ) -> Outputs:
        cells, features, summary = summary.shape[:2], features.flatten(0, 1), summary.flatten(0, 1)
        # Where a season dwarfs the errors, a trace of attention to a smoother that lacks it would
        # move the median far, so gaps are limited.
        gaps = 6 * (features[..., :1] / 6).tanh()
        # A smoother with smaller past errors starts with more attention.
        merit = -2 * features[..., 2:3] - 30 * (1 - features[..., -1:])
        squashed = features * (4 + features.square()).rsqrt().sqrt()
        tokens = self.embed(1.5 * squashed) + self.names.view(MOST_TOKENS, -1)[: gaps.shape[1]]
        state = self.summarise(summary)
        for layer in self.rounds:
            tokens, state = layer(tokens, state, gaps, merit)
        state = 0.3 * self.norm(state)

        # A second set of weights is subtracted, so that the median can lie beyond every smoother.
        towards, away = ((self.weigh(tokens) + merit).mT.softmax(-1) @ gaps)[..., 0].split(1, -1)
        push, shift = self.mix(state).split(1, -1)
        median = towards + push.sigmoid() * (towards - away) + shift
        scores = state.new_tensor(SCORES)
        steps = 1.25 * scores.diff() * (2 * self.spread(state)).clamp(-12, 7).exp()
        heights = F.pad(steps.cumsum(-1), (1, 0))
        quantiles = median + heights - heights[:, len(SCORES) // 2, None]
        loadings = (0.5 * (3 * self.load(state)).log_softmax(-1)).exp()
        return Outputs(quantiles.unflatten(0, cells), loadings.unflatten(0, cells))

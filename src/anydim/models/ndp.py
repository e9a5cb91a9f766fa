"""Neural Diffusion Processes (Dutordoir, Saul, Ghahramani and Simpson, 2023)."""

import math
from itertools import pairwise
from typing import Annotated, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Generator, Tensor, nn

from anydim.core.errors import UnsupportedError
from anydim.core.joint import Samples
from anydim.core.masking import masked_mean
from anydim.core.process import Draws, NeuralProcess, Query
from anydim.core.random import integer, normal, or_fresh, seeded, uniform
from anydim.core.task import Points, Task
from anydim.layers import mlp
from anydim.layers.attention import attend
from anydim.layers.heads import full_precision

STEPS = 500


def _signal_levels() -> Tensor:
    """ᾱ_t of the cosine schedule, with its β rescaled to [3e-4, 0.5]."""
    time = torch.arange(STEPS + 1, dtype=torch.float64) / STEPS
    f = torch.cos(math.pi / 2 * (time + 0.008) / 1.008).square()
    beta = (1 - f[1:] / f[:-1]).clamp(1e-4, 0.9999)
    beta = 3e-4 + (0.5 - 3e-4) * (beta - beta.min()) / (beta.max() - beta.min())
    return (1 - beta).cumprod(0)


_SIGNAL = _signal_levels()


class AxisAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project, self.output = nn.Linear(width, 6 * width), nn.Linear(2 * width, 2 * width)

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        """Across the third axis of (batch, others, tokens, width)."""
        q, k, v = self.project(tokens.flatten(0, 1)).chunk(3, -1)
        mask = None if mask is None else mask.repeat_interleave(tokens.shape[1], 0)
        return self.output(attend(q, k, v, 8, mask)).unflatten(0, tokens.shape[:2])


class BiDimensionalBlock(nn.Module):
    """Attention across a point's dimensions, plus attention across a dimension's points."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.time = nn.Linear(width, width)
        self.across_dimensions, self.across_points = AxisAttention(width), AxisAttention(width)

    def forward(self, s: Tensor, time: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        u = s + self.time(time)[:, None, None]
        mixed = self.across_dimensions(u) + self.across_points(u.transpose(1, 2), mask).transpose(
            1, 2
        )
        residual, skip = F.gelu(mixed).chunk(2, -1)
        return (s + residual) / 2**0.5, skip


class DiffusionState(NamedTuple):
    context: Points
    draws: int
    seed: int


class NDP(NeuralProcess[DiffusionState]):
    """A diffusion model over a function's values at any inputs, with one output.

    It learns the prior alone. To condition, each reverse move sees the context noised to its own
    level, and is repeated `rounds` times (RePaint). `sampling_steps` below 500 visits only that
    many evenly spaced levels: the full sampler takes minutes a task.
    """

    independent_queries = False
    scored_jointly = True
    noise_per_point = True
    score_samples = 128

    def __init__(
        self,
        *,
        x_dim: int | None = None,
        y_dim: int = 1,
        width: int = 64,
        depth: int = 4,
        sampling_steps: Annotated[int, Field(ge=2, le=STEPS)] = STEPS,
        rounds: Annotated[int, Field(ge=1)] = 6,
        min_std: float = 0.0,
    ) -> None:
        if y_dim != 1:
            raise UnsupportedError(f"ndp has one output, not y_dim={y_dim}")
        super().__init__(y_dim=1, min_std=min_std)
        self.width, self.sampling_steps, self.rounds = width, sampling_steps, rounds
        self.embedding = nn.Linear(2, width)
        self.blocks = nn.ModuleList(BiDimensionalBlock(width) for _ in range(depth))
        self.decoder = mlp(width, width, 1, activation=nn.GELU)
        for parameter in self.decoder[-1].parameters():
            nn.init.zeros_(parameter)

    def noise_in(self, x: Tensor, y: Tensor, step: Tensor, mask: Tensor) -> Tensor:
        """ε̂: the network's guess at the noise in `y` at each task's diffusion step."""
        s = F.gelu(self.embedding(torch.stack([x, y.expand_as(x)], -1)))
        angle = step[:, None].to(x) * torch.logspace(0, -4, self.width // 2).to(x)
        time, skips = torch.cat([angle.sin(), angle.cos()], -1), torch.zeros_like(s)
        for block in self.blocks:
            s, skip = block(s, time, mask)
            skips = skips + skip
        return full_precision(self.decoder(skips.mean(2) / len(self.blocks) ** 0.5))

    def loss(self, task: Task, generator: Generator | None = None) -> Tensor:
        """mean |ε − ε̂|, with the steps stratified across the batch."""
        (_, points), generator = self.split(task), or_fresh(generator)
        batch = len(points.x)
        strata = (torch.arange(batch) + uniform([batch], generator).cpu()) / batch
        step = (STEPS * strata).long().clamp(max=STEPS - 1)
        signal, noise = (
            _SIGNAL[step, None, None].to(points.y),
            normal(points.y.shape, generator, points.y),
        )
        noisy = signal.sqrt() * points.y + (1 - signal).sqrt() * noise
        error = (noise - self.noise_in(points.x, noisy, step, points.mask)).abs()
        return masked_mean(error[..., 0], points.mask, 1).mean()

    def encode(self, context: Points, draws: Draws) -> DiffusionState:
        return DiffusionState(context, draws.count, integer(0, 2**62, draws.generator))

    @torch.no_grad()
    def decode(self, state: DiffusionState, query: Query) -> Samples:
        context, count = state.context, query.x.shape[1]
        draws = Draws(state.draws, seeded(state.seed), shared=True)
        x = torch.cat([query.x, context.x], 1).repeat(draws.count, 1, 1)
        mask = torch.cat([query.mask, context.mask], 1).repeat(draws.count, 1)

        def fresh() -> Tensor:
            return draws.normal_by_point(query.x[..., :1])

        y = fresh()
        for step, following in pairwise(torch.linspace(STEPS - 1, 0, self.sampling_steps).long()):
            signal = float(_SIGNAL[step])
            beta = 1 - signal / float(_SIGNAL[following])
            for repeat in range(self.rounds):
                if repeat:
                    y = (1 - beta) ** 0.5 * y + beta**0.5 * fresh()
                noised = signal**0.5 * context.y + (1 - signal) ** 0.5 * draws.normal_by_point(
                    context.y
                )
                guess = self.noise_in(
                    x, torch.cat([y, noised], 2).flatten(0, 1), step.expand(len(x)), mask
                )
                y = (y - beta / (1 - signal) ** 0.5 * guess[:, :count].view_as(y)) / (
                    1 - beta
                ) ** 0.5
                # A long last stride would leave its own noise in the result.
                spread = (
                    beta if following or self.sampling_steps == STEPS else 1 - float(_SIGNAL[0])
                )
                y = y + spread**0.5 * fresh()
        return Samples(y, jitter=1e-6, min_std=self.min_std)

"""Output layers: Gaussians over the data and over latent variables."""

import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributions import Normal

from anydim.core.mixtures import LatentMixture
from anydim.core.process import Draws
from anydim.core.random import normal
from anydim.layers.mlp import mlp


def floored_std(raw: Tensor, min_std: float) -> Tensor:
    """σ = floor + (1 − floor) · softplus(raw)."""
    return min_std + (1 - min_std) * F.softplus(raw)


def full_precision(values: Tensor) -> Tensor:
    """Densities need more than the 8 bits that bfloat16 autocast leaves."""
    return values.float() if values.element_size() < 4 else values


class GaussianDecoder(nn.Module):
    """An MLP on several concatenated parts, giving a diagonal Gaussian for each latent draw.

    The first layer is applied to each part before they are broadcast together, so a part that
    the draws or the points share is multiplied only once.
    """

    def __init__(self, inputs: int, *hidden: int, outputs: int, min_std: float) -> None:
        super().__init__()
        self.min_std = min_std
        self.first = nn.Linear(inputs, hidden[0])
        self.rest = mlp(*hidden, 2 * outputs)

    def forward(self, *parts: Tensor, shift: Tensor | None = None) -> LatentMixture:
        """Parts broadcast to (draws, batch, points, ·); `shift` joins the first pre-activation."""
        hidden = self.first.bias if shift is None else self.first.bias + shift
        weights = self.first.weight.split([part.shape[-1] for part in parts], 1)
        for part, weight in zip(parts, weights, strict=True):
            hidden = hidden + F.linear(part, weight)
        output = full_precision(self.rest(hidden.relu()))
        loc, raw = (output if output.ndim == 4 else output[None]).chunk(2, -1)
        return LatentMixture(loc, floored_std(raw, self.min_std))


class LatentHead(nn.Module):
    """An MLP that gives a diagonal Gaussian with σ = 0.1 + 0.9 · sigmoid(raw)."""

    def __init__(self, *sizes: int) -> None:
        super().__init__()
        self.network = mlp(*sizes[:-1], 2 * sizes[-1])

    def forward(self, features: Tensor) -> Normal:
        loc, raw = full_precision(self.network(features)).chunk(2, -1)
        return Normal(loc, 0.1 + 0.9 * raw.sigmoid(), validate_args=False)


def draw(latent: Normal, draws: Draws) -> Tensor:
    """Reparameterised samples, on a new first axis."""
    noise = normal((draws.count, *latent.loc.shape), draws.generator, latent.loc)
    return latent.loc + latent.scale * noise

"""Random draws from an explicit generator; the global ones are never touched."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Generator, Tensor


def seeded(*keys: int, device: torch.device | str = "cpu") -> Generator:
    """A generator whose stream is fixed by `keys` and independent of any other keys'."""
    seed = np.random.SeedSequence([len(keys), *keys]).generate_state(1, np.uint64)[0]
    return Generator(device).manual_seed(int(seed))


def or_fresh(generator: Generator | None) -> Generator:
    """The given generator, or a new one seeded by the operating system."""
    if generator is None:
        generator = Generator()
        generator.seed()
    return generator


def on_cpu(generator: Generator) -> Generator:
    """For many small draws that Python reads, each of which would wait for a GPU."""
    return generator if generator.device.type == "cpu" else seeded(integer(0, 2**62, generator))


def normal(shape: Sequence[int], generator: Generator, like: Tensor | None = None) -> Tensor:
    """Standard normal draws, with the dtype and device of `like` if it is given."""
    draws = torch.randn(tuple(shape), generator=generator, device=generator.device)
    return draws if like is None else draws.to(like)


def uniform(
    shape: Sequence[int], generator: Generator, low: float = 0.0, high: float = 1.0
) -> Tensor:
    draws = torch.rand(tuple(shape), generator=generator, device=generator.device)
    return low + (high - low) * draws


def integer(low: int, high: int, generator: Generator) -> int:
    """One draw from low, …, high − 1."""
    return int(torch.randint(low, high, (), generator=generator, device=generator.device))


def choose(weights: Tensor, count: int, generator: Generator) -> Tensor:
    """`count` indices into the last axis of `weights`, with replacement."""
    rows = weights.reshape(-1, weights.shape[-1]).to(generator.device)
    picks = torch.multinomial(rows, count, replacement=True, generator=generator)
    return picks.reshape(*weights.shape[:-1], count).to(weights.device)

"""Random functions of standardised columns. Each takes the columns and their relevance."""

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from anydim.tasks.tables.draws import log_uniform, pick, soft_exp, standardise


def draw_relevance(rng: Generator, width: int) -> np.ndarray:
    """A unit vector: how much each column matters."""
    relevance = np.exp(rng.uniform(0.2, 1.2) * rng.normal(size=width))
    if rng.random() < (0.4 if width < 15 else 0.7):
        kept = int(log_uniform(rng, 1.5, width + 1))
        relevance[rng.permutation(width)[kept:]] = 0
    return relevance / np.linalg.norm(relevance)


def draw_function(rng: Generator, x: np.ndarray, relevance: np.ndarray, typical: int) -> np.ndarray:
    """A sparse blend of the families below, standardised."""
    width = x.shape[1]
    families = {
        linear: 2.6 + (width > 12) * 2.5,
        _additive: 3.0,
        _gaussian_process: 3.8,
        _products: 1.2 * (width > 1),
        _factors: 1.2 * (width > 1),
        _network: 1.5,
        _trees: 0.7,
        _peaks: 0.8,
        _cycle: {1: 2.5, 2: 0.6}.get(width, 0.25 * (width <= 8)),
    }
    used = relevance > 0
    total = np.zeros(len(x))
    for _ in range(pick(rng, {1: 3.5, 2: 4, 3: 2.5})):
        part = pick(rng, families)(rng, x[:, used], relevance[used])
        total += np.exp(0.8 * rng.normal()) * standardise(part, typical)
    return standardise(total, typical)


def linear(rng: Generator, x: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    return x @ (relevance * rng.choice([-1, 1], len(relevance)))


def _curves(rng: Generator, x: np.ndarray) -> np.ndarray:
    """A random curve of each column, of about unit size: most rise, level off or bend once."""
    width = x.shape[1]
    u = (x - rng.normal(size=width) * 0.7) * rng.choice([-1, 1], width)
    sharp = np.exp(rng.uniform(-0.3, 1.5, width))
    shapes = np.stack(
        [
            u,
            1.3 * np.tanh(sharp * u * 0.7),
            1.6 * np.logaddexp(0, 2 * sharp * u) / (2 * sharp),
            soft_exp(rng.uniform(0.4, 1.2, width) * u, 2.5) * 0.6,
            0.5 * u * u.clip(-4, 4),
            0.5 * np.abs(u) * np.minimum(np.abs(u), 4),
            2.5 / (1 + (sharp * u * 0.7) ** 2),
            1.3 * np.sin(sharp * u) + 0.4 * np.sin(2.3 * sharp * u + 7 * sharp),
        ]
    )
    kinds = rng.choice(len(shapes), width, p=[0.17, 0.17, 0.17, 0.17, 0.03, 0.12, 0.08, 0.09])
    return shapes[kinds, :, np.arange(width)].T


def _additive(rng: Generator, x: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    return linear(rng, _curves(rng, x), relevance)


def _factors(rng: Generator, x: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    """A product of one factor for each column, as many physical laws are."""
    factors = 1 + rng.uniform(0.4, 1.2) * relevance * 1.5 * np.tanh(_curves(rng, x) / 2)
    return factors.prod(1)


def _gaussian_process(rng: Generator, x: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    """Random Fourier features with a light or heavy-tailed spectrum, sometimes unevenly paced."""
    features, fastest = 96, {1: 14.0, 2: 5.0, 3: 3.0}.get(len(relevance), 2.0)
    frequencies = rng.normal(size=(len(relevance), features)) * relevance[:, None]
    if freedom := pick(rng, {0: 4, 5: 3, 3: 2, 1: 1}):
        frequencies /= np.sqrt(rng.chisquare(freedom, features) / freedom)
    if rng.random() < 0.3:
        x = 0.3 * x + _curves(rng, x)
    phases = x @ frequencies * log_uniform(rng, 0.4, fastest) + rng.uniform(0, 2 * np.pi, features)
    values = np.cos(phases.astype(np.float32)) @ rng.normal(size=features)
    if rng.random() < 0.15:
        values *= expit(log_uniform(rng, 1, 8) * (linear(rng, x, relevance) + rng.normal() * 0.7))
    return values


def _products(rng: Generator, x: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    width, terms = len(relevance), int(log_uniform(rng, 1, 7))
    shifted = x + rng.normal(size=width) * pick(rng, {0.0: 1, 1.0: 1})
    first, second = rng.choice(width, (2, terms), p=relevance / relevance.sum())
    if rng.random() < 0.6:
        second = np.where(first == second, (second + 1) % width, second)
    return (shifted[:, first] * shifted[:, second].clip(-5, 5)) @ rng.normal(size=terms)


def _network(rng: Generator, x: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    hidden = x * relevance * log_uniform(rng, 0.7, 3)
    for _ in range(rng.integers(1, 3)):
        units = int(log_uniform(rng, 1, 14))
        hidden = hidden @ rng.normal(size=(hidden.shape[1], units)) + rng.normal(size=units) * 0.7
        hidden = (
            np.tanh(hidden) if rng.random() < 0.5 else np.logaddexp(0, 3 * hidden) / 3
        ) / units**0.25
    return hidden @ rng.normal(size=hidden.shape[1])


def _trees(rng: Generator, x: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    """A sum of boxes with soft edges."""
    shape = (int(log_uniform(rng, 1, 16)), rng.integers(1, 4))
    columns = rng.choice(len(relevance), shape, p=relevance / relevance.sum())
    sides = (x[:, columns] - rng.normal(size=shape) * 0.7) * rng.choice([-1, 1], shape)
    return expit(sides * log_uniform(rng, 3, 60)).prod(-1) @ rng.normal(size=shape[0])


def _peaks(rng: Generator, x: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    """A bowl, or a few hills of different widths."""
    count = rng.integers(1, 5)
    scales = relevance * np.exp(0.5 * rng.normal(size=(count, len(relevance))))
    squared = (((x[:, None] - x[rng.integers(len(x), size=count)].clip(-2, 2)) * scales) ** 2).sum(
        -1
    )
    if rng.random() < 0.3:
        return squared[:, 0] ** rng.uniform(0.5, 1) * rng.choice([-1, 1])
    return (
        np.exp(-squared * log_uniform(rng, 0.4, 5))
        @ rng.uniform(0.3, 1, count)
        * rng.choice([-1, 1])
    )


def _cycle(rng: Generator, x: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    """A repeating shape along one column, whose size may drift."""
    time = x[:, relevance.argmax()]
    cycles = log_uniform(rng, 2.5, max(4, min(len(x) / 3, 70)))
    harmonics = np.arange(1, pick(rng, {2: 1, 7: 1}))
    angles = 2 * np.pi * cycles / 3.5 * time[:, None] * harmonics + rng.uniform(
        0, 7, len(harmonics)
    )
    weights = harmonics ** -rng.uniform(1, 2.5) * np.exp(0.4 * rng.normal(size=len(harmonics)))
    drift = pick(rng, {0.0: 2, rng.normal() * 0.5: 1})
    return np.sin(angles) @ weights * np.exp(drift * time.clip(-3, 3))

"""Time series: a level and a trend that drift, growth, and seasons."""

import numpy as np
import scipy  # its submodules load on first use, and signal is a slow one
from numpy.random import Generator
from scipy.special import expit

from anydim.tasks.tables.draws import log_uniform, pick, standardise


def draw_series(rng: Generator, rows: int, past: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The time comes first, then a calendar's sine and cosine if they fit, then other inputs."""
    steps, period = (
        np.arange(rows),
        pick(rng, {4.0: 2, 7.0: 1, 12.0: 4, log_uniform(rng, 3, 53): 1}),
    )
    time, angle = steps / past, 2 * np.pi * steps / period + rng.uniform(0, 7)

    def size(share: float, low: float, high: float) -> float:
        return log_uniform(rng, low, high) * (rng.random() < share)

    def walk(memory: float = 1.0) -> np.ndarray:
        shocks = rng.standard_t(pick(rng, {3: 1, 30: 2}), rows)
        return (
            scipy.signal.lfilter([1], [1, -memory], shocks)
            / min(past, 1 / (1.0001 - memory)) ** 0.5
        )

    level = size(0.7, 0.3, 4) * pick(rng, {1: 3, -1: 1}) * time + size(0.65, 0.1, 2) * walk()
    level += size(0.45, 0.3, 5) * walk(pick(rng, {1.0: 1, rng.uniform(0.7, 1): 1})).cumsum() / past
    level += size(0.1, 1, 4) * expit((time - rng.uniform(0, 1.3)) * log_uniform(rng, 3, 100))
    harmonics = np.arange(1, int(min(period / 2, 6)) + 1)
    shape = np.sin(angle[:, None] * harmonics + rng.uniform(0, 7, len(harmonics)))
    season = shape @ (
        harmonics ** -rng.uniform(0.3, 2) * np.exp(0.5 * rng.normal(size=len(harmonics)))
    )
    y = level + size(0.75 if width > 2 else 0.4, 0.05, 1.5) * season * np.exp(
        size(0.5, 0.1, 0.7) * walk()
    )
    y += size(0.4, 0.05, 0.7) * walk(rng.uniform(0.3, 0.9))
    y += log_uniform(rng, 0.01, 1) * 0.6 * rng.normal(size=rows)

    x = np.stack([walk(pick(rng, {0.0: 1, 0.8: 1, 1.0: 2})) for _ in range(width)], 1)
    x[:, 0], own = time, 1
    if width > 2 and rng.random() < 0.8:
        x[:, 1:3], own = np.stack([np.sin(angle), np.cos(angle)], 1).round(9), 3
    y += x[:, own:] @ rng.normal(size=width - own) * size(0.7, 0.05, 0.7)
    y = standardise(y, past).clip(-12, 12)
    if rng.random() < 0.45:  # everything is in proportion to the level
        y = np.exp(log_uniform(rng, 0.1, 1.8) * y.clip(-5, 5))
    return x, y

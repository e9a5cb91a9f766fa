"""From a function to measurements of it: noise, and warps."""

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from anydim.tasks.tables.draws import log_uniform, pick, soft_exp


def measure(
    rng: Generator, signal: np.ndarray, x: np.ndarray, shared_noise: np.ndarray, warps: bool
) -> np.ndarray:
    """`shared_noise` is a standard normal for each row that the table's other outputs feel too."""
    level = pick(
        rng,
        {
            log_uniform(rng, 0.15, 1.5): 54,
            log_uniform(rng, 1.5, 4): 7,
            log_uniform(rng, 0.02, 0.25): 27,
            log_uniform(rng, 0.003, 0.03): 5,
            0.0: 7,
            30.0: 7,
        },
    )
    noise = level * draw_noise(rng, signal, x, shared_noise)
    # Two branches, and nothing in the inputs to tell which.
    if rng.random() < (0.08 if x.shape[1] <= 3 else 0.01):
        side = np.where(rng.random(len(x)) < rng.uniform(0.3, 0.7), 1, -1)
        level = min(level, 0.3)
        noise = level * rng.normal(size=len(x))
        signal = signal * pick(rng, {0.0: 1, rng.random(): 2}) + side * max(
            level, 0.05
        ) * log_uniform(rng, 3, 14)
    spread = np.hypot(signal.std().clip(max=3), level) if level > 1 else np.hypot(1, level)
    signal, noise = signal / spread, noise / spread

    # Noise arises in the process, before the warp, or in the instrument, after it.
    if not warps:
        y = signal + noise
    elif rng.random() < 0.75:
        y = warp(rng, signal + noise)
    else:
        y = warp(rng, signal)
        y = y + noise * np.subtract(*np.quantile(y, [0.9, 0.1])) / 2.5
    return y


def draw_noise(rng: Generator, signal: np.ndarray, x: np.ndarray, shared: np.ndarray) -> np.ndarray:
    rows, share = len(x), rng.uniform(-0.95, 0.95)
    noise = share * shared + (1 - share**2) ** 0.5 * rng.normal(size=rows)
    kind = pick(rng, {"gaussian": 55, "student": 26, "skewed": 12, "contaminated": 4})
    if kind == "student":
        freedom = log_uniform(rng, 2.5, 10)
        noise *= 0.85 / np.sqrt(rng.chisquare(freedom, rows) / freedom)
    elif kind == "skewed":
        rate = rng.uniform(0.2, 0.8) * rng.choice([-1, 1])
        noise = np.expm1(rate * noise) / rate * 0.85
    elif kind == "contaminated":
        noise *= np.where(rng.random(rows) < rng.uniform(0.03, 0.2), log_uniform(rng, 3, 10), 1)
    if rng.random() < 0.4:
        driver = signal if rng.random() < 0.45 else x[:, rng.integers(x.shape[1])]
        driver = pick(rng, {1: 3, -1: 2}) * (np.abs(driver) - 0.8 if rng.random() < 0.2 else driver)
        noise *= np.exp(rng.uniform(0.3, 1.4) * np.tanh(driver * log_uniform(rng, 0.4, 2)) - 0.15)
    return noise


def warp(rng: Generator, y: np.ndarray) -> np.ndarray:
    kind = pick(rng, {"none": 50, "exp": 24, "decades": 3, "sigmoid": 9, "softplus": 14, "pole": 2})
    if kind == "none":
        return y
    side = pick(rng, {1: 6, -1: 1})
    if kind == "sigmoid":
        return expit(y * rng.uniform(0.7, 2.5) + rng.normal())
    if kind == "pole":  # a ratio whose denominator comes near zero
        return side / (np.max(side * y) - side * y + log_uniform(rng, 0.02, 1))
    if kind == "softplus":
        return side * np.logaddexp(0, rng.uniform(1, 4) * (side * y + rng.uniform(-0.7, 1.2)))
    rate = rng.uniform(1.5, 4.2) if kind == "decades" else log_uniform(rng, 0.15, 1.4)
    return side * soft_exp(rate * side * y, rate * 2.8)

"""How a measurement is written down: as yes or no, a count, a grade, rounded, or wrongly."""

import numpy as np
import scipy  # its submodules load on first use, and stats is a slow one
from numpy.random import Generator
from scipy.special import expit, ndtri

from anydim.tasks.tables.draws import log_uniform, pick


def record(rng: Generator, y: np.ndarray) -> np.ndarray:
    ways = {
        _as_it_is: 57,
        _yes_or_no: 9,
        _count: 7,
        _grade: 5,
        _hurdle: 4,
        _censored: 7,
        _rounded: 7,
        _heaped: 1.5,
        _with_a_far_mode: 5,
    }
    return pick(rng, ways)(rng, y)


def add_typos(rng: Generator, y: np.ndarray) -> None:
    """Spoil a few values in place. Only a context gets them: nobody wants a typo predicted."""
    count = pick(rng, {1: 7, 2: 2, 1 + int(len(y) * rng.uniform(0, 0.02)): 1.5})
    rows = rng.permutation(len(y))[: min(count, len(y) // 8)]
    size = y.std() * pick(rng, {log_uniform(rng, 1.5, 15): 1, log_uniform(rng, 10, 1e4): 1})
    y[rows] += size * pick(rng, {1: 3, -1: 1}) * np.exp(rng.random() * rng.normal(size=len(rows)))


def _normal_scores(y: np.ndarray) -> np.ndarray:
    return ndtri((scipy.stats.rankdata(y) - 0.5) / len(y))


def _as_it_is(rng: Generator, y: np.ndarray) -> np.ndarray:
    return y


def _yes_or_no(rng: Generator, y: np.ndarray) -> np.ndarray:
    share = pick(rng, {rng.uniform(0.2, 0.5): 1, log_uniform(rng, 0.02, 0.3): 1})
    return 1.0 * (y > np.quantile(y, pick(rng, {share: 1, 1 - share: 2})))


def _count(rng: Generator, y: np.ndarray) -> np.ndarray:
    rate = log_uniform(rng, 0.05, 30) * np.exp(log_uniform(rng, 0.2, 2) * _normal_scores(y))
    return 1.0 * rng.poisson(rate) + pick(rng, {0: 5, 1: 1})


def _grade(rng: Generator, y: np.ndarray) -> np.ndarray:
    count = int(log_uniform(rng, 3, 14))
    shares = rng.dirichlet(np.full(count, pick(rng, {1.0: 1, 3.0: 1, 50.0: 1})))
    steps = np.exp(pick(rng, {0.0: 3, 1.0: 1}) * rng.normal(size=count))
    return steps.cumsum()[np.searchsorted(np.quantile(y, shares.cumsum()[:-1].clip(0, 1)), y)]


def _hurdle(rng: Generator, y: np.ndarray) -> np.ndarray:
    """Whether there is any amount, and how much, which may have little to do with each other."""
    z = _normal_scores(y)
    some = rng.random(len(y)) < expit(rng.uniform(-3, 1.5) + pick(rng, {0: 1, 1: 2, 4: 2}) * z)
    tie = rng.random()
    return some * np.exp(
        rng.uniform(0.2, 1.7) * (tie * z + (1 - tie**2) ** 0.5 * rng.normal(size=len(y)))
    )


def _censored(rng: Generator, y: np.ndarray) -> np.ndarray:
    low, high = np.quantile(y, [log_uniform(rng, 0.04, 0.93), 1 - log_uniform(rng, 0.03, 0.5)])
    side = pick(rng, {"floor": 6, "ceiling": 2, "both": 1.0 * (low < high)})
    if side == "ceiling":
        return np.minimum(y, high)
    return y.clip(low, high if side == "both" else None) - low * (rng.random() < 0.8)


def _rounded(rng: Generator, y: np.ndarray) -> np.ndarray:
    step = np.subtract(*np.quantile(y, [0.9, 0.1])) * log_uniform(rng, 0.03, 0.5) + 1e-12
    return np.round(y / step + rng.random())


def _heaped(rng: Generator, y: np.ndarray) -> np.ndarray:
    """Many rows give one usual value, such as forty hours a week."""
    usual = np.quantile(y, rng.uniform(0.1, 0.9))
    distance = np.abs(y - usual) * np.exp(pick(rng, {0.3: 1, 3.0: 1}) * rng.normal(size=len(y)))
    return np.where(distance < np.quantile(distance, rng.uniform(0.15, 0.85)), usual, y)


def _with_a_far_mode(rng: Generator, y: np.ndarray) -> np.ndarray:
    leaning = pick(rng, {0: 2, log_uniform(rng, 0.5, 8): 1}) * _normal_scores(y)
    chance = leaning + rng.normal(size=len(y))
    far = chance > np.quantile(chance, 1 - rng.uniform(0.015, 0.1))
    size = y.std() * log_uniform(rng, 8, 1000) * pick(rng, {1: 6, -1: 1})
    return y + far * size * np.exp(log_uniform(rng, 0.003, 1) * rng.normal(size=len(y)))

"""Small helpers for writing a prior."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from numpy.random import Generator

Option = TypeVar("Option")


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def pick(rng: Generator, weights: Mapping[Option, float]) -> Option:
    totals = np.cumsum(list(weights.values()))
    return list(weights)[np.searchsorted(totals, rng.random() * totals[-1])]


def standardise(values: np.ndarray, typical: int) -> np.ndarray:
    """Scaled on the first `typical` rows: those after them may lie far outside."""
    reference = values[:typical]
    return (values - reference.mean(0)) / (reference.std(0) + 1e-9)


def soft_exp(values: np.ndarray, limit: float) -> np.ndarray:
    """exp, continued straight past `limit`."""
    return np.exp(np.minimum(values, limit)) * (1 + np.maximum(values - limit, 0))

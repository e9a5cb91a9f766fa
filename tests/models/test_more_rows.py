"""More rows must not make the default model's answer worse, even where the signal is weak."""

import numpy as np
import pytest
from scipy.special import expit

from anydim import Classifier, Regressor

FEW, MANY, QUERIES = 300, 3100, 500


def target(kind, signal, rng):
    """A draw for each row, and its expected value."""
    if kind == "continuous":
        return rng.normal(signal, 2), signal
    if kind == "counts":
        rate = np.exp(signal / 2 - 0.5)
        return rng.poisson(rate).astype(float), rate
    chance = expit(signal - 1.4)
    happened = rng.random(len(signal)) < chance
    if kind == "classes":
        return happened, chance
    return happened * rng.gamma(4, 1 / 4, len(signal)), chance


@pytest.mark.parametrize("kind", ["continuous", "classes", "counts", "mostly zero"])
def test_more_rows_give_a_better_answer(kind, rng):
    X = rng.normal(size=(MANY + QUERIES, 9))
    y, expected = target(kind, X[:, :3] @ [0.5, 0.4, -0.4], rng)

    def error(rows):
        if kind == "classes":
            mean = Classifier().fit(X[:rows], y[:rows]).predict_proba(X[MANY:])[:, 1]
        else:
            mean = Regressor().fit(X[:rows], y[:rows]).predict(X[MANY:])
        return np.sqrt(np.mean((mean - expected[MANY:]) ** 2))

    assert error(MANY) < min(error(FEW), 0.5 * expected.std())

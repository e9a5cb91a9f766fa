import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from anydim import AnydimError, Classifier, Regressor
from anydim.models.kernel_danp import tiles


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(0)
    X = rng.random((1300, 3))
    y = np.c_[np.sin(6 * X[:, 0]) + X[:, 1], (X[:, 2] - 0.5).clip(0)]
    y += 0.1 * rng.normal(size=y.shape) * (y != 0)
    y[100:900:2, 0] = np.nan
    return X, y, Regressor().fit(X[100:], y[100:])


def test_tiles_serve_several_outputs_blanks_and_point_masses(large):
    X, y, fitted = large
    p = fitted.predict_distribution(X[:100])
    assert (np.sqrt(np.mean((p.mean - y[:100]) ** 2, 0)) < [0.125, 0.09]).all()
    assert (p.quantile(0.5)[X[:100, 2] < 0.45, 1] == 0).all()
    assert_allclose(fitted.predict(X[7:9]), p.mean[7:9])
    assert_allclose(pickle.loads(pickle.dumps(fitted)).predict(X[:100]), p.mean)


def test_draws_of_the_function_are_joint_across_tiles(large):
    *_, fitted = large
    line = np.c_[np.full(60, 0.5), np.linspace(0, 1, 60), np.linspace(0, 1, 60)]
    covariance = fitted.predict_distribution(line, noise_free=True).covariance[..., 0]
    assert np.linalg.eigvalsh(covariance).min() > -1e-9
    std = np.sqrt(covariance.diagonal())
    assert (covariance.diagonal(1) / std[1:] / std[:-1]).min() > 0.3


def test_a_tile_that_was_not_kept_gives_the_same_answer(large, monkeypatch):
    X, y, fitted = large
    monkeypatch.setattr(tiles, "_KEPT_BYTES", 0)
    assert_allclose(Regressor().fit(X[100:], y[100:]).predict(X[:50]), fitted.predict(X[:50]))


def test_rows_entered_twice_are_recalled_though_the_network_sees_a_sample(rng):
    X = rng.normal(size=(2000, 6))
    y = X[:, 0] + rng.normal(size=2000)
    rows = np.r_[:2000, :150]
    recalled = Regressor().fit(X[rows], y[rows]).predict(X[150:350])
    assert np.sqrt(np.mean((recalled - y[150:350]) ** 2)) < 0.3


def test_a_category_with_a_thousand_levels(rng):
    level, effects = rng.permutation(4200) % 1000, rng.normal(size=1000)
    X = pd.DataFrame({"shop": [f"s{n}" for n in level], "x": rng.random(4200)})
    y = effects[level] + X.x + 0.2 * rng.normal(size=4200)
    predicted = Regressor().fit(X[:4000], y[:4000]).predict(X[4000:])
    assert np.sqrt(np.mean((predicted - y[4000:]) ** 2)) < 0.3


def test_a_few_of_many_columns_are_found_even_if_one_is_bent(rng):
    X = rng.normal(size=(250, 800))
    y = 2 * X[:, 5] + X[:, 700] ** 2 + 0.3 * rng.normal(size=250)
    X[rng.random(X.shape) < 0.002] = np.nan
    fitted = Regressor().fit(X[:150], y[:150])
    p = fitted.predict_distribution(X[150:])
    assert np.median(np.abs(p.mean - y[150:])) < 0.3
    assert np.mean(np.abs(p.cdf(y[150:]) - 0.5) < 0.45) > 0.8
    assert fitted.relevance_[[5, 700]].sum() > 0.95
    assert_allclose(fitted.explain(X[150:152]).sum(axis=1), p.mean[:2])


def test_correlated_columns_are_pooled_for_classes(rng):
    factors = rng.normal(size=(200, 3))
    X = factors @ rng.normal(size=(3, 600)) + 3 * rng.normal(size=(200, 600))
    y = factors[:, :2].argmax(1)
    assert Classifier().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.88


def test_wide_noise_gives_no_false_confidence(rng):
    X, y = rng.normal(size=(260, 1000)), rng.normal(size=260)
    assert (
        Regressor().fit(X[:60], y[:60]).predict(X[60:], return_std=True)[1].mean() > 0.8 * y.std()
    )
    with pytest.raises(AnydimError, match="limit is 5,000"):
        Regressor().fit(np.zeros((3, 5001)), [1, 2, 3])

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from anydim import AnydimError, Classifier, Regressor
from anydim.core.notices import Notice
from anydim.models.kernel_danp import plan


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
    monkeypatch.setattr(plan, "_KEPT_BYTES", 0)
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


def rmse(a, b):
    return np.sqrt(np.mean(np.square(a - b)))


def test_two_categories_of_many_levels_both_count(rng):
    X = pd.DataFrame(
        {"customer": rng.integers(400, size=1700), "item": rng.integers(300, size=1700)}
    )
    y = rng.normal(size=400)[X.customer] + rng.normal(size=300)[X.item]
    fitted = Regressor(categorical=list(X)).fit(X[200:], y[200:] + 0.2 * rng.normal(size=1500))
    with pytest.warns(Notice, match="no labelled row has"):
        assert rmse(fitted.predict(X[:200]), y[:200]) < 0.55
    assert (fitted.relevance_ > 0.25).all()


def test_a_long_series_keeps_its_short_season(rng):
    time = np.arange(1330.0)[:, None]
    y = 3 * np.sin(2 * np.pi * time[:, 0] / 7)
    fitted = Regressor().fit(time[:1300], y[:1300] + 0.3 * rng.normal(size=1300))
    assert rmse(fitted.predict(time[1300:]), y[1300:]) < 0.3


@pytest.mark.parametrize("kind", ["stretch", "level"])
def test_far_values_that_an_input_explains_are_no_typos(rng, kind):
    X = np.c_[rng.normal(size=(400, 5)), rng.integers(30, size=400)]
    far = {"stretch": X[:, 1] > 1.9, "level": X[:, 5] == 7}[kind]
    y = 0.3 * X[:, 0] + 0.1 * rng.normal(size=400) + 100 * far
    fitted, others = Regressor(categorical=[5]).fit(X, y), rng.normal(size=(20, 6))
    others[:, [1, 5]] = np.repeat([[2.7, 7], [0, 3]], 10, 0)
    mean = fitted.predict(others)
    assert mean[:10].mean() > 40 and abs(mean[10:]).max() < 2


def test_a_rare_far_mode_that_recurs_keeps_its_share(rng):
    X, y = rng.normal(size=(1200, 2)), 1 + 0.1 * rng.normal(size=1200)
    y[:12] += 50
    with pytest.warns(Notice, match="and 7 more, far from all others") as notices:
        fitted = Regressor().fit(X, y)
    assert len(notices) == 1
    assert 1 - fitted.predict_distribution(X[100:300]).cdf(25).mean() == pytest.approx(0.01, 0.4)


@pytest.mark.parametrize("jitter", [0, 0.02])
def test_repeated_scans_of_a_wide_table_give_no_false_confidence(rng, jitter):
    X = rng.normal(size=(250, 400))
    y = X[:, :40].sum(1) / 6 + rng.normal(size=250)
    scans = np.tile(X[:50], (3, 1)) + jitter * rng.normal(size=(150, 400))
    lower, upper = (
        Regressor().fit(scans, np.tile(y[:50], 3)).predict_distribution(X[50:]).interval()
    )
    assert ((lower < y[50:]) & (y[50:] < upper)).mean() > 0.75


def test_each_of_a_wide_tables_many_classes_finds_its_column(rng):
    X, classes = rng.normal(size=(240, 260)), np.arange(240) % 12
    X[np.arange(240), classes] += 8
    assert Classifier().fit(X[:144], classes[:144]).score(X[144:], classes[144:]) > 0.95


def test_a_wide_table_keeps_the_category_that_matters_wherever_it_stands(rng):
    X = np.c_[rng.integers(8, size=(250, 40)), rng.normal(size=(250, 220))]
    y = rng.permutation(8)[X[:, 0].astype(int)] * 1.0
    fitted = Regressor(categorical=list(range(40))).fit(X[:150], y[:150] + 0.1 * X[:150, -1])
    assert rmse(fitted.predict(X[150:]), y[150:]) < 0.4


def test_a_wide_table_of_idle_categories_answers_the_mean(rng):
    X, y = rng.integers(2, size=(40, 300)), np.full(40, 3.0)
    with pytest.warns(Notice, match="constant"):
        assert_allclose(Regressor(categorical=list(range(300))).fit(X, y).predict(X[:3]), 3)


def test_a_separate_group_without_one_output_is_named(rng):
    y, groups = rng.normal(size=(20, 2)), ["a", "b"] * 10
    y[1::2, 1] = np.nan
    with pytest.warns(Notice, match="'1' has no value in the group 'b'"):
        Regressor(separate=True).fit(rng.normal(size=(20, 1)), y, groups)


def test_codes_of_which_a_few_have_a_letter_are_a_category(rng):
    codes = [*(f"{n}.{n % 9}" for n in range(200, 240)), *(f"V{n}" for n in range(40, 55))]
    X = pd.DataFrame({"diagnosis": [*rng.choice(codes[:40], 470), *codes[40:] * 2]})
    y = 5.0 * X.diagnosis.str.startswith("V") + 0.1 * rng.normal(size=500)
    with pytest.warns(Notice, match="read as a category"):
        assert_allclose(Regressor().fit(X, y).predict(X[-5:]), 5, atol=1)

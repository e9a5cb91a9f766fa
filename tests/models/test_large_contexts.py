"""Past 512 rows the kernel is fitted to the table, and stacked with trees."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import expit

import anydim
from anydim import Classifier, Regressor
from anydim.core import progress
from anydim.core.random import normal, seeded
from anydim.models.kernel_danp.large.fitting import _Solve

ROWS = 700


def rmse(a, b):
    return np.sqrt(np.mean(np.square(a - b)))


def friedman(x):
    return 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3]


def test_the_block_solves_gradient_is_that_of_finite_differences():
    root, z = (normal((8, width), seeded(width)).double() for width in (8, 2))

    def solved(root):
        return _Solve.apply(root @ root.T + torch.eye(8), z)

    assert torch.autograd.gradcheck(solved, root.requires_grad_())


def test_one_more_row_than_the_networks_read_is_no_cliff(rng):
    x = rng.random((1000, 8))
    y = friedman(x) + rng.normal(size=1000)
    few, more = (rmse(Regressor().fit(x[:n], y[:n]).predict(x[513:]), y[513:]) for n in (512, 513))
    assert more < 1.03 * few


@pytest.mark.parametrize("classes", [False, True])
def test_order_units_and_the_names_of_levels_do_not_matter(rng, classes):
    X = pd.DataFrame(rng.normal(size=(1600, 3)), columns=list("abc"))
    X["few"], X["many"] = (
        rng.choice(list("pqr"), 1600),
        [f"s{n}" for n in rng.integers(60, size=1600)],
    )
    y = (X.a * X.b + (X.few == "p") + (X.c > 0.5) + 0.5 * rng.normal(size=1600)).to_numpy()
    X.loc[::9, "b"] = np.nan
    other = X.assign(
        a=X.a * 1000, few=X.few.map({"p": "z", "q": "y", "r": "x"}), many="shop " + X.many.str[::-1]
    )
    other, order = other.iloc[:, ::-1], rng.permutation(1500)

    def answers(X, rows):
        if classes:
            return Classifier().fit(X.iloc[rows], y[rows] > 0.6).predict_proba(X[1500:])
        return Regressor().fit(X.iloc[rows], y[rows]).predict(X[1500:])

    assert_allclose(answers(other, order), answers(X, np.arange(1500)), atol=1e-4)


@pytest.mark.filterwarnings("ignore::anydim.Notice")
def test_a_line_is_exact_and_extrapolates(rng):
    x, far = rng.random((ROWS, 4)), 5 * rng.random((20, 4))
    assert_allclose(
        Regressor().fit(x, x @ [1, 2, 3, 0]).predict(far), far @ [1, 2, 3, 0], rtol=1e-4
    )
    noisy = Regressor().fit(x, x @ [1, 2, 3, 0] + 0.3 * rng.normal(size=ROWS))
    assert_allclose(noisy.predict([[3, 3, 3, 0.5]]), 18, rtol=0.1)


def test_a_direction_across_many_columns_is_found(rng):
    x = rng.normal(size=(1500, 16))
    f = np.sin(x[:, :8].sum(1) / 2)
    fitted = Regressor().fit(x[:1200], f[:1200] + 0.1 * rng.normal(size=1200))
    assert rmse(fitted.predict(x[1200:]), f[1200:]) < 0.08


def test_a_threshold_on_the_ratio_of_two_close_columns_is_found(rng):
    size = rng.lognormal(0, 2, 1300)
    x = np.c_[size, size * rng.uniform(0.9, 1.1, 1300), rng.normal(size=(1300, 4))]
    y = x[:, 1] > 1.03 * x[:, 0]
    assert Classifier().fit(x[:1000], y[:1000]).score(x[1000:], y[1000:]) > 0.97


def test_a_weak_signal_gives_nearly_the_true_probabilities(rng):
    x = rng.normal(size=(7000, 9))
    p = expit(1.4 + x[:, :3] @ [0.5, 0.4, -0.4])
    fitted = Classifier().fit(x[:6000], (rng.random(7000) < p)[:6000])
    assert rmse(fitted.predict_proba(x[6000:])[:, 1], p[6000:]) < 0.03


def test_intervals_follow_a_noise_that_grows_and_is_skewed(rng):
    x = rng.random((4000, 3))
    y = x[:, 0] + (0.1 + x[:, 1]) * (rng.exponential(size=4000) - 1)
    p = Regressor().fit(x[:1400], y[:1400]).predict_distribution(x[1400:])
    level, quiet = p.cdf(y[1400:]), x[1400:, 1] < 0.3
    for rows in (quiet, ~quiet):
        assert np.mean(np.abs(level[rows] - 0.5) < 0.45) == pytest.approx(0.9, abs=0.05)
    assert np.mean(level < 0.5) == pytest.approx(0.5, abs=0.05)


def test_a_few_moderate_typos_hardly_move_the_function(rng):
    x = rng.random((1500, 3))
    f = np.sin(5 * x[:, 0]) + x[:, 1]
    y = f + 0.1 * rng.normal(size=1500) + rng.uniform(-4, 4, 1500) * (rng.random(1500) < 0.03)
    assert rmse(Regressor().fit(x[:1200], y[:1200]).predict(x[1200:]), f[1200:]) < 0.04


def test_counts_keep_their_probabilities(rng):
    x = rng.normal(size=(1700, 3))
    rate = np.exp(0.7 * x[:, 0].clip(-2, 2))
    p = Regressor().fit(x[:1200], rng.poisson(rate[:1200])).predict_distribution(x[1200:])
    assert rmse(p.cdf(0), np.exp(-rate[1200:])) < 0.06
    assert rmse(p.mean, rate[1200:]) < 0.2


def test_without_noise_the_interval_closes_at_the_data(rng):
    x = rng.random((ROWS + 300, 4))
    y = friedman(x)
    fitted = Regressor(noise=0).fit(x[:ROWS], y[:ROWS])
    seen, new = (fitted.predict_distribution(part) for part in (x[:50], x[ROWS:]))
    assert np.abs(seen.mean - y[:50]).max() < 0.01 and seen.std.max() < 0.01
    assert np.mean(np.abs(new.cdf(y[ROWS:]) - 0.5) < 0.45) > 0.8


def test_rows_of_known_great_noise_count_for_little(rng):
    x, noise = rng.random((ROWS, 1)), np.where(np.arange(ROWS) % 10, 3.0, 0.02)
    fitted = Regressor().fit(x, np.sin(6 * x[:, 0]) + noise * rng.normal(size=ROWS), noise=noise)
    assert rmse(fitted.predict(x), np.sin(6 * x[:, 0])) < 0.03


def test_outputs_of_many_few_and_equal_values_share_a_table(rng):
    x = rng.random((ROWS, 2))
    y = np.c_[x[:, 0] + 0.1 * rng.normal(size=ROWS), 3 * x[:, 1], np.full(ROWS, 7.0)]
    y[40:, 1] = np.nan
    with pytest.warns(anydim.Notice, match="constant"):
        p = Regressor().fit(x, y).predict_distribution(x[-30:])
    assert_allclose(p.mean, np.c_[x[-30:] * [1, 3], y[-30:, 2]], atol=0.06)
    assert_allclose(p.sample(400).std(0)[:, 0], 0.1, rtol=0.25)


def test_more_classes_than_the_trees_take(rng):
    centres, y = 4 * rng.normal(size=(40, 5)), np.arange(1000) % 40
    x = centres[y] + rng.normal(size=(1000, 5))
    assert Classifier().fit(x[:800], y[:800]).score(x[800:], y[800:]) > 0.9


def test_predictions_are_differentiable_in_the_queries():
    x = normal((1, ROWS, 1), seeded(0)).double()
    with torch.no_grad():
        y = x.sin() + 0.01 * normal(x.shape, seeded(1))
        posterior = anydim.load("tables").condition(x, y)
    queries = torch.tensor([[[-0.5], [0.9]]], dtype=torch.float64, requires_grad=True)
    p = posterior.predict(queries, noise_free=True)
    (slope,) = torch.autograd.grad(p.mean.sum(), queries, retain_graph=True)
    assert_allclose(slope, queries.detach().cos(), atol=0.1)
    assert torch.autograd.grad(p.sample(2, seeded(2)).sum(), queries)[0].isfinite().all()


@pytest.mark.parametrize("patience", [0, 1000])
def test_only_a_slow_fit_shows_progress(rng, monkeypatch, capsys, patience):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_PATIENCE", patience)
    Regressor().fit(rng.random((ROWS, 1)), rng.random(ROWS))
    assert ("fitting" in capsys.readouterr().err) == (patience == 0)
    with progress.progress_bar() as outer:
        outer.add_task("evaluating")
        Regressor().fit(rng.random((ROWS, 1)), rng.random(ROWS))
    assert "fitting" not in capsys.readouterr().err


def wavy(rng, columns=3, rows=1000):
    x = rng.normal(size=(rows, columns))
    return x, np.sin(2 * x[:, 0]) + x[:, 1] + 0.2 * rng.normal(size=rows)


def coverage(fitted, x, y):
    return np.mean(np.abs(fitted.predict_distribution(x).cdf(y) - 0.5) < 0.45)


def test_a_table_pasted_twice_keeps_honest_intervals_and_probabilities(rng):
    (x, y), twice = wavy(rng), np.r_[:300, :300]
    y = y + 0.5 * rng.normal(size=1000)
    assert coverage(Regressor().fit(x[twice], y[twice]), x[300:], y[300:]) > 0.83
    p = Classifier().fit(x[twice], y[twice] > 0).predict_proba(x[300:])[:, 1]
    assert np.maximum(p, 1 - p).mean() < np.mean((p > 0.5) == (y[300:] > 0)) + 0.05


@pytest.mark.filterwarnings("ignore::anydim.Notice")
def test_a_blank_or_a_new_level_in_a_query_widens_its_interval(rng):
    (x, y), level = wavy(rng), rng.integers(5, size=1000)
    x, y = np.c_[x, level], y + 2 * level
    fitted = Regressor(categorical=[3]).fit(x[:600], y[:600])
    for column, cell in ((1, np.nan), (3, 99)):
        queries = np.where(np.arange(4) == column, cell, x[600:])
        assert coverage(fitted, queries, y[600:]) > 0.8


@pytest.mark.filterwarnings("ignore::anydim.Notice")
@pytest.mark.parametrize("typos", [[9], [25], [25, -30, 35]])
def test_a_typo_that_is_only_fairly_far_does_little_harm(rng, typos):
    x, y = wavy(rng)
    y[: len(typos)] = typos
    assert rmse(Regressor().fit(x[:600], y[:600]).predict(x[600:]), y[600:]) < 0.27


def test_intervals_hold_among_many_idle_columns(rng):
    x, y = wavy(rng, 150)
    assert coverage(Regressor().fit(x[:600], y[:600]), x[600:], y[600:]) > 0.84


def test_small_values_are_right_in_a_target_of_six_decades(rng):
    x, y = wavy(rng)
    mean = Regressor().fit(x[:600], 10 ** (0.9 * y[:600])).predict(x[600:])
    assert np.median(np.abs(mean / 10 ** (0.9 * y[600:]) - 1)[y[600:] < 0]) < 0.6


def test_a_known_noise_is_the_least_deviation(rng):
    x, y = wavy(rng)
    assert Regressor(noise=1).fit(x[:600], y[:600]).predict(x[600:], return_std=True)[1].min() > 1

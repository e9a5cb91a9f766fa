import numpy as np
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from torch.testing import assert_close

import anydim
from anydim.core.random import normal, seeded
from anydim.layers.kernel import covariance as k
from anydim.layers.kernel.columns import Columns
from anydim.layers.kernel.cycles import find_cycle
from anydim.layers.kernel.evidence import read_evidence
from anydim.layers.kernel.solve import Solve
from anydim.layers.kernel.typos import find_typos


def draws(*shape, seed=0):
    return normal(shape, seeded(seed)).double()


def everything(rows):
    return torch.ones(1, rows, dtype=torch.bool)


def test_the_solve_matches_scikit_learn():
    x, z, queries = draws(1, 20, 2), draws(1, 20, seed=1), draws(1, 5, 2, seed=2)
    columns, shared = torch.full((1, 2, 7), -30.0).double(), torch.full((1, 7), -30.0).double()
    columns[0, :, k.INVERSE_LENGTH], columns[..., k.LINEAR] = torch.tensor([0.5, 1.0]).log(), 0
    shared[0, k.SMOOTH], shared[0, k.NOISE] = 0, np.log(0.3)
    plain = torch.zeros(2, dtype=torch.bool)
    read = Columns(x, everything(20), plain)
    solve = Solve(
        k.Kernel(k.Hyper(columns, shared, 0 * z), None, plain), read(x), z, everything(20)
    )

    kernel = kernels.RBF([2, 1]) + kernels.DotProduct(0.5**0.5)
    xs, qs = (((values - x.mean(1)) / x.std(1, correction=0))[0] for values in (x, queries))
    gp = GaussianProcessRegressor(kernel, alpha=0.09, optimizer=None).fit(xs, z[0])
    mean, covariance = gp.predict(qs, return_cov=True)
    np.testing.assert_allclose(solve.at(read(queries)).mean[0], mean, atol=1e-3)
    np.testing.assert_allclose(solve.covariance(read(queries))[0], covariance, atol=1e-3)
    left_out = gp.fit(xs[1:], z[0, 1:]).predict(xs[:1])
    assert float(solve.at_context().mean[0, 0]) == pytest.approx(left_out[0], abs=1e-3)


def test_a_new_level_is_as_uncertain_as_the_known_ones_are_different():
    """Even under a kernel whose random effect is far too small."""
    codes, effects = torch.arange(80).double() % 20, 2 * draws(20)
    x, z = codes[None, :, None], effects[codes.long()][None] + 0.01 * draws(1, 80, seed=1)
    columns, shared = torch.full((1, 1, 7), -30.0).double(), torch.full((1, 7), -30.0).double()
    columns[..., k.COARSE], shared[0, k.NOISE] = np.log(0.3), np.log(0.01)
    category = torch.ones(1, dtype=torch.bool)
    read = Columns(x, everything(80), category)
    kernel = k.Kernel(k.Hyper(columns, shared, 0 * z), None, category)
    queries = read(torch.tensor([[[20.0], [20], [21], [0]]]).double())
    covariance = Solve(kernel, read(x), z, everything(80)).covariance(queries)[0]
    expected = float(effects.var()) * torch.tensor([[1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]])
    assert_close(covariance[1:], expected.double(), rtol=0.1, atol=0.02)


def test_evidence_features_are_the_gradient_of_the_evidence():
    x, z = draws(1, 16, 3).exp(), draws(1, 16, seed=1)
    x[..., 2] = x[..., 2].round()
    categorical, mask = torch.tensor([False, False, True]), everything(16)
    mask[0, -2:] = False
    hyper = k.Hyper(
        (0.3 * draws(1, 3, 7) - 0.7).requires_grad_(),
        (0.3 * draws(1, 7) - 1).requires_grad_(),
        0.2 * z,
    )
    cycle = k.Cycle(torch.tensor([[1.0, 0, 0]]).double(), torch.ones(1).double(), torch.ones(1))
    solve = Solve(k.Kernel(hyper, cycle, categorical), Columns(x, mask, categorical)(x), z, mask)
    evidence = -0.5 * ((solve.alpha * solve.z).sum() + solve.log_det.sum())
    by_column, by_task = torch.autograd.grad(evidence, hyper[:2])

    with torch.no_grad():
        features = read_evidence(solve)
    assert_close(features.task[:, 21:28].sinh(), by_task, rtol=1e-3, atol=1e-4)
    # The blend's features leave out the softmax's factor, so that they survive a weight near 0.
    factor = torch.cat([torch.ones(1, 3, 5), solve.kernel.blend[:, 0, :, 1:].detach()], -1)
    assert_close(features.columns[..., 21:28].sinh() * factor, by_column, rtol=1e-3, atol=1e-4)


def test_a_missing_cell_is_imputed_from_a_correlated_column():
    x = draws(1, 200, 1) + 0.1 * draws(1, 200, 2, seed=1)
    read = Columns(x, everything(200), torch.zeros(2, dtype=torch.bool))
    inputs = read(torch.tensor([[[1.5, torch.nan], [torch.nan, torch.nan]]]).double())
    assert float(inputs.readings[0, 0, 1, 0]) == pytest.approx(1.5, abs=0.25)
    assert inputs.doubt[0, 0, 0] == 0
    assert inputs.doubt[0, 0, 1] < 0.1 < 0.9 < inputs.doubt[0, 1, 1]


def test_a_period_is_found_in_the_right_column_and_seldom_in_noise():
    x, present = draws(1, 80, 3).sigmoid(), torch.ones(1, 80, 3, dtype=torch.bool)
    cycle = find_cycle(x, present, (2 * torch.pi * 9.3 * x[..., 1]).sin())
    assert cycle.column.tolist() == [[0, 1, 0]]
    assert float(cycle.frequency) == pytest.approx(9.3, abs=0.1)
    false_alarms = [find_cycle(x, present, draws(1, 80, seed=seed)) for seed in range(1, 41)]
    assert false_alarms.count(None) > 32


def test_a_lone_far_value_is_a_typo_and_a_shared_one_is_a_peak():
    x, y = torch.arange(30.0).double().view(1, 30, 1), draws(1, 30)
    y[0, 4] = 500
    assert find_typos(x, y, everything(30)).nonzero().tolist() == [[0, 4]]
    y[0, 5] = 400
    assert not find_typos(x, y, everything(30)).any()


def test_training_differentiates_the_last_solve_exactly():
    model, x = anydim.build("kernel-danp", rounds=1).double(), draws(2, 12, 1)

    def fitted_mean():
        fit = model.condition(x, x.sin() + 0.2 * draws(2, 12, 1, seed=1)).state
        return fit.refined.solve.at(fit.read(x + 0.3)).mean.square().sum()

    bias, before = model.path.step_task.bias, fitted_mean()
    before.backward()
    bias.data[k.MATERN] += 1e-6
    assert bias.grad[k.MATERN].item() == pytest.approx(
        (fitted_mean() - before).item() / 1e-6, rel=1e-3
    )

import gpytorch
import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from torch.testing import assert_close

from anydim.core.random import normal, seeded
from anydim.gp.inputs import InputTransform, Pairs
from anydim.gp.kernels.additive import Additive, RandomEffect
from anydim.gp.kernels.stationary import Stationary
from anydim.gp.kernels.temporal import QuasiPeriodic, RandomWalk
from anydim.gp.likelihoods import Cavity, Censored, Gaussian, Sites, truncated_moments
from anydim.gp.solvers.exact import ExactPosterior, LinearSystem

ONE = torch.ones(1, dtype=torch.float64)
PLAIN = torch.tensor([1.0, 0, 0], dtype=torch.float64)


def draws(*shape, seed=0):
    return normal(shape, seeded(seed)).double()


def everything(rows):
    return torch.ones(1, rows, dtype=torch.bool)


def standardised(x):
    return (x - x.mean(1)) / x.std(1, correction=0)


def pairs_of(x, queries=None):
    numeric = torch.zeros(x.shape[2], dtype=torch.bool)
    read = InputTransform(x, everything(x.shape[1]), numeric)
    return Pairs(read(x if queries is None else queries), read(x), numeric)


def solved(kernel, pairs, sites, mask):
    return ExactPosterior(LinearSystem(kernel, pairs, kernel(pairs), sites, mask))


def posterior(kernel, x, y, noise):
    ones = torch.ones_like(y[..., 0])
    sites = Gaussian(y, ONE).sites(noise * ones, Cavity(0 * y, ones))
    return solved(kernel, pairs_of(x), sites, everything(x.shape[1]))


def stationary(lengths, matern=0.0, exponential=0.0, squared_exponential=0.0):
    rates = 1 / torch.tensor([lengths], dtype=torch.float64)
    sizes = (size * ONE for size in (matern, exponential, squared_exponential))
    return Stationary(rates, PLAIN.expand(1, len(lengths), 3), *sizes)


def test_the_posterior_matches_scikit_learns():
    x, y, queries = standardised(draws(1, 20, 2)), draws(1, 20, 1, seed=1), draws(1, 5, 2, seed=2)
    nil = torch.zeros(1, 2, dtype=torch.float64)
    ours = stationary([2, 1], squared_exponential=1) + Additive(nil + 1, nil, nil, nil)
    ours = posterior(ours, x, y, 0.09)
    kernel = kernels.RBF([2, 1]) + kernels.DotProduct(0.5**0.5)
    theirs = GaussianProcessRegressor(kernel, alpha=0.09, optimizer=None).fit(x[0], y[0, :, 0])

    mean, variance, *_ = ours.predict(pairs_of(x, queries))
    expected = theirs.predict(queries[0], return_std=True)
    np.testing.assert_allclose([mean[0, :, 0], variance[0].sqrt()], expected, atol=1e-3)
    likelihood = float(ours.log_marginal_likelihood) - 10 * np.log(2 * np.pi)
    assert likelihood == pytest.approx(theirs.log_marginal_likelihood(), rel=1e-3)
    mean, std = theirs.fit(x[0, 1:], y[0, 1:, 0]).predict(x[0, :1], return_std=True)
    cavity = float(ours.cavity.mean[0, 0]), float(ours.cavity.variance[0, 0].sqrt())
    assert cavity == pytest.approx((mean[0], std[0]), abs=1e-3)


@pytest.mark.parametrize(("term", "nu"), [("matern", 2.5), ("exponential", 0.5)])
def test_the_matern_kernels_match_gpytorchs(term, nu):
    x, queries = standardised(draws(1, 9, 2)), 2 + draws(1, 4, 2, seed=1).abs()
    theirs = gpytorch.kernels.MaternKernel(nu, ard_num_dims=2).double()
    theirs.lengthscale = torch.tensor([2.0, 0.7])
    ours = stationary([2, 0.7], **{term: 1.5})(pairs_of(x, queries)).matrix
    assert_close(ours, 2.25 * theirs(queries, x).to_dense().detach(), rtol=1e-3, atol=0)


def test_the_random_walks_are_brownian_motion_and_its_integral():
    x = standardised(torch.linspace(-1, 1, 801).double()[None, :, None])
    level, trend = (
        RandomWalk(ONE[None], size * ONE, (1 - size) * ONE)(pairs_of(x)).matrix[0]
        for size in (1, 0)
    )
    time, step = x[0, 400:, 0], x[0, 401, 0]
    assert_close(level[400:, 400:], torch.minimum(time[:, None], time))
    assert not level[:400, 401:].any()
    integral = level[400:, 400:].cumsum(0).cumsum(1) * step**2
    assert_close(trend[400:, 400:], integral, atol=0.01, rtol=0.01)


def test_every_kernels_terms_are_the_gradient_of_the_marginal_likelihood():
    x, y = draws(1, 16, 3).exp(), draws(1, 16, 2, seed=1)
    x[..., 1:], x[:, 1] = x[..., 1:].round(), x[:, 0].round()
    x[:, 2] = x[:, 1]
    categorical, mask = torch.tensor([False, False, True]), everything(16)
    mask[0, -2:] = False
    logs = {}

    def named(*names, shape=()):
        for name in names:
            logs[name] = (0.3 * draws(1, *shape, seed=len(logs)) - 0.7).requires_grad_()
        return [logs[name].exp() for name in names]

    first, logits = PLAIN[None], draws(1, 3, 3).requires_grad_()
    shapes = named("matern", "exponential", "squared_exponential")
    kernel = (
        Stationary(*named("inverse_length", shape=[3]), logits.softmax(-1), *shapes)
        + Additive(*named("linear", "log_linear", "coarse", "fine", shape=[3]))
        + QuasiPeriodic(first, ONE, *named("fundamental", "overtones", "decay"))
        + RandomWalk(first, *named("level", "trend"))
    )
    for over in ("same_level", "same_value", "same_row"):
        kernel += RandomEffect(over, *named(over, shape=[1]))
    rows = InputTransform(x, mask, categorical)(x)
    pairs = Pairs(rows, rows, categorical, torch.tensor([[1]]))
    gp = solved(kernel, pairs, Sites(y, 0.1 + 0 * y[..., 0], 2 * ONE), mask)
    gp.log_marginal_likelihood.backward()

    with torch.no_grad():
        gradient = {k: v[:, 0] - 2 * v[:, 1] for k, v in kernel(pairs).terms(gp.adjoint).items()}
    assert gradient.keys() == {*logs, "logged", "ranked"}
    for name, value in logs.items():
        assert_close(gradient[name], value.grad, rtol=1e-3, atol=1e-4, msg=name)
    towards = torch.stack([gradient["logged"], gradient["ranked"]], -1)
    assert_close(towards * logits.softmax(-1)[..., 1:], logits.grad[..., 1:], rtol=1e-3, atol=1e-4)


def test_truncated_moments_match_scipys():
    limits = torch.tensor([[-1e9, 0.3], [1, 1e9], [-0.5, 0.2], [6, 6.5], [-1e9, -7], [-1e9, 1e9]])
    expected = stats.truncnorm.stats(*limits.double().clamp(-30, 30).T, moments="mv")
    np.testing.assert_allclose(truncated_moments(*limits.double().T), expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["probit", "tobit", "rounded"])
def test_censored_sites_settle_on_the_exact_posterior(kind):
    """The reference weighs draws from the prior by the likelihood."""
    x, y = standardised(draws(1, 5, 1)), torch.tensor([-0.6, 0.8, -1.2, 0.4, 1.1]).double()
    y, infinite = y[None, :, None], torch.inf * ONE
    lower, upper = {
        "probit": ((0 * y).where(y > 0, -infinite), (0 * y).where(y < 0, infinite)),
        "tobit": (y.where(y > 0, -infinite), y.clamp(min=0)),
        "rounded": (y.round() - 0.5, y.round() + 0.5),
    }[kind]
    kernel, noise = stationary([1.0], matern=1), 0.3 * torch.ones_like(y[..., 0])
    likelihood, cavity = Censored(y, ONE, lower, upper), Cavity(0 * y, noise / 0.3)
    for _ in range(8):
        gp = solved(kernel, pairs_of(x), likelihood.sites(noise, cavity), everything(5))
        cavity = gp.cavity

    prior = kernel(pairs_of(x)).matrix[0] + 1e-9 * torch.eye(5)
    f = (draws(200_000, 5, seed=3) @ torch.linalg.cholesky(prior).T).numpy()
    measured, a, b = stats.norm(f, 0.3**0.5), lower[0, :, 0].numpy(), upper[0, :, 0].numpy()
    weights = np.where(a == b, measured.pdf(b), measured.cdf(b) - measured.cdf(a)).prod(1)
    expected = np.average(f, 0, weights)
    mean, variance, *_ = gp.predict(pairs_of(x))
    np.testing.assert_allclose(mean[0, :, 0], expected, atol=0.02)
    np.testing.assert_allclose(variance[0], np.average((f - expected) ** 2, 0, weights), atol=0.02)


def test_a_missing_cell_is_imputed_from_a_correlated_column():
    x = draws(1, 200, 1) + 0.1 * draws(1, 200, 2, seed=1)
    inputs = pairs_of(x, torch.tensor([[[1.5, torch.nan], [torch.nan, torch.nan]]]).double()).a
    assert float(inputs.transforms[0, 0, 1, 0]) == pytest.approx(1.5, abs=0.25)
    variance = inputs.imputation_variance[0]
    assert variance[0, 0] == 0
    assert variance[0, 1] < 0.1 < 0.9 < variance[1, 1]

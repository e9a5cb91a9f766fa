import pytest
import torch
from botorch import acquisition
from botorch.acquisition.multi_objective import qLogNoisyExpectedHypervolumeImprovement
from botorch.acquisition.objective import ScalarizedPosteriorTransform
from botorch.optim import optimize_acqf
from botorch.sampling import SobolQMCNormalSampler
from torch.testing import assert_close

import anydim
from anydim.core.random import seeded, uniform
from anydim.integrations.botorch import AnydimModel

# The grid leaves no corner unknown, which would be worth more than the peak.
GRID = torch.cartesian_prod(*[torch.linspace(0, 1, 3)] * 2)
X = torch.cat([GRID, uniform((7, 2), seeded(0))]).double()
Y = torch.cat([-(X - centre).square().sum(1, keepdim=True) for centre in (0.3, 0.7)], 1)
BOUNDS = torch.tensor([[0.0, 0.0], [1.0, 1.0]]).double()


def maximise(function, q):
    torch.manual_seed(0)
    return optimize_acqf(function, BOUNDS, q, 2, 32, {"maxiter": 25})[0]


@pytest.mark.parametrize(
    ("make", "q"),
    [
        (lambda model: acquisition.LogExpectedImprovement(model, Y[:, 0].max()), 1),
        (lambda model: acquisition.qLogExpectedImprovement(model, Y[:, 0].max()), 2),
        (lambda model: acquisition.qLogNoisyExpectedImprovement(model, X), 2),
    ],
)
def test_acquisition_functions_find_the_peak(make, q):
    points = maximise(make(AnydimModel(X, Y[:, :1])), q)
    assert (points - 0.3).norm(dim=1).min() < 0.15
    assert q == 1 or torch.pdist(points).min() > 0.01


def test_a_multi_objective_acquisition_finds_the_front():
    sampler = SobolQMCNormalSampler(torch.Size([16]), seed=0)
    function = qLogNoisyExpectedHypervolumeImprovement(AnydimModel(X, Y), [-0.4, -0.4], X, sampler)
    points = maximise(function, 2)
    assert (points[:, 0] - points[:, 1]).abs().max() < 0.25


@pytest.mark.parametrize("name", ["tables", "danp-gp"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_posterior_follows_the_queries_shape_and_dtype(name, dtype):
    model, sets = (
        AnydimModel(X.to(dtype), Y.to(dtype), name),
        uniform((2, 50, 3, 2), seeded(1)).to(dtype),
    )
    posterior = model.posterior(sets)
    assert (posterior.mean.dtype, posterior.rsample(torch.Size([4])).shape) == (
        dtype,
        (4, 2, 50, 3, 2),
    )
    alone = model.posterior(sets[1, 49]).distribution
    assert_close(alone.covariance_matrix, posterior.distribution.covariance_matrix[1, 49])
    assert_close(model.posterior(sets, [1]).mean, posterior.mean[..., 1:])
    summed = model.posterior(
        sets, posterior_transform=ScalarizedPosteriorTransform(sets.new_ones(2))
    )
    assert_close(summed.mean, posterior.mean.sum(-1, keepdim=True))


def test_it_matches_the_estimator_and_is_noise_free_by_default():
    model, fitted = AnydimModel(X, Y[:, :1]), anydim.Regressor().fit(X.numpy(), Y[:, 0].numpy())
    for noisy in (False, True):
        expected = fitted.predict_distribution(BOUNDS.numpy(), noise_free=not noisy).std
        assert_close(model.posterior(BOUNDS, None, noisy).variance[:, 0].sqrt().numpy(), expected)
    twice = model.posterior(BOUNDS[[0, 0]]).rsample(torch.Size([50]))
    assert_close(twice[:, 0], twice[:, 1], atol=1e-3, rtol=0)


def test_casting_the_model_leaves_the_shared_network_alone():
    before = anydim.Regressor().fit(X.numpy(), Y.numpy()).predict(X.numpy())
    AnydimModel(X, Y).half()
    assert_close(
        anydim.Regressor().fit(X.numpy(), Y.numpy()).predict(X.numpy()), before, atol=0, rtol=0
    )

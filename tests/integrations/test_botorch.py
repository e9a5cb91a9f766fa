import pytest
import torch
from botorch import acquisition
from botorch.acquisition.multi_objective import qLogNoisyExpectedHypervolumeImprovement
from botorch.acquisition.objective import ScalarizedPosteriorTransform
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from botorch.sampling import SobolQMCNormalSampler
from torch.testing import assert_close

import anydim
from anydim.core.random import seeded, uniform
from anydim.integrations.botorch import AnydimModel, GaussianModel

X = uniform((14, 2), seeded(0)).double()
Y = torch.cat([-(X - centre).square().sum(1, keepdim=True) for centre in (0.3, 0.7)], 1)
BOUNDS = torch.tensor([[0.0, 0.0], [1.0, 1.0]]).double()


def maximise(function, q):
    torch.manual_seed(0)
    # With some versions of SciPy, BoTorch climbs a batch's sum, and a bad start drags a good one.
    return optimize_acqf(function, BOUNDS, q, 2, 32, {"maxiter": 25, "batch_limit": 1})[0]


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
    y = Y[:, :1]
    model, fitted = AnydimModel(X, y), anydim.Regressor().fit(X.numpy(), y[:, 0].numpy())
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


def test_a_subset_of_the_outputs_is_a_model_too():
    model = AnydimModel(X, Y)
    second = model.subset_output([1])
    assert second.num_outputs == 1
    assert_close(second.posterior(BOUNDS).variance, model.posterior(BOUNDS).variance[:, 1:])


def test_conditioning_is_the_update_that_botorchs_own_gp_makes():
    gp = SingleTaskGP(X, Y[:, :1], torch.full((len(X), 1), 0.01).double(), outcome_transform=None)

    def belief(sets, noisy):
        normal = gp.posterior(sets).distribution
        return normal.mean[..., None, :], normal.covariance_matrix[..., None, :, :]

    x, y = uniform((3, 2, 2), seeded(2)).double(), uniform((4, 3, 2, 1), seeded(3)).double()
    noise = 0.1 * uniform((3, 2, 1), seeded(4)).double()
    ours = GaussianModel(belief, X, 1).condition_on_observations(x, y, noise=noise)
    found = ours.posterior(BOUNDS).distribution
    theirs = gp.condition_on_observations(x, y, noise=noise)
    expected = theirs.posterior(BOUNDS).distribution
    assert ours.batch_shape == theirs.batch_shape
    assert_close(found.mean, expected.mean)
    assert_close(found.covariance_matrix, expected.covariance_matrix)


@pytest.mark.parametrize("name", ["tables", "danp-gp"])
def test_fantasies_split_the_variance_and_keep_the_mean(name):
    model, tried = AnydimModel(X[::2], Y[::2], name), torch.tensor([[0.25, 0.9]]).double()
    near = tried + 0.01
    fantasies = model.fantasize(tried, SobolQMCNormalSampler(torch.Size([512]), seed=0))
    before, after = model.posterior(near), fantasies.posterior(near)
    assert fantasies.batch_shape == (512,) and (after.variance < before.variance).all()
    assert_close(after.mean.var(0) + after.variance[0], before.variance, rtol=0.05, atol=0)
    assert ((after.mean.mean(0) - before.mean).abs() < 0.1 * before.variance.sqrt()).all()


def test_look_ahead_acquisitions_prefer_the_unknown_peak_to_a_known_corner():
    torch.manual_seed(0)
    grid = torch.cartesian_prod(*[torch.linspace(0, 1, 3)] * 2).double()
    y = -(grid - 0.3).square().sum(1, keepdim=True)
    model, sampler = AnydimModel(grid, y), SobolQMCNormalSampler(torch.Size([8]))
    points = torch.tensor([[[0.3, 0.3]], [[1.0, 1.0]]]).double()
    for function in (
        acquisition.qMaxValueEntropy(model, X, num_fantasies=4, X_pending=X[-1:]),
        acquisition.qNegIntegratedPosteriorVariance(model, X),
    ):
        peak, corner = function(points)
        assert peak > corner
    gradient = acquisition.qKnowledgeGradient(model, 8, sampler)
    found = optimize_acqf(
        gradient, BOUNDS, 1, 1, 4, {"maxiter": 5, "raw_inner_samples": 16, "num_inner_restarts": 2}
    )
    assert found[1] > y.max()


def test_a_model_made_in_inference_mode_has_gradients():
    with torch.inference_mode():
        model = AnydimModel(X.clone(), Y[:, :1].clone())
    at = torch.tensor([[0.8, 0.8]]).double().requires_grad_()
    assert (torch.autograd.grad(model.posterior(at).mean.sum(), at)[0] < 0).all()

import numpy as np
import pytest
import scoringrules
import torch
from scipy import integrate, stats
from torch.testing import assert_close

from anydim import AnydimError
from anydim.core.affine import Affine
from anydim.core.clipped import Clipped
from anydim.core.copula import CopulaMixture
from anydim.core.joint import JointGaussian, Samples
from anydim.core.mixtures import LatentMixture, Mixture
from anydim.core.random import normal, seeded
from anydim.core.warp import Warp

CORRELATION = torch.tensor([[1, 0.8, 0.1], [0.8, 1, 0.3], [0.1, 0.3, 1]], dtype=torch.float64)
COUPLING = torch.tensor([[1, -0.5], [-0.5, 1]], dtype=torch.float64)


def draws(*shape, seed=0):
    return normal(shape, seeded(seed)).double()


def number(value):
    return torch.tensor(value, dtype=torch.float64)


def components(count=3):
    loc, scale, logits = (draws(1, 3, 2, count, seed=seed) for seed in range(3))
    return 0.3 * loc + 0.5, 0.1 + 0.1 * scale.abs(), logits


def copula(bend=2.0, count=3):
    warp = Warp(number(1.0), number(4.0), number(bend))
    return CopulaMixture(
        *components(count), warp, lambda: (CORRELATION.expand(1, 2, 3, 3), COUPLING[None])
    )


def joint():
    factor = draws(1, 6, 6).tril() + 3 * torch.eye(6)
    return JointGaussian(draws(1, 3, 2), factor.norm(dim=-1).view(1, 3, 2), lambda: factor), factor[
        0
    ]


KINDS = {
    "mixture": lambda: Mixture(*components()),
    "latent": lambda: LatentMixture(*(part.movedim(-1, 0) for part in components()[:2])),
    "joint": lambda: joint()[0],
    "copula": copula,
    "mirrored": lambda: copula(-3.0),
    "affine": lambda: Affine(copula(), number(5.0), number([2.0, 30.0])),
    "clipped": lambda: Clipped(copula(), number(1.5), number(3.5)),
}


@pytest.fixture(params=KINDS)
def predictive(request):
    return KINDS[request.param]()


def test_summaries_agree_with_samples(predictive):
    samples = predictive.sample(20_000, seeded(1))
    y, std = predictive.quantile(0.4), predictive.std
    assert ((samples.mean(0) - predictive.mean).abs() < 0.04 * std).all()
    assert_close(samples.std(0), std, rtol=0.05, atol=0)
    assert_close((samples <= y).double().mean(0), predictive.cdf(y), rtol=0, atol=0.015)
    ensemble = scoringrules.crps_ensemble(y.numpy(), samples.movedim(0, -1).numpy())
    assert_close(predictive.crps(y), torch.tensor(ensemble), rtol=0.04, atol=1e-3)
    sampled = torch.cov(samples[:, 0, :, 0].T)
    assert (
        (sampled - predictive.covariance[0, :, :, 0]).abs() < 0.12 * std[0, :, :1] * std[0, :, 0]
    ).all()


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"clipped"}))
def test_quantile_inverts_cdf_whose_slope_is_the_density(kind):
    predictive = KINDS[kind]()
    for level in (1e-4, 0.05, 0.5, 0.999):
        y = predictive.quantile(level)
        assert_close(predictive.cdf(y), torch.full_like(y, level), rtol=1e-7, atol=0)
        slope = (predictive.cdf(y + 1e-6) - predictive.cdf(y - 1e-6)) / 2e-6
        assert_close(predictive.log_prob(y).exp(), slope, rtol=1e-4, atol=1e-9)


def test_mixture_crps_matches_scoringrules():
    (loc, scale, logits), y = components(), draws(1, 3, 2, seed=9)
    expected = scoringrules.crps_mixnorm(
        y.numpy(), loc.numpy(), scale.numpy(), logits.softmax(-1).numpy()
    )
    assert_close(Mixture(loc, scale, logits).crps(y), torch.tensor(expected))


def test_crps_by_quadrature_matches_the_closed_form_even_far_out():
    loc, scale, logits = components()
    for y in (draws(1, 3, 2, seed=9) + 3, draws(1, 3, 2) * 100):
        assert_close(
            copula(0.0).crps(y), Mixture(1 + 4 * loc, 4 * scale, logits).crps(y), rtol=2e-3, atol=0
        )


def test_quantiles_are_differentiable():
    loc, scale, logits = components()
    assert torch.autograd.gradcheck(
        lambda m: Mixture(m, scale, logits).quantile(0.2), loc.requires_grad_()
    )


def test_latent_scores_sum_over_outputs_before_mixing():
    loc, scale, y = draws(4, 1, 3, 2), draws(4, 1, 3, 2, seed=1).exp(), draws(1, 3, 2, seed=2)
    density, mixture = stats.norm.pdf(y, loc, scale), LatentMixture(loc, scale)
    np.testing.assert_allclose(mixture.point_log_prob(y), np.log(density.prod(-1).mean(0)))
    np.testing.assert_allclose(mixture.joint_log_prob(y), np.log(density.prod((-1, -2)).mean(0)))
    assert_close(mixture.draws[2].mean, loc[2])


@pytest.mark.parametrize("missing", [[], [1, 4]])
def test_joint_density_matches_scipy(missing):
    (gaussian, factor), y = joint(), draws(6, seed=3)
    y[missing] = torch.nan
    seen, covariance = ~y.isnan(), factor @ factor.T
    expected = stats.multivariate_normal.logpdf(
        y[seen], gaussian.mean.flatten()[seen], covariance[seen][:, seen]
    )
    assert float(gaussian.joint_log_prob(y.view(1, 3, 2))) == pytest.approx(expected)
    last = stats.multivariate_normal.logpdf(y[2:4], gaussian.mean[0, 1], covariance[2:4, 2:4])
    assert float(gaussian.point_log_prob(y.view(1, 3, 2))[0, 1]) == pytest.approx(last)


def test_a_copula_of_plain_gaussians_is_the_joint_gaussian():
    gaussian, y = copula(0.0, count=1), 3 + draws(1, 3, 2, seed=5) / 2
    std = gaussian.std.flatten()
    covariance = torch.kron(CORRELATION, COUPLING) * std[:, None] * std
    expected = stats.multivariate_normal.logpdf(y.flatten(), gaussian.mean.flatten(), covariance)
    assert float(gaussian.joint_log_prob(y)) == pytest.approx(expected, rel=1e-5)
    assert_close(
        torch.cov(gaussian.sample(40_000, seeded(0)).flatten(1).T), covariance, atol=0.03, rtol=0
    )


def test_samples_are_scored_by_their_fitted_gaussian():
    values, y = draws(50, 1, 3, 1), draws(1, 3, 1, seed=1)
    flat = values.flatten(1)
    expected = stats.multivariate_normal.logpdf(
        y.flatten(), flat.mean(0), torch.cov(flat.T) + 1e-6 * torch.eye(3)
    )
    assert float(Samples(values, 1e-6, 0.0).joint_log_prob(y)) == pytest.approx(expected)


def test_clipping_gathers_the_tail_on_the_limit():
    one = torch.ones(1, 1, 1, 1, dtype=torch.float64)
    clipped, zero = Clipped(Mixture(0.5 * one, one), number(0.0), number(np.inf)), 0 * one[0]
    mean = integrate.quad(lambda y: y * stats.norm.pdf(y, 0.5), 0, 20)[0]
    assert float(clipped.mean) == pytest.approx(mean, rel=1e-3)
    assert float(clipped.log_prob(zero)) == pytest.approx(stats.norm.logcdf(-0.5))
    assert float(clipped.log_prob(zero - 1)) == -np.inf
    assert float(clipped.quantile(0.05)) == 0


@pytest.mark.parametrize("bend", [-18.0, -1.0, 0.0, 3.0, 18.0])
def test_warp_is_invertible_everywhere(bend):
    warp, y = Warp(number(2.0), number(5.0), number(bend)), torch.linspace(-10, 20, 61).double()
    assert_close(warp.inverse(warp(y)), y, rtol=1e-6, atol=1e-6)
    assert_close(warp(number([2.0, 7.0])), number([0.0, 1.0]))


@pytest.mark.parametrize("level", [0, 1, 90, float("nan")])
def test_a_level_must_be_a_probability(level):
    with pytest.raises(AnydimError, match="between 0 and 1"):
        KINDS["mixture"]().interval(float(level))

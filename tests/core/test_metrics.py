import numpy as np
import pytest
import scoringrules
import torch
import uncertainty_toolbox as toolbox
from scipy import stats
from sklearn import metrics

from anydim.core.metrics import batch_means, log_likelihood, metrics_from
from anydim.core.mixtures import Mixture


def gaussian(mean, std):
    return Mixture(torch.tensor(mean)[..., None], torch.tensor(std)[..., None])


@pytest.mark.parametrize("overconfidence", [0.6, 1.0, 2.0])
def test_metrics_match_outside_implementations(rng, overconfidence):
    mean, std = rng.normal(size=(8, 30, 2)), rng.uniform(0.2, 1, (8, 30, 2))
    y = mean + overconfidence * std * rng.normal(size=mean.shape)
    y[0, :5] = np.nan
    ours = metrics_from(batch_means(gaussian(mean, std), torch.tensor(y)))

    mean, std, y = (values[~np.isnan(y)] for values in (mean, std, y))
    lower, upper = stats.norm.interval(0.9, mean, std)
    expected = {
        "crps": scoringrules.crps_normal(y, mean, std).mean(),
        "coverage": np.mean((lower <= y) & (y <= upper)),
        "mae": metrics.mean_absolute_error(y, mean),
        "rmse": metrics.root_mean_squared_error(y, mean),
        "r2": metrics.r2_score(y, mean),
        "rmsce": toolbox.root_mean_squared_calibration_error(mean, std, y),
        "mace": toolbox.mean_absolute_calibration_error(mean, std, y),
        "miscalibration_area": toolbox.miscalibration_area(mean, std, y),
    }
    assert {name: float(value) for name, value in ours.items()} == pytest.approx(expected)


def test_log_likelihood_sums_outputs_then_averages_points_then_tasks(rng):
    mean, y = rng.normal(size=(2, 2, 4, 3))
    y[1, 1:] = np.nan
    points = stats.norm.logpdf(y, mean).sum(-1)
    ours = log_likelihood(gaussian(mean, np.ones_like(mean)), torch.tensor(y))
    assert float(ours) == pytest.approx((points[0].mean() + points[1, 0]) / 2)

"""Scores of a predictive against the truth, as the papers define them.

A batch is first reduced to means, and the metrics are functions of those means averaged over the
batches. So batches weigh equally, and leaving one out gives any metric's standard error.
"""

import torch
from torch import Tensor

from anydim.core.masking import masked_mean
from anydim.core.predictive import Predictive

METRICS = (
    "context_ll",
    "target_ll",
    "crps",
    "coverage",
    "mae",
    "rmse",
    "r2",
    "rmsce",
    "mace",
    "miscalibration_area",
)
_LEVELS = torch.linspace(0, 1, 100, dtype=torch.float64)


def log_likelihood(predictive: Predictive, y: Tensor, jointly: bool = False) -> Tensor:
    """Per point, summed over its outputs: averaged over a task's points, then over the tasks."""
    points = (~y.isnan()).any(-1).sum(-1)
    total = predictive.joint_log_prob(y) if jointly else predictive.point_log_prob(y).sum(-1)
    return masked_mean(total / points, points > 0, 0)


def batch_means(predictive: Predictive, y: Tensor, level: float = 0.9) -> dict[str, Tensor]:
    """The means over a batch's filled cells that `metrics_from` needs."""
    seen, y = ~y.isnan(), y.nan_to_num()
    lower, upper = predictive.interval(level)
    error = y - predictive.mean
    cells = {
        "crps": predictive.crps(y),
        "coverage": (lower <= y) & (y <= upper),
        "mae": error.abs(),
        "mse": error.square(),
        "y": y,
        "y2": y.double().square(),
    }
    means = {name: values[seen].double().mean().cpu() for name, values in cells.items()}
    # Calibration takes the Gaussian with the predictive's mean and deviation.
    central_mass = torch.erf((error / predictive.std)[seen].double().abs() / 2**0.5).cpu()
    return means | {"observed": (central_mass[:, None] <= _LEVELS).double().mean(0)}


def metrics_from(means: dict[str, Tensor]) -> dict[str, Tensor]:
    """Metrics from averaged `batch_means`, which may have leading axes."""
    gap = means["observed"] - _LEVELS
    derived = {
        "rmse": means["mse"].sqrt(),
        "r2": 1 - means["mse"] / (means["y2"] - means["y"].square()),
        "rmsce": gap.square().mean(-1).sqrt(),
        "mace": gap.abs().mean(-1),
        "miscalibration_area": _absolute_area(gap),
    }
    return {name: value for name in METRICS if (value := (means | derived).get(name)) is not None}


def _absolute_area(gap: Tensor) -> Tensor:
    """∫|gap| over the levels, with the curve straight between them and split where it crosses."""
    left, right = gap[..., :-1], gap[..., 1:]
    both = left.abs() + right.abs()
    heights = torch.where(left * right < 0, (left.square() + right.square()) / both, both)
    return heights.sum(-1) / 2 / (len(_LEVELS) - 1)

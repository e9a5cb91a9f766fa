"""From the runs so far, whether finished, failed, stopped or pending, to what another is worth."""

from typing import NamedTuple

import numpy as np
import torch

from anydim.core.process import Posterior
from anydim.gp.likelihoods import truncated_moments
from anydim.optimize.acquisition import Improvement
from anydim.optimize.objectives import Objectives
from anydim.optimize.outcomes import Feasibility, Limits
from anydim.optimize.search import Worth
from anydim.optimize.surrogate import Surrogate


class Runs(NamedTuple):
    """A row for each run. Costs, and any known noise, are on the surrogate's scale."""

    rows: np.ndarray
    costs: np.ndarray
    outcomes: np.ndarray
    failed: np.ndarray
    censored: np.ndarray
    to_beat: np.ndarray
    noise: np.ndarray | None


def worth_after(
    runs: Runs,
    pending: np.ndarray,
    surrogate: Surrogate,
    objectives: Objectives,
    limits: Limits,
    optimism: float | None,
) -> Worth:
    feasibility = Feasibility(surrogate, limits, runs.rows, runs.outcomes, runs.failed)
    everything = np.vstack([runs.rows, pending])
    posterior, noise, mean, std = _fit(runs, everything, surrogate, objectives)
    if (runs.failed | runs.censored).any() or len(pending):
        costs = _with_guesses(runs, mean, std, objectives.matched)
        if noise is not None:
            noise = np.pad(noise, ((0, len(pending)), (0, 0)), constant_values=np.nan)
        posterior = surrogate.condition(everything, costs, noise)

    feasible = runs.to_beat
    if len(pending):
        with torch.inference_mode():
            chance = feasibility(surrogate.network.cast(pending)).exp().cpu().numpy()
        feasible = np.append(feasible, chance > 0.5)
    # What must be beaten is the fitted cost of the points tried, not a lucky measurement.
    gain = Improvement(mean[feasible], optimism, objectives.matched) if feasible.any() else None
    return Worth(surrogate, posterior, gain, feasibility, pending)


def _fit(
    runs: Runs, at: np.ndarray, surrogate: Surrogate, objectives: Objectives
) -> tuple[Posterior, np.ndarray | None, np.ndarray, np.ndarray]:
    """The posterior given the full results, the noise that it was told, and its moments `at`."""
    measured = np.where(runs.censored[:, None], np.nan, runs.costs)
    noise = None if runs.noise is None else np.where(runs.censored[:, None], np.nan, runs.noise)
    posterior = surrogate.condition(runs.rows, measured, noise)
    mean, std = surrogate.moments(posterior, at)
    if noise is None and surrogate.takes_noise:
        noise = objectives.trusting_noise(measured, mean[: len(measured)])
        if noise is not None:
            posterior = surrogate.condition(runs.rows, measured, noise)
            mean, std = surrogate.moments(posterior, at)
    return posterior, noise, mean, std


def _with_guesses(runs: Runs, mean: np.ndarray, std: np.ndarray, matched: np.ndarray) -> np.ndarray:
    """Runs with no full result are told the model's own guess, which leaves no doubt to explore.

    One that failed or stopped is no better than its bound, or than the median result.
    """
    (told, pending), std = np.split(mean, [len(runs.rows)]), std[: len(runs.rows)]
    least = np.where(np.isnan(runs.costs), np.nanmedian(runs.costs, 0), runs.costs)
    lower = torch.tensor((least - told) / std)
    shift = truncated_moments(lower, torch.full_like(lower, 1e3))[0].numpy()
    guess = np.where(matched, told, np.maximum(told + std * shift, least))
    return np.vstack([np.where((runs.failed | runs.censored)[:, None], guess, runs.costs), pending])

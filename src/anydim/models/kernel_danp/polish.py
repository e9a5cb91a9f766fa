"""Improving a large context's hyperparameters, which the network chose from a sample of its rows.

Stochastic gradient ascent on the marginal likelihood of blocks of rows (Chen and others, 2020).
Blocks of neighbours show the short length scales and the noise; random blocks show the rest.
"""

import torch
from torch import Tensor

from anydim.gp.likelihoods import Censored
from anydim.models.kernel_danp.context import Context
from anydim.models.kernel_danp.diagnostics import gradient_terms
from anydim.models.kernel_danp.fitted import LEAST, MOST, FittedGP
from anydim.models.kernel_danp.hypernetwork import Settle
from anydim.models.kernel_danp.hyperparameters import Hyperparameters
from anydim.models.kernel_danp.sampling import MOST_UNSAMPLED, Ranking, Sample
from anydim.models.kernel_danp.views import VIEWS, each_view

_BLOCK, _FEWEST_STEPS, _MOST_STEPS, _ROWS_PER_STEP = 192, 32, 48, 64
_RATE, _MOMENTUM, _MEMORY = 0.25, 0.7, 0.95
_NEGLIGIBLE = 0.1  # nats: a gradient below this hardly moves its hyperparameter
_CANDIDATES = 20_000  # rows among which neighbours are sought
_EP_SWEEPS = 3


def polished(
    context: Context, ranking: Ranking, hyper: Hyperparameters, settle: Settle
) -> Hyperparameters:
    steps = min(max(int(ranking.size.max()) // _ROWS_PER_STEP, _FEWEST_STEPS), _MOST_STEPS)
    pool = ranking.random(_CANDIDATES)
    points = context.read.coordinates(pool.of(context.x)).nan_to_num()
    values = torch.cat([hyper.task, hyper.columns.flatten(1)], -1)
    mean, square = torch.zeros_like(values), torch.zeros_like(values)
    large = each_view(ranking.size > MOST_UNSAMPLED)
    for step in range(1, steps + 1):
        if step % 2:
            block = ranking.random(_BLOCK, step)
        else:
            block = _neighbours(pool, points, step, hyper, context.categorical)
        fit, cost = gradient_terms(_converged(settle(context.observations(block), hyper)))
        mean.lerp_(fit - cost, 1 - _MOMENTUM)
        square.lerp_((fit - cost).square(), 1 - _MEMORY)
        size = (square / (1 - _MEMORY**step)).sqrt() + _NEGLIGIBLE
        rate = _RATE * (1 - (step - 1) / steps) / (1 - _MOMENTUM**step)
        values = (values + rate * large * mean / size).clamp(LEAST, MOST)
        task, columns = values.tensor_split([hyper.task.shape[1]], 1)
        hyper = hyper._replace(task=task, columns=columns.view_as(hyper.columns))
    return hyper


def _converged(gp: FittedGP) -> FittedGP:
    """Run more sweeps of expectation propagation, if any row is censored.

    The gradient holds the sites fixed, which is right only at EP's fixed point. Short of it the
    gradient asks for less noise, under which EP converges more slowly still, so the ascent would
    run away.
    """
    for _ in range(_EP_SWEEPS if isinstance(gp.data.views.likelihood, Censored) else 0):
        gp = FittedGP(gp.data, gp.hyper, gp.posterior.cavity, gp.data.jitter, gp.prior)
    return gp


def _neighbours(
    pool: Sample, points: Tensor, anchor: int, hyper: Hyperparameters, categorical: Tensor
) -> Sample:
    rates = hyper.named_values["inverse_length"].square().unflatten(0, (-1, VIEWS)).mean(1)
    gaps = (points - points[:, anchor, None]).square_()
    gaps[..., categorical] = 2 * gaps[..., categorical].sign()
    distance = (gaps @ rates[..., None])[..., 0].round(decimals=7).where(pool.valid, torch.inf)
    nearest = distance.argsort(dim=1, stable=True)[:, :_BLOCK]
    return Sample(*(part.gather(1, nearest) for part in pool))

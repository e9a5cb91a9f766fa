"""Improving a large context's hyperparameters, which the network chose from a sample of its rows.

Stochastic gradient ascent on the marginal likelihood of blocks of rows (Chen and others, 2020).
Blocks of neighbours show the short length scales and the noise; random blocks show the rest.
"""

import torch
from torch import Tensor

from anydim.gp.likelihoods import Censored
from anydim.models.kernel_danp import initial, plan
from anydim.models.kernel_danp.context import Context
from anydim.models.kernel_danp.fitted import SiteGP
from anydim.models.kernel_danp.hyperparameters import LEAST, MOST, Hyperparameters
from anydim.models.kernel_danp.networks.diagnostics import gradient_terms
from anydim.models.kernel_danp.networks.hypernetwork import HyperparameterNetwork, Proposal
from anydim.models.kernel_danp.sampling import Ranking, Sample
from anydim.models.kernel_danp.views import VIEWS, each_view

_RATE, _MOMENTUM, _MEMORY = 0.25, 0.7, 0.95
_NEGLIGIBLE = 0.1  # nats: a gradient below this hardly moves its hyperparameter
_EP_SWEEPS = 3


def polished(
    context: Context, ranking: Ranking, network: HyperparameterNetwork, proposal: Proposal
) -> Hyperparameters:
    hyper, target = proposal.hyper, context.target
    if target.replicated is not None:  # a sample seldom holds replicates, so all rows are used
        x, mask = each_view(context.x), each_view(target.mask)
        hyper = initial.with_pure_error(hyper, target.views.likelihood, x, mask)
    steps = plan.ascent_steps(int(ranking.size.max()))
    pool = ranking.random(plan.NEIGHBOUR_POOL)
    points = context.transform.coordinates(pool.of(context.x)).nan_to_num()
    values = torch.cat([hyper.task, hyper.columns.flatten(1)], -1)
    mean, square = torch.zeros_like(values), torch.zeros_like(values)
    large = each_view(ranking.size > plan.MOST_UNSAMPLED)
    for step in range(1, steps + 1):
        if step % 2:
            block = ranking.random(plan.BLOCK_ROWS, step)
        else:
            block = _neighbours(pool, points, step, hyper, context.transform.categorical)
        gp = _converged(network.infer_sites(proposal, context.observations(block), hyper))
        fit, cost = gradient_terms(gp.solve(), gp.gram)
        mean.lerp_(fit - cost, 1 - _MOMENTUM)
        square.lerp_((fit - cost).square(), 1 - _MEMORY)
        size = (square / (1 - _MEMORY**step)).sqrt() + _NEGLIGIBLE
        rate = _RATE * (1 - (step - 1) / steps) / (1 - _MOMENTUM**step)
        values = (values + rate * large * mean / size).clamp(LEAST, MOST)
        task, columns = values.tensor_split([hyper.task.shape[1]], 1)
        hyper = hyper._replace(task=task, columns=columns.view_as(hyper.columns))
    return hyper


def _converged(gp: SiteGP) -> SiteGP:
    """Run more sweeps of expectation propagation, if any row is censored.

    The gradient holds the sites fixed, which is right only at EP's fixed point. Short of it the
    gradient asks for less noise, under which EP converges more slowly still, so the ascent would
    run away.
    """
    for _ in range(_EP_SWEEPS if isinstance(gp.data.views.likelihood, Censored) else 0):
        gp = SiteGP(gp.data, gp.hyper, gp.solve().posterior.cavity, gp.data.jitter, gp.gram)
    return gp


def _neighbours(
    pool: Sample, points: Tensor, anchor: int, hyper: Hyperparameters, categorical: Tensor
) -> Sample:
    rates = hyper.named_values["inverse_length"].square().unflatten(0, (-1, VIEWS)).mean(1)
    gaps = (points - points[:, anchor, None]).square_()
    gaps[..., categorical] = 2 * gaps[..., categorical].sign()
    distance = (gaps @ rates[..., None])[..., 0].round(decimals=7).where(pool.valid, torch.inf)
    nearest = distance.argsort(dim=1, stable=True)[:, : plan.BLOCK_ROWS]
    return Sample(*(part.gather(1, nearest) for part in pool))

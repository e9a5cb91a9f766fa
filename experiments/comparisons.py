"""Experiments that give a table. Each returns its cells by (row, column): a model and its tasks."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from lab import NotRun
from plan import BLIND, ORACLE, column_of, fingerprint, run_of
from results import seed_variance

import anydim
from anydim.core.metrics import log_likelihood
from anydim.core.mixtures import Mixture
from anydim.core.random import seeded
from anydim.training.scoring import score_oracle

#: A cell keeps its score on this many parts of the test tasks, by which rows are paired.
BLOCKS = 20


def scores(lab, recipe):
    """Each cell's metric with its standard error over test batches and seeds."""
    if lab.plan.tnp_steps:
        lab.time(run_of(recipe, *place) for place in lab.plan.places(recipe))
    cells = {}
    for row, title in lab.plan.places(recipe):
        run, column = run_of(recipe, row, title), column_of(recipe, title)
        metric, how = column.get("metric", "target_ll"), lab.plan.testing(recipe, column)
        with suppress(NotRun):
            measure = _swapped if metric == "swap_cost" else _scored
            by_seed = lab.by_seed(recipe, partial(measure, lab, run, how=how))
            found, last = list(by_seed.values()), lab.reports(run, min(by_seed))[-1]
            own = np.array([one["model"][metric] for one in found])
            cell = summary(own) | {"run": run, "batches": own.shape[1], "steps": last["step"]}
            cell |= {"seeds": list(by_seed)} | lab.take_origin()
            if recipe.get("equal_compute"):
                cell["parameters"] = found[0]["parameters"]
                cell["minutes"] = round(last["seconds"] / 60, 1)
            if metric in found[0].get("oracle", ()):
                oracle = np.array([found[0]["oracle"][metric]])
                if metric == "target_ll":
                    cell["gap"] = estimate(oracle - own)
                cells[ORACLE, title] = summary(oracle)
                if recipe.get("blind"):
                    cells[BLIND, title] = summary(np.array([found[0]["blind"]]))
            cells[row, title] = cell
    return cells


def timing(lab, recipe):
    """Seconds for 5,000 steps, from a short run on the same tasks."""
    lab.time(run_of(recipe, *place) for place in lab.plan.places(recipe))
    cells = {}
    for row, title in lab.plan.places(recipe):
        run = run_of(recipe, row, title)
        with suppress(NotRun):
            cell = {"value": round(5000 * lab.pace(run)), "run": run, "steps": lab.timed_steps}
            cells[row, title] = cell | lab.take_origin()
    return cells


def _scored(lab, run, seed, how):
    """Each metric with each test batch left out in turn, from which its standard error follows."""

    def compute(model, tasks):
        options = {key: how[key] for key in ("samples", "likelihood", "context") if key in how}
        own = _lists(anydim.score(model, tasks, **options))
        result = {"model": own, "parameters": sum(p.numel() for p in model.parameters())}
        if tasks[0].oracle:
            key = fingerprint(how["tasks"], how["probes"], how["batches"], model.min_std)
            name = f"oracle-{key}.json"
            result |= lab.kept(lab.home / name, lambda: _references(tasks, model.min_std))
        if "std_above" in how:
            own["std_ratio"] = std_ratio(model, tasks, how["std_above"])
        return result

    return _kept(lab, run, seed, how, "scores", compute)


def _swapped(lab, run, seed, how):
    def compute(model, tasks):
        return {"model": {"swap_cost": _left_out([swap_cost(model, task) for task in tasks])}}

    return _kept(lab, run, seed, how, "swaps", compute)


def _kept(lab, run, seed, how, name, compute):
    """`compute(model, tasks)`, made once and kept in the run's folder."""

    def make():
        lab.require(run, seed)
        return compute(lab.model(run, seed), lab.test_tasks(how))

    result = lab.kept(lab.folder(run, seed) / f"{name}-{fingerprint(how)}.json", make)
    lab.credit(run, seed)
    return result


def _references(tasks, floor):
    return {
        "oracle": _lists(score_oracle(tasks, floor)),
        "blind": _left_out(list(map(_blind, tasks))),
    }


def _lists(found):
    return {metric: values.tolist() for metric, values in found.left_out.items()}


def _left_out(values):
    return ((np.sum(values) - np.array(values)) / (len(values) - 1)).tolist()


def _blind(task):
    """The score of knowing each task's scale and nothing else: the oracle, given no context."""
    prior = task.oracle.func(task.xc[:, :0], task.yc[:, :0], task.xt)
    blind = Mixture(prior.mean[..., None], prior.std.clamp(min=0.1)[..., None])
    return float(log_likelihood(blind, task.yt))


@torch.no_grad()
def std_ratio(model, tasks, above):
    """The geometric mean of σ over the exact GP's, with each batch left out in turn.

    It pools the targets where the GP's σ is `above`, since many batches have none.
    """
    logs = []
    for task in tasks:
        posterior = model.condition(task.xc, task.yc, samples=8, generator=seeded(0))
        std, exact = posterior.predict(task.xt).std.cpu(), task.oracle(task.xt).std
        logs.append((std / exact)[exact > above].log())
    sums, counts = _left_out([float(x.sum()) for x in logs]), _left_out([len(x) for x in logs])
    return np.exp(np.divide(sums, counts)).tolist()


@torch.no_grad()
def swap_cost(model, task):
    """The log-likelihood that ANP++ loses when its local latents are dealt to other points."""
    posterior = model.condition(task.xc, task.yc, samples=4, generator=seeded(0))
    c, y = posterior.state.c, model.cast(task.yt)
    dealt = c[:, :, torch.randperm(c.shape[2], generator=seeded(1))]
    swapped = replace(posterior, state=posterior.state._replace(c=dealt))
    own, other = (log_likelihood(one.predict(task.xt), y) for one in (posterior, swapped))
    return float(own - other)


def summary(left_out):
    """A cell's figures from (seeds, batches) jackknife values."""
    count, values = left_out.shape[1], left_out.mean(0)
    # The jackknife's pseudo-values: for a metric that is a mean, each batch's own score.
    cell = estimate(left_out) | {"blocks": blocks(count * values.mean() - (count - 1) * values)}
    return cell | ({"by_seed": left_out.mean(1).round(5).tolist()} if len(left_out) > 1 else {})


def blocks(values):
    return [round(part.mean(), 5) for part in np.array_split(values, min(BLOCKS, len(values)))]


def estimate(left_out):
    """From (seeds, batches) jackknife values."""
    variance = (left_out.shape[1] - 1) * left_out.mean(0).var() + seed_variance(left_out.mean(1))
    return {"value": round(left_out.mean(), 4), "error": round(variance**0.5, 4)}

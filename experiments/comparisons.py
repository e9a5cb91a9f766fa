"""Experiments that give a table: rows of models and columns of tasks."""

import itertools
import time
from contextlib import suppress
from functools import partial

import numpy as np
import torch
from lab import NotRun

import anydim
from anydim.core.metrics import log_likelihood
from anydim.core.mixtures import Mixture
from anydim.core.random import seeded
from anydim.tasks.source import TEST, stream

ORACLE, BLIND = "Oracle", "Ignores x"
NDP_BATCHES = 2


def scores(lab, recipe):
    """Each cell's metric with its standard error over test batches and seeds."""
    cells = {}
    for (row, template), (title, column) in itertools.product(*_axes(recipe)):
        if title in recipe.get("omit", {}).get(lab.budget_name, {}).get(row, ()):
            continue
        run = template.format(column.get("train", column["test"]))
        run += column.get("suffix", "") if ">" in run else ""
        metric = column.get("metric", "target_ll")
        with suppress(NotRun):
            found = lab.by_seed(recipe, partial(_scored, lab, run, test=column["test"]))
            own = np.array([one["model"][metric] for one in found])
            cell = estimate(own) | {"run": run, "batches": own.shape[1]}
            cell["seeds"] = list(range(len(found)))
            cell["steps"] = lab.reports(run, 0)[-1]["step"]
            if "oracle" in found[0] and metric in found[0]["oracle"]:
                oracle = np.array([one["oracle"][metric] for one in found])
                if metric == "target_ll":
                    cell["gap"] = estimate(oracle - own)
                if own.shape[1] > NDP_BATCHES or lab.budget_name == "smoke":
                    cells[ORACLE, title] = estimate(oracle)
                    if recipe.get("blind"):
                        cells[BLIND, title] = estimate(np.array([found[0]["blind"]]))
            cells[row, title] = cell
    return _table(cells)


def timing(lab, recipe):
    """Seconds for 5,000 steps, from a short run on the same tasks."""
    cells, steps = {}, min(100, lab.budget["steps"]["line"])
    for (row, template), (title, column) in itertools.product(*_axes(recipe)):
        run = template.format(column["test"])

        def measure(run=run, tasks=column["test"]):
            lab.require(run)
            model, settings = lab.fresh(run, 0)
            start = time.process_time() if lab.device == "cpu" else time.perf_counter()
            anydim.train(
                model, lab.source(tasks), **settings | {"steps": steps, "validation_batches": 0}
            )
            end = time.process_time() if lab.device == "cpu" else time.perf_counter()
            return round(5000 * (end - start) / steps)

        with suppress(NotRun):
            seconds = lab.kept(lab.folder(run, 0).parent / "timing.json", measure)
            cells[row, title] = {"value": seconds, "run": run, "steps": steps}
    return _table(cells)


def _axes(recipe):
    columns = {t: {"test": c} if isinstance(c, str) else c for t, c in recipe["columns"].items()}
    return recipe["rows"].items(), columns.items()


def _table(cells):
    if not cells:
        raise NotRun("no cell")
    return {
        "cells": [{"row": row, "column": column} | cell for (row, column), cell in cells.items()]
    }


def _scored(lab, run, seed, test):
    """Each metric with each test batch left out in turn, from which its standard error follows."""

    def compute():
        lab.require(run)
        model, source, width = (
            lab.model(run, seed),
            lab.source(test, True),
            lab.sizes(test)["x_dim"],
        )
        size, samples = {1: "line", 2: "plane"}.get(width, "wide"), lab.budget.get("samples")
        if getattr(source, "counts", None) == "anp-test":
            size, samples = "grid", lab.budget.get("grid_samples", samples)
        count = lab.budget["test_batches"][lab.entries(test)[0].get("batches", size)]
        if run.startswith("ndp") and lab.budget_name != "paper":
            count = NDP_BATCHES
        found = anydim.compare({"": model}, source, batches=count, samples=samples)
        result = {"model": _lists(found.models[""])}
        for oracle in found.oracles.values():
            tasks = list(itertools.islice(stream(source, 0, TEST), count))
            result |= {
                "oracle": _lists(oracle),
                "blind": _left_out([_blind(task) for task in tasks]),
            }
            if size == "grid":
                result["model"]["std_ratio"] = _left_out(
                    [_std_ratio(model, task) for task in tasks]
                )
        return result

    return lab.kept(lab.folder(run, seed) / f"scores-{test}.json", compute)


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
def _std_ratio(model, task):
    """The geometric mean of σ over the exact GP's, where the floor does not hold the model up."""
    std = model.condition(task.xc, task.yc, samples=8, generator=seeded(0)).predict(task.xt).std
    exact = task.oracle(task.xt).std
    return float((std.cpu() / exact)[exact > 1.5 * model.min_std].log().mean().nan_to_num().exp())


def estimate(left_out):
    """From (seeds, batches) jackknife values."""
    seeds, batches = left_out.shape
    variance = (batches - 1) * left_out.mean(0).var()
    variance += left_out.mean(1).var(ddof=1) / seeds if seeds > 1 else 0
    return {"value": round(left_out.mean(), 4), "error": round(variance**0.5, 4)}

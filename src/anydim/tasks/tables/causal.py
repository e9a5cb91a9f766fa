"""Tables from a random causal graph, as records of the world are (Hollmann et al., 2023).

The target is one node among the others, so inputs may be its causes, its effects or its siblings,
and some nodes are hidden. In a panel, some nodes belong to a row's group or to its period.
"""

import numpy as np
from numpy.random import Generator

from anydim.tasks.tables.draws import log_uniform, pick, standardise
from anydim.tasks.tables.functions import draw_function, linear
from anydim.tasks.tables.inputs import show

_ROW, _GROUP, _PERIOD = range(3)


def draw_graph(
    rng: Generator, rows: int, categorical: np.ndarray, outputs: int
) -> tuple[np.ndarray, np.ndarray]:
    """The inputs as they are shown, and the outputs before they are recorded."""
    width = len(categorical)
    count = width + outputs + int(rng.integers(0, 2 + width // 3))
    panel = rng.random() < 0.45
    owners = [np.arange(rows)]
    owners += [rng.integers(int(log_uniform(rng, 3, most)), size=rows) for most in (rows / 2, 40)]
    kinds = rng.choice(3, count, p=rng.dirichlet([3, 1.2, 0.5]) if panel else [1, 0, 0])
    clustering = rng.beta(0.7, 0.7) * panel
    usual_noise = log_uniform(rng, 0.15, 2.5)

    nodes = np.zeros((rows, count))
    for node, kind in enumerate(kinds):
        noise = rng.normal(size=rows)[owners[kind]]
        if kind == _ROW:
            share = clustering ** rng.uniform(0.1, 2)
            noise = (1 - share) ** 0.5 * noise + share**0.5 * rng.normal(size=rows)[owners[_GROUP]]
        elif kind not in kinds[:node] or rng.random() < 0.1:
            noise = owners[kind].astype(float)  # the group's number, or the year
        earlier = np.flatnonzero((kinds[:node] == kind) | (kind == _ROW))
        if len(earlier) and rng.random() < 0.85:
            parents = rng.permutation(earlier)[: int(log_uniform(rng, 1, 7))]
            effect = _effect(rng, nodes[:, parents], plain=count > 20)
            noise = effect + standardise(noise, rows) * usual_noise * np.exp(0.8 * rng.normal())
        nodes[:, node] = standardise(noise, rows).clip(-6, 6)

    nodes = nodes[:, rng.permutation(count)]
    design = show(rng, nodes[:, :width], categorical, rows)
    if panel and categorical.any() and rng.random() < 0.6:
        design.shown[:, categorical.argmax()] = owners[pick(rng, {_GROUP: 3, _PERIOD: 1})]
    return design.shown, nodes[:, width : width + outputs]


def add_identity(rng: Generator, x: np.ndarray, y: np.ndarray, categorical: np.ndarray) -> None:
    """Make a column the total, difference, product or ratio of the output and other columns."""
    numeric = rng.permutation(np.flatnonzero(~categorical))
    if len(numeric) < 2:
        return
    result, others = numeric[0], x[:, numeric[1 : rng.integers(2, 6)]]
    if rng.random() < 0.65:
        weights = rng.choice([1, 1, -1], others.shape[1]) * np.exp(rng.normal(size=others.shape[1]))
        exact = standardise(y, len(y)) + standardise(others, len(y)) @ weights
    else:
        first, second = (
            v - v.min() + v.std() * log_uniform(rng, 0.03, 3) + 1e-9 for v in (y, others[:, 0])
        )
        exact = first * second ** rng.choice([1, -1])
    x[:, result] = exact + exact.std() * pick(rng, {0.0: 2, 0.003: 1, 0.03: 1}) * rng.normal(
        size=len(y)
    )


def _effect(rng: Generator, parents: np.ndarray, plain: bool) -> np.ndarray:
    weights = np.exp(0.7 * rng.normal(size=parents.shape[1]))
    weights /= np.linalg.norm(weights)
    if rng.random() < (0.85 if plain else 0.55):
        return standardise(linear(rng, parents, weights), len(parents))
    if rng.random() < 0.2:  # the effect of passing a threshold
        parents = 1.0 * (parents > rng.normal(size=len(weights)) * 0.7)
        return standardise(linear(rng, parents, weights), len(parents))
    return draw_function(rng, parents, weights, len(parents))

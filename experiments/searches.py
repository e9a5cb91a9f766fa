"""The DANP paper's Bayesian optimisation: plain expected improvement under a neural process."""

import itertools
import math
from contextlib import suppress
from functools import partial, reduce

import numpy as np
import torch
from comparisons import blocks
from lab import NotRun
from plan import UNGUIDED, fingerprint, run_of
from results import pooled
from scipy import stats
from scipy.spatial.distance import cdist
from torch import nn

from anydim.core.costs import centred, tamed
from anydim.core.mixtures import Mixture
from anydim.core.random import seeded
from anydim.report.curves import Band, curve_figure
from anydim.tasks import GP
from anydim.tasks.image_files import read_images
from anydim.tasks.tuning import read_tuning

STARTS = 5
LATENT_DRAWS = 8
#: A point repeats an earlier one if no input differs by this share of its range.
NEAR = 0.01


def ackley(x):
    waves = np.cos(2 * np.pi * x).mean()
    return 20 + math.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2))) - np.exp(waves)


def cosine(x):
    return len(x) + np.sum(np.cos(x) * (0.1 / (2 * np.pi) * np.abs(x) - 1))


def rastrigin(x):
    return np.sum(10 + x**2 - 10 * np.cos(2 * np.pi * x))


#: Each is 0 at its minimum; the number is the half-width of its domain.
FUNCTIONS = {
    "ackley": (ackley, 32.768),
    "cosine": (cosine, 2 * np.pi),
    "rastrigin": (rastrigin, 5.12),
}


def searches(lab, recipe):
    """Simple and cumulative regret for each surrogate and problem, from the same starts.

    A cell holds the mean of the simple regret over a search: its last value hides how soon it came.
    """
    cells = {}
    for (title, column), row in itertools.product(recipe["columns"].items(), recipe["rows"]):
        run = run_of(recipe, row, title)
        with suppress(NotRun):
            by_seed = lab.by_seed(recipe, partial(_guided, lab, run, column))
            cells[row, title] = reduce(pooled, by_seed.values())
            if (UNGUIDED, title) not in cells:
                found = _searched(lab, column, lab.home, lambda: None)
                cells[UNGUIDED, title] = _cell(found) | lab.take_origin()
    return cells


def regret_figure(recipe, cells):
    """Drawn from the cells alone, so it shows the rows that other machines searched too."""
    cells, curves = {(cell["row"], cell["column"]): cell for cell in cells}, {}
    places = itertools.product(("simple", "cumulative"), recipe["columns"])
    for (kind, title), row in itertools.product(places, [*recipe["rows"], UNGUIDED]):
        if cell := cells.get((row, title)):
            curves.setdefault(f"{title}, {kind}", {})[row] = Band(*np.array(cell[kind]))
    steps = 1 + np.arange(len(next(iter(cells.values()))["simple"][0]))
    return curve_figure(curves, "evaluations", "regret", log=False, steps=steps)


def _guided(lab, run, column, seed):
    """The cell of one seed's model. Every seed's searches have the same starts."""

    def load():
        lab.require(run, seed)
        return lab.model(run, seed)

    found = _searched(lab, column, lab.folder(run, seed), load)
    lab.credit(run, seed)
    return _cell(found) | {"run": run, "seeds": [seed]} | lab.take_origin()


def _searched(lab, column, folder, load):
    def compute():
        model = load()
        return [
            search(lab, model, column, start) for start in range(lab.budget["searches"]["runs"])
        ]

    name = f"search-{column['problem']}-{fingerprint(lab.plan.searching(column))}.json"
    return lab.kept(folder / name, compute)


def _cell(found):
    simple = np.minimum.accumulate([one["regrets"] for one in found], 1)
    means = simple.mean(1)
    cell = {"value": round(means.mean(), 4), "error": round(stats.sem(means), 4)}
    for kind, regrets in (("simple", simple), ("cumulative", simple.cumsum(1))):
        cell[kind] = np.round(Band.of(regrets), 4).tolist()
    if "repeats" in found[0]:
        cell["repeats"] = round(np.mean([one["repeats"] for one in found]), 3)
    return cell | {"blocks": blocks(means), "searches": len(means)}


def search(lab, model, column, seed):
    """The regret of each evaluation. The starts are random, and with no model so is the rest."""
    rng, how, problem = np.random.default_rng(seed), lab.plan.searching(column), column["problem"]
    count, scaled = STARTS + how["steps"], SCALINGS.get(problem, _standardised)

    def choose(x, costs, candidates):
        if model is None or len(x) < STARTS:
            return rng.integers(len(candidates))
        costs = scaled(torch.tensor(costs))
        return int(log_expected_improvement(model, np.array(x), costs, candidates).argmax())

    if problem in FUNCTIONS:
        (function, reach), x, costs = FUNCTIONS[problem], [], []
        inputs = lab.source(column["train"]).dim
        for _ in range(count):
            candidates = rng.random((how["candidates"], inputs))
            x.append(candidates[choose(x, costs, candidates)])
            costs.append(function(reach * (2 * x[-1] - 1)))
        return {"regrets": costs, "repeats": share_of_repeats(np.array(x))}

    x, costs = POOLS[problem](lab, column, seed)
    untried, tried = np.unique(x, axis=0, return_index=True)[1].tolist(), []
    x = x[:, rng.permutation(x.shape[1])]
    while untried and len(tried) < count:
        tried.append(untried.pop(choose(x[tried], costs[tried], x[untried])))
    found = np.pad(costs[tried], (0, count - len(tried)), "minimum")
    regrets = (costs < found[:, None]).mean(1) if how.get("ranked") else found - costs.min()
    return {"regrets": regrets.tolist()}


@torch.no_grad()
def log_expected_improvement(model, x, costs, candidates):
    """log E(least cost − y)₊ for a Gaussian y with the model's moments (Jones et al., 1998).

    Inputs run from 0 to 1, and the model sees them on the paper's [−2, 2].
    """
    posterior = model.condition(
        centred(x)[None], costs[None, :, None], samples=LATENT_DRAWS, generator=seeded(0)
    )
    p = posterior.predict(centred(candidates)[None])
    gaussian = Mixture(p.mean[..., None], p.std[..., None])
    return gaussian.log_shortfall(model.cast(costs.min())).flatten()


def share_of_repeats(x):
    """Of the points after the starts."""
    near = cdist(x, x, "chebyshev") < NEAR
    return float(np.tril(near, -1).any(1)[STARTS:].mean())


def _standardised(costs):
    return (costs - costs.mean()) / costs.std().clamp(min=1e-12)


#: Where the training tasks are of the problem's own kind, its costs are shown as theirs were.
SCALINGS = {"gp": lambda costs: costs, "tuning": lambda costs: tamed(costs, costs)}


def _gp_sample(lab, column, seed):
    task = GP(counts="anp-test", batch_size=1)(seeded(seed))
    x, y = (
        torch.cat(pair, 1)[0].double().numpy() for pair in ((task.xc, task.xt), (task.yc, task.yt))
    )
    return (x + 2) / 4, y[:, 0]


def _tuning_table(lab, column, seed):
    """A data set that no model trained on: one held out, or one of a test file."""
    source = lab.source(column["train"], test=True)
    sets = [list(sets.values())[-source.hold_out :] for sets in read_tuning(source.path).values()]
    sets = [
        runs
        for space in sets
        for runs in space
        if runs.x.shape[1] in source.dims and np.ptp(runs.y)
    ]
    x, y = sets[seed % len(sets)]
    return x, (y.max() - y) / np.ptp(y)


def _cnn_grid(lab, column, seed):
    """A three-layer CNN's errors on CIFAR-10, over learning rate, weight decay and batch size."""
    size = lab.budget["searches"]
    grid = np.array(list(itertools.product(np.linspace(0, 1, size["cnn_grid"]), repeat=3)))

    def compute():
        parts = [_cifar(lab, split, size["cnn_images"]) for split in ("train", "test")]
        return [
            _cnn_error(
                *parts,
                10 ** (4 * a - 5),
                10 ** (3 * b - 4),
                round(128 + 128 * c),
                size["cnn_epochs"],
            )
            for a, b, c in grid
        ]

    errors = np.array(lab.kept(lab.home / f"cnn-{fingerprint(size)}.json", compute))
    return grid, errors


def _cifar(lab, split, count):
    path = lab.data / (
        "cifar-10-batches-py" if lab.plan.original else f"images/cifar10_{split}.npz"
    )
    if not path.exists():
        raise NotRun(f"{path} is missing")
    images, labels = (
        torch.tensor(part[:count], device=lab.device) for part in read_images(path, split)
    )
    return images.movedim(-1, 1) / 255 - 0.5, labels.long()


def _cnn_error(train, test, rate, decay, batch_size, epochs):
    torch.manual_seed(0)
    blocks = [
        (nn.Conv2d(a, b, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
        for a, b in [(3, 16), (16, 32), (32, 64)]
    ]
    network = nn.Sequential(*itertools.chain(*blocks), nn.Flatten(), nn.Linear(1024, 10)).to(
        train[0].device
    )
    optimizer = torch.optim.Adam(network.parameters(), rate, weight_decay=decay)
    for _ in range(epochs):
        for batch in torch.randperm(len(train[0])).split(batch_size):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(train[0][batch]), train[1][batch]).backward()
            optimizer.step()
    with torch.no_grad():
        guesses = torch.cat([network(images).argmax(1) for images in test[0].split(1000)])
    return float((guesses != test[1]).float().mean())


POOLS = {"gp": _gp_sample, "tuning": _tuning_table, "cnn": _cnn_grid}

"""The DANP paper's Bayesian optimisation, with trained neural processes as the surrogates."""

import itertools
import math
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import torch
from comparisons import blocks
from lab import NotRun
from plan import UNGUIDED, fingerprint, run_of
from scipy import stats
from torch import nn

import anydim
from anydim.core.random import seeded
from anydim.report.curves import Band, curve_figure
from anydim.tasks import GP
from anydim.tasks.image_files import read_images
from anydim.tasks.tuning import read_tuning

STARTS = 5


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
            simple = _regrets(lab, run, column)
            lab.credit(run, 0)
            cells[row, title] = _cell(simple) | {"run": run, "commit": lab.take_commits()}
            if (UNGUIDED, title) not in cells:
                simple = _regrets(lab, run, column, guided=False)
                cells[UNGUIDED, title] = _cell(simple) | {"commit": lab.take_commits()}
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


def _regrets(lab, run, column, guided=True):
    """The least regret so far, as (searches, evaluations)."""

    def compute():
        lab.require(run)
        model, seeds = lab.model(run), range(lab.budget["searches"]["runs"])
        return [_search(lab, model, column, seed, guided) for seed in seeds]

    name = f"search-{column['problem']}-{fingerprint(lab.plan.searching(column))}.json"
    folder = lab.folder(run, 0) if guided else lab.home
    return np.minimum.accumulate(lab.kept(folder / name, compute), 1)


def _cell(simple):
    means = simple.mean(1)
    cell = {"value": round(means.mean(), 4), "error": round(stats.sem(means), 4)}
    for kind, regrets in (("simple", simple), ("cumulative", simple.cumsum(1))):
        cell[kind] = np.round(Band.of(regrets), 4).tolist()
    return cell | {"blocks": blocks(means), "searches": len(means)}


def _search(lab, model, column, seed, guided):
    """The regret of each evaluation. Unguided, the starting design goes on to the end."""
    rng, count = np.random.default_rng(seed), STARTS + lab.budget["searches"]["steps"]
    optimizer_of = partial(
        anydim.Optimizer, seed=seed, model=model, initial=STARTS if guided else count
    )
    if column["problem"] in FUNCTIONS:
        function, reach = FUNCTIONS[column["problem"]]
        space = {
            str(j): anydim.Real(-reach, reach) for j in range(lab.sizes(column["train"])["x_dim"])
        }
        optimizer, possible = optimizer_of(space), count

        def regret(point):
            return function(np.array(list(point.values())))

    else:
        x, costs = POOLS[column["problem"]](lab, column, seed)
        pool = pd.DataFrame(x[:, rng.permutation(x.shape[1])]).rename(columns=str)
        space = {name: anydim.Real(0, 1) for name in pool}
        pool = pool.assign(regret=costs).drop_duplicates(list(space))
        optimizer, possible = optimizer_of(space, candidates=pool), min(count, len(pool))

        def regret(point):
            return point["regret"]

    for _ in range(possible):
        [point] = optimizer.ask()
        optimizer.tell(point, regret(point))
    regrets = np.pad(optimizer.values, (0, count - possible), "minimum")
    if lab.plan.searching(column).get("ranked"):
        regrets = (costs < regrets[:, None]).mean(1)
    return regrets.tolist()


def _gp_sample(lab, column, seed):
    task = GP(counts="anp-test", batch_size=1)(seeded(seed))
    x, y = (
        torch.cat(pair, 1)[0].double().numpy() for pair in ((task.xc, task.xt), (task.yc, task.yt))
    )
    return (x + 2) / 4, y[:, 0] - y.min()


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
    return grid, errors - errors.min()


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

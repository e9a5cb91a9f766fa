"""The default model on many groups and on large tables, beside scikit-learn, on one core.

For tables of 768 rows, use tables.py --sizes 768 --seeds 0 --peers sklearn-gp.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from peers import gaussian_scores, one_core, sklearn_gp
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor

import anydim


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def many_groups(count=1000, rows=20, queries=5):
    rng = np.random.default_rng(0)
    x = rng.random((count, rows + queries, 2))
    y = np.sin(x @ rng.normal(size=(count, 2, 1)) * 3)[..., 0] + 0.1 * rng.normal(size=x.shape[:2])
    groups = np.broadcast_to(np.arange(count)[:, None], y.shape)
    seen, asked = (
        [v[:, part].reshape(-1, *v.shape[2:]) for v in (x, y, groups)]
        for part in (np.s_[:rows], np.s_[rows:])
    )

    def ours():
        p = (
            anydim.Regressor(separate=True)
            .fit(*seen)
            .predict_distribution(asked[0], groups=asked[2])
        )
        return p, p.mean, p.std

    def loop():
        return np.hstack(
            [sklearn_gp(a[:rows], b[:rows], a[rows:]) for a, b in zip(x, y, strict=True)]
        )

    ((p, *_), mine), (moments, theirs) = timed(ours), timed(loop)
    print(
        f"{count} groups of {rows} rows: {mine:.1f} s, CRPS {p.crps(asked[1]).mean():.4f}; "
        f"a loop of GPs {theirs:.1f} s ({theirs / mine:.1f}×), "
        f"CRPS {gaussian_scores(*moments, asked[1])['crps']:.4f}"
    )


def large_tables(sizes=(2_000, 20_000, 200_000), queries=2_000):
    """Friedman's first function, in which five of ten inputs matter. Errors are to the truth."""
    Xq, truth = make_friedman1(queries, random_state=1)
    for size in sizes:
        X, y = make_friedman1(size, noise=1, random_state=0)
        for model in (anydim.Regressor(), HistGradientBoostingRegressor(random_state=0)):
            mean, seconds = timed(lambda m=model, X=X, y=y: m.fit(X, y).predict(Xq))
            rmse = np.sqrt(np.mean((mean - truth) ** 2))
            print(
                f"{size} rows, {type(model).__name__}: {seconds:.1f} s, RMSE {rmse:.3f}", flush=True
            )
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


def further_queries():
    X, y = make_friedman1(10_200, 50, noise=1, random_state=0)
    fitted, fit = timed(lambda: anydim.Regressor().fit(X[200:], y[200:]))
    _, queries = timed(lambda: fitted.predict(X[:200], return_std=True))
    print(f"10,000 × 50: fit {fit:.1f} s, 200 queries {queries:.2f} s ({queries / fit:.3f} of it)")


def two_jobs(count=1000, rows=20):
    """By the clock, so both cores must be idle."""
    rng = np.random.default_rng(0)
    x, groups = rng.random((count * rows, 2)), np.arange(count * rows) % count
    y, seconds = np.sin(3 * x.sum(1) + groups) + 0.1 * rng.normal(size=len(x)), {1: [], 2: []}
    for jobs in (1, 2) * 3:
        start = time.perf_counter()
        fitted = anydim.Regressor(separate=True, n_jobs=jobs).fit(x, y, groups)
        fitted.predict(x[: 5 * count], groups=groups[: 5 * count], return_std=True)
        seconds[jobs].append(time.perf_counter() - start)
    one, two = (min(each) for each in seconds.values())
    print(f"{count} groups: one job {one:.2f} s, two jobs {two:.2f} s ({two / one:.2f} of it)")


def command_line():
    with tempfile.TemporaryDirectory() as folder:
        X, y = make_friedman1(80, noise=1, random_state=0)
        table = pd.DataFrame(X).add_prefix("x").assign(y=np.where(np.arange(80) < 70, y, np.nan))
        table.to_csv(path := f"{folder}/table.csv", index=False)
        commands = [["-c", "import torch, pandas"], ["-m", "anydim", "predict", path, "-t", "y"]]
        seconds = np.empty((7, 2))
        for cell in np.ndindex(seconds.shape):
            start = time.perf_counter()
            subprocess.run([sys.executable, *commands[cell[1]]], check=True, capture_output=True)
            seconds[cell] = time.perf_counter() - start
    imports, ours = seconds.min(0)
    print(f"predict on 80 rows: {ours:.2f} s, {ours / imports:.2f}× importing torch and pandas")


def main():
    parts = {
        "large": large_tables,
        "groups": many_groups,
        "queries": further_queries,
        "jobs": two_jobs,
        "command": command_line,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    only = parser.parse_args().only
    one_core()
    anydim.Regressor().fit([[0], [1]], [0, 1])  # loads the weights
    for name in only:
        parts[name]()


if __name__ == "__main__":
    main()

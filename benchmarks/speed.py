"""The default model on many groups and on large tables, beside scikit-learn, on one core.

For tables of 768 rows, use tables.py --sizes 768 --seeds 0 --peers sklearn-gp.
"""

import argparse
import resource
import time

import numpy as np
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


def large_tables(sizes=(5_000, 50_000), queries=2_000):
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["groups", "large"])
    only = parser.parse_args().only
    one_core()
    anydim.Regressor().fit([[0], [1]], [0, 1])  # loads the weights
    if only != "large":
        many_groups()
    if only != "groups":
        large_tables()


if __name__ == "__main__":
    main()

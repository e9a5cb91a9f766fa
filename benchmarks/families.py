"""Family training against a Gaussian fitted across the groups, on real curves.

A quarter of the groups are held out, and four random points of each predict the rest, from the
time column alone. CRPS is in units of the target's deviation.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from peers import gaussian_scores, one_core

import anydim

# The group, time and target columns, and the CRPS of a small TNP trained on the family, as
# measured on one split when this benchmark was designed.
FAMILIES = {
    "berkeley_growth": ("child", "age", "height_cm", 0.033),
    "gapminder": ("country", "year", "lifeExp", 0.066),
    "chickweight": ("Chick", "Time", "weight", 0.065),
    "canadian_weather": ("station", "day", "temperature_c", 0.082),
}
SHOWN, REPEATS = 4, 10


def long_form(curves, times):
    rows = {
        "group": np.repeat(np.arange(len(curves)), len(times)),
        "time": np.tile(times, len(curves)),
    }
    return pd.DataFrame(rows | {"y": curves.ravel()})


def gaussian(training, curves, shown):
    mean, covariance = training.mean(0), np.cov(training.T)
    covariance += 0.01 * covariance.diagonal().mean() * np.eye(len(mean))
    means, stds = [], []
    for curve, seen in zip(curves, shown, strict=True):
        cross = covariance[~seen][:, seen]
        gain = np.linalg.solve(covariance[seen][:, seen], cross.T).T
        means.append(mean[~seen] + gain @ (curve - mean)[seen])
        stds.append(np.sqrt(covariance.diagonal()[~seen] - (gain * cross).sum(1)))
    return gaussian_scores(np.concatenate(means), np.concatenate(stds), curves[~shown])


def trained(training, curves, shown, times, **options):
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        anydim.train_family(
            long_form(training, times), group="group", target="y", out=folder, **options
        )
        seconds, rows = time.process_time() - start, long_form(curves, times)
        seen, asked = rows[shown.ravel()], rows[~shown.ravel()]
        fitted = anydim.Regressor(folder).fit(seen[["time"]], seen.y, seen.group)
    p = fitted.predict_distribution(asked[["time"]], groups=asked.group)
    lower, upper = p.interval(0.9)
    return {
        "crps": p.crps(asked.y).mean(),
        "coverage": asked.y.between(lower, upper).mean(),
        "seconds": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds curves/")
    parser.add_argument("--families", nargs="+", default=list(FAMILIES), choices=list(FAMILIES))
    parser.add_argument("--splits", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--arch", help="train this from scratch, not danp-gp further")
    args = parser.parse_args()
    one_core()

    rows = []
    for split in args.splits:
        for name in args.families:
            group, clock, target, tnp = FAMILIES[name]
            wide = (
                pd.read_csv(args.data / "curves" / f"{name}.csv")
                .pivot(index=group, columns=clock, values=target)
                .dropna()
            )
            rng, times = np.random.default_rng(split), wide.columns.to_numpy()
            held_out, training = np.split(
                rng.permutation(wide.to_numpy() / wide.to_numpy().std()), [len(wide) // 4]
            )
            curves = np.repeat(held_out, REPEATS, 0)
            shown = rng.random(curves.shape).argsort(1) < SHOWN
            reference = {
                f"gaussian {key}": value for key, value in gaussian(training, curves, shown).items()
            }
            rows.append(
                {
                    "family": name,
                    **trained(training, curves, shown, times, arch=args.arch),
                    **reference,
                    "tnp crps": tnp,
                }
            )
            print(split, pd.Series(rows[-1]).to_json(double_precision=4), flush=True)
    table = pd.DataFrame(rows).groupby("family").mean()
    table["ratio to the better"] = table.crps / table[["gaussian crps", "tnp crps"]].min(axis=1)
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()

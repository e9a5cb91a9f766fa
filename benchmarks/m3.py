"""`anydim.forecast` on 100 each of M3's yearly, quarterly and monthly series, beside AutoETS.

The score is each series' pinball loss over the nine deciles, as a ratio to AutoETS's, and then the
geometric mean over series. The peer needs `pip install statsforecast`.
"""

import gzip
import json
import time

import joblib
import numpy as np
import pandas as pd
from harness import parser_for
from peers import one_core

import anydim

PERIODS = {"yearly": ("YS", 1), "quarterly": ("QS", 4), "monthly": ("MS", 12)}
DECILES = np.arange(1, 10) / 10


def auto_ets(pasts, season, horizon):
    """(deciles, series, steps), and the seconds taken."""
    from statsforecast.models import AutoETS

    levels = [80, 60, 40, 20]
    keys = [*(f"lo-{n}" for n in levels), "mean", *(f"hi-{n}" for n in levels[::-1])]
    start = time.process_time()
    runs = [AutoETS(season).forecast(np.array(y, float), horizon, level=levels) for y in pasts]
    return np.array([[run[key] for run in runs] for key in keys]), time.process_time() - start


def ours(pasts, step, horizon, model):
    frame = pd.concat(
        pd.DataFrame({"id": n, "t": pd.date_range("1980", periods=len(y), freq=step), "y": y})
        for n, y in enumerate(pasts)
    )
    start = time.process_time()
    result = anydim.forecast(frame, "t", "y", horizon, "id", quantiles=DECILES, model=model)
    quantiles = result.filter(like="y_q").to_numpy().T.reshape(len(DECILES), len(pasts), horizon)
    return quantiles, time.process_time() - start


def pinball(quantiles, y):
    error = y - quantiles
    return (error * (DECILES[:, None, None] - (error < 0))).mean((0, 2))


def main():
    parser = parser_for(__doc__, "series")
    parser.set_defaults(model="series")
    parser.add_argument("--seed", type=int, default=0, help="chooses the series")
    args = parser.parse_args()
    one_core()
    every = json.loads(gzip.decompress((args.data / "series" / "m3.json.gz").read_bytes()))
    peer = auto_ets if args.fresh else joblib.Memory(args.cache, verbose=0).cache(auto_ets)
    results = []
    for period, (step, season) in PERIODS.items():
        series = [each for each in every if each["period"] == period]
        chosen = np.random.default_rng(args.seed).permutation(series)[:100]
        pasts, y = [each["past"] for each in chosen], np.array([each["future"] for each in chosen])
        mine, seconds = ours(pasts, step, y.shape[1], args.model)
        theirs, their_seconds = peer(pasts, season, y.shape[1])
        covered, by_peer = (((q[0] <= y) & (y <= q[-1])).mean(1) for q in (mine, theirs))
        scores = {
            "ratio": np.log(pinball(mine, y) / pinball(theirs, y)),
            "coverage": covered,
            "under 0.3": covered < 0.3,
            "ETS coverage": by_peer,
            "ms": 10 * seconds,
            "ETS ms": 10 * their_seconds,
        }
        results.append(pd.DataFrame(scores).mean().rename(period))
    table = pd.DataFrame(results)
    table.loc["all"] = table.mean()
    print(table.assign(ratio=np.exp(table.ratio)).round(3).to_string())


if __name__ == "__main__":
    main()

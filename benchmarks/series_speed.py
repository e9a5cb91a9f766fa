"""The time that `anydim.forecast` takes, beside Chronos-2's, and how it grows with the history.

The series are made up, since neither method's time depends much on the values. anydim's time
includes reading the frame and writing the result. Chronos-2 gets arrays, in its default batches.
"""

import argparse
import time

import joblib
import numpy as np
import pandas as pd
from harness import CACHE
from peers import one_core
from series import DECILES, chronos

import anydim

#: The step, its shortest season, the horizon and the length.
KINDS = {"monthly": ("MS", 12, 12, 84), "daily": ("D", 7, 28, 365), "hourly": ("h", 24, 48, 2400)}
PANELS = [(1, "monthly"), (1, "daily"), (1, "hourly"), (1000, "monthly"), (1000, "daily")]


def made_up(count, season, length):
    rng = np.random.default_rng(0)
    cycle = np.sin(2 * np.pi * np.arange(length) / season)
    noise = rng.normal(size=(2, count, length))
    return 1000 + 30 * cycle + 10 * noise[0] + noise[1].cumsum(1)


def ours(values, step, horizon):
    count, length = values.shape
    times = np.tile(pd.date_range("2000", periods=length, freq=step), count)
    frame = pd.DataFrame({"id": np.arange(count).repeat(length), "t": times, "y": values.ravel()})
    start = time.process_time()
    anydim.forecast(frame, "t", "y", horizon, "id", quantiles=DECILES)
    return time.process_time() - start


def theirs(values, horizon, repeats):
    return np.median([chronos(list(values), horizon)[1] for _ in range(repeats)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", default=CACHE, help="where the peer's times are kept")
    parser.add_argument("--fresh", action="store_true", help="time the peer again")
    args = parser.parse_args()
    one_core()
    peer = theirs if args.fresh else joblib.Memory(args.cache, verbose=0).cache(theirs)
    for count, kind in PANELS:
        step, season, horizon, length = KINDS[kind]
        values, repeats = made_up(count, season, length), 9 if count == 1 else 1
        mine = np.median([ours(values, step, horizon) for _ in range(repeats)])
        other = peer(values, horizon, repeats)
        print(f"{count:5} {kind:8} {mine:7.3f} s, Chronos-2 {other:7.3f} s: {mine / other:.2f}")
    for length in (1000, 10_000, 100_000):
        print(f"{length:7} hours {ours(made_up(1, 24, length), 'h', 48):7.3f} s")


if __name__ == "__main__":
    main()

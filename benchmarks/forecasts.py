"""Forecasts of mean arterial pressure for held-out ICU patients, against two simple rules.

Each stay is cut at a random reading, and the next twelve are predicted from those before. A rule's
deviation is fitted on the training patients, for each number of readings ahead.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scoringrules
from peers import one_core

import anydim

FILES = {"mimic": "mimic3_demo_vitals.csv.gz", "physionet": "physionet2012_vitals.csv.gz"}
INPUTS, AHEAD, FEWEST = ["minutes", "heart_rate"], 12, 6


def read(path):
    """The arterial pressure or else the cuff's, without readings that no living patient has."""
    frame = pd.read_csv(path)
    frame = frame.assign(
        stay=frame.get("stay", frame.patient), map=frame["map"].fillna(frame.nibp_map)
    )
    return frame[frame["map"].between(20, 200)].sort_values(["stay", "minutes"])


def cut(frame, cuts, rng):
    """The past and future of `cuts` cases from each stay, with the rules' forecasts."""
    pasts, futures = [], []
    for stay, rows in frame.groupby("stay"):
        for now in rng.permutation(np.arange(FEWEST, min(len(rows), 120)))[:cuts]:
            past, future = rows[:now].assign(case=f"{stay}/{now}"), rows[now : now + AHEAD]
            rules = {"last value": past["map"].iloc[-1], "running mean": past["map"].mean()}
            pasts.append(past)
            futures.append(future.assign(case=f"{stay}/{now}", ahead=range(len(future)), **rules))
    return pd.concat(pasts, ignore_index=True), pd.concat(futures, ignore_index=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds icu/")
    parser.add_argument("--sets", nargs="+", default=list(FILES), choices=list(FILES))
    args = parser.parse_args()
    one_core()
    for name in args.sets:
        frame, rng = read(args.data / "icu" / FILES[name]), np.random.default_rng(0)
        patients = rng.permutation(frame.patient.unique())
        held_out = frame.patient.isin(patients[: len(patients) // 4])
        cuts = max(1, 2000 // len(patients))
        training, (past, future) = frame[~held_out], cut(frame[held_out], cuts, rng)
        with tempfile.TemporaryDirectory() as folder:
            roles = {"group": "stay", "split_by": "patient", "forecast": "minutes"}
            anydim.train_family(training, target="map", features=INPUTS, out=folder, **roles)
            fitted = anydim.Regressor(folder).fit(past[INPUTS], past["map"], past.case)
        p = fitted.predict_distribution(future[["minutes"]], groups=future.case)
        scores, examples = {"anydim": p.crps(future["map"])}, cut(training, cuts, rng)[1]
        for rule in ("last value", "running mean"):
            std = ((examples["map"] - examples[rule]) ** 2).groupby(examples.ahead).mean() ** 0.5
            columns = future["map"], future[rule], future.ahead.map(std)
            scores[rule] = scoringrules.crps_normal(*(column.to_numpy() for column in columns))
        by_patient = pd.DataFrame(scores).groupby(future.patient).mean()
        coverage = future["map"].between(*p.interval(0.9)).mean()
        print(f"{name}: {len(by_patient)} patients; 90% intervals cover {coverage:.2f}")
        for method, crps in by_patient.items():
            excess = crps - by_patient.anydim
            print(
                f"  {method:13} CRPS {crps.mean():.2f} mmHg, "
                f"{excess.mean():+.2f} ± {excess.sem():.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()

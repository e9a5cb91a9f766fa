"""`anydim.forecast` on real hourly to monthly series, beside Chronos-2.

A set's first four series are each cut at two origins, or its only series at eight, spread over the
last two fifths. The score is the pinball loss over nine deciles, scaled by the history's seasonal
naive error and averaged within a set, as a ratio to Chronos-2's. With `--informed`, both methods
also get the inputs, the country's holidays and the rest of the panel up to the same time.
The peer needs `pip install chronos-forecasting`.
"""

import json
import time
from dataclasses import dataclass
from functools import cache

import holidays
import joblib
import numpy as np
import pandas as pd
from harness import parser_for
from peers import one_core

import anydim
from anydim.core.notices import silenced

DECILES = np.arange(1, 10) / 10
LONGEST, PATHS = 2400, 400
KINDS = {"h": "hourly", "D": "daily", "7": "weekly", "W": "weekly", "M": "monthly"}


@dataclass(frozen=True)
class Case:
    """Each frame is a series on its even grid of times, whose last `horizon` rows are held out."""

    frames: dict
    scored: list
    horizon: int
    country: str | None


def read_set(folder, name, about):
    """Each series as a frame of y and its inputs, with a blank row for each missing step."""
    frame = pd.read_csv(folder / f"{name}.csv.gz", parse_dates=[about["time"]])
    frame = frame.rename(columns={about["time"]: "t", about["target"]: "y"}).set_index("t")
    groups = frame.groupby(about["group"], sort=False) if about["group"] else [(name, frame)]
    return {
        str(key): rows[["y", *about["known_ahead"]]].asfreq(about["freq"]) for key, rows in groups
    }


def cases_of(series, about, informed, more=1):
    """`more` multiplies the series of a panel, or else the origins, for a steadier figure."""
    horizon, first = about["horizon"], list(series)[: 4 * more]
    cuts = {}
    for key in first:
        steps = len(series[key])
        origins = np.linspace(0.6 * steps, steps - horizon, max(2, 8 * more // len(first)))
        for origin in origins.astype(int):
            cuts.setdefault(series[key].index[origin + horizon - 1], []).append(key)
    for end, keys in cuts.items():
        cut = {key: rows[:end].tail(LONGEST + horizon) for key, rows in series.items()}
        if informed:
            alive = [
                key for key in cut if len(cut[key]) > 2 * horizon and cut[key].index[-1] == end
            ]
            panel = {key: with_inputs_filled(cut[key]) for key in dict.fromkeys([*keys, *alive])}
            yield Case(panel, keys, horizon, about["country"])
        else:
            yield from (Case({key: cut[key][["y"]]}, [key], horizon, None) for key in keys)


def with_inputs_filled(rows):
    return rows.ffill().bfill().assign(y=rows.y)


@cache
def chronos_pipeline():
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained("amazon/chronos-2")


def chronos(tasks, horizon, cross_learning=False):
    """(series, deciles, steps), and the seconds taken."""
    pipeline, start = chronos_pipeline(), time.process_time()
    quantiles = pipeline.predict_quantiles(tasks, horizon, cross_learning=cross_learning)[0]
    return np.array([each[0].numpy().T for each in quantiles]), time.process_time() - start


def chronos_task(rows, case):
    columns = {
        name: values.to_numpy(float if values.dtype.kind in "biuf" else str)
        for name, values in rows.items()
    }
    if case.country:
        columns["public holiday"] = holidays_in_each_step(rows.index, case.country)
    task = {"target": columns.pop("y")[: -case.horizon]}
    if columns:
        task["past_covariates"] = {name: x[: -case.horizon] for name, x in columns.items()}
        task["future_covariates"] = {name: x[-case.horizon :] for name, x in columns.items()}
    return task


def holidays_in_each_step(times, country):
    years = range(times[0].year, times[-1].year + 2)
    days = pd.DatetimeIndex(sorted(holidays.country_holidays(country, years=years)))
    if times[1] - times[0] <= pd.Timedelta(days=1):
        return times.normalize().isin(days).astype(float)
    return np.diff(days.searchsorted(times.union([times[-1] + times.freq]))).astype(float)


def ours(case, model, samples=0):
    """The forecast's rows for each scored series, and the seconds taken."""
    blanked = {
        key: rows.assign(y=rows.y.mask(rows.index >= rows.index[-case.horizon]))
        for key, rows in case.frames.items()
    }
    frame = pd.concat(blanked, names=["id"]).reset_index()
    # A forecast starts after the last value, which a gap may put before the origin.
    steps = max(len(rows[rows.y.last_valid_index() :]) - 1 for rows in blanked.values())
    asked = {"quantiles": DECILES, "samples": samples, "holidays": case.country, "model": model}
    start = time.process_time()
    with silenced():
        result = anydim.forecast(frame, "t", "y", steps, "id", **asked)
    seconds = time.process_time() - start
    result = result.set_index(["id", "t"])
    held_out = {key: case.frames[key].index[-case.horizon :] for key in case.scored}
    return [result.loc[key].loc[times] for key, times in held_out.items()], seconds


def scores(case, season, model, peer):
    paths = ours(case, model, PATHS)[0]
    mine, seconds = ours(case, model)
    tasks = [chronos_task(rows, case) for rows in case.frames.values()]
    theirs, their_seconds = peer(tasks, case.horizon, len(tasks) > 1)
    for key, rows, drawn, other in zip(case.scored, mine, paths, theirs, strict=False):
        past, y = np.split(case.frames[key].y.to_numpy(float), [-case.horizon])
        seen, lag = ~np.isnan(y), season if len(past) > season else 1
        naive = np.nanmean(np.abs(past[lag:] - past[:-lag]))
        if not seen.any() or not naive > 0:
            continue
        own, other, y = rows.filter(like="y_q").to_numpy().T[:, seen], other[:, seen], y[seen]
        low, high = np.quantile(drawn.filter(like="y_sample")[seen].sum(), [0.1, 0.9])
        yield {
            "loss": pinball(own, y) / naive,
            "peer's loss": pinball(other, y) / naive,
            "coverage": np.mean((own[0] <= y) & (y <= own[-1])),
            "peer's coverage": np.mean((other[0] <= y) & (y <= other[-1])),
            "totals": float(low <= y.sum() <= high),
            "ms": 1000 * seconds,
            "peer's ms": 1000 * their_seconds,
        }


def pinball(quantiles, y):
    error = y - quantiles
    return (error * (DECILES[:, None] - (error < 0))).mean()


def main():
    parser = parser_for(__doc__, "series")
    parser.set_defaults(model="series")
    parser.add_argument("--informed", action="store_true", help="with inputs, panels and holidays")
    parser.add_argument("--more", type=int, default=1, help="this many times as many forecasts")
    parser.add_argument("--sets", nargs="+", help="only these")
    args = parser.parse_args()
    one_core()
    folder = args.data / "series" / "real"
    sets = json.loads((folder / "datasets.json").read_text())
    peer = chronos if args.fresh else joblib.Memory(args.cache, verbose=0).cache(chronos)
    results = {}
    for name in args.sets or list(sets)[:: 4 if args.quick else 1]:
        about = sets[name]
        cases = cases_of(read_set(folder, name, about), about, args.informed, args.more)
        runs = [run for case in cases for run in scores(case, about["season"], args.model, peer)]
        results[KINDS[about["freq"][0]], name] = pd.DataFrame(runs).mean()
    table = pd.DataFrame(results).T
    table.insert(0, "ratio", np.log(table.pop("loss") / table.pop("peer's loss")))
    summary = table.groupby(level=0, sort=False).mean()
    summary.loc["all"] = table.mean()
    for part in (table, summary):
        print(part.assign(ratio=np.exp(part.ratio)).round(3).to_string(), end="\n\n")
    if args.json:
        table.assign(ratio=np.exp(table.ratio)).droplevel(0).to_json(args.json, orient="index")


if __name__ == "__main__":
    main()

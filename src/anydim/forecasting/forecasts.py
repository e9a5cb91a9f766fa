"""Forecasts: a series becomes a table of its times and seasons, and the future its blank rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from anydim.core.errors import AnydimError
from anydim.core.limits import check_limit
from anydim.core.names import unknown
from anydim.core.notices import notify, silenced
from anydim.forecasting.calendar import Calendar, calendar_of, read_times
from anydim.tables.encoding.columns import as_frame, numbers
from anydim.tables.encoding.inputs import group_names
from anydim.tables.model import TableModel, TableOptions
from anydim.tables.prediction import Prediction

FEWEST_TIMES = 4
_DECILES = np.arange(1, 10) / 10


def forecast(
    frame: Any,
    time: str,
    target: str,
    horizon: int,
    group: str | None = None,
    interval: float = 0.9,
    *,
    future: Any = None,
    bounds: Any = None,
    model: str | Path = "tables",
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """The `horizon` steps after each series' last value: group, time, and TARGET_mean, _std,
    _lower and _upper.

    Another column is an input if its future is given: in `future`, or in rows of `frame` after the
    last value of the target.
    """
    frame = as_frame(frame)
    if future is not None:
        frame = pd.concat([frame, as_frame(future).drop(columns=target, errors="ignore")])
    options = TableOptions(model, bounds, separate=True, n_jobs=n_jobs)
    return (
        SeriesHistory.of(frame, time, target, group).forecast(horizon, options).to_frame(interval)
    )


def backtest(
    frame: Any,
    time: str,
    target: str,
    horizon: int,
    group: str | None = None,
    interval: float = 0.9,
    *,
    known: Sequence[str] = (),
    bounds: Any = None,
    model: str | Path = "tables",
) -> pd.DataFrame:
    """Scores on each series' last `horizon` steps, beside a seasonal naive forecast.

    `known` names the inputs whose future the forecast may see.
    """
    history = SeriesHistory.of(as_frame(frame), time, target, group, known)
    return history.backtest(horizon, TableOptions(model, bounds, separate=True), interval)


@dataclass(frozen=True)
class SeriesHistory:
    """`rows` has each row's series, count and y; `inputs` goes with it, row for row."""

    rows: pd.DataFrame
    inputs: pd.DataFrame
    calendar: Calendar
    #: The user's own column of times, target and any column of groups.
    times: pd.Series
    target: str
    groups: pd.Series | None

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        time: str,
        target: str,
        group: str | None,
        known: Sequence[str] | None = None,
    ) -> "SeriesHistory":
        roles = [time, target, *filter(None, [group])]
        for name in {*roles, *(known or ())} - set(frame.columns):
            raise unknown("column", name, frame.columns)
        if len({*roles, *(known or ())}) < len(roles) + len(known or ()):
            raise AnydimError("the time, the target, the group and any inputs must all differ")
        y, times = numbers(frame[target]), read_times(frame[time])
        if np.isnan(y).all():
            raise AnydimError(f"{target!r} has no value in any row, so there is no history")
        series = np.full(len(y), "") if group is None else group_names(frame[group], len(y)).values
        calendar = calendar_of(times[~np.isnan(y)], series[~np.isnan(y)])
        rows = pd.DataFrame({"series": series, "count": calendar.counts(times), "y": y})
        others = frame.drop(columns=roles).reset_index(drop=True)
        # A calendar of inputs may reach back into the history, where it fills what that lacks.
        when = [rows.series, rows["count"]]
        if (echoes := rows.y.isna() & rows.y.notna().groupby(when).transform("any")).any():
            others = others.fillna(others.groupby(when).transform("first"))
            rows, others = (part[~echoes].reset_index(drop=True) for part in (rows, others))
            frame = frame[~echoes.to_numpy()]
        _check_once_each(rows, frame[time], group)

        if not calendar.fits:
            notify(f"the times do not all keep one step; forecasting in steps of {calendar}")

        if known is None:
            ahead = rows["count"] > rows.series.map(_last(rows))
            known = [name for name in others if others[name][ahead].notna().any()]
            if unused := [name for name in others if name not in known]:
                notify(f"not used, since their future is not given: {', '.join(unused[:8])}")
        groups = None if group is None else frame[group]
        return cls(rows, others[list(known)], calendar, frame[time], target, groups)

    def forecast(self, horizon: int, options: TableOptions) -> "SeriesForecast":
        _check_horizon(horizon)
        self._check_lengths(FEWEST_TIMES, "a forecast")
        check_limit("rows to predict", horizon * len(last := _last(self.rows)))
        ahead = last.to_numpy()[:, None] + self.calendar.step * np.arange(1, horizon + 1)
        future = pd.DataFrame({"series": last.index.repeat(horizon), "count": ahead.ravel()})
        return SeriesForecast(self, future, self._predict(future, self._inputs_at(future), options))

    def backtest(self, horizon: int, options: TableOptions, level: float) -> pd.DataFrame:
        """The mean absolute error of the median, the deciles' pinball loss, and the coverage."""
        _check_horizon(horizon)
        rows, step = self.rows, self.calendar.step
        held = rows["count"] > rows.series.map(_last(rows)) - (horizon - 0.5) * step
        past, future = replace(self, rows=rows.assign(y=rows.y.mask(held))), rows[held].dropna()
        past._check_lengths(FEWEST_TIMES, f"before its last {horizon} steps, a backtest")
        levels = [*_DECILES, (1 - level) / 2, (1 + level) / 2]
        quantiles = {
            "anydim": past._predict(future, self.inputs.loc[future.index], options).quantile(
                levels
            ),
            "seasonal naive": past._seasonal_naive(future, np.array(levels)),
        }
        scores = {}
        for method, (*deciles, lower, upper) in quantiles.items():
            error = future.y.to_numpy() - np.array(deciles)
            scores[method] = {
                "MAE": np.abs(error[4]).mean(),
                "pinball": (error * (_DECILES[:, None] - (error < 0))).mean(),
                "coverage": future.y.between(lower, upper).mean(),
            }
        return pd.DataFrame(scores).T

    @property
    def seasons(self) -> list[float]:
        """Those that the step resolves, and that the longest series goes through twice."""
        counts, step = self.rows.dropna().groupby("series")["count"], self.calendar.step
        span = (counts.max() - counts.min()).max() + step
        return [period for period in self.calendar.seasons if 2 * step <= period <= span / 2]

    def _predict(
        self, future: pd.DataFrame, inputs: pd.DataFrame, options: TableOptions
    ) -> Prediction:
        grouped = self.groups is not None
        y = self.rows.y.rename(self.target).set_axis(self.times.index)
        X = self._features(self.rows, self.inputs).set_axis(self.times.index)
        model = TableModel(X, y, options, self.rows.series.values if grouped else None)
        groups = future.series.values if grouped else None
        with silenced():  # the future lies outside the labelled rows, of course
            return model.predict(self._features(future, inputs), groups)

    def _features(self, rows: pd.DataFrame, inputs: pd.DataFrame) -> pd.DataFrame:
        columns = {"(time)": rows["count"].to_numpy()}
        for period in self.seasons:
            angle = 2 * np.pi * self.calendar.clock(columns["(time)"]) / period
            columns[f"(sine {period:g})"] = np.sin(angle).round(8)
            columns[f"(cosine {period:g})"] = np.cos(angle).round(8)
        return pd.concat([pd.DataFrame(columns), inputs.reset_index(drop=True)], axis=1)

    def _inputs_at(self, future: pd.DataFrame) -> pd.DataFrame:
        if self.inputs.columns.empty:
            return pd.DataFrame(index=future.index)
        last, step = _last(self.rows), self.calendar.step
        given, wanted = (
            pd.MultiIndex.from_arrays(
                [rows.series, ((rows["count"] - rows.series.map(last)) / step).round(1)]
            )
            for rows in (self.rows, future)
        )
        inputs = self.inputs.set_axis(given)[~given.duplicated()].reindex(wanted)
        for row, column in np.argwhere(inputs.isna().to_numpy()):
            series = future.series[row]
            when = self.calendar.times(future["count"].to_numpy()[[row]], series)[0]
            raise AnydimError(
                f"the future of {inputs.columns[column]} is not given for {when}"
                f"{self._in(series)}; add it, shorten the horizon, or leave that input out"
            )
        return inputs

    def _seasonal_naive(self, future: pd.DataFrame, levels: np.ndarray) -> np.ndarray:
        """The last value in the same season, with the errors of a random walk over seasons."""
        step = self.calendar.step
        lag = round(self.seasons[0] / step) if self.seasons else 1
        mean, std = (pd.Series(np.nan, future.index) for _ in range(2))
        histories = self.rows.dropna().sort_values("count").groupby("series")
        for name, asked in future.groupby("series"):
            seen = histories.get_group(name)
            counts, y = seen["count"].to_numpy(), seen.y.to_numpy()
            own = lag if counts[-1] - counts[0] >= lag * step else 1
            seasons = np.ceil((asked["count"] - counts[-1]) / (own * step) - 1e-9)
            errors = y - np.interp(counts - own * step, counts, y, left=np.nan)
            mean[asked.index] = np.interp(asked["count"] - seasons * own * step, counts, y)
            std[asked.index] = np.sqrt(np.nanmean(errors**2) * seasons)
        return mean.to_numpy() + ndtri(levels)[:, None] * std.to_numpy()

    def _check_lengths(self, fewest: int, what: str) -> None:
        lengths = self.rows.groupby("series").y.count()
        for name, count in lengths[lengths < fewest].items():
            raise AnydimError(
                f"{what} needs {fewest} values of {self.target!r}, and there "
                f"{'is' if count == 1 else 'are'} {count}{self._in(name)}"
            )

    def _in(self, series: Any) -> str:
        return "" if self.groups is None else f" in {self.groups.name} {series!r}"


@dataclass(frozen=True)
class SeriesForecast:
    history: SeriesHistory
    future: pd.DataFrame
    prediction: Prediction

    @property
    def times(self) -> pd.Series:
        history = self.history
        times = pd.Series(
            history.calendar.times(self.future["count"].to_numpy(), self.future.series)
        )
        if isinstance(dtype := history.times.dtype, pd.PeriodDtype):
            times = times.dt.to_period(dtype.freq)
        return times.rename(history.times.name)

    def to_frame(self, interval: float) -> pd.DataFrame:
        history, groups = self.history, None
        if history.groups is not None:
            first = ~history.rows.series.duplicated().to_numpy()
            groups = history.groups[first].set_axis(history.rows.series[first])
            groups = groups.loc[self.future.series].reset_index(drop=True)
        return pd.concat([groups, self.times, self.prediction.to_frame(interval)], axis=1)


def _check_horizon(horizon: int) -> None:
    if not isinstance(horizon, Integral) or horizon < 1:
        raise AnydimError(f"the horizon is a number of steps, 1 or more, not {horizon!r}")


def _last(rows: pd.DataFrame) -> pd.Series:
    return rows.dropna().groupby("series", sort=False)["count"].max()


def _check_once_each(rows: pd.DataFrame, times: pd.Series, group: str | None) -> None:
    for row in np.flatnonzero(rows.duplicated(["series", "count"])):
        first = ((rows.series == rows.series[row]) & (rows["count"] == rows["count"][row])).argmax()
        cure = "keep one, or add them up" + ("" if group else ", or name the column of groups")
        raise AnydimError(
            f"rows {times.index[first]} and {times.index[row]} are both at {times.name!r} "
            f"{times.iloc[row]}; {cure}"
        )

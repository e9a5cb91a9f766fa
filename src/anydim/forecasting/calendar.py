"""The step between a series' times, the times that follow, and the seasons that the step allows."""

from abc import ABC, abstractmethod
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from anydim.core.errors import AnydimError
from anydim.files.dates import read_dates
from anydim.files.kinds import kind_of
from anydim.files.numerals import read_numbers
from anydim.files.series import local_times

_DAY, _YEAR = pd.Timedelta(days=1), 365.2425
_MONDAY = pd.Timestamp("1970-01-05")
_FEWEST_BUSINESS_DAYS = 8


class Calendar(ABC):
    """Times as counts of some unit. `step` and `seasons` are in that unit."""

    unit: str
    seasons: tuple[float, ...] = ()

    def __init__(self, times: pd.Series, series: np.ndarray) -> None:
        self.like = times
        self.series = pd.Series(series)
        gaps = pd.Series(self.counts(times)).sort_values().groupby(self.series).diff()
        self.gaps = gaps[gaps > 0].map(lambda gap: float(f"{gap:.7g}"))
        self.step = float(self.gaps.mode().min()) if len(self.gaps) else 1.0

    @property
    def fits(self) -> bool:
        """Whether most gaps are whole steps, and each longer series has a gap of one."""
        steps = self.gaps / self.step
        each = steps.groupby(self.series).agg(["min", "size"])
        uneven = ((steps - steps.round()).abs() > 0.05).mean() > 0.25
        return not (uneven or ((each["min"] > 1.5) & (each["size"] > 2)).any())

    def __str__(self) -> str:
        return f"{self.step:g} {self.unit}{'s' * (self.step != 1 and bool(self.unit))}".strip()

    @abstractmethod
    def counts(self, times: pd.Series) -> np.ndarray: ...

    @abstractmethod
    def times(self, counts: np.ndarray, series: Any = None) -> Any: ...

    def clock(self, counts: np.ndarray) -> np.ndarray:
        """The counts that the seasons follow."""
        return counts


class _Numbers(Calendar):
    unit = ""

    def __init__(self, times: pd.Series, series: np.ndarray) -> None:
        super().__init__(times, series)
        # Twelfths of a year, to three places, are 0.083 or 0.084 apart: the step is their mean.
        single = self.gaps[(self.gaps / self.step - 1).abs() < 0.05]
        self.step = float(f"{single.mean():.7g}") if len(single) else self.step

    def counts(self, times: pd.Series) -> np.ndarray:
        return times.to_numpy(float)

    def times(self, counts: np.ndarray, series: Any = None) -> Any:
        whole = types.is_integer_dtype(self.like)
        return (
            counts.round().astype(int)
            if whole
            else [float(f"{c:.16g}" if c % 1 == 0 else f"{c:.14g}") for c in counts]
        )


class _Months(Calendar):
    unit, seasons = "month", (12.0,)

    @property
    def fits(self) -> bool:
        return super().fits and bool(_on_its_day(self.like, self.series.to_numpy()).all())

    def counts(self, times: pd.Series) -> np.ndarray:
        return (12 * times.dt.year + times.dt.month - 1).to_numpy(float)

    def times(self, counts: np.ndarray, series: Any = None) -> Any:
        years, months = np.divmod(counts.astype(int), 12)
        first = pd.to_datetime({"year": years, "month": months + 1, "day": 1})
        regular = _on_its_day(self.like, self.series.to_numpy())
        like, keys = self.like[regular], self.series.to_numpy()[regular]
        days = like.dt.day
        usual = days.groupby(keys).max().mask(like.dt.is_month_end.groupby(keys).all(), 31)
        usual = usual.where(usual > 27, days.groupby(keys).min())
        day = usual.iloc[0] if series is None else usual.loc[np.resize(series, len(first))].values
        return _as_in(self.like, first + (np.minimum(first.dt.days_in_month, day) - 1) * _DAY)


class _Days(Calendar):
    unit, seasons = "day", (7.0, _YEAR)

    def counts(self, times: pd.Series) -> np.ndarray:
        return ((_wall(times).dt.normalize() - _MONDAY) / _DAY).to_numpy(float)

    def times(self, counts: np.ndarray, series: Any = None) -> Any:
        return _as_in(self.like, _MONDAY + pd.Series(counts.astype(int)) * _DAY)


class _BusinessDays(_Days):
    unit, seasons = "business day", (5.0, _YEAR * 5 / 7)

    def counts(self, times: pd.Series) -> np.ndarray:
        weeks, days = np.divmod(super().counts(times), 7)
        return 5 * weeks + np.where(days < 5, days, 4 + (days - 4) / 3)

    def times(self, counts: np.ndarray, series: Any = None) -> Any:
        weeks, days = np.divmod(counts, 5)
        return super().times(7 * weeks + days)


class _Seconds(Calendar):
    """Steps are in elapsed time, and seasons follow the local clock through daylight saving."""

    unit, seasons = "second", (86_400.0, 7 * 86_400.0)

    def __str__(self) -> str:
        return str(pd.Timedelta(seconds=self.step).to_pytimedelta())

    def counts(self, times: pd.Series) -> np.ndarray:
        return (times - self.like.min()).dt.total_seconds().to_numpy(float)

    def times(self, counts: np.ndarray, series: Any = None) -> Any:
        return (self.like.min() + pd.to_timedelta(counts, "s").round("us")).astype(self.like.dtype)

    def clock(self, counts: np.ndarray) -> np.ndarray:
        return (_wall(pd.Series(self.times(counts))) - _MONDAY).dt.total_seconds().to_numpy()


def read_times(values: pd.Series) -> pd.Series:
    """Numbers or timestamps, from those, periods, dates or text."""
    for row in values.index[values.isna()]:
        raise AnydimError(f"row {row} has no {values.name!r}; fill it in")
    if isinstance(values.dtype, pd.PeriodDtype):
        return values.dt.to_timestamp()
    if values.dtype.kind == "M":
        return (
            pd.Series(pd.DatetimeIndex(values.tolist()), values.index, name=values.name)
            if isinstance(values.dtype, pd.ArrowDtype)
            else values
        )
    if values.dtype.kind in "iuf":
        return _packed_dates(values)
    text = values.astype(str)
    if (kind := kind_of(text)) == "category":
        raise AnydimError(f"{values.name!r} must hold dates or numbers, not {text.iloc[0]!r}")
    if kind == "number":
        return _packed_dates(read_numbers(text, ".")[0].rename(values.name))
    return local_times(text, read_dates(text, None)[0], None).rename(values.name)


def calendar_of(times: pd.Series, series: np.ndarray) -> Calendar:
    """One calendar for all the `series`, by the commonest gap within them."""
    if times.dtype.kind != "M":
        return _Numbers(times, series)
    seconds = _Seconds(times, series)
    if (days := seconds.step / 86_400) < 0.9:
        return seconds
    if days > 27 and _keeps_its_day(times, series):
        return _Months(times, series)
    weekdays = times.dt.day_of_week.max() < 5 and times.nunique() >= _FEWEST_BUSINESS_DAYS
    return (_BusinessDays if weekdays and days < 1.5 else _Days)(times, series)


def on_the_grid(times: pd.Series, seen: pd.Series) -> pd.Series:
    """The nearest times that keep the spacing of those `seen`: month ends, weeks or any other."""
    calendar = calendar_of(seen, np.zeros(len(seen)))
    known = np.unique(calendar.counts(seen))
    step = np.gcd.reduce((1000 * np.diff(known)).round().astype(np.int64)) / 1000 or 1
    steps = ((calendar.counts(times) - known[0]) / step).round()
    near = [
        pd.Series(calendar.times(known[0] + step * (steps + shift)), times.index)
        for shift in (0, -1, 1)
    ]
    return reduce(lambda a, b: a.where((a - times).abs() <= (b - times).abs(), b), near)


def _packed_dates(values: pd.Series) -> pd.Series:
    """20240131 and 202401 are dates, if every value is one."""
    for pattern, scale in (("%Y%m%d", 10_000), ("%Y%m", 100)):
        if values.between(1900 * scale, 2100 * scale).all() and not (values % 1).any():
            dates = pd.to_datetime(values.astype(int).astype(str), format=pattern, errors="coerce")
            return values if dates.hasnans else dates
    return values


def _keeps_its_day(times: pd.Series, series: np.ndarray) -> bool:
    """Whether each series stays at one place in the month, give or take a weekend and strays."""
    regular, months = _on_its_day(times, series), _Months(times, series)
    if regular.mean() < 0.85 or len(months.gaps) < len(_Days(times, series).gaps):
        return False
    times, series = times[regular], series[regular]
    early, late = (
        days.groupby(series).agg(np.ptp)
        for days in (times.dt.day, times.dt.days_in_month - times.dt.day)
    )
    drift, gaps = np.minimum(early, late).max(), _Days(times, series).gaps
    return drift == 0 or (drift <= 3 and gaps.nunique() > 1)


def _on_its_day(times: pd.Series, series: np.ndarray) -> np.ndarray:
    """The times that lie within three days of their series' usual day of the month."""
    days = times.dt.day.reset_index(drop=True)
    usual = days.groupby(series).transform("quantile", 0.5, interpolation="lower")
    return ((days - usual).abs() <= 3).to_numpy()


def _wall(times: pd.Series) -> pd.Series:
    return times.dt.tz_localize(None)


def _as_in(like: pd.Series, days: pd.Series) -> Any:
    """Those days at `like`'s usual time of day, in its zone."""
    times = days + (_wall(like) - _wall(like).dt.normalize()).mode()[0]
    earlier = np.ones(len(days), bool)
    return times.dt.tz_localize(like.dt.tz, earlier, "shift_forward").astype(like.dtype).array

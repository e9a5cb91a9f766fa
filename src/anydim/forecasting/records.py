"""A frame's rows as times, values and groups, and what can be wrong with a series of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timezone
from typing import Any

import numpy as np
import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.names import unknown
from anydim.files.date_spelling import SEPARATOR
from anydim.files.dates import DateOrder
from anydim.forecasting.calendar import UNIT, as_times, local_counts
from anydim.forecasting.faults import series_name
from anydim.forecasting.labels import read_labels
from anydim.forecasting.slips import clocks_went_back, looks_swapped, stray
from anydim.forecasting.time_columns import read_time_columns
from anydim.forecasting.times import place
from anydim.tables.encoding.columns import level_names, numbers

FEWEST_TIMES = 4


@dataclass(frozen=True)
class SeriesLayout:
    """Which columns are what, and what the user says about the times."""

    time: list[str]
    target: str
    group: list[str]
    #: The inputs whose future may be seen; by default, those whose future is given.
    known: Sequence[str] | None = None
    categorical: Sequence[str] = ()
    freq: Any = None
    seasons: Any = None
    holidays: Any = None
    dates: DateOrder | None = None
    decimal: str | None = "."


class Records:
    """`y`, `counts` and `instants` go row for row with the frame.

    `counts` are the times as numbers, which for dates follow the local clock.
    """

    def __init__(self, frame: pd.DataFrame, layout: SeriesLayout) -> None:
        _check_columns(frame, layout)
        self.frame, self.layout = frame, layout
        self.y = numbers(frame[layout.target])
        if np.isnan(self.y).all():
            raise AnydimError(f"{layout.target!r} has no value in any row, so there is no history")
        if len(layout.time) == 1:
            self.times = read_labels(frame[layout.time[0]], layout.dates, layout.decimal)
        else:
            self.times = read_time_columns(frame[layout.time], layout.dates)
        self.dated = self.times.values.dtype.kind == "M"
        self._clock = _clock_of(self.times.values) if self.dated else None
        self.counts = self.counts_of(self.times.values)
        # The hour that is repeated when summer time ends is two instants.
        self.instants = self.times.values.to_numpy(UNIT) if self.dated else self.counts

    def name(self, row: int) -> str:
        return series_name(self.frame, self.layout.group, row)

    def counts_of(self, times: pd.Series) -> np.ndarray:
        if not self.dated:
            return times.to_numpy()
        return local_counts(times.dt.tz_convert(self._clock) if self._clock else times)

    def as_times(self, counts: np.ndarray) -> pd.Series:
        """Timestamps or numbers, from points of a grid."""
        if self._clock:
            like = self.times.values
            return as_times(counts, like[:1].dt.tz_convert(self._clock)).dt.tz_convert(like.dt.tz)
        if self.dated:
            return as_times(counts, self.times.values)
        if (counts % 1).any():
            given = self.counts
            places = next((n for n in range(1, 14) if (given.round(n) == given).all()), 300)
            counts = np.array([float(f"{round(count, places):.14g}") for count in counts.tolist()])
        return pd.Series(counts)

    def labels(self, times: pd.Series) -> pd.DataFrame:
        """The times as text, in the columns and the spelling of the frame's own."""
        codes, distinct = times.factorize()
        cells = [label.split(SEPARATOR) for label in self.times.spell(pd.Series(distinct))]
        return pd.DataFrame(np.array(cells, object)[codes], columns=self.layout.time, dtype=object)

    def spelled(self, counts: np.ndarray) -> list[str]:
        """Points of a grid, each as one piece of text."""
        return [" ".join(cells) for cells in self.labels(self.as_times(counts)).to_numpy()]

    def members(self) -> list[np.ndarray]:
        """The rows of each series, in the frame's order."""
        codes = np.zeros(len(self.frame), int)
        for name in self.layout.group:
            labels = level_names(self.frame[name])
            if labels.hasnans:
                raise AnydimError(
                    f"{place(labels, labels.isna().argmax())} has no group; fill it in"
                )
            own, levels = pd.factorize(labels)
            codes = pd.factorize(codes * len(levels) + own)[0]
        return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])

    def fault(self, rows: np.ndarray) -> str | None:
        """Why the series in these rows cannot be forecast, if it cannot."""
        rows = rows[np.isfinite(self.y[rows])]
        if len(rows) < FEWEST_TIMES:
            there = "is 1" if len(rows) == 1 else f"are {len(rows)}"
            needs = f"{FEWEST_TIMES} values of {self.layout.target!r}"
            return f"a forecast needs {needs}, and there {there}"
        name = ", ".join(map(repr, self.layout.time))
        ordered = rows[np.argsort(self.instants[rows], kind="stable")]
        times = self.instants[ordered]
        gaps = np.diff(times).astype(float)
        if gaps.max() < 1.2 * gaps.min() and (np.diff(ordered) > 0).all():
            return None
        if self.dated and self.layout.freq is None and looks_swapped(self.counts[rows].view(UNIT)):
            return (
                f"the days and months of {name} look swapped in some or all rows, since the steps "
                "are only even the other way round; correct them, or state the step with freq"
            )
        repeats = gaps == 0
        if self.dated and repeats.any():
            repeats &= ~clocks_went_back(self.counts[ordered].view(UNIT))[1:]
        for repeat in np.flatnonzero(repeats)[:1]:
            first, second = ordered[repeat : repeat + 2]
            both = (
                place(self.frame, first).replace(" ", "s ", 1) + f" and {self.frame.index[second]}"
            )
            cure = "" if self.layout.group else ", or name the column of groups"
            return f"{both} are both at {name} {self._label(first)}; keep one, or add them up{cure}"
        if (position := stray(times, ordered)) is not None:
            row = ordered[position]
            return (
                f"{place(self.frame, row)} has {name} {self._label(row)}, far from the other "
                "times; correct it if it is mistyped, or leave it out"
            )
        return None

    def _label(self, row: int) -> str:
        return " ".join(str(self.frame[name].iloc[row]) for name in self.layout.time)


def _clock_of(times: pd.Series) -> timezone | None:
    """A fixed offset, if the times are too short for a season that summer time could move."""
    if times.dt.tz is None or times.max() - times.min() >= pd.Timedelta(days=2):
        return None
    return timezone(times.max().utcoffset())


def _check_columns(frame: pd.DataFrame, layout: SeriesLayout) -> None:
    named = [*layout.time, layout.target, *layout.group, *(layout.known or ())]
    for name in named:
        if name not in frame:
            raise unknown("column", name, frame.columns)
    if len(set(named)) < len(named) or not layout.time:
        raise AnydimError("the time, the target, the group and any inputs must all differ")

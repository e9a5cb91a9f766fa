"""Filling blanks: each column is predicted from the others, whose own blanks the model allows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.limits import LIMITS, check_limit
from anydim.core.notices import notify, silenced
from anydim.core.random import seeded
from anydim.files.blanks import as_cells, holds_codes
from anydim.forecasting.calendar import on_the_grid
from anydim.tables.encoding.columns import describe, encode, level_names, owners
from anydim.tables.encoding.targets import classes_of
from anydim.tables.model import TableModel, TableOptions


class Imputation:
    """What the rows of `frame` say about each of its columns."""

    def __init__(self, frame: pd.DataFrame, options: TableOptions) -> None:
        check_limit("labelled rows", len(frame))
        check_limit("inputs", frame.shape[1])
        options = options.resolved(frame)
        labels = list(options.categorical)
        labels += [name for name in frame if name not in labels and _holds_labels(frame[name])]
        # With levels, a word among numbers would count as a blank, and so be written over.
        self.columns = {
            column.name: column.model_copy(update={"levels": ()} if column.kind == "number" else {})
            for column in describe(frame, labels)
        }
        self.frame, self.seed = frame.copy(), options.random_state
        self.options, self.values = replace(options, categorical=labels), self._values(frame)
        self._tables = {name: self._fit(name) for name in frame if self.values[name].hasnans}

    def fills(self, frame: pd.DataFrame, draws: int = 0) -> list[dict[str, pd.Series]]:
        """For each completed table, the new cells by column and position: the best guesses, or
        that many draws.

        A draw takes the columns in turn, each given those drawn before it. A column's numbers are
        drawn jointly, so that the doubt about the fit differs between tables as it should.
        """
        given = self._values(frame)
        check_limit("sampled values", draws * given.size)
        completed = [given.copy() for _ in range(draws or 1)]
        generator, rng = seeded(self.seed), np.random.default_rng(self.seed)
        filled = []
        for name in (
            given.isna().sum().loc[lambda count: count > 0].sort_values(kind="stable").index
        ):
            table = self._tables[name] if name in self._tables else self._fit(name)
            if table is None:
                notify(f"{name!r} stays blank: {self._why_not(name)}")
                continue
            filled.append(name)
            for values in completed:
                for rows in _pieces(np.flatnonzero(given[name].isna())):
                    inputs = self._inputs((values if draws else given).iloc[rows], name)
                    with silenced():
                        prediction = table.predict(inputs)
                    if table.classes is None:
                        new = prediction.sample(1, generator)[0] if draws else prediction.mean
                    else:
                        luck = rng.gumbel(size=prediction.shape) if draws else 0
                        new = table.classes[(np.log(prediction.mean + 1e-300) + luck).argmax(1)]
                    values.iloc[rows, values.columns.get_loc(name)] = new
        return [
            {name: self._cells(frame[name], values[name][given[name].isna()]) for name in filled}
            for values in completed
        ]

    def read(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The cells as they are understood: floats, times in UTC, or the codes of levels."""
        return self._with_times(self._values(frame)).set_axis(frame.index)

    def _values(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Floats: numbers, days or the codes of levels."""
        columns = list(self.columns.values())
        first = np.unique(owners(columns), return_index=True)[1]
        return pd.DataFrame(encode(frame, columns)[0][:, first], columns=list(self.columns))

    def _inputs(self, values: pd.DataFrame, target: str) -> pd.DataFrame:
        inputs = self._with_times(values.drop(columns=target))
        return inputs if inputs.shape[1] else pd.DataFrame({"(constant)": 0.0}, values.index)

    def _with_times(self, values: pd.DataFrame) -> pd.DataFrame:
        values = values.copy()
        for name in values:
            if self.columns[name].kind == "time":
                values[name] = _times(values[name])
        return values

    def _fit(self, name: str) -> TableModel | None:
        if self._why_not(name):
            return None
        inputs = self._inputs(self.values, name)
        labels = [n for n, column in self.columns.items() if column.kind == "category"]
        others = [label for label in labels if label != name]
        options = replace(self.options, categorical=others, classes=name in labels)
        with silenced():
            return TableModel(inputs, self.values[name], options)

    def _why_not(self, name: str) -> str | None:
        if self.values[name].isna().all():
            return "it has no value to learn from"
        if self.columns[name].kind == "category":
            try:
                classes_of(self.values[name])
            except AnydimError as error:
                return str(error).replace(f"{name!r}", "it", 1)
        return None

    def _cells(self, given: pd.Series, values: pd.Series) -> pd.Series:
        name = str(given.name)
        column, seen = self.columns[name], self.frame[name]
        if column.kind == "category":
            spelled = dict(zip(level_names(seen), seen, strict=True))
            return values.map(lambda code: spelled[column.levels[int(code)]])
        if column.kind == "time":
            zone, known = getattr(given.dtype, "tz", "UTC"), self.values[name].dropna()
            times, seen = (_times(days).dt.tz_convert(zone) for days in (values, known))
            return on_the_grid(times, seen)
        return values


def completed(frame: pd.DataFrame, fills: dict[str, pd.Series], read: pd.DataFrame) -> pd.DataFrame:
    """A copy with the new cells, in each column's own type and notation."""
    result = frame.copy()
    for j, name in enumerate(read):
        if name in fills:
            column, cells = frame.iloc[:, j].copy(), fills[name]
            if pd.api.types.infer_dtype(column) == "string" and column.notna().any():
                text, values = (part.reset_index(drop=True) for part in (column, read[name]))
                cells = pd.Series(as_cells(cells, text, values, "."), cells.index, column.dtype)
            cells = _like(_as_objects(cells, column), column.dtype)
            if isinstance(column.dtype, pd.CategoricalDtype):
                unseen = pd.Index(cells.unique()).difference(column.cat.categories)
                column = column.cat.add_categories(unseen)
            elif cells.dtype != column.dtype:
                column = column.astype(object)
            column.iloc[cells.index] = cells.array
            result.isetitem(j, column)
    return result


def _holds_labels(values: pd.Series) -> bool:
    kind = pd.api.types.infer_dtype(values)
    return kind == "boolean" or (kind == "string" and holds_codes(values.dropna()))


def _as_objects(cells: pd.Series, column: pd.Series) -> pd.Series:
    """pandas has no type for dates or times of day, so it keeps Arrow's and Polars' as objects."""
    kind = pd.api.types.infer_dtype(column)
    if kind == "date" and cells.dtype.kind == "M":
        return cells.dt.date
    if kind == "time" and cells.dtype.kind == "f":
        seconds = (cells * 3600).round().clip(0, 86_399)
        return pd.to_datetime(seconds, unit="s").dt.time
    return cells


def _like(cells: pd.Series, dtype: Any) -> pd.Series:
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        cells = cells.dt.tz_convert(getattr(dtype, "tz", None))
        if isinstance(dtype, pd.PeriodDtype):
            return cells.dt.to_period(dtype.freq)
    if cells.dtype.kind == "f" and dtype.kind in "ium":
        cells = (
            pd.to_timedelta(cells, "D").dt.round("ms")
            if dtype.kind == "m"
            else _whole(cells, dtype)
        )
    fits = cells.dtype.kind == dtype.kind or (cells.dtype.kind == "f" and dtype.kind in "iu")
    return cells.astype(dtype) if fits and not isinstance(dtype, pd.CategoricalDtype) else cells


def _times(days: pd.Series) -> pd.Series:
    instants = (days.to_numpy() * 86_400_000).round().astype("datetime64[ms]")
    return pd.Series(instants, days.index).dt.tz_localize("UTC")


def _whole(cells: pd.Series, dtype: Any) -> pd.Series:
    ends = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
    return cells.round().clip(ends.min, ends.max)


def _pieces(rows: np.ndarray) -> Iterator[np.ndarray]:
    size = LIMITS["rows in a joint sample or covariance"]
    return (rows[first : first + size] for first in range(0, len(rows), size))

"""Filling blanks: each column is predicted from the others, whose own blanks the model allows."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.limits import LIMITS, check_limit
from anydim.core.notices import notify, silenced
from anydim.core.random import seeded
from anydim.tables.classes import classes_of
from anydim.tables.columns import describe, encode, level_names, owners
from anydim.tables.fitting import FittedTable
from anydim.tables.settings import Settings, seed_of

_MILLISECONDS_IN_A_MONTH = 86_400_000 * 365.2425 / 12


class Imputation:
    """What the rows of `frame` say about each of its columns."""

    def __init__(self, frame: pd.DataFrame, settings: Settings) -> None:
        check_limit("labelled rows", len(frame))
        check_limit("inputs", frame.shape[1])
        labels = settings.categorical_names(list(frame.columns))
        labels += [name for name in frame if pd.api.types.infer_dtype(frame[name]) == "boolean"]
        # With levels, a word among numbers would count as a blank, and so be written over.
        self.columns = {
            column.name: column.model_copy(update={"levels": ()} if column.kind == "number" else {})
            for column in describe(frame, labels)
        }
        self.frame, self.seed = frame.copy(), seed_of(settings.random_state)
        self.settings, self.values = settings, self._values(frame)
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
                        prediction = table.predict(inputs, n_jobs=self.settings.n_jobs)
                    if table.classes is None:
                        new = prediction.sample(1, generator)[0] if draws else prediction.mean
                    else:
                        luck = rng.gumbel(size=prediction.shape) if draws else 0
                        new = table.classes[(np.log(prediction.mean + 1e-300) + luck).argmax(1)]
                    values.iloc[rows, values.columns.get_loc(name)] = new
        return [
            {name: self._cells(name, values[name][given[name].isna()]) for name in filled}
            for values in completed
        ]

    def _values(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Floats: numbers, days or the codes of levels."""
        columns = list(self.columns.values())
        first = np.unique(owners(columns), return_index=True)[1]
        return pd.DataFrame(encode(frame, columns)[0][:, first], columns=list(self.columns))

    def _inputs(self, values: pd.DataFrame, target: str) -> pd.DataFrame:
        inputs = {
            name: _times(values[name]) if column.kind == "time" else values[name]
            for name, column in self.columns.items()
            if name != target
        }
        return pd.DataFrame(inputs or {"(constant)": 0.0}, values.index)

    def _fit(self, name: str) -> FittedTable | None:
        if self._why_not(name):
            return None
        inputs = self._inputs(self.values, name)
        labels = [n for n, column in self.columns.items() if column.kind == "category"]
        settings = replace(self.settings, categorical=[n for n in labels if n != name])
        with silenced():
            fit = settings.fit_classes if name in labels else settings.fit_numbers
            return fit(inputs, self.values[name])

    def _why_not(self, name: str) -> str | None:
        if self.values[name].isna().all():
            return "it has no value to learn from"
        if self.columns[name].kind == "category":
            try:
                classes_of(self.values[name])
            except AnydimError as error:
                return str(error).replace(f"{name!r}", "it", 1)
        return None

    def _cells(self, name: str, values: pd.Series) -> pd.Series:
        column, seen = self.columns[name], self.frame[name]
        if column.kind == "category":
            spelled = dict(zip(level_names(seen), seen, strict=True))
            return values.map(lambda code: spelled[column.levels[int(code)]])
        if column.kind == "time":
            return _on_the_grid(_times(values), _times(self.values[name].dropna()))
        return values


def completed(
    frame: pd.DataFrame, fills: dict[str, pd.Series], names: Collection[str]
) -> pd.DataFrame:
    """A copy with the new cells, in each column's own type. `names` are its columns' as text."""
    result = frame.copy()
    for j, name in enumerate(names):
        if name in fills:
            column, cells = frame.iloc[:, j].copy(), _like(fills[name], frame.dtypes.iloc[j])
            if isinstance(column.dtype, pd.CategoricalDtype):
                unseen = pd.Index(cells.unique()).difference(column.cat.categories)
                column = column.cat.add_categories(unseen)
            elif cells.dtype != column.dtype:
                column = column.astype(object)
            column.iloc[cells.index] = cells.array
            result.isetitem(j, column)
    return result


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


def _on_the_grid(times: pd.Series, seen: pd.Series) -> pd.Series:
    """Rounded to the spacing that the seen times keep: months, weeks, hours or any other."""
    monthly = (seen.dt.is_month_start & (seen == seen.dt.normalize())).all()
    unit = "datetime64[M]" if monthly else "datetime64[ms]"
    known = np.unique(seen.dt.tz_localize(None).to_numpy(unit)).astype(np.int64)
    wanted = times.dt.tz_localize(None).to_numpy("datetime64[ms]").astype(np.int64)
    wanted = wanted / (_MILLISECONDS_IN_A_MONTH if monthly else 1)
    step = np.gcd.reduce(np.diff(known)) or 1
    rounded = known[0] + step * ((wanted - known[0]) / step).round().astype(np.int64)
    instants = rounded.astype(unit).astype("datetime64[ms]")
    return pd.Series(instants, times.index).dt.tz_localize("UTC")


def _pieces(rows: np.ndarray) -> Iterator[np.ndarray]:
    size = LIMITS["rows in a joint sample or covariance"]
    return (rows[first : first + size] for first in range(0, len(rows), size))

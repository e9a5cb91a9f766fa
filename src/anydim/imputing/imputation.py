"""Filling blanks: each column is predicted from the others, whose own blanks the model allows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from torch import Generator

from anydim.core.errors import AnydimError
from anydim.core.limits import LIMITS, check_limit
from anydim.core.notices import notify, silenced
from anydim.core.random import seeded
from anydim.files.blanks import holds_codes
from anydim.forecasting.calendar import on_the_grid
from anydim.imputing import domains
from anydim.imputing.donors import Donors
from anydim.imputing.keys import Key, candidate_keys, keys_of, looked_up, owners_of
from anydim.tables.encoding.columns import canonical_order, describe, level_names
from anydim.tables.encoding.targets import classes_of
from anydim.tables.model import TableModel, TableOptions
from anydim.tables.prediction import Prediction
from anydim.tables.replicates import plain_values

_DONORS, _ROWS_FOR_VARIANCE, _FEWEST_FOR_DONORS = 2000, 200, 40


class ColumnModel(NamedTuple):
    table: TableModel
    #: The columns that settle this one.
    keys: list[Key]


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
        self.codes = [
            name
            for name, column in self.columns.items()
            if column.kind == "number" and domains.holds_codes(name, self.values[name])
        ]
        self._candidates = candidate_keys(self.values)
        self._models = {name: self._fit(name) for name in frame if self.values[name].hasnans}

    def fills(self, frame: pd.DataFrame, draws: int = 0) -> list[dict[str, pd.Series]]:
        """For each completed table, the new cells by column and position: the best guesses, or
        that many draws.

        A draw takes the columns in turn, each given those drawn before it. A column's numbers are
        drawn jointly, so that the doubt about the fit differs between tables as it should.
        """
        given = self._values(frame)
        check_limit("sampled values", draws * given.size)
        completed = [given.copy() for _ in range(draws or 1)]
        luck = (seeded(self.seed), np.random.default_rng(self.seed)) if draws else None
        blanks, filled = given.isna().sum().loc[lambda count: count > 0], []
        for name in blanks.sort_values(kind="stable").index:
            model = self._models[name] if name in self._models else self._fit(name)
            if model is None:
                notify(f"{name!r} stays blank: {self._why_not(name)}")
                continue
            filled.append(name)
            settled = looked_up(given, pd.concat([self.values, given]), name, model.keys)
            for values in completed:
                values[name] = settled
                if len(rows := (values if draws else given)[settled.isna()]):
                    values.loc[rows.index, name] = self._guesses(name, model, rows, luck)
            if left := completed[0][name].isna().sum():
                notify(
                    f"{name!r} stays blank in {left} of its {blanks[name]} blank rows: it holds "
                    "codes, and no code is likelier there than all the others together"
                )
        return [
            {
                name: self._cells(frame[name], new)
                for name in filled
                if len(new := values[name][given[name].isna()].dropna())
            }
            for values in completed
        ]

    def read(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The cells as they are understood: floats, times in UTC, or the codes of levels."""
        return self._with_times(self._values(frame)).set_axis(frame.index)

    def _values(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Floats: numbers, days or the codes of levels."""
        return plain_values(frame, list(self.columns.values()))

    def _guesses(
        self,
        name: str,
        model: ColumnModel,
        rows: pd.DataFrame,
        luck: tuple[Generator, np.random.Generator] | None,
    ) -> np.ndarray:
        """The best guesses, or with `luck` a draw. The rows that share a key get one value."""
        table, parts = model.table, []
        for some in _pieces(np.arange(len(rows))):
            prediction = self._predict(table, rows.iloc[some], name)
            if luck and table.classes is None:
                parts.append(prediction.sample(1, luck[0])[0])
            else:
                parts.append(prediction.mean)
        new = np.concatenate(parts)
        if table.classes is None and not luck and self.columns[name].kind == "number":
            new = self._with_donors(name, table, rows, new)
        owners = owners_of(rows, model.keys)
        # A mean of several draws would vary less than a draw should.
        how = "first" if luck and table.classes is None else "mean"
        new = pd.DataFrame(new).groupby(owners).transform(how).to_numpy()

        if table.classes is None:
            is_time = self.columns[name].kind == "time"
            return new[:, 0] if is_time else domains.possible(new[:, 0], self.values[name])
        labels = self._labels(name)[table.classes.astype(int)]
        if luck:
            noise = luck[1].gumbel(size=new.shape)[np.unique(owners, return_inverse=True)[1]]
            return np.asarray(labels[(np.log(new + 1e-300) + noise).argmax(1)])
        # A column that the user calls a category gets its likeliest level, whatever its name.
        is_code = domains.named_as_code(name) and name not in self.options.categorical
        doubtful = is_code & (new.max(1) < 0.5)
        return np.where(doubtful, np.nan, labels[new.argmax(1)])

    def _with_donors(
        self, name: str, table: TableModel, rows: pd.DataFrame, means: np.ndarray
    ) -> np.ndarray:
        """The model's means and the donors', each weighted by the other's squared error."""
        names, donors = self._donors
        if donors is None or name not in names:
            return means
        lent, error = donors.guess(rows[names].to_numpy(), names.index(name))
        sample = self._shuffled
        sample = sample[sample[name].isna()] if sample[name].hasnans else sample
        variance = np.mean(self._predict(table, sample[:_ROWS_FOR_VARIANCE], name).std ** 2)
        return np.asarray(means + (lent - means) * variance / (variance + error + 1e-300))

    @cached_property
    def _donors(self) -> tuple[list[str], Donors | None]:
        """The columns of amounts that have values enough, and the rows that lend them."""
        given = self._shuffled[:_DONORS]
        names = [
            name
            for name, column in self.columns.items()
            if column.kind != "category"
            and name not in self.codes
            and given[name].count() >= _FEWEST_FOR_DONORS
            and given[name].nunique() > 1
        ]
        if len(names) < 2:
            return names, None
        whole = given[names].copy()
        for name in names:
            if (blank := given[name].isna()).any() and (model := self._models[name]):
                whole.loc[blank, name] = self._predict(model.table, given[blank], name).mean
        return names, Donors(given[names].to_numpy(), whole.to_numpy())

    @cached_property
    def _shuffled(self) -> pd.DataFrame:
        x, numeric = self.values.to_numpy(), np.zeros(self.values.shape[1], bool)
        return self.values.iloc[canonical_order(x, x[:, :0], numeric)]

    def _predict(self, table: TableModel, rows: pd.DataFrame, name: str) -> Prediction:
        with silenced():
            return table.predict(self._inputs(rows, name))

    def _labels(self, name: str) -> np.ndarray:
        return np.unique(self.values[name].dropna())

    def _inputs(self, values: pd.DataFrame, target: str) -> pd.DataFrame:
        inputs = self._with_times(values.drop(columns=target))
        return inputs if inputs.shape[1] else pd.DataFrame({"(constant)": 0.0}, values.index)

    def _with_times(self, values: pd.DataFrame) -> pd.DataFrame:
        values = values.copy()
        for name in values:
            if self.columns[name].kind == "time":
                values[name] = _times(values[name])
        return values

    def _fit(self, name: str) -> ColumnModel | None:
        if self._why_not(name):
            return None
        inputs, y = self._inputs(self.values, name), self.values[name]
        others = [n for n, c in self.columns.items() if c.kind == "category" and n != name]
        options = replace(self.options, categorical=others, classes=self._holds_classes(name))
        with silenced():
            table = TableModel(inputs, self._positions(name) if options.classes else y, options)
        return ColumnModel(table, keys_of(self.values, name, self._candidates))

    def _holds_classes(self, name: str) -> bool:
        return self.columns[name].kind == "category" or name in self.codes

    def _positions(self, name: str) -> pd.Series:
        """Among `_labels`, since a code such as 250.01 would not pass for a class."""
        return self.values[name].rank(method="dense") - 1

    def _why_not(self, name: str) -> str | None:
        values = self.values[name]
        if values.isna().all():
            return "it has no value to learn from"
        if values.nunique() == 1 and values.hasnans:
            return "it only ever has one value, so a blank may well mean another"
        if self._holds_classes(name):
            try:
                classes_of(self._positions(name))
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


def _holds_labels(values: pd.Series) -> bool:
    kind = pd.api.types.infer_dtype(values)
    return kind == "boolean" or (kind == "string" and holds_codes(values.dropna()))


def _times(days: pd.Series) -> pd.Series:
    instants = (days.to_numpy() * 86_400_000).round().astype("datetime64[ms]")
    return pd.Series(instants, days.index).dt.tz_localize("UTC")


def _pieces(rows: np.ndarray) -> Iterator[np.ndarray]:
    size = LIMITS["rows in a joint sample or covariance"]
    return (rows[first : first + size] for first in range(0, len(rows), size))

"""From data frames and arrays to matrices of numbers."""

import datetime
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from anydim.core.errors import AnydimError, CellError, NotANumberError
from anydim.core.limits import LARGEST
from anydim.core.names import unknown
from anydim.core.notices import notify
from anydim.core.schema import Column, Notation, Scaling
from anydim.files.dates import read_dates
from anydim.files.frames import as_pandas
from anydim.files.kinds import could_be_labels, explain_category, explain_numbers, kind_of
from anydim.files.labels import filled, is_filled
from anydim.files.numerals import is_limit, read_numbers, zeros_in
from anydim.files.words import is_text

_DAY, _WEEK, _YEAR = 1.0, 7.0, 365.2425


def as_frame(X: Any) -> pd.DataFrame:
    """A frame with text for column names; an array's columns are named by position."""
    X = as_pandas(X)
    if isinstance(X, pd.Series):
        X = X.to_frame()
    if not isinstance(X, pd.DataFrame):
        from sklearn.utils import check_array  # slow to import, and a file never needs it

        X = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
        if getattr(X, "ndim", 0) == 1 and types.infer_dtype(X) == "string":  # one text for each row
            X = np.asarray(X, object)[:, None]
        X = pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=0))
    given = X.columns.tolist()
    names = [str(name) for name in given]
    if len(set(names)) < len(names):
        raise AnydimError(f"two columns are named {max(names, key=names.count)!r}; rename one")
    return X if names == given else X.set_axis(names, axis=1)


def describe(frame: pd.DataFrame, categorical: Collection[str] = ()) -> tuple[Column, ...]:
    """Each column's kind: booleans are numbers, and text is judged as it is in a file."""
    return tuple(_describe(values, name in categorical) for name, values in frame.items())


def encode(frame: pd.DataFrame, columns: Sequence[Column]) -> tuple[np.ndarray, np.ndarray]:
    """A float matrix with NaN for blanks, and which of its columns hold category codes.

    Levels that `columns` does not list get codes after the listed ones.
    """
    parts, categorical = [np.empty((len(frame), 0))], []
    for column in columns:
        if column.name not in frame:
            raise unknown("column", column.name, frame.columns)
        values = frame[column.name]
        if column.coded:
            part = level_codes(values, column.levels)[:, None]
        elif column.kind == "time":
            days = _days(values, column.notation)[:, None]
            angles = 2 * np.pi * days / np.array(column.periods)
            part = np.hstack([days, np.sin(angles).round(12), np.cos(angles).round(12)])
        else:
            values = _without_new_labels(values) if column.levels else values
            part = numbers(*_with_limits(values, column.notation))[:, None]
        parts.append(part)
        categorical += [column.coded] * part.shape[1]
    return np.hstack(parts), np.array(categorical, dtype=bool)


def owners(columns: Sequence[Column], one_hot: bool = False) -> np.ndarray:
    """For each column of the encoded matrix, the position of the one that it came from."""
    widths = [len(c.levels) if one_hot and c.coded else 1 + 2 * len(c.periods) for c in columns]
    return np.repeat(np.arange(len(columns)), np.array(widths, int))


def one_hot(x: np.ndarray, columns: Sequence[Column]) -> np.ndarray:
    """The matrix from `encode`, with a 0/1 column for each level in place of a column of codes."""
    parts = [
        x[:, [j]] == np.arange(len(columns[owner].levels)) if columns[owner].coded else x[:, [j]]
        for j, owner in enumerate(owners(columns))
    ]
    return np.hstack([x[:, :0], *parts], dtype=float)


def numbers(values: pd.Series, like: Notation | None = None) -> np.ndarray:
    """A column as floats. Text not written `like` that, or an infinity, is refused by its row."""
    if like and values.dtype.kind in "OU":
        values = _from_text(values, like)
    if values.dtype.kind == "c":
        raise AnydimError(f"Complex data not supported: column {values.name!r}")
    if values.dtype.kind == "m":
        values = values / pd.Timedelta(days=1)
    plain = values.dtype.kind in "biuf"
    parsed = values if plain else pd.to_numeric(values.astype(object), errors="coerce")
    result = parsed.to_numpy(float, na_value=np.nan)
    bad = np.abs(result) > LARGEST
    if not plain:
        bad |= np.isnan(result) & level_names(values).notna().to_numpy()
    if bad.any():
        row = int(bad.argmax())
        is_text = np.isnan(result[row])
        fault = "is not a number" if is_text else "is infinite or too large"
        raise (NotANumberError if is_text else CellError)(
            f"column {values.name!r}, row {values.index[row]}: {str(values.iloc[row])!r} {fault}; "
            "correct it or leave it blank",
            values.index[bad],
        )
    return result


def level_codes(values: Any, levels: Sequence[str]) -> np.ndarray:
    codes, names = _factorise(values)
    every = [*levels, *sorted(set(filter(None, names)) - set(levels))]
    position = {name: code for code, name in enumerate(every)}
    return np.array([position.get(name or "", np.nan) for name in names], dtype=float)[codes]


def level_names(values: Any) -> pd.Series:
    """Levels as text, and None for blanks."""
    values = pd.Series(as_pandas(values))
    codes, names = _factorise(values)
    return pd.Series(np.array(names, dtype=object)[codes], values.index, dtype=object)


def fit_scaling(values: np.ndarray, deviation: float) -> Scaling:
    """The scaling that gives each column a mean of 0 and this deviation."""
    frame = pd.DataFrame(values)
    centre, spread = frame.mean().fillna(0), frame.std(ddof=0)
    spread = spread.where(spread > 1e-14 * centre.abs(), centre.abs().where(centre != 0, 1))
    return Scaling(centre=tuple(centre), scale=tuple(spread / deviation))


def scaled(values: np.ndarray, scaling: Scaling) -> np.ndarray:
    return (values - scaling.centre) / scaling.scale


def canonical_order(x: np.ndarray, y: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """A shuffle that does not depend on the order of the rows or columns, nor on the units."""
    ranks = pd.DataFrame(x[:, ~categorical]).rank().to_numpy(float, na_value=0)
    order = np.lexsort([np.square(ranks).sum(1), *np.nan_to_num(y).T])
    return order[np.random.default_rng(0).permutation(len(order))]


def _with_limits(values: pd.Series, like: Notation | None) -> tuple[pd.Series, Notation | None]:
    """An input may hold <5 or 10+ though the rows that it was described from did not."""
    if values.dtype.kind not in "OU":
        return values, like
    text = level_names(values).rename(values.name).replace(r"^([\d.]+)\+$", r">\1", regex=True)
    if not any(is_limit(cell) and re.search(r"\d", cell) for cell in text.dropna().unique()):
        return values, like
    like = like or Notation()
    return text, like.model_copy(update={"undetected": like.undetected or 0.0})


def _without_new_labels(values: pd.Series) -> pd.Series:
    """Grades written "9" to "12" may meet "other" later: a new level, of which nothing is known."""
    text = level_names(values)
    words = (text.notna() & ~text.str.contains(r"\d", na=False)).to_numpy()
    if words.any():
        notify(
            f"in {words.sum()} of {len(text)} rows, {values.name!r} is a word such as "
            f"{text[words].iloc[0]!r} where the labelled rows have numbers; it counts as blank"
        )
    return values.mask(words)


def _factorise(values: pd.Series) -> tuple[np.ndarray, list[str | None]]:
    """Indices into a list of names. 3, 3.0 and "3" get one name, whatever the column's dtype."""

    def name(value: Any) -> str | None:
        whole = isinstance(value, float | np.floating) and float(value).is_integer()
        return str(int(value) if whole else value).strip() or None

    try:
        # An Index would turn a float32's 0.1 into 0.10000000149, and is slow to make of text.
        plain = values.dtype == np.float32 or isinstance(values.dtype, pd.StringDtype)
        codes, distinct = pd.factorize(values.to_numpy() if plain else values)
    except TypeError:  # lists or dicts in the cells
        codes, distinct = values.map(str, na_action="ignore").factorize()
    return codes, [*map(name, distinct), None]


def _describe(values: pd.Series, categorical: bool) -> Column:
    name = str(values.name)
    if not categorical and values.dtype.kind in "biufmc":
        return Column(name=name, kind="number")
    if not categorical and _is_time(values):
        return Column(name=name, kind="time", periods=_periods(_days(values)))
    declared = categorical or isinstance(values.dtype, pd.CategoricalDtype)
    if not declared and (column := _describe_text(values)):
        return column
    levels = sorted(set(filter(None, _factorise(values)[1])))
    return Column(name=name, kind="category", levels=tuple(levels))


def _describe_text(values: pd.Series) -> Column | None:
    """The column, if its text is numbers, dates or free text."""
    name, text = str(values.name), _text(values)
    codes, distinct = pd.factorize(text.to_numpy())
    plain = pd.notna(pd.to_numeric(distinct, errors="coerce"))[codes]
    if plain.all():
        texts = (
            values.dropna().map(type).isin([str, int]).all() and text.str.fullmatch(r"\d+").all()
        )
        levels = sorted(set(text)) if texts and could_be_labels(text) else ()
        return Column(name=name, kind="number", levels=tuple(levels))
    if (kind := kind_of(text)) == "category" and is_text(text):
        return Column(name=name, kind="text", levels=tuple(sorted(set(text))))
    if kind == "category" or (text := filled(text)).empty:
        explain_category(text)
        return None
    try:
        read, notation = read_dates(text, None) if kind == "time" else read_numbers(text, ".")
    except AnydimError as error:
        if plain.mean() > 0.5:  # `numbers` points at the stray text
            return Column(name=name, kind="number")
        raise _for_a_frame(error) from error
    explain_numbers(text, read, notation)
    periods = _periods(_days(read)) if kind == "time" else ()
    return Column(name=name, kind=kind, periods=periods, notation=notation)


def _text(values: pd.Series) -> pd.Series:
    return level_names(values).rename(values.name).dropna()


def _from_text(values: pd.Series, like: Notation | None, dates: bool = False) -> pd.Series:
    text = level_names(values).rename(values.name).fillna("")
    present = is_filled(text, zeros_in(like))
    try:
        read = (
            read_dates(text[present], None, like)
            if dates
            else read_numbers(text[present], ".", like)
        )
    except AnydimError as error:
        raise _for_a_frame(error) from error
    every = read[0].set_axis(np.flatnonzero(present)).reindex(range(len(values)))
    return every.set_axis(values.index)


def _for_a_frame(error: AnydimError) -> AnydimError:
    fault = str(error).rsplit(";", 1)[0]
    return AnydimError(f"{fault}; correct it, convert the column, or name it in categorical=")


def _is_time(values: pd.Series) -> bool:
    if values.dtype != object:
        return types.is_datetime64_any_dtype(values) or isinstance(values.dtype, pd.PeriodDtype)
    present = values.dropna()
    return len(present) > 0 and all(isinstance(value, datetime.date) for value in present)


def _days(values: pd.Series, like: Notation | None = None) -> np.ndarray:
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if types.is_numeric_dtype(values) and values.notna().any():
        raise AnydimError(f"column {values.name!r} held dates before, and now holds numbers")
    if values.dtype.kind in "OU" and (like or kind_of(_text(values)) == "time"):
        values = _from_text(values, like, dates=True)
    try:
        times = pd.to_datetime(values, utc=True)
    except ValueError as error:
        raise AnydimError(f"column {values.name!r} must hold dates: {error}") from error
    # Nanoseconds would end in 1677.
    instants = times.dt.tz_localize(None).to_numpy("datetime64[us]")
    return (instants - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _periods(days: np.ndarray) -> tuple[float, ...]:
    """The cycles that the times cover twice, at more than two phases."""
    days = np.unique(days[~np.isnan(days)])
    if len(days) < 8:
        return ()
    step, span = np.quantile(np.diff(days), 0.2), days[-1] - days[0]
    return tuple(period for period in (_DAY, _WEEK, _YEAR) if 2.5 * step < period <= span / 2)


def as_read(values: pd.Series, column: Column) -> pd.Series:
    """Labels, floats or timestamps, as a file's column of that kind would give them."""
    if column.coded:
        return level_names(values)
    if column.kind == "number":
        return pd.Series(numbers(values, column.notation), values.index)
    if column.notation:
        return _from_text(values, column.notation, dates=True)
    return values

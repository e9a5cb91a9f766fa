"""Arrow columns as text, and text as values of a column's own type."""

import datetime
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import types

from anydim.files.cells import as_cell
from anydim.files.dates import DateOrder, has_offset, read_dates
from anydim.files.labels import fold, is_blank
from anydim.files.numerals import TRUTH, read_numbers

# Arrow knows pandas' periods only once it has been given one; until then they read as integers.
pa.array(pd.PeriodIndex([], freq="D"))


def as_texts(column: pa.ChunkedArray) -> list[str]:
    if _is_period(column.type):
        # A week is written as its two ends, of which the first is kept.
        return [as_cell(period).partition("/")[0] for period in column.to_pandas()]
    try:
        return list(map(as_cell, column.to_pylist()))
    except OverflowError:  # Python's dates end with the year 9999
        return list(map(as_cell, column.cast(pa.string()).to_pylist()))


def taken(column: pa.ChunkedArray, rows: np.ndarray) -> pa.ChunkedArray:
    """Those rows of the column; one past its end is null."""
    if len(rows) == len(column) and np.array_equal(rows, np.arange(len(rows))):
        return column
    try:
        return column.take(pa.array(rows, mask=rows >= len(column)))
    except pa.ArrowNotImplementedError:  # Arrow can only slice some types, such as string views
        whole, null = column.combine_chunks(), pa.nulls(1, column.type)
        runs = np.split(rows, np.flatnonzero((np.diff(rows) != 1) | (rows[1:] >= len(whole))) + 1)
        parts = [whole.slice(run[0], len(run)) if run[0] < len(whole) else null for run in runs]
        return pa.chunked_array([pa.concat_arrays(parts)])


def overlaid(
    column: pa.ChunkedArray, texts: dict[int, str], dates: DateOrder | None
) -> pa.ChunkedArray:
    """The column with `texts` in those rows. It raises a ValueError if they do not fit its type."""
    # Lists, bytes and the like cannot be made from their text, but a row that has it can be copied.
    same = {} if types.is_primitive(column.type) else {t: n for n, t in enumerate(as_texts(column))}
    same[""] = len(column) + len(texts)  # past the end, and so null
    present = {row: text for row, text in texts.items() if text not in same}
    rows = np.arange(len(column))
    rows[list(texts)] = [same.get(text, 0) for text in texts.values()]
    rows[list(present)] = len(column) + np.arange(len(present))
    try:
        new = [_from_texts(list(present.values()), column.type, dates)] if present else []
        return taken(pa.chunked_array([*column.chunks, *new], column.type), rows)
    except (pa.ArrowException, ArithmeticError, KeyError) as error:
        raise ValueError(error) from error


def _is_period(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) == "pandas.period"


def _from_texts(texts: Sequence[str], kind: pa.DataType, dates: DateOrder | None) -> pa.Array:
    if types.is_dictionary(kind):
        coded = _from_texts(texts, kind.value_type, dates).dictionary_encode()
        indices = coded.indices.cast(kind.index_type)
        return pa.DictionaryArray.from_arrays(indices, coded.dictionary, ordered=kind.ordered)
    if _is_period(kind):
        return pa.array(pd.PeriodIndex(texts, freq=kind.freq))
    if types.is_temporal(kind) or types.is_boolean(kind) or _is_number(kind):
        values = [None if is_blank(text) else _value(text.strip(), kind, dates) for text in texts]
        return pa.array(values).cast(kind) if types.is_floating(kind) else pa.array(values, kind)
    if "binary" in str(kind):  # Its text is Python's notation, which a cast would store as it is.
        raise ValueError("no row has those bytes")
    return pa.array(texts, pa.string()).cast(kind)


def _is_number(kind: pa.DataType) -> bool:
    return types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)


def _value(text: str, kind: pa.DataType, dates: DateOrder | None) -> Any:
    if types.is_boolean(kind):
        return bool((TRUTH | {"0": 0.0, "1": 1.0})[fold(text)])
    if types.is_floating(kind):
        return float(text)
    if types.is_decimal(kind):
        return Decimal(text)
    if types.is_integer(kind):
        if Decimal(text) % 1:
            raise ValueError(f"{text} is not a whole number")
        return int(Decimal(text))
    cell = pd.Series([text], dtype=object)
    if types.is_time(kind) or types.is_duration(kind):
        elapsed = datetime.timedelta(hours=read_numbers(cell, ".")[0].iloc[0])
        if types.is_time(kind) and elapsed.days:
            raise ValueError(f"{text} is not a time of day")
        return (datetime.datetime.min + elapsed).time() if types.is_time(kind) else elapsed
    instant = read_dates(cell, dates)[0].iloc[0]
    if types.is_date(kind):
        return instant.date()
    if kind.tz and not has_offset(cell).all():
        wall = instant.tz_localize(None)
        return wall.tz_localize(kind.tz, ambiguous=True, nonexistent="shift_forward")
    return instant if kind.tz else instant.tz_localize(None)

"""Putting new cells into a data frame, in each column's own type and notation."""

from typing import Any

import numpy as np
import pandas as pd

from anydim.files.blanks import as_cells
from anydim.imputing.coding import Coding


def completed(
    frame: pd.DataFrame, fills: dict[str, pd.Series], read: pd.DataFrame, coding: Coding
) -> pd.DataFrame:
    """A copy with the new cells, in each column's own type and notation.

    A column that has no cell to show its notation takes that of the frame that was fitted.
    """
    result = frame.copy()
    for j, name in enumerate(read):
        if name in fills:
            column, cells = frame.iloc[:, j].copy(), fills[name]
            if column.dtype.kind == "O" and column.isna().all():
                like, values = coding.frame[name], coding.with_times(coding.seen[[name]])[name]
            else:
                like, values = column, read[name]
            like, values = (part.reset_index(drop=True) for part in (like, values))
            cells = _like(_as_objects(cells, like, values), column.dtype)
            if isinstance(column.dtype, pd.CategoricalDtype):
                unseen = pd.Index(cells.unique()).difference(column.cat.categories)
                column = column.cat.add_categories(unseen)
            elif cells.dtype != column.dtype:
                column = column.astype(object)
            column.iloc[cells.index] = cells.array
            result.isetitem(j, column)
    return result


def _as_objects(cells: pd.Series, column: pd.Series, read: pd.Series) -> pd.Series:
    """Texts, and what pandas has no type for: dates, times of day and mixed zones."""
    kind = pd.api.types.infer_dtype(column.dropna())
    if kind == "string":
        return pd.Series(as_cells(cells, column, read, "."), cells.index, column.dtype)
    if kind == "date" and cells.dtype.kind == "M":
        return cells.dt.date
    if kind == "datetime" and cells.dtype.kind == "M":
        zones = column.dropna().groupby(read).first().map(lambda time: time.tzinfo)
        nearest = zones.iloc[zones.index.get_indexer(cells, method="nearest")]
        return pd.Series(list(map(pd.Timestamp.tz_convert, cells, nearest)), cells.index, object)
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


def _whole(cells: pd.Series, dtype: Any) -> pd.Series:
    ends = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
    return cells.round().clip(ends.min, ends.max)

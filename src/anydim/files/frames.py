"""Data from other libraries, as pandas' or NumPy's, with no value or blank lost on the way."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd


def as_pandas(data: Any) -> Any:
    """Records, and frames or series such as Arrow's and Polars', as pandas'.

    A masked array gets blanks where it is masked. All else comes back as it is.
    """
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if isinstance(data, np.ndarray) and data.dtype.names:
        return pd.DataFrame({name: as_pandas(data[name]) for name in data.dtype.names})
    if isinstance(data, np.ma.MaskedArray):
        return _unmasked(data)
    if isinstance(data, list | tuple) and data:
        if all(isinstance(row, Mapping) for row in data):
            return pd.DataFrame(list(map(dict, data)))
        if any(isinstance(row, np.ma.MaskedArray) for row in data):
            return list(map(as_pandas, data))
    other = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(other, nw.LazyFrame):
        other = other.collect()
    if isinstance(other, nw.DataFrame):
        return pd.DataFrame({name: _as_series(other[name]) for name in other.columns})
    return _as_series(other) if isinstance(other, nw.Series) else data


def _unmasked(array: np.ma.MaskedArray) -> Any:
    """Whole numbers with blanks become objects, since floats would round the large ones."""
    if not np.ma.is_masked(array):
        return array.data[()]
    plain = array.data.astype(array.dtype if array.dtype.kind in "fmM" else object)
    plain[array.mask] = None  # NumPy stores that as NaN or NaT
    return plain[()]


def _as_series(series: Any) -> pd.Series:
    """Narwhals' own conversion needs pyarrow, and rounds whole numbers that have a blank."""
    dtype, name = series.dtype, series.name or None
    # Narwhals would give the integers in which an Arrow table stores pandas' periods.
    if series.implementation.is_pyarrow() and hasattr(series.to_native().type, "extension_name"):
        return series.to_native().to_pandas().rename(name)
    if dtype.is_integer() and series.null_count():
        return pd.Series(pd.array(series.to_list()), name=name)
    if dtype.is_numeric() or dtype in (nw.Datetime, nw.Duration):
        values = pd.Series(series.to_numpy(), name=name)
        zone = getattr(dtype, "time_zone", None)
        return values.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else values
    kind = "category" if dtype in (nw.Categorical, nw.Enum) else None
    return pd.Series(series.to_list(), name=name, dtype=kind)

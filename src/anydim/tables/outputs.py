"""The outputs of a table, and the options that are given for each of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.names import unknown
from anydim.tables.columns import as_frame, numbers


def output_frame(y: Any) -> pd.DataFrame:
    """Outputs as a frame of floats. Unnamed ones are y, or 0, 1, … by position."""
    if isinstance(y, pd.Series):
        columns = {"y" if y.name is None else str(y.name): y}
    elif hasattr(y, "columns"):
        columns = dict(as_frame(y).items())
    else:
        y = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
        if y.ndim not in (1, 2):
            raise AnydimError(f"y must have one or two dimensions, not {y.ndim}")
        named = {"y": y} if y.ndim == 1 else {str(j): column for j, column in enumerate(y.T)}
        columns = {name: pd.Series(values, name=name) for name, values in named.items()}
    if not columns:
        raise AnydimError("y has no column")
    values = np.column_stack([numbers(column) for column in columns.values()])
    return pd.DataFrame(values, next(iter(columns.values())).index, list(columns))


def bounds_array(bounds: Any, outputs: pd.DataFrame) -> np.ndarray | None:
    """(2, outputs) from one (lower, upper) pair, a pair for each output, or pairs by name."""
    if bounds is None:
        return None
    names = list(outputs.columns)
    try:
        if isinstance(bounds, Mapping):
            bounds = _by_name(bounds, names, default=None)
        elif all(limit is None or np.isscalar(limit) for limit in bounds):
            bounds = [bounds] * len(names)
        pairs = np.array([(None, None) if pair is None else pair for pair in bounds], dtype=float)
        limits = np.where(np.isnan(pairs), [-np.inf, np.inf], pairs).reshape(len(names), 2).T
    except AnydimError:
        raise
    except (TypeError, ValueError) as error:
        raise AnydimError(
            f"bounds must be (lower, upper), with None for no limit, or one such pair for each "
            f"of the {len(names)} outputs; got {bounds!r}"
        ) from error
    for name, lower, upper in zip(names, *limits, strict=True):
        if not lower < upper:
            raise AnydimError(f"the lower bound of {name!r} must be below the upper one")
        outside = outputs[name][(outputs[name] < lower) | (outputs[name] > upper)]
        if len(outside):
            raise AnydimError(
                f"column {name!r}, row {outside.index[0]}: {outside.iloc[0]:g} lies outside the "
                f"bounds {lower:g} to {upper:g}; correct the value or the bounds"
            )
    return limits


def noise_array(noise: Any, names: Sequence[str]) -> np.ndarray | None:
    """A standard deviation for each output, from one number, a sequence or numbers by name."""
    if noise is None:
        return None
    given = _by_name(noise, names, default=np.nan) if isinstance(noise, Mapping) else noise
    try:
        levels = np.broadcast_to(np.asarray(given, dtype=float), len(names)).copy()
    except (TypeError, ValueError):
        levels = np.array([np.nan])
    if not (np.isfinite(levels) & (levels >= 0)).all():
        raise AnydimError(
            f"noise must be a standard deviation of 0 or more, for all outputs or for each of "
            f"{', '.join(names)}; got {noise!r}"
        )
    return levels


def _by_name(values: Mapping[Any, Any], names: Sequence[str], default: Any) -> list[Any]:
    values = {str(name): value for name, value in values.items()}
    for name in values.keys() - set(names):
        raise unknown("output", name, names)
    return [values.get(name, default) for name in names]

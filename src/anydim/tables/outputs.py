"""The outputs of a table, and the options that are given for each of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.limits import check_limit
from anydim.core.names import unknown
from anydim.tables.columns import as_frame, as_pandas, numbers


@dataclass(frozen=True)
class Targets:
    """What a model learns to predict: floats, with NaN for blanks."""

    values: pd.DataFrame
    #: Whether results drop the axis of outputs, as they do for a one-dimensional y.
    flat: bool = False
    noise: np.ndarray | None = None  # (outputs,), or (rows, outputs) with NaN where unknown
    bounds: np.ndarray | None = None  # (2, outputs)
    #: For classes, the label of each one-hot column.
    labels: np.ndarray | None = None

    @property
    def classes(self) -> bool:
        return self.labels is not None

    def rows(self, keep: np.ndarray) -> "Targets":
        noise = self.noise if self.noise is None or self.noise.ndim == 1 else self.noise[keep]
        return replace(self, values=self.values[keep], noise=noise)


def number_targets(y: Any, bounds: Any, noise: Any, row_noise: Any) -> Targets:
    """`noise` holds for the rows where `row_noise` is blank."""
    outputs = output_frame(y)
    check_limit("outputs", outputs.shape[1])
    levels = noise_array(noise, list(outputs.columns))
    if row_noise is not None and not np.isnan(cells := noise_cells(row_noise, outputs)).all():
        levels = cells if levels is None else np.where(np.isnan(cells), levels, cells)
    return Targets(outputs, np.asarray(y).ndim == 1, levels, bounds_array(bounds, outputs))


def output_columns(y: Any) -> dict[str, pd.Series]:
    """Unnamed outputs are y, or 0, 1, … by position."""
    if isinstance(y := as_pandas(y), pd.Series):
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
    return columns


def output_frame(y: Any) -> pd.DataFrame:
    """Outputs as a frame of floats."""
    columns = output_columns(y)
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
    """A standard deviation for each output, from one number, a sequence or numbers by name.

    It is NaN for an output that has None, or is not named.
    """
    if noise is None:
        return None
    given = _by_name(noise, names, default=np.nan) if isinstance(noise, Mapping) else noise
    try:
        levels = np.broadcast_to(np.asarray(given, dtype=float), len(names)).copy()
    except (TypeError, ValueError):
        levels = np.array([np.nan])
    if np.isnan(levels).all() or (np.isinf(levels) | (levels < 0)).any():
        raise AnydimError(
            f"noise must be a standard deviation of 0 or more, for all outputs or for each of "
            f"{', '.join(names)}; got {noise!r}"
        )
    return levels


def noise_cells(noise: Any, outputs: pd.DataFrame) -> np.ndarray:
    """Shaped like `outputs`, from a deviation for each row or for each cell; NaN where unknown."""
    if np.isscalar(noise := as_pandas(noise)):
        raise AnydimError(
            "fit's noise has a value for each row; give one level to Regressor(noise=)"
        )
    if not hasattr(noise, "columns") and np.asarray(noise, dtype=object).ndim == 1:
        column = (
            noise if isinstance(noise, pd.Series) else pd.Series(np.asarray(noise, dtype=object))
        )
        noise = column.rename("noise" if column.name is None else column.name)
    cells, names = output_frame(noise), list(outputs.columns)
    for row, column in np.argwhere(cells.to_numpy() < 0):
        raise AnydimError(
            f"the noise in row {cells.index[row]} is {cells.iloc[row, column]:g}; "
            "give a standard deviation of 0 or more, or leave it blank"
        )
    if hasattr(noise, "columns") and set(cells.columns) & set(names):
        cells = _aligned(cells, names)
    if len(cells) != len(outputs) or cells.shape[1] not in (1, len(names)):
        raise AnydimError(
            f"noise must be shaped {(len(outputs),)} or {outputs.shape}, not {cells.shape}"
        )
    return np.broadcast_to(cells.to_numpy(), outputs.shape).copy()


def known_cells(known: Any, rows: int, names: list[str]) -> np.ndarray | None:
    """(rows, outputs) from the outputs that are already measured at the rows to predict."""
    if known is None:
        return None
    cells = output_frame(known)
    if hasattr(known, "columns") or getattr(known, "name", None) in names:
        cells = _aligned(cells, names)
    if cells.shape != (rows, len(names)):
        raise AnydimError(f"known must be shaped {(rows, len(names))}, not {cells.shape}")
    return cells.to_numpy()


def _aligned(cells: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    for name in set(cells.columns) - set(names):
        raise unknown("output", name, names)
    return cells.reindex(columns=names)


def _by_name(values: Mapping[Any, Any], names: Sequence[str], default: Any) -> list[Any]:
    values = {str(name): value for name, value in values.items()}
    for name in values.keys() - set(names):
        raise unknown("output", name, names)
    return [values.get(name, default) for name in names]

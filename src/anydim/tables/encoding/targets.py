"""The targets of a table, numbers or classes, and the options that are given for each of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.limits import check_limit
from anydim.core.names import first_few, unknown
from anydim.core.notices import notify
from anydim.files.frames import as_pandas
from anydim.tables.encoding.columns import as_frame, describe, level_names, numbers

MOST_CLASSES = 500
#: Up to this many rows may well each show a class of their own.
_FEW_ROWS = 3
_MOST_DISTINCT = 0.95


@dataclass(frozen=True)
class Targets:
    """What a model learns to predict."""

    #: The user's columns, as floats or as labels.
    y: pd.DataFrame
    #: Floats with NaN for blanks. Labels become a column of zeros and ones for each class.
    values: pd.DataFrame
    #: Whether results drop the axis of outputs, as they do for a one-dimensional y.
    flat: bool = False
    noise: np.ndarray | None = None  # (outputs,), or (rows, outputs) with NaN where unknown
    bounds: np.ndarray | None = None  # (2, outputs)
    classes: np.ndarray | None = None

    def rows(self, keep: np.ndarray) -> "Targets":
        noise = self.noise if self.noise is None or self.noise.ndim == 1 else self.noise[keep]
        return replace(self, y=self.y[keep], values=self.values[keep], noise=noise)


def number_targets(y: Any, bounds: Any, noise: Any, row_noise: Any) -> Targets:
    """`noise` holds for the rows where `row_noise` is blank."""
    outputs = output_frame(y := as_pandas(y))
    check_limit("outputs", outputs.shape[1])
    levels = noise_array(noise, list(outputs.columns))
    if row_noise is not None and not np.isnan(cells := noise_cells(row_noise, outputs)).all():
        levels = cells if levels is None else np.where(np.isnan(cells), levels, cells)
    flat = np.asarray(y).ndim == 1
    return Targets(outputs, outputs, flat, levels, bounds_array(bounds, outputs))


def class_targets(y: Any) -> Targets:
    labels = label_column(y)
    classes, codes = classes_of(labels)
    if len(classes) == 1:
        notify(
            f"{labels.name!r} is {str(classes[0])!r} in every labelled row, so that is the "
            "prediction everywhere; the model knows of no other class"
        )
    elif len(lone := classes[np.bincount(codes[codes >= 0]) == 1]):
        listed = first_few((repr(str(name)) for name in lone), 3)
        notify(f"in {labels.name!r}, seen only once and so hard to learn, or misspelt: {listed}")
    one_hot = np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(len(classes)))
    return Targets(labels.to_frame(), pd.DataFrame(one_hot, labels.index, classes), classes=classes)


def holds_classes(values: pd.Series) -> bool:
    """Whether a column is text. Numbers with a stray typo are not."""
    return describe(values.astype(object).to_frame())[0].kind == "category"


def label_column(y: Any) -> pd.Series:
    """The one column of y, with empty text as a blank."""
    columns = output_columns(y)
    if len(columns) > 1:
        raise AnydimError(
            f"y should be a 1d array of classes, but has {len(columns)} columns; "
            "fit a classifier to each"
        )
    [(name, labels)] = columns.items()
    if labels.dtype.kind in "biuf":
        return labels.rename(name)
    return labels.mask(level_names(labels).isna().to_numpy()).rename(name)


def classes_of(labels: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position among them: −1 for a blank."""
    name, seen = labels.name, labels.notna().to_numpy()
    if not seen.any():
        raise AnydimError(f"{name!r} has no label in any row, so there is no class to learn")
    filled = labels[seen].infer_objects()
    if filled.dtype.kind == "c":
        raise AnydimError(f"Complex data not supported: column {name!r}")
    if filled.dtype.kind == "f":
        for value in filled[~np.isfinite(filled) | (filled != filled.round())]:
            raise AnydimError(
                f"{name!r} holds continuous values such as {value:g}, not classes; "
                "use Regressor, or give the labels as text"
            )
    codes = np.full(len(labels), -1)
    codes[seen], classes = pd.factorize(np.asarray(filled), sort=True)
    if len(filled) > _FEW_ROWS and len(classes) > _MOST_DISTINCT * len(filled):
        each = "each" if len(classes) == len(filled) else "nearly each"
        raise AnydimError(
            f"{name!r} is different in {each} of its {len(filled)} rows, as an identifier is, "
            "so there is no class to learn"
        )
    if len(classes) > MOST_CLASSES:
        raise AnydimError(
            f"{name!r} has {len(classes):,} classes, and the limit is {MOST_CLASSES}; "
            "merge the rare ones"
        )
    return classes, codes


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
    cells = output_frame(known := as_pandas(known))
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

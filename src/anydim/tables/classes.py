"""A target that holds classes."""

from typing import Any

import numpy as np
import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.names import first_few
from anydim.core.notices import notify
from anydim.tables.columns import describe, level_names
from anydim.tables.outputs import Targets, output_columns

MOST_CLASSES = 500
_FEW_ROWS = 3  # so few rows may well each show a class of their own
_MOST_DISTINCT = 0.95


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


def class_targets(labels: pd.Series) -> Targets:
    """A column of zeros and ones for each class."""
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
    return Targets(pd.DataFrame(one_hot, labels.index), labels=classes)

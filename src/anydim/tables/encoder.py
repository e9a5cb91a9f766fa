"""Presenting a table in the form that a given model was trained on."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.process import NeuralProcess
from anydim.core.schema import Column, Scaling
from anydim.tables import notices
from anydim.tables.columns import describe, encode, fit_scaling, one_hot, owners
from anydim.tables.conditioning import scaled

#: The deviations of the papers' GP tasks, which the models that do no scaling have learned.
X_DEVIATION, Y_DEVIATION = 1.15, 0.55

_GROUP = "(group)"


class Encoder:
    """The default model takes raw columns. Others take one-hot, scaled ones, and a family model
    the very columns and scaling that it was trained with."""

    def __init__(
        self,
        model: NeuralProcess,
        frame: pd.DataFrame,
        outputs: pd.DataFrame,
        categorical: Collection[str],
        pooled_groups: pd.Series | None,
    ) -> None:
        self.family, self.outputs = model.family, list(outputs.columns)
        self.fills_blanks = "missing" not in model.abilities and self.family is not None
        self.x_scaling: Scaling | None = None
        self.y_scaling: Scaling | None = None
        if family := self.family:
            _check_targets(self.outputs, family.targets)
            self.columns, self.x_scaling, self.y_scaling = (
                family.inputs,
                family.x_scaling,
                family.y_scaling,
            )
        else:
            self.columns = describe(_with_group(frame, pooled_groups), [*categorical, _GROUP])
        if frame.shape[1] == 0 and not self.columns:
            raise AnydimError("there is no input column to predict from")

        self._labelled, flags = encode(self._by_name(frame, pooled_groups), self.columns)
        self.owners = owners(self.columns)
        if self.family is None and "any_units" in model.abilities:
            # A column that never varies says nothing, but would count towards the table's width.
            self._kept = flags | (np.fmin.reduce(self._labelled) < np.fmax.reduce(self._labelled))
            self._kept |= not self._kept.any()
            self.categorical, self.owners = flags[self._kept], self.owners[self._kept]
            return
        if self.family is None:
            self.x_scaling = fit_scaling(one_hot(self._labelled, self.columns), X_DEVIATION)
            self.y_scaling = fit_scaling(outputs.to_numpy(), Y_DEVIATION)
        self.owners = self.owners.repeat([_width(self.columns[owner]) for owner in self.owners])
        self.categorical = np.zeros(len(self.owners), dtype=bool)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def labelled(self) -> np.ndarray:
        return self._for_model(self._labelled)

    def queries(self, frame: pd.DataFrame, pooled_groups: pd.Series | None) -> np.ndarray:
        frame = self._by_name(frame, pooled_groups)
        if self.family and self.family.hidden:
            frame = frame.assign(**dict.fromkeys(self.family.hidden, np.nan))
        x, _ = encode(frame, self.columns)
        if self.family is None:
            notices.about_queries(self._labelled, x, self.columns)
        return self._for_model(x)

    def _for_model(self, x: np.ndarray) -> np.ndarray:
        if self.x_scaling is None:
            return x[:, self._kept]
        x = scaled(one_hot(x, self.columns), self.x_scaling).clip(-1e6, 1e6)
        return np.nan_to_num(x) if self.fills_blanks else x

    def _by_name(self, frame: pd.DataFrame, groups: pd.Series | None) -> pd.DataFrame:
        """An array's columns are a family's inputs in the order that it was trained with."""
        if self.family and list(frame.columns) == [str(j) for j in range(len(self.columns))]:
            return frame.set_axis(self.names, axis=1)
        return _with_group(frame, groups)


def _with_group(frame: pd.DataFrame, groups: pd.Series | None) -> pd.DataFrame:
    return frame if groups is None else frame.assign(**{_GROUP: groups.to_numpy()})


def _width(column: Column) -> int:
    return len(column.levels) if column.kind == "category" else 1


def _check_targets(given: list[str], learned: tuple[str, ...]) -> None:
    unnamed = given in (["y"], [str(j) for j in range(len(given))])
    if len(given) != len(learned) or not (unnamed or tuple(given) == learned):
        raise AnydimError(f"this model predicts {', '.join(learned)}, not {', '.join(given)}")

"""Presenting a table in the form that a given model was trained on."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
import torch

from anydim.core.errors import AnydimError, CellError, NotANumberError
from anydim.core.lead import lead
from anydim.core.process import NeuralProcess
from anydim.core.progress import slow_progress
from anydim.core.schema import Column, Family, Scaling
from anydim.tables.encoding import notices
from anydim.tables.encoding.columns import (
    describe,
    encode,
    fit_scaling,
    level_names,
    one_hot,
    owners,
    scaled,
)
from anydim.tables.encoding.groups import GROUP
from anydim.tables.encoding.linear import LinearFeatures
from anydim.tables.encoding.targets import Targets
from anydim.tables.encoding.text import TextSummary, word_marks
from anydim.tables.wide.geometry import own_order

#: The deviations of the papers' GP tasks, which the models that do no scaling have learned.
X_DEVIATION, Y_DEVIATION = 1.15, 0.55

_FARTHEST, _RECURRING = 1e6, 0.05


class TableEncoder:
    """The default network takes a table's raw columns, and others take them one-hot and scaled.

    Both take free text as its summaries. `owners` names the column behind each of the matrix's.
    """

    def __init__(
        self,
        model: NeuralProcess,
        frame: pd.DataFrame,
        targets: Targets,
        groups: pd.Series | None,
        categorical: Collection[str],
        separate: bool,
    ) -> None:
        outputs = targets.values
        for name in outputs.columns[np.isnan(outputs.to_numpy()).all(0)]:
            raise AnydimError(
                f"{name!r} has no value in any row (all NaN), so there is no row to learn from"
            )
        self.pooled = not separate and groups is not None
        self._groups = set(() if groups is None else groups)
        frame = self._with_group(frame, groups)
        self.columns = describe(frame, [*categorical, GROUP])
        if not self.columns:
            raise AnydimError("there is no input column to predict from")
        try:
            raw, flags = encode(frame, self.columns)
        except NotANumberError as error:
            cure = "or if the column holds labels, name it in categorical="
            raise CellError(f"{error}, {cure}", error.rows) from error
        self._low, self._high = np.fmin.reduce(raw), np.fmax.reduce(raw)
        own = owners(self.columns)
        is_text = np.array([column.kind == "text" for column in self.columns])[own]
        self._texts = self._summaries(raw, flags, is_text, targets)
        made = np.repeat([*self._texts], [each.width for each in self._texts.values()]).astype(int)
        self.x_scaling: Scaling | None = None
        self.y_scaling: Scaling | None = None
        if "any_units" in model.abilities:
            # A column that never varies says nothing, but would count towards the table's width.
            self._kept = flags | (self._low < self._high)
            self._kept[is_text] = [_recur(codes) for codes in raw[:, is_text].T]
            self._kept |= not (self._kept.any() or len(made))
            self.owners = np.r_[made, own[self._kept]]
            self.categorical = np.pad(flags[self._kept], (len(made), 0))
        else:
            own = owners(self.columns, one_hot=True)
            self._kept, self.owners = ~is_text, np.r_[made, own[~np.isin(own, [*self._texts])]]
            if not len(self.owners):
                raise AnydimError(
                    "the text says nothing of the target, and there is no other input"
                )
            self.categorical = np.zeros(len(self.owners), dtype=bool)
            self.y_scaling = fit_scaling(outputs.to_numpy(), Y_DEVIATION)
            self.x_scaling = fit_scaling(self._unscaled(frame, raw), X_DEVIATION)
        self.labelled = self._for_model(frame, raw)

    def queries(self, frame: pd.DataFrame, groups: pd.Series | None) -> np.ndarray:
        if groups is not None and not self.pooled:
            for name in sorted(set(groups) - self._groups):
                raise AnydimError(
                    f"the group {name!r} has no labelled row; pool the groups (no --separate), "
                    "or train a model on the family"
                )
        x, _ = encode(self._with_group(frame, groups), self.columns)
        notices.about_queries(self._low, self._high, x, self.columns)
        return self._for_model(frame, x)

    @slow_progress("reading the texts", None)
    def _summaries(
        self, raw: np.ndarray, flags: np.ndarray, is_text: np.ndarray, targets: Targets
    ) -> dict[int, TextSummary]:
        """For each column of text, by its position."""
        if not is_text.any():
            return {}
        plain, flags, y = raw[:, ~is_text], flags[~is_text], targets.values.to_numpy()
        rows, columns = own_order(plain, y, flags)
        beside = LinearFeatures(plain[np.ix_(rows, columns)], flags[columns])(plain[:, columns])
        texts = zip(owners(self.columns)[is_text], raw[:, is_text].T, strict=True)
        taught = y, targets.observed, targets.classes is not None
        return {j: TextSummary(self.columns[j].levels, x, beside, *taught) for j, x in texts}

    def _for_model(self, frame: pd.DataFrame, x: np.ndarray) -> np.ndarray:
        x = self._unscaled(frame, x)
        return (
            x if self.x_scaling is None else scaled(x, self.x_scaling).clip(-_FARTHEST, _FARTHEST)
        )

    def _unscaled(self, frame: pd.DataFrame, x: np.ndarray) -> np.ndarray:
        """The summaries of the texts, and then the other columns."""
        made = [each(level_names(frame[self.columns[j].name])) for j, each in self._texts.items()]
        x, plain = x[:, self._kept], [c for c in self.columns if c.kind != "text"]
        return np.hstack([*made, x if self.y_scaling is None else one_hot(x, plain)])

    def _with_group(self, frame: pd.DataFrame, groups: pd.Series | None) -> pd.DataFrame:
        return frame.assign(**{GROUP: np.asarray(groups)}) if self.pooled else frame


class FamilyInputs:
    """A family's columns as a scaled matrix. A forecast adds the time, in steps, as the last."""

    def __init__(self, family: Family) -> None:
        self.family, self.names = family, [column.name for column in family.inputs]
        self._columns = in_order(family.inputs) if family.by_name else family.inputs
        places = np.array([self.names.index(column.name) for column in self._columns])
        self.owners = places[owners(self._columns, one_hot=True)]
        hidden = family.forecast.hidden if family.forecast else ()
        self.hidden = np.flatnonzero([self.names[owner] in hidden for owner in self.owners])
        if family.forecast:
            self.owners = np.append(self.owners, self.names.index(family.forecast.time))

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        raw = family_matrix(frame, self._columns)
        x = scaled(raw, self.family.x_scaling).clip(-_FARTHEST, _FARTHEST)
        if self.family.forecast is None:
            return x
        # The future lies past the times of training, where only the count of steps is familiar.
        time = np.argmax(self.owners == self.owners[-1])
        x[:, time] = x[:, time].clip(-2.1, 2.1)
        return np.hstack([x, raw[:, [time]] / self.family.forecast.step])


class FamilyEncoder:
    """A family model takes the very columns and scaling that it was trained with."""

    pooled = False

    def __init__(
        self,
        model: NeuralProcess,
        family: Family,
        frame: pd.DataFrame,
        outputs: pd.DataFrame,
        groups: pd.Series | None,
    ) -> None:
        _check_targets(list(outputs.columns), family.targets)
        self.reader = FamilyInputs(family)
        self.columns, self.owners = family.inputs, self.reader.owners
        self.y_scaling = family.y_scaling
        self.categorical = np.zeros(len(self.owners), dtype=bool)
        self._blank = np.nan if "missing" in model.abilities else 0.0
        x = self.reader.matrix(self._by_name(frame))
        self._present = pd.Series(x[:, -1]).groupby(_keys(groups, len(x))).max()
        self.labelled = self._for_model(x, groups)

    def queries(self, frame: pd.DataFrame, groups: pd.Series | None) -> np.ndarray:
        forecast = self.reader.family.forecast
        frame = self._by_name(frame).assign(
            **dict.fromkeys(forecast.hidden if forecast else (), np.nan)
        )
        x = self.reader.matrix(frame)
        x[:, self.reader.hidden] = np.nan
        return self._for_model(x, groups)

    def _for_model(self, x: np.ndarray, groups: pd.Series | None) -> np.ndarray:
        if self.reader.family.forecast:
            keys = _keys(groups, len(x))
            # A series with no observation yet starts just before its first query.
            start = pd.Series(x[:, -1]).groupby(keys).transform("min").to_numpy() - 1
            present = self._present.reindex(keys).to_numpy()
            x[:, -1] = lead(torch.tensor(x[:, -1] - np.where(np.isnan(present), start, present)))
        return np.nan_to_num(x, nan=self._blank)

    def _by_name(self, frame: pd.DataFrame) -> pd.DataFrame:
        """An array's columns are the family's inputs in the order that it was trained with."""
        unnamed = list(frame.columns) == [str(j) for j in range(len(self.columns))]
        return frame.set_axis(self.reader.names, axis=1) if unnamed else frame


def in_order(columns: Sequence[Column]) -> tuple[Column, ...]:
    """By name, since a family's network tells its inputs apart by their positions."""
    return tuple(sorted(columns, key=lambda column: (column.name.casefold(), column.name)))


def family_matrix(frame: pd.DataFrame, columns: Sequence[Column]) -> np.ndarray:
    """One-hot columns, in which a text marks each of the family's words that it has."""
    x, own = one_hot(encode(frame, columns)[0], columns), owners(columns, one_hot=True)
    for j, column in enumerate(columns):
        if column.kind == "text":
            x[:, own == j] = word_marks(level_names(frame[column.name]), column.levels)
    return x


def _recur(codes: np.ndarray) -> bool:
    """Whether enough texts recur for each to have an effect of its own, as a level has."""
    return bool(pd.Series(codes).dropna().duplicated().sum() > _RECURRING * len(codes))


def _keys(groups: pd.Series | None, rows: int) -> np.ndarray:
    return np.zeros(rows) if groups is None else groups.to_numpy()


def _check_targets(given: list[str], learned: tuple[str, ...]) -> None:
    unnamed = given in (["y"], [str(j) for j in range(len(given))])
    if len(given) != len(learned) or not (unnamed or tuple(given) == learned):
        raise AnydimError(f"this model predicts {', '.join(learned)}, not {', '.join(given)}")

"""A user's choices for a fit, which the estimators, the commands and the functions all share."""

from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.names import unknown
from anydim.core.process import NeuralProcess
from anydim.tables.classes import class_targets
from anydim.tables.fitting import FittedTable, load_for_tables
from anydim.tables.outputs import Targets, number_targets


@dataclass(frozen=True)
class Settings:
    """`Regressor`'s parameters, under the same names."""

    model: str | Path | NeuralProcess = "tables"
    bounds: Any = None
    noise: Any = None
    categorical: Any = None
    device: str = "cpu"
    random_state: Any = 0
    separate: bool = False
    n_jobs: int | None = None

    def fit_numbers(
        self, frame: pd.DataFrame, y: Any, groups: Any = None, noise: Any = None
    ) -> FittedTable:
        return self._fit(frame, number_targets(y, self.bounds, self.noise, noise), groups)

    def fit_classes(
        self, frame: pd.DataFrame, labels: pd.Series, groups: Any = None
    ) -> FittedTable:
        return self._fit(frame, class_targets(labels), groups)

    def categorical_names(self, columns: list[str]) -> list[str]:
        """Which of these columns `categorical` points to."""
        given = self.categorical
        chosen: list[Any] = [] if given is None else [given] if np.isscalar(given) else list(given)
        if chosen and all(isinstance(item, bool | np.bool_) for item in chosen):
            chosen = list(np.flatnonzero(chosen))
        by_position = dict(enumerate(columns))
        names = [by_position.get(item, str(item)) for item in chosen]
        for name in set(names) - set(columns):
            raise unknown("column", name, columns)
        return names

    def _fit(self, frame: pd.DataFrame, targets: Targets, groups: Any) -> FittedTable:
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            raise AnydimError(
                f"n_jobs must be a number of workers, or -1 for all cores, not {self.n_jobs!r}"
            )
        model = load_for_tables(self.model, self.device)
        if targets.classes:
            model.require("classes")
        categorical, seed = self.categorical_names(list(frame.columns)), seed_of(self.random_state)
        return FittedTable(model, frame, targets, groups, categorical, self.separate, seed)


def seed_of(random_state: Any) -> int:
    """None is a fresh seed, not NumPy's global generator."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, int) and random_state >= 0:
        return random_state % 2**31
    if random_state is None or (isinstance(random_state, Integral) and int(random_state) >= 0):
        return seed_of(np.random.RandomState(None if random_state is None else int(random_state)))
    raise AnydimError(f"random_state must be a whole number of 0 or more, not {random_state!r}")

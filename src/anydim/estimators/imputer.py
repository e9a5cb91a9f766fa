"""The scikit-learn transformer that fills blanks."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from anydim.core.errors import AnydimError
from anydim.estimators.base import FrameEstimator
from anydim.files.frames import as_pandas
from anydim.imputing.frames import completed
from anydim.imputing.imputation import Imputation
from anydim.tables.encoding.columns import as_frame


class Imputer(OneToOneFeatureMixin, TransformerMixin, FrameEstimator):
    """Fills each blank from the rest of its row, and leaves every other cell as it is.

    A number gets the value nearest its predicted mean that the column could hold, and a category or
    a code its likeliest level. What cannot be inferred stays blank, with a notice. `transform`
    learns only from the rows that `fit` saw, except that a subject's rows share a value such as its
    height.

    Args:
        model: A shipped name or a model folder.
        categorical: Names or positions of columns of numbers that are really labels.
        device: Where the model runs.
        random_state: Seeds `sample`.
        n_jobs: How many of joblib's workers share the columns' fits; -1 for one on each core.

    Examples:
        >>> table = pd.DataFrame({"a": [1, 2, 3, 4, 5, 6, 7], "b": [2, 4, 6, None, 10, 12, 14]})
        >>> anydim.Imputer().fit_transform(table)["b"].round().tolist()
        [2.0, 4.0, 6.0, 8.0, 10.0, 12.0, 14.0]
    """

    def __init__(
        self,
        model: str | Path = "tables",
        categorical: Any = None,
        device: str = "cpu",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.categorical = categorical
        self.device = device
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from X, (rows, columns), which may have blanks itself. `y` is not used."""
        frame = as_frame(X)
        if frame.empty:
            raise AnydimError("X has no cell to learn from")
        self._imputation = Imputation(frame, self.table_options())
        self._record_columns(X, frame)
        return self

    def transform(self, X: Any) -> Any:
        """X with its blanks filled: a pandas frame for a frame, and an array for an array."""
        return self._completed(X, 0)[0]

    def filled(self, X: Any) -> pd.DataFrame:
        """Shaped like the result of `transform`, and true in the cells that it fills."""
        frame = self._aligned(X)[1]
        marks = pd.DataFrame(False, frame.index, frame.columns)
        for name, cells in self._imputation.fills(frame)[0].items():
            marks.iloc[cells.index, marks.columns.get_loc(name)] = True
        return marks

    def sample(self, X: Any, draws: int = 20) -> list[Any]:
        """That many completed tables, for multiple imputation."""
        if draws < 1:
            raise AnydimError(f"draws must be 1 or more, not {draws}")
        return self._completed(X, draws)

    def _aligned(self, X: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        """X as it was given and as it is read, with its columns in the order that fit saw."""
        frame = self._query_frame(X := as_pandas(X))
        given, names = X if isinstance(X, pd.DataFrame) else frame, list(self._imputation.columns)
        if list(frame.columns) != names:  # the next step of a pipeline may go by position
            if set(frame.columns) != set(names):
                raise AnydimError(f"X must have the columns that fit saw: {', '.join(names)}")
            given, frame = given.iloc[:, frame.columns.get_indexer(names)], frame[names]
        return given, frame

    def _completed(self, X: Any, draws: int) -> list[Any]:
        given, frame = self._aligned(X := as_pandas(X))
        coding = self._imputation.coding
        fills, read = self._imputation.fills(frame, draws), coding.read(frame)
        tables = [completed(given, cells, read, coding) for cells in fills]
        return (
            tables
            if isinstance(X, pd.DataFrame)
            else [np.array(table.infer_objects()) for table in tables]
        )

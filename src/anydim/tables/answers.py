"""Predicting a file's rows, whatever the kinds of its targets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from anydim.core.notices import notify
from anydim.files.problem import Problem
from anydim.tables.filling import result_columns, yes_no_labels, yes_no_words
from anydim.tables.fitting import FittedTable
from anydim.tables.prediction import Prediction
from anydim.tables.settings import Settings


class Chances(NamedTuple):
    """A target's classes, and frames with a column of probabilities for each."""

    labels: pd.Series
    #: For the rows to predict.
    probabilities: pd.DataFrame
    #: For any other inputs and groups.
    at: Callable[[pd.DataFrame, Any], pd.DataFrame]


@dataclass(frozen=True)
class Answers:
    problem: Problem
    queries: Problem
    #: For the targets of numbers, if there are any.
    table: FittedTable | None
    prediction: Prediction | None
    #: For the targets of classes, and again for those of yes and no.
    chances: dict[str, Chances]

    def columns(self, level: float, samples: int, readable: bool) -> pd.DataFrame:
        """The results as text; if `readable`, rounded for a person."""
        columns = {}
        if self.prediction is not None:
            options = level, samples, 2 if readable else 4
            columns = dict(result_columns(self.prediction, self.problem.numbers, *options).items())
        for target, (_, probabilities, _) in self.chances.items():
            likeliest = {f"{target}_predicted": probabilities.idxmax(axis=1)}
            each = {
                f"{target}_p_{name}": values.map(("{:.3f}" if readable else "{:.6g}").format)
                for name, values in probabilities.items()
            }
            # A terminal that is too narrow keeps only the last four columns.
            columns |= each | likeliest if readable and len(each) > 3 else likeliest | each
        return pd.DataFrame(columns)


def answer(problem: Problem, queries: Problem, settings: Settings, noise_free: bool) -> Answers:
    """A row's filled targets come back unchanged, and its numbers inform each other."""
    known = queries.known
    chances, table, prediction, numbers = {}, None, None, problem.numbers
    for target in problem.classes:
        fitted = settings.fit_classes(problem.X, problem.y[target], problem.groups)
        at = partial(fitted.probabilities, n_jobs=settings.n_jobs)
        found = at(queries.X, queries.groups)
        told = known[target].isin(found.columns).to_numpy()
        found[told] = (known[target].to_numpy()[told, None] == found.columns.to_numpy()) * 1.0
        chances[target] = Chances(problem.y[target], found, at)

    if not numbers.y.columns.empty:
        table = settings.fit_numbers(numbers.X, numbers.y, numbers.groups, numbers.noise)
        if problem.noises and not noise_free:
            notify("the intervals are for a new row of typical noise; --noise-free leaves it out")
        known = known[numbers.y.columns]
        usable = table.can("known") and known.notna().any(axis=None)
        prediction = table.predict(
            queries.X, queries.groups, known if usable else None, noise_free, settings.n_jobs
        )
        for j, target in enumerate(numbers.y):
            if words := yes_no_words(problem, target):
                chances[target] = Chances(
                    yes_no_labels(problem, target, words),
                    _either(prediction, j, words),
                    partial(_regressed, table, j, words),
                )
    in_order = {target: chances[target] for target in problem.y if target in chances}
    return Answers(problem, queries, table, prediction, in_order)


def _regressed(
    table: FittedTable, output: int, words: tuple[str, str], X: pd.DataFrame, groups: Any
) -> pd.DataFrame:
    return _either(table.predict(X, groups), output, words)


def _either(prediction: Prediction, output: int, words: tuple[str, str]) -> pd.DataFrame:
    """The mean of a target of zeros and ones is the probability of a one."""
    yes = prediction.mean[:, output].clip(0, 1)
    return pd.DataFrame(np.column_stack([1 - yes, yes]), columns=list(words))

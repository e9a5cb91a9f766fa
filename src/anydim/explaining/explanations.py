"""What `anydim explain` finds out about each of a file's targets."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from anydim.core.notices import silenced
from anydim.explaining.attribution import BASELINE, interactions, shapley_values
from anydim.files.problem import Problem
from anydim.tables.model import TableModel, TableOptions

_SAMPLED_ROWS, _MOST_PAIRS, _LEAST_SHARE = 60, 4, 0.01


class Explanation(NamedTuple):
    target: str
    table: TableModel
    #: Shapley values by line. For classes they are those of each row's likeliest class.
    rows: pd.DataFrame
    #: Each row's mean, or its likeliest class.
    predicted: pd.Series
    #: Each input's mean absolute Shapley value over labelled rows, greatest first.
    effects: pd.Series
    pairs: pd.Series
    #: Where the rows come from, and whether they were asked about or are a sample.
    source: Problem
    asked: bool

    @property
    def shares(self) -> pd.Series:
        return self.effects / (self.effects.sum() or 1)


def explain(
    problem: Problem, queries: Problem | None, target: str, options: TableOptions
) -> Explanation:
    """The rows are the `queries` that lack this target, or else a sample of the labelled ones."""
    y, classes = problem.y[target], target in problem.classes
    alone = replace(problem, y=y.to_frame(), classes=(target,) if classes else ())
    table = TableModel.of(alone, options)
    ordered = y.dropna().sort_values(kind="stable").index
    places = np.linspace(0, len(ordered) - 1, min(len(ordered), _SAMPLED_ROWS)).round().astype(int)
    sample = problem.rows(pd.Series(y.index.isin(ordered[places]), y.index))
    with silenced():
        values = shapley_values(table, sample.X, sample.groups)
    # What one class gains the others lose, so their sum counts every change twice.
    sizes = values.abs().mean().groupby(level=1, sort=False).sum() / (2 if classes else 1)
    source = sample
    if queries is not None and queries.known[target].hasnans:
        source = queries.rows(queries.known[target].isna())
        # As in `predict`, an input that no query has takes no part in their predictions.
        blank = [name for name in problem.X if name not in source.X]
        own = TableModel.of(alone.without(blank), options) if blank else table
        values = shapley_values(own, source.X, source.groups)
    totals = values.T.groupby(level=0, sort=False).sum().T
    shown = totals.idxmax(axis=1)
    rows = pd.DataFrame([values.loc[line, output].rename(line) for line, output in shown.items()])
    pairs = interactions(table).head(_MOST_PAIRS)
    return Explanation(
        target,
        table,
        rows,
        shown if classes else totals[target],
        sizes.drop(BASELINE).sort_values(ascending=False),
        pairs[pairs >= _LEAST_SHARE],
        source,
        source is not sample,
    )

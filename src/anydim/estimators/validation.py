"""Cross-validating an estimator and its baselines on the same folds."""

import warnings
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone

from anydim.core.errors import AnydimError
from anydim.core.names import unknown
from anydim.core.notices import notify
from anydim.core.progress import progress_bar
from anydim.estimators.classifier import Classifier
from anydim.estimators.regressor import Regressor
from anydim.estimators.trials import ClassTrial, NumberTrial
from anydim.evaluation import folds
from anydim.evaluation.baselines import preprocessor
from anydim.evaluation.result import Comparison
from anydim.tables.classes import holds_classes
from anydim.tables.columns import as_frame, describe, encode, level_codes
from anydim.tables.encoder import group_names
from anydim.tables.outputs import output_columns
from anydim.tables.series import times_of, unknown_in_future

_ENOUGH_TESTED = 4000  # rows; further folds of a large table would only add time


def evaluate(
    X: Any,
    y: Any,
    regressor: Regressor | Classifier | None = None,
    *,
    groups: Any = None,
    context: int = 3,
    split_by: Any = None,
    forecast: str | None = None,
    known: Sequence[str] = (),
    level: float = 0.9,
    seed: int = 0,
    noise: Any = None,
) -> Comparison:
    """Cross-validate an estimator beside a constant, a linear model and a forest.

    `regressor` may be a `Classifier`, which is the default if y holds text. `noise` is as for
    `Regressor.fit`.

    Rows with the same inputs stay in one fold. With `groups`, whole groups are held out, together
    if they share a `split_by` label, and `context` rows of each are revealed. With `forecast`, a
    column of X, later rows are predicted from earlier ones, without the inputs that change over
    time unless they are `known`.
    """
    estimator = _default_for(y) if regressor is None else regressor
    trial: Any = (
        ClassTrial(y, noise) if isinstance(estimator, Classifier) else NumberTrial(y, noise, level)
    )
    frame, outputs = as_frame(X), trial.y
    if len(frame) != len(outputs):
        raise AnydimError(f"X has {len(frame)} rows and y has {len(outputs)}")
    for name in outputs.columns[outputs.count() < 4]:
        raise AnydimError(f"cross-validation needs at least 4 values of {name!r}")
    rows = np.flatnonzero(outputs.notna().any(axis=1))
    labels = None if groups is None else group_names(groups, len(frame)).iloc[rows]
    units = None if split_by is None else level_codes(group_names(split_by, len(frame)), ())[rows]
    frame = frame.iloc[rows]
    schema = describe(frame, estimator.categorical_names(list(frame.columns)))
    hidden: Sequence[str] = ()
    if forecast is not None:
        for name in {forecast, *known} - set(frame.columns):
            raise unknown("input", name, frame.columns)
        hidden = unknown_in_future(frame, labels, [forecast, *known])
        splits = folds.forward(times_of(frame, schema, forecast))
        units, scheme = np.arange(len(rows)), f"forward in {forecast}, over the later half"
    elif labels is not None:
        codes = level_codes(labels, ())
        units = codes if units is None else units
        replicates = folds.replicate_codes(frame.assign(**{"(group)": codes}))
        splits = folds.by_group(codes, units, replicates, context, seed)
        scheme = f"unseen groups, with {context} row{'s' * (context != 1)} of each revealed"
    else:
        units = folds.replicate_codes(frame) if units is None else units
        splits = folds.by_unit(units, seed, "different rows")
        scheme = "cross-validation, with replicates in one fold"

    # The forest's random choices would otherwise follow the order of the columns.
    by_name = sorted(schema, key=lambda column: column.name.casefold())
    x, categorical = encode(frame, [column for column in by_name if column.name not in hidden])
    if labels is not None:
        x, categorical = np.column_stack([x, level_codes(labels, ())]), np.append(categorical, True)
    if not estimator.is_family:
        estimator = clone(estimator).set_params(
            categorical=[c.name for c in schema if c.kind == "category" and c.name not in hidden]
        )
        frame = frame.drop(columns=list(hidden))
    else:
        notify("these scores are fair only if the model was not trained on these groups")

    def held_out(fold: folds.Fold) -> list[pd.DataFrame]:
        inputs = frame.iloc[fold.seen], frame.iloc[fold.hidden]
        named = [None if labels is None else labels.iloc[part] for part in fold]
        in_table = folds.Fold(rows[fold.seen], rows[fold.hidden])
        found = list(trial.ours(clone(estimator).set_params(n_jobs=1), inputs, named, in_table))
        prepare = preprocessor(categorical)
        plain = prepare.fit_transform(x[fold.seen]), prepare.transform(x[fold.hidden])
        found += trial.baselines(plain, in_table)
        return [line.assign(row=in_table.hidden, unit=units[fold.hidden]) for line in found]

    chosen = _enough(list(splits))
    workers = Parallel(estimator.n_jobs, prefer="threads", return_as="generator")
    # Our notices and the baselines' warnings would all be about tiny folds.
    with progress_bar(transient=True) as bar, warnings.catch_warnings(action="ignore"):
        done = bar.track(
            workers(map(delayed(held_out), chosen)), len(chosen), description="evaluating"
        )
        lines = [line for found in done for line in found]
    tested = pd.concat(lines, ignore_index=True).dropna(subset="observed")
    return trial.result(tested, f"{tested.row.nunique()} rows tested by {scheme}")


def _default_for(y: Any) -> Regressor | Classifier:
    columns = output_columns(y)
    text = [name for name, values in columns.items() if holds_classes(values)]
    if text and len(columns) > 1:
        raise AnydimError(f"{text[0]!r} holds classes; evaluate it apart from the other targets")
    return Classifier() if text else Regressor()


def _enough(splits: list[folds.Fold]) -> list[folds.Fold]:
    before = accumulate((len(fold.hidden) for fold in splits), initial=0)
    return [fold for fold, tested in zip(splits, before, strict=False) if tested < _ENOUGH_TESTED]

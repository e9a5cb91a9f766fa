"""Saved estimators on the command line: `predict --save DIR`, and `predict --model DIR`."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.notices import silenced
from anydim.files.labels import fold
from anydim.files.problem import Problem, read_queries
from anydim.files.table import Names, Reading, Table, read_table
from anydim.models.config import holds_estimator
from anydim.tables.columns import as_read, describe, level_names
from anydim.tables.imputation import Imputation
from anydim.tables.settings import Settings
from anydim.tables.storage import Saved


def save_problem(folder: Path, problem: Problem, settings: Settings, force: bool) -> None:
    """The file's own cells are kept too, so that later files are read in the same notation."""
    if problem.classes and problem.y.shape[1] > 1:
        raise AnydimError(
            "--save keeps one estimator: give it numbers only, or one target of classes"
        )
    X, y, groups, table = problem.X, problem.y, problem.groups, problem.table
    with silenced():
        if problem.classes:
            fitted = settings.fit_classes(X, y.iloc[:, 0], groups)
        else:
            fitted = settings.fit_numbers(X, y, groups, problem.noise)
    labelled, used = y.notna().any(axis=1), [table.column(name) for name in problem.frame]
    parts = {"X": X, "y": y, "groups": groups, "noise": problem.noise, "text": table.text[used]}
    frames = {key: pd.DataFrame(part[labelled]) for key, part in parts.items() if part is not None}
    facts = {"named": True, "flat": y.shape[1] == 1, "decimal": table.decimal, "dates": table.dates}
    kind = "Classifier" if problem.classes else "Regressor"
    Saved(kind, settings, frames, facts).write(folder, fitted.model, force)


def saved_problem(
    folder: str, file: Path, targets: Names, reading: Reading, device: str
) -> tuple[Problem, Problem, Settings]:
    """The saved rows, every row of the file as a query, and the saved settings."""
    saved = Saved.read(folder, device)
    if "y" not in saved.frames:
        raise AnydimError(f"{folder} holds an imputer; use it with anydim impute")
    X, y, groups, noise = map(saved.frames.get, ("X", "y", "groups", "noise"))
    assert X is not None and y is not None
    if set(map(fold, targets or ())) - set(map(fold, y)):
        raise AnydimError(f"{folder} predicts {', '.join(y)}, and nothing else")
    columns = describe(X, saved.settings.categorical)
    X = pd.DataFrame({column.name: as_read(X[column.name], column) for column in columns})
    classes = tuple(y.columns) if saved.kind == "Classifier" else ()
    y = y.apply(level_names) if classes else y.astype(float)
    text = saved.frames.get("text")
    if text is None:
        text = pd.concat([groups, saved.frames["X"], y], axis=1).apply(level_names).fillna("")
    decimal, dates = saved.facts.get("decimal", "."), saved.facts.get("dates")
    source = Table(folder, text.astype(object), {n: n for n in text}, ",", decimal, dates)
    problem = Problem(
        source,
        X,
        y,
        None if groups is None else groups.iloc[:, 0].astype(object),
        {column.name: column.kind for column in columns},
        classes=classes,
        noises={} if noise is None else dict(noise.astype(float).items()),
    )
    queries = read_queries(read_table(file, reading, list(X)), problem)
    return problem, queries, saved.settings


def imputation_for(frame: pd.DataFrame, settings: Settings) -> Imputation:
    """From the frame's own rows, unless the model is a saved imputer."""
    if not holds_estimator(folder := str(settings.model)):
        return Imputation(frame, settings)
    saved = Saved.read(folder, settings.device)
    if saved.kind != "Imputer":
        raise AnydimError(f"{folder} holds a {saved.kind}; use it with anydim predict")
    chosen = replace(saved.settings, random_state=settings.random_state, n_jobs=settings.n_jobs)
    return Imputation(saved.frames["X"], chosen)

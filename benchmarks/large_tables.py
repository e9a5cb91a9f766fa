"""The real tables of thousands of rows, each as a problem with one target."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd

import anydim


class Table(NamedTuple):
    name: str
    X: pd.DataFrame
    y: np.ndarray
    classes: bool

    @classmethod
    def of(cls, name, frame, target, classes):
        frame = frame.dropna(subset=target)
        y = frame[target].to_numpy(str if classes else float)
        return cls(name, frame.drop(columns=target), y, classes)

    def split(self, known, asked):
        """(X, y, query X, query y). Classes are numbered from 0, and a new one is not asked."""
        X, y, Xq, yq = self.X.iloc[known], self.y[known], self.X.iloc[asked], self.y[asked]
        if not self.classes:
            return X, y, Xq, yq
        classes, y = np.unique(y, return_inverse=True)
        seen = np.isin(yq, classes)
        return X, y, Xq[seen], np.searchsorted(classes, yq[seen])

    def predict(self, model, X, y, Xq):
        """Probabilities, or the distribution of numbers."""
        if self.classes:
            return anydim.Classifier(model).fit(X, y).predict_proba(Xq)
        return anydim.Regressor(model).fit(X, y).predict_distribution(Xq)


def root_error(prediction, y):
    """The RMSE of means, or the root of the Brier score of probabilities."""
    truth = y if prediction.ndim == 1 else np.eye(prediction.shape[1])[y]
    return np.sqrt(np.square(prediction - truth).sum() / len(y))


def constant(y, classes, count):
    return np.tile(np.bincount(y) / len(y), (count, 1)) if classes else np.full(count, y.mean())


def sweep_tables(data):
    """A target of text, or of two values, holds classes."""
    folder = data / "sweep_large"
    for name, target in pd.read_csv(folder / "targets.csv", keep_default_na=False).to_numpy():
        frame = pd.read_csv(folder / f"{name}.csv.gz")
        numeric = pd.api.types.is_numeric_dtype(frame[target])
        yield Table.of(name, frame, target, not numeric or frame[target].nunique() == 2)


def curated_tables(data):
    for folder in ("tables_large", "tables", "classes"):
        for path in sorted((data / folder).glob("*.csv*")):
            frame = pd.read_csv(path)
            yield Table.of(path.name.split(".")[0], frame, frame.columns[-1], folder == "classes")


def arena_tables(data, declared=False):
    """With `declared`, the numbers that TabArena lists as categories are given as categories."""
    for name, facts in json.loads((data / "arena" / "datasets.json").read_text()).items():
        frame = pd.read_csv(data / "arena" / f"{name}.csv.gz", low_memory=False)
        if declared:
            coded = frame[facts["categorical"]].select_dtypes("number").columns
            frame = frame.astype(dict.fromkeys(coded, "category"))
        yield Table.of(name, frame, facts["target"], facts["kind"] != "regression")


def geometric_mean(values):
    return np.exp(np.log(values).mean())

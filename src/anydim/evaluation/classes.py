"""Scoring probabilities of classes, and the simple classifiers that a model must beat."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from anydim.evaluation.baselines import FOREST_ROWS
from anydim.evaluation.result import OURS, Evaluation

_BINS = 10
#: A class that a fold never saw has no probability, which would make every log loss infinite.
_LEAST_PROBABILITY = 1e-4


@dataclass(frozen=True)
class ClassEvaluation(Evaluation):
    """Its lines hold the `predicted` class with its `confidence`, the `probability` that was given
    to the observed one, and `brier`: the squared error of the probabilities, summed over classes.
    """

    LOSS, PLAIN, PLAIN_NAME = "brier", "frequencies", "the classes' frequencies"

    @property
    def headings(self) -> list[str]:
        return ["Accuracy", "Confidence", "Brier", "Log loss", "Calibration error"]

    def confusion(self, target: str, method: str = OURS) -> pd.DataFrame:
        """Counts of rows, by their observed class (down) and their predicted one (across)."""
        lines = self.of(target, method)
        counts = pd.crosstab(lines.observed, lines.predicted)
        classes = counts.index.union(counts.columns)
        return counts.reindex(index=classes, columns=classes, fill_value=0).rename_axis(
            index="observed", columns="predicted"
        )

    def _scores(self, lines: pd.DataFrame) -> dict[str, float]:
        right = lines.observed == lines.predicted
        bins = np.minimum(lines.confidence * _BINS, _BINS - 1).astype(int)
        return {
            "accuracy": right.mean(),
            "confidence": lines.confidence.mean(),
            "brier": lines.brier.mean(),
            "log_loss": abs(np.log(lines.probability.clip(_LEAST_PROBABILITY)).mean()),
            "calibration_error": np.abs(np.bincount(bins, lines.confidence - right)).sum()
            / len(lines),
        }

    def _cells(self, s: pd.Series) -> list[str]:
        losses = (f"{loss:.3f}" for loss in (s.brier, s.log_loss, s.calibration_error))
        return [f"{s.accuracy:.0%}", f"{s.confidence:.0%}", *losses]

    def _findings(self, ours: pd.Series, gain: float) -> str:
        return (
            f"the Brier score is {gain:.0%} below that of {self.PLAIN_NAME}, and the likeliest "
            f"class was right in {ours.accuracy:.0%} of the rows, at a mean confidence of "
            f"{ours.confidence:.0%}"
        )


def scored(
    probabilities: np.ndarray, learned: np.ndarray, truth: np.ndarray, classes: np.ndarray
) -> pd.DataFrame:
    """A line for each row. `learned`, the columns' classes, and `truth` index `classes`."""
    observed = (probabilities * (truth[:, None] == learned)).sum(1)
    return pd.DataFrame(
        {
            "observed": classes[truth],
            "predicted": classes[learned[probabilities.argmax(1)]],
            "confidence": probabilities.max(1),
            "probability": observed,
            "brier": np.square(probabilities).sum(1) - 2 * observed + 1,
        }
    )


def frequencies(x: np.ndarray, y: np.ndarray, xq: np.ndarray) -> np.ndarray:
    return np.tile(np.unique(y, return_counts=True)[1] / len(y), (len(xq), 1))


def logistic(x: np.ndarray, y: np.ndarray, xq: np.ndarray) -> np.ndarray:
    return _probabilities(LogisticRegression(max_iter=300), x, y, xq)


def forest(x: np.ndarray, y: np.ndarray, xq: np.ndarray) -> np.ndarray:
    trees = RandomForestClassifier(100, max_samples=min(len(y), FOREST_ROWS), random_state=0)
    return _probabilities(trees, x, y, xq)


def _probabilities(model: Any, x: np.ndarray, y: np.ndarray, xq: np.ndarray) -> np.ndarray:
    return model.fit(x, y).predict_proba(xq) if np.ptp(y) else frequencies(x, y, xq)


#: Each gives a column for each class in y, in order.
CLASS_BASELINES: dict[str, Callable[..., np.ndarray]] = {
    "frequencies": frequencies,
    "logistic": logistic,
    "forest": forest,
}

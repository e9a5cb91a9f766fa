"""What cross-validation found, as figures and in a sentence."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from anydim.files.results import brief

OURS = "anydim"
_LEAST_GAIN = 0.04  # a smaller share of the plain baseline's loss is of no use, however certain


@dataclass(frozen=True)
class Evaluation(ABC):
    """Several methods' predictions for the same held-out rows."""

    #: A line for each target, method and held-out row: `row` (its position), `fold`, `unit`
    #: (shared by rows that are not independent), `observed`, and what the method said.
    predictions: pd.DataFrame
    #: How the rows were held out, in words.
    scheme: str

    #: The column that ranks the methods, and the baseline that ignores the inputs.
    LOSS: ClassVar[str]
    PLAIN: ClassVar[str]
    PLAIN_NAME: ClassVar[str]

    @property
    def targets(self) -> list[str]:
        return list(self.predictions.target.unique())

    @property
    @abstractmethod
    def headings(self) -> list[str]:
        """Of the cells of `formatted`."""

    def of(self, target: str, method: str = OURS) -> pd.DataFrame:
        lines = self.predictions
        return lines[(lines.target == target) & (lines.method == method)].set_index("row")

    def scores(self, target: str) -> pd.DataFrame:
        """A row of scores for each method."""
        methods = self.predictions.method.unique()
        return pd.DataFrame({name: self._scores(self.of(target, name)) for name in methods}).T

    def formatted(self, target: str) -> dict[str, list[str]]:
        """`scores` as text."""
        return {method: self._cells(scores) for method, scores in self.scores(target).iterrows()}

    def predictable(self, target: str) -> bool:
        """Whether anydim beats the plain baseline by a margin that is useful, and beyond chance."""
        return self.of(target).observed.nunique() > 1 and self._helps(target, OURS)

    def tables(self, target: str) -> dict[str, list[list[str]]]:
        """Further findings as text, by title. Each table starts with its headings."""
        return {}

    @abstractmethod
    def advice(self, target: str) -> str | None:
        """What the scores mean for someone who acts on the predictions, in a sentence."""

    def verdict(self, target: str) -> str:
        scores = self.scores(target)
        if self.of(target).observed.nunique() == 1:
            return f"{target} is the same in every tested row, so there is nothing to predict."
        losses = scores[self.LOSS]
        better = [
            method
            for method in losses.drop([OURS, self.PLAIN]).sort_values().index
            if self._beats(target, method, OURS) and self._helps(target, method)
        ]
        if not self.predictable(target):
            if better:
                return (
                    f"anydim cannot predict {target} here, but the {better[0]} model can; use it."
                )
            return (
                f"The inputs do not help to predict {target}: on these rows, no method is clearly "
                f"better than {self.PLAIN_NAME}."
            )
        gain = 1 - losses[OURS] / losses[self.PLAIN]
        quality = self._quality(scores.loc[OURS], gain)
        return f"{target} can be predicted {quality}: {self._findings(scores.loc[OURS], gain)}" + (
            f"; the {better[0]} model did better still." if better else "."
        )

    @abstractmethod
    def _scores(self, lines: pd.DataFrame) -> dict[str, float]: ...

    @abstractmethod
    def _cells(self, s: pd.Series) -> list[str]: ...

    @abstractmethod
    def _findings(self, ours: pd.Series, gain: float) -> str: ...

    def _quality(self, ours: pd.Series, gain: float) -> str:
        return "well" if gain > 0.5 else "in part" if gain > 0.15 else "only weakly"

    def _helps(self, target: str, method: str) -> bool:
        return self._beats(target, method, self.PLAIN)

    def _beats(self, target: str, method: str, baseline: str) -> bool:
        own, other = self.of(target, method), self.of(target, baseline)[self.LOSS]
        gains = (other - own[self.LOSS]).groupby(own.unit).sum()
        return bool(gains.mean() > 2 * gains.sem() and gains.sum() > _LEAST_GAIN * other.sum())


@dataclass(frozen=True)
class NumberEvaluation(Evaluation):
    """For numbers. Its lines hold `mean`, `lower`, `upper` and `crps`, and for anydim `cdf`."""

    level: float

    LOSS, PLAIN, PLAIN_NAME = "crps", "mean", "the plain mean"

    @property
    def headings(self) -> list[str]:
        return ["RMSE", "R²", "CRPS", f"{self.level:.0%} coverage"]

    def advice(self, target: str) -> str | None:
        if not self.predictable(target):
            return None
        ours, plain = (
            brief((lines.observed - lines["mean"]).abs().mean(), 3)
            for lines in (self.of(target), self.of(target, self.PLAIN))
        )
        return f"A prediction is off by {ours} on average, and {self.PLAIN_NAME} by {plain}."

    def _scores(self, lines: pd.DataFrame) -> dict[str, float]:
        squared = np.mean((lines.observed - lines["mean"]) ** 2)
        variance = lines.observed.var(ddof=0)
        return {
            "rmse": squared**0.5,
            "r2": 1 - squared / variance if variance > 0 else np.nan,
            "crps": lines.crps.mean(),
            "coverage": lines.observed.between(lines.lower, lines.upper).mean(),
        }

    def _cells(self, s: pd.Series) -> list[str]:
        return [brief(s.rmse), f"{s.r2:.2f}", brief(s.crps), f"{s.coverage:.0%}"]

    def _findings(self, ours: pd.Series, gain: float) -> str:
        return (
            f"the CRPS is {gain:.0%} below the plain mean's, "
            f"and {self.level:.0%} intervals held {ours.coverage:.0%} of the values"
        )

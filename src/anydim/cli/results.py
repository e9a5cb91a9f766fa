"""Predictions as the columns of text that the commands add to a table."""

import numpy as np
import pandas as pd

from anydim.answers import Answers
from anydim.files.labels import fold
from anydim.files.numerals import TRUTH
from anydim.files.results import to_precision
from anydim.tables.prediction import Prediction


def number_columns(p: Prediction, level: float, readable: bool, samples: int = 0) -> pd.DataFrame:
    """The mean, deviation, interval and draws of each output, rounded further if `readable`."""
    lower, upper = p.interval(level)
    parts = {"mean": p.mean, "std": p.std, "lower": lower, "upper": upper}
    if samples:
        parts |= {f"sample_{n}": draw for n, draw in enumerate(p.sample(samples), 1)}
    cells = {name: values.reshape(-1, len(p.outputs)) for name, values in parts.items()}
    columns: dict[str, list[str]] = {}
    for j, target in enumerate(p.outputs):
        columns |= _rounded(target, {name: cells[name][:, j] for name in cells}, readable)
    return pd.DataFrame(columns)


def answer_columns(answers: Answers, level: float, readable: bool, samples: int) -> pd.DataFrame:
    """The columns of the numbers, then those of the classes."""
    numbers = {}
    classes: dict[str, pd.Series] = {}
    if answers.prediction is not None:
        numbers = number_columns(answers.prediction, level, readable, samples).to_dict("list")
    for target, probabilities in answers.probabilities.items():
        if all(fold(name) in TRUTH for name in probabilities):
            numbers |= _rounded(target, _bernoulli(probabilities, level), readable)
        likeliest = {f"{target}_predicted": probabilities.idxmax(axis=1)}
        each = {
            f"{target}_p_{name}": values.map(("{:.3f}" if readable else "{:.6g}").format)
            for name, values in probabilities.items()
        }
        # A terminal that is too narrow keeps only the last four columns.
        classes |= each | likeliest if readable and len(each) > 3 else likeliest | each
    return pd.DataFrame(numbers | classes)


def _bernoulli(probabilities: pd.DataFrame, level: float) -> dict[str, np.ndarray]:
    """The statistics of yes as 1 and no as 0."""
    yes = (probabilities.to_numpy() @ [TRUTH[fold(name)] for name in probabilities]).clip(0, 1)
    lower, upper = 1.0 * (yes > (1 + level) / 2), 1.0 * (yes > (1 - level) / 2)
    return {"mean": yes, "std": np.sqrt(yes * (1 - yes)), "lower": lower, "upper": upper}


def _rounded(target: str, parts: dict[str, np.ndarray], readable: bool) -> dict[str, list[str]]:
    std, digits = parts["std"], 2 if readable else 4
    return {f"{target}_{name}": to_precision(values, std, digits) for name, values in parts.items()}

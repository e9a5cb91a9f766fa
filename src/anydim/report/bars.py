"""The geometry of the bar charts that bars.html draws."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import pandas as pd


class Bar(NamedTuple):
    label: str
    text: str
    #: In hundredths of the chart's width.
    start: float
    width: float
    negative: bool
    faint: bool


def bars(values: pd.Series, texts: Iterable[str], faint: Collection[str] = ()) -> list[Bar]:
    """A bar from zero to each value, labelled by its index."""
    low = min([0, *values])
    scale = 100 / ((max([0, *values]) - low) or 1)
    return [
        Bar(name, text, (min(value, 0) - low) * scale, abs(value) * scale, value < 0, name in faint)
        for (name, value), text in zip(values.items(), texts, strict=True)
    ]

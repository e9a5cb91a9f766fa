"""Ways to hold rows out, so that the test is as hard as the real use."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

from anydim.core.errors import AnydimError

_FEWEST = 4
_FORECASTS = 5


class Fold(NamedTuple):
    seen: np.ndarray
    hidden: np.ndarray


def by_unit(units: np.ndarray, seed: int, what: str) -> Iterator[Fold]:
    """Rows of one unit stay together. Small tables get more folds, to learn from more rows."""
    count = len(np.unique(units))
    if count < _FEWEST:
        raise AnydimError(f"cross-validation needs at least {_FEWEST} {what}; there are {count}")
    splitter = GroupKFold(
        min(count, 10 if len(units) <= 200 else 5), shuffle=True, random_state=seed
    )
    return (Fold(*split) for split in splitter.split(units, groups=units))


def by_group(
    groups: np.ndarray, units: np.ndarray, replicates: np.ndarray, context: int, seed: int
) -> Iterator[Fold]:
    """Unseen groups, each with `context` random rows revealed. Their replicates are not tested."""
    order = np.random.default_rng(seed).permutation(len(groups))
    revealed = (
        pd.Series(groups[order], order).groupby(groups[order]).cumcount().sort_index() < context
    )
    shown = revealed.to_numpy()
    tested = ~revealed.groupby([groups, replicates]).transform("any").to_numpy()
    if not tested.any():
        raise AnydimError(f"no group has rows left once {context} are revealed; lower --context")
    for seen, hidden in by_unit(units, seed, "groups"):
        if tested[hidden].any():
            yield Fold(np.concatenate([seen, hidden[shown[hidden]]]), hidden[tested[hidden]])


def forward(times: np.ndarray) -> Iterator[Fold]:
    """The later half of the rows in a few stretches, each predicted from all that came before."""
    if len(np.unique(times)) < _FEWEST:
        raise AnydimError(f"a forecast needs at least {_FEWEST} different times")
    cuts = np.unique(np.quantile(times, np.linspace(0.5, 1, _FORECASTS + 1), method="lower"))
    for start, end in pairwise(cuts if len(cuts) > 1 else np.unique(times)[-2:]):
        yield Fold(np.flatnonzero(times <= start), np.flatnonzero((start < times) & (times <= end)))

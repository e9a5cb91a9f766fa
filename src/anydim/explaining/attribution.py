"""Why a prediction is what it is: Shapley values, and the pairs of inputs that act together."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.limits import check_limit
from anydim.tables.batching import Request, rows_by_group
from anydim.tables.encoding.columns import canonical_order
from anydim.tables.encoding.inputs import GROUP
from anydim.tables.model import TableModel

BASELINE, OTHERS = "(baseline)", "(others)"

_BACKGROUND, _MOST_PLAYERS, _CELLS_AT_ONCE = 16, 40, 4_000_000
_PROBES, _MOST_PAIRED = 256, 10


def shapley_values(
    table: TableModel, frame: pd.DataFrame, groups: Any = None, n_jobs: int | None = None
) -> pd.DataFrame:
    """Columns by output, then input; with the baseline, a row sums to its prediction.

    Starting from a labelled row, the query's inputs are put in one at a time, in a random order
    and in its reverse, and each is credited with the change (Štrumbelj and Kononenko, 2014).
    """
    check_limit("rows to explain", len(frame))
    x, codes = table.encode(frame, groups)
    names, players = _players(table)
    if BASELINE in names:
        raise AnydimError(f"an explanation has a {BASELINE!r} of its own; rename that column")
    count, rng = len(names), np.random.default_rng(0)
    places = rng.permuted(np.tile(np.arange(count), (_BACKGROUND, 1)), axis=1)
    places = np.vstack([places, count - 1 - places])
    taken = places[:, None, players] < np.arange(count + 1)[:, None]

    outputs = table.outputs
    values = np.empty((len(x), len(outputs), count + 1))
    step = max(1, _CELLS_AT_ONCE // taken.size)
    for group, rows in rows_by_group(codes, len(x)).items():
        background = np.tile(_typical_rows(table, group, _BACKGROUND), (2, 1))[:, None]
        for some in (rows[first : first + step] for first in range(0, len(rows), step)):
            path = _means(table, np.where(taken, x[some, None, None], background), group, n_jobs)
            gains = np.take_along_axis(np.diff(path, axis=2), places[None, :, :, None], 2)
            values[some] = np.concatenate([gains, path[:, :, :1]], 2).mean(1).swapaxes(1, 2)
    columns = pd.MultiIndex.from_product([outputs, [*names, BASELINE]])
    return pd.DataFrame(values.reshape(len(x), len(columns)), frame.index, columns)


def interactions(table: TableModel) -> pd.Series:
    """For pairs of leading inputs, the share of the fitted variation that needs both of them.

    This is the total interaction index of Liu and Owen (2006). All outputs count together.
    """
    names, players = _players(table)
    group = max(members := table.contexts.members, key=lambda group: len(members[group]))
    base = _typical_rows(table, group, _PROBES)
    other = np.random.default_rng(1).permutation(base)

    def means(sets: list[tuple[int, ...]]) -> np.ndarray:
        rows = np.array([np.where(np.isin(players, swapped), other, base) for swapped in sets])
        return _means(table, rows, group, None)

    plain, *single = means([(), *((j,) for j in range(len(names)))])
    effects = np.square(single - plain).sum((1, 2))
    leading = [j for j in np.argsort(-effects, kind="stable") if names[j] not in (OTHERS, GROUP)]
    if not (pairs := list(combinations(sorted(leading[:_MOST_PAIRED]), 2))):
        return pd.Series(dtype=float)
    shares = {
        (names[a], names[b]): np.square(both - single[a] - single[b] + plain).sum(1).mean() / 4
        for (a, b), both in zip(pairs, means([*pairs]), strict=True)
    }
    return (pd.Series(shares) / (plain.var(0).sum() or np.inf)).sort_values(ascending=False)


def _players(table: TableModel) -> tuple[list[str], np.ndarray]:
    """Their names, and each encoded column's player. A wide table's minor inputs are one."""
    names, owners = [column.name for column in table.encoder.columns], table.encoder.owners
    if len(names) <= _MOST_PLAYERS:
        return names, owners
    shares = pd.Series(table.relevance().mean(1), table.X.columns).reindex(names, fill_value=1)
    kept = np.sort(np.argsort(-shares.to_numpy(), kind="stable")[:_MOST_PLAYERS])
    players = np.full(len(names), len(kept))
    players[kept] = np.arange(len(kept))
    return [*(names[j] for j in kept), OTHERS], players[owners]


def _typical_rows(table: TableModel, group: int, count: int) -> np.ndarray:
    """Labelled rows of the group, evenly apart in their target, so that few stand for all."""
    if (rows := table.contexts.members.get(group)) is None:
        raise AnydimError("a group with no labelled row has no baseline to explain from")
    x, y = table.encoder.labelled[rows], table.contexts.y[rows]
    order = canonical_order(x, y, table.encoder.categorical)
    order = order[np.lexsort(y[order].T[::-1])]
    return x[order[((np.arange(count) + 0.5) / count * len(order)).astype(int)]]


def _means(table: TableModel, x: np.ndarray, group: int, n_jobs: int | None) -> np.ndarray:
    """(…, columns) → (…, outputs)."""
    rows = x.reshape(-1, x.shape[-1])
    request = Request(rows, np.full(len(rows), group), n_jobs=n_jobs)
    prediction = table.predict_encoded(request, pd.RangeIndex(len(rows)))
    return prediction.mean.reshape(*x.shape[:-1], -1)

"""Why a prediction is what it is: Shapley values."""

from typing import Any

import numpy as np
import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.limits import check_limit
from anydim.explaining.background import representatives
from anydim.tables.batching import Request, rows_by_group
from anydim.tables.encoding.columns import canonical_order
from anydim.tables.model import TableModel

BASELINE, OTHERS = "(baseline)", "(others)"

_BACKGROUND, _MOST_PLAYERS, _CELLS_AT_ONCE = 32, 40, 4_000_000
#: With more inputs than this, an order's reverse starts from another row, which halves the work.
_MOST_FOR_BOTH_ORDERS = 10


def shapley_values(
    table: TableModel,
    frame: pd.DataFrame,
    groups: Any = None,
    n_jobs: int | None = None,
    background: pd.DataFrame | None = None,
    background_groups: Any = None,
) -> pd.DataFrame:
    """Columns by output, then input; with the baseline, a row sums to its prediction.

    Starting from a row of the background, the query's inputs are put in one at a time, in a random
    order and in its reverse, and each is credited with the change (Štrumbelj and Kononenko, 2014).
    The two orders together are exact for effects of one input or two. By default the background is
    the labelled rows.
    """
    check_limit("rows to explain", len(frame))
    x, codes = table.encode(frame, groups)
    names, players = _players(table)
    if BASELINE in names:
        raise AnydimError(f"an explanation has a {BASELINE!r} of its own; rename that column")
    given = None if background is None else _encoded(table, background, background_groups)

    outputs, count = table.outputs, len(names)
    values = np.empty((len(x), len(outputs), count + 1))
    for group, rows in rows_by_group(codes, len(x)).items():
        typical = _typical_rows(table, group, given)
        starts, places = _orders(len(typical), count)
        taken = places[:, None, players] < np.arange(1, count)[:, None]
        first = _means(table, typical, group, n_jobs)[starts, None]
        step = max(1, _CELLS_AT_ONCE // max(taken.size, len(starts) * len(outputs)))
        for some in (rows[start : start + step] for start in range(0, len(rows), step)):
            path = np.empty((len(some), len(starts), count + 1, len(outputs)))
            path[:, :, :1], path[:, :, -1] = first, _means(table, x[some, None], group, n_jobs)
            if count > 1:
                between = np.where(taken, x[some, None, None], typical[starts, None])
                path[:, :, 1:-1] = _means(table, between, group, n_jobs)
            gains = np.take_along_axis(np.diff(path, axis=2), places[None, :, :, None], 2)
            values[some] = np.concatenate([gains, path[:, :, :1]], 2).mean(1).swapaxes(1, 2)
    columns = pd.MultiIndex.from_product([outputs, [*names, BASELINE]])
    return pd.DataFrame(values.reshape(len(x), len(columns)), frame.index, columns)


def _orders(rows: int, players: int) -> tuple[np.ndarray, np.ndarray]:
    """The background row that each order starts from, and each player's place in that order."""
    starts = np.tile(np.arange(rows), 1 if players < 3 else _BACKGROUND // rows)
    places = np.tile(np.arange(players), (len(starts), 1))
    places = np.random.default_rng(0).permuted(places, axis=1)
    if players > _MOST_FOR_BOTH_ORDERS and rows > _BACKGROUND // 2:
        places[1::2] = players - 1 - places[:-1:2]
        return starts, places
    return np.tile(starts, 2), np.vstack([places, players - 1 - places])


def _encoded(table: TableModel, background: pd.DataFrame, groups: Any) -> np.ndarray:
    """A separate group's model takes any rows, so only pooled groups need the background's own."""
    if background.empty:
        raise AnydimError("the background has no row")
    if table.groups is not None and not table.encoder.pooled and groups is None:
        groups = [table.groups.iloc[0]] * len(background)
    if (groups is None) != (table.groups is None):
        raise AnydimError("pass background_groups= if the fit has groups, and only then")
    return table.encode(background, groups)[0]


def _players(table: TableModel) -> tuple[list[str], np.ndarray]:
    """Their names, and each encoded column's player. A wide table's minor inputs are one."""
    names, owners = [column.name for column in table.encoder.columns], table.encoder.owners
    if len(names) <= _MOST_PLAYERS:
        return names, owners
    kept = np.sort(np.argsort(-table.total_effects.mean(1), kind="stable")[:_MOST_PLAYERS])
    players = np.full(len(names), len(kept))
    players[kept] = np.arange(len(kept))
    return [*(names[j] for j in kept), OTHERS], players[owners]


def _typical_rows(table: TableModel, group: int, given: np.ndarray | None) -> np.ndarray:
    """A few of the given rows, or else of the group's labelled rows, that stand for them all."""
    if given is not None:
        x, y = given, np.zeros((len(given), 1))
    elif (rows := table.contexts.members.get(group)) is not None:
        x, y = table.encoder.labelled[rows], table.contexts.y[rows]
    else:
        raise AnydimError("a group with no labelled row has no baseline to explain from")
    effects = np.sqrt(table.total_effects.mean(1))[table.encoder.owners]
    categorical = table.encoder.categorical
    weights = effects / (effects.max() or 1) + 0.05
    return representatives(x[canonical_order(x, y, categorical)], categorical, weights, _BACKGROUND)


def _means(table: TableModel, x: np.ndarray, group: int, n_jobs: int | None) -> np.ndarray:
    """(…, columns) → (…, outputs)."""
    rows = x.reshape(-1, x.shape[-1])
    request = Request(rows, np.full(len(rows), group), n_jobs=n_jobs)
    prediction = table.predict_encoded(request, pd.RangeIndex(len(rows)))
    return prediction.mean.reshape(*x.shape[:-1], -1)

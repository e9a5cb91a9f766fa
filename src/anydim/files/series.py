"""A file read as time series, and the rows of their future."""

from dataclasses import replace
from datetime import timezone

import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.notices import notify
from anydim.files.blanks import time_cells
from anydim.files.dates import DateOrder, read_dates, without_offsets
from anydim.files.labels import filled
from anydim.files.problem import Problem, Roles, read_problem, read_queries
from anydim.files.table import Names, Table
from anydim.files.values import kind_of


def read_series(
    table: Table,
    future: Table | None,
    time: str,
    target: str,
    group: str | None,
    features: Names,
    ignore: Names,
) -> tuple[Problem, pd.DataFrame]:
    """The problem, and its rows together with the future's."""
    if len({time, target, group}) < 3:
        raise AnydimError("the time, the target and the group must be different columns")
    if kind_of(table, time) == "category":
        raise AnydimError(f"{time!r} must hold dates or numbers, not {table.text[time].iloc[0]!r}")
    blank = table.text.drop(index=filled(table.text[target]).index)
    others = table.text.columns.difference([time, target, group, *table.columns(ignore)], False)
    # The rest could not be used, so they are not read, and cannot be refused.
    given = [n for n in others if len(filled(blank[n])) or (future and future.find(n))]
    if time in table.columns(ignore):
        raise AnydimError(f"{time!r} cannot be ignored: it is the time")
    problem = read_problem(table, Roles([target], group, [time, *(features or given)], ignore))
    frame, cells = problem.frame, table.text[time]
    if future:
        if unused := [name for name in future.text if not table.find(name)]:
            notify(f"not used, since {table.name} has no history of them: {', '.join(unused)}")
        later = read_queries(future, problem, problem.X.columns.drop(time)).frame
        frame = pd.concat([frame, later.drop(columns=target)])
        cells = pd.concat([cells, future.text[future.column(time)]])
    if frame[time].dtype.kind == "M" and not frame[time].hasnans:
        frame[time] = local_times(cells, frame[time], table.dates).array
    return problem, frame


def local_times(text: pd.Series, instants: pd.Series, order: DateOrder | None) -> pd.Series:
    """Times in UTC as their writer's clock had them: daily rows stay a day apart in summer too."""
    text, instants = text.str.strip(), instants.dt.tz_localize(None)
    local = without_offsets(text)
    if local.equals(text):
        return instants
    wall = read_dates(local, order)[0].dt.tz_localize(None)
    if wall.dt.time.nunique() == 1:
        return wall
    latest = instants.argmax()
    zone = timezone(wall.iloc[latest] - instants.iloc[latest])
    return instants.dt.tz_localize("UTC").dt.tz_convert(zone)


def future_table(
    table: Table, read: pd.Series, times: pd.Series, groups: pd.Series | None
) -> Table:
    """The new times, written as the table's own were."""
    name = str(times.name)
    if times.dtype.kind == "M":
        cells = time_cells(times, table.text[name].str.strip(), read.iloc[: len(table.text)])
    else:
        cells = [f"{time:.16g}".replace(".", table.decimal or ".") for time in times]
    text = pd.concat([groups, pd.Series(cells, name=name)], axis=1).astype(object)
    return replace(table, text=text, source=None, like=table)

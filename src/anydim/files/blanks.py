"""A file's columns as values to impute, and the new cells written as their neighbours are."""

from dataclasses import replace

import numpy as np
import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.limits import check_limit
from anydim.core.notices import notify
from anydim.core.progress import slow_progress
from anydim.files.date_spelling import time_cells
from anydim.files.kinds import Kind
from anydim.files.labels import is_blank
from anydim.files.numerals import marks_around, read_numbers
from anydim.files.table import Names, Table
from anydim.files.values import (
    column_values,
    holds_text,
    is_yes_no,
    kind_of,
    text_is_an_input,
    why_not_an_input,
    without_failures,
)

_MOST_PLACES = 6


@slow_progress("reading", None)
def read_columns(table: Table, ignore: Names, categorical: Names) -> tuple[pd.DataFrame, list[str]]:
    """The usable columns, and which of them hold labels."""
    check_limit("labelled rows", len(table.text))
    skipped, labels = table.columns(ignore), table.columns(categorical)
    check_limit("inputs", table.text.shape[1] - len(skipped))
    table = without_failures(table, [name for name in table.text if name not in labels])[0]
    kinds: dict[str, Kind] = {}
    for name in table.text.columns.difference(skipped, sort=False):
        if name not in labels and (reason := why_not_an_input(table, name)):
            if holds_text(table, name) and text_is_an_input(table, name):
                kinds[name] = "text"
            else:
                notify(f"{name!r} is left as it is: {reason}")
        else:
            labelled = name in labels or is_yes_no(table, name) or holds_codes(table.text[name])
            kinds[name] = "category" if labelled else kind_of(table, name)
    frame = pd.DataFrame({name: column_values(table, name, kind) for name, kind in kinds.items()})
    return frame, [name for name, kind in kinds.items() if kind == "category"]


def as_fitted(
    frame: pd.DataFrame, table: Table, fitted: list[str], ignore: Names
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The frame under the names that an imputer was `fitted` on, and the file's for those it has.

    A saved imputer can fill a column that is blank throughout, and do without one that is absent.
    """
    skipped, absent = table.columns(ignore), [name for name in fitted if not table.find(name)]
    if absent == fitted:
        raise AnydimError(f"{table.name} has none of the imputer's columns: {', '.join(fitted)}")
    if absent:
        notify(f"the imputer does without its columns {', '.join(map(repr, absent))}")
    spelled = {n: found for n in fitted if (found := table.find(n)) and found not in skipped}
    if unknown := [name for name in frame if name not in spelled.values()]:
        notify(f"left as they are, being new to the imputer: {', '.join(map(repr, unknown))}")
    columns = {name: frame[found] for name, found in spelled.items() if found in frame}
    return pd.DataFrame(columns).reindex(table.text.index, columns=fitted), spelled


def holds_codes(cells: pd.Series) -> bool:
    """Whether some cell is like 007, or recurs with more digits than a float can hold.

    Zeros at the end do not count, so that a time in nanoseconds stays an amount.
    """
    cells = cells.str.strip()
    long = cells[cells.str.fullmatch(r"\d{15,}[1-9]0*")]
    return bool(cells.str.fullmatch(r"0\d+").any() or long.duplicated().any())


def for_blanks(table: Table, fills: dict[str, pd.Series]) -> dict[str, pd.Series]:
    """Without those for cells that say `failed`, which have no value but are not blank."""
    kept = {
        name: values[table.text[name].iloc[values.index].map(is_blank).to_numpy(bool)]
        for name, values in fills.items()
    }
    return {name: values for name, values in kept.items() if len(values)}


def with_cells(table: Table, frame: pd.DataFrame, fills: dict[str, pd.Series]) -> Table:
    """`fills` are by position, and `frame` holds the values that were read."""
    text = table.text.copy()
    for name, values in fills.items():
        cells = as_cells(values, table.text[name], frame[name], table.decimal)
        text.iloc[values.index, text.columns.get_loc(name)] = cells
    return replace(table, text=text)


def as_cells(values: pd.Series, text: pd.Series, read: pd.Series, mark: str | None) -> list[str]:
    """`values`, written like the `text` that was `read`."""
    seen = text[read.notna()].str.strip()
    if values.dtype.kind == "M":
        return time_cells(values, seen, read.dropna())
    if values.dtype.kind == "f":
        return _number_cells(values, seen, read.dropna(), mark)
    return values.tolist()


def _number_cells(
    values: pd.Series, seen: pd.Series, read: pd.Series, mark: str | None
) -> list[str]:
    """To as many places as the column shows, so that counts stay whole."""
    if seen.empty:
        return [f"{value:.6g}".replace(".", mark or ".") for value in values]
    if clock := clock_of(seen, mark):
        return [on_a_clock(value, clock, seen) for value in values]
    size = read.abs().median() or read.abs().max() or 1
    most = max(_MOST_PLACES, _MOST_PLACES - int(np.log10(size)))
    places = next((n for n in range(most) if np.allclose(read, read.round(n), 1e-12, 0)), most)
    numbers = (f"{round(value, places) + 0.0:.{places}f}" for value in values)
    before, after = marks_around(seen)
    cells = (before + number.replace(".", mark or ".") + after for number in numbers)
    return [cell.replace(f"{before}-", f"-{before}", 1) for cell in cells]


def clock_of(cells: pd.Series, mark: str | None) -> str | None:
    """What these numbers are counted in, if they are written as times."""
    return read_numbers(cells, mark)[1].clock if cells.str.contains(":").any() else None


def on_a_clock(value: float, unit: str, seen: pd.Series) -> str:
    """With as many fields and decimals as the longest cell."""
    fields, places = seen.str.count(":").max(), seen.str.extract(r"[.,](\d+)$")[0].str.len().max()
    places = 0 if pd.isna(places) else int(places)
    rest, last = divmod(round(max(value, 0) * (60**fields if unit == "hours" else 1), places), 60)
    leading = f"{rest:.0f}" if fields == 1 else f"{rest // 60:.0f}:{rest % 60:02.0f}"
    return f"{leading}:{last:0{2 + places + bool(places)}.{places}f}"

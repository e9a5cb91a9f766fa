"""Dates as people write them: days, months, quarters and weeks."""

import datetime
import re
from collections.abc import Collection
from typing import Literal

import pandas as pd

from anydim.core.schema import Notation
from anydim.files.labels import refusal

DateOrder = Literal["dmy", "mdy"]

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?P<name>{'|'.join(_MONTHS)})(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR, _SHORT_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)", r"(?P<year>\d{4}|\d\d)"
_THEN_CLOCK = (
    r"(?:,?[ t](?P<clock>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\s*[ap]m)?"
    r"\s*(?:z|utc|[-+]\d\d(?::?\d\d)?)?))?"
)
_FORMS = [
    re.compile(form, re.IGNORECASE | re.ASCII)
    for form in (
        rf"(?P<year>\d{{4}})[-/.](?P<month>\d\d?)[-/.]{_DAY}{_THEN_CLOCK}",
        rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark){_SHORT_YEAR}{_THEN_CLOCK}",
        rf"{_DAY}[-./ ]*{_MONTH}[-,/ ]*{_SHORT_YEAR}{_THEN_CLOCK}",
        rf"{_MONTH}[-/ ]+{_DAY}[-,/ ]+{_SHORT_YEAR}{_THEN_CLOCK}",
        rf"{_MONTH}[-,/' ]*{_SHORT_YEAR}",
        rf"{_SHORT_YEAR}[-/ ]+{_MONTH}",
        rf"{_YEAR}(?:[-/]| ?m)(?P<month>0[1-9]|1[0-2])",
        rf"(?P<month>0?[1-9]|1[0-2])[-/]{_YEAR}",
        rf"{_YEAR}[-/ ]?q(?P<quarter>[1-4])",
        rf"q(?P<quarter>[1-4])[-/' ]+{_SHORT_YEAR}",
        rf"{_YEAR}[- ]?w(?P<week>\d\d)",
    )
]


def dates_among(cells: Collection[str]) -> set[str]:
    """The cells that are dates. Jul-22 is one, unless the others show that 22 is a day."""
    dates = {cell: parts for cell in cells if (parts := _parts(cell))}
    unsure = {
        cell: (_MONTHS.index(parts["name"].lower()), int(parts["year"]))
        for cell, parts in dates.items()
        if parts.keys() == {"name", "year"} and len(parts["year"]) == 2
    }
    pairs = unsure.values()
    if unsure and all(1 <= number <= 31 for _, number in pairs):
        if len({month for month, _ in pairs}) == 1:
            # Spreadsheets write a year as Jul-22, and a day as 22-Jul.
            return dates.keys() - {cell for cell in unsure if not re.search(r"\D[-']\d", cell)}
        as_days = [30.4 * month + number for month, number in pairs]
        as_months = [12 * number + month for month, number in pairs]
        if max(as_days) - min(as_days) < 1.1 * (max(as_months) - min(as_months)):
            return dates.keys() - unsure.keys()
    return set(dates)


def read_dates(
    cells: pd.Series, order: DateOrder | None, like: Notation | None = None
) -> tuple[pd.Series, Notation]:
    """The times in cells that are not blank. A month, quarter or week gives its first day.

    Day and month come in the given `order`; else as the cells show; else as in the column that
    these cells continue, whose notation is `like`.
    """
    found = {cell: _parts(cell) for cell in cells.unique()}
    either = {cell: parts for cell, parts in found.items() if "first" in parts}
    order = order or _order_shown(either.values()) or (like.dates if like else None)
    for cell, parts in either.items():
        if order is None and int(parts["first"]) != int(parts["second"]):
            fault = "could be day/month or month/day; say which with --dates dmy or --dates mdy"
            raise refusal(cells, cell, fault)
        first, second = ("month", "day") if order == "mdy" else ("day", "month")
        parts[first], parts[second] = parts["first"], parts["second"]
    # Microseconds, since pandas 2 would choose nanoseconds, which begin in 1677.
    distinct = pd.DatetimeIndex(list(map(_instant, found.values())), dtype="datetime64[us, UTC]")
    times = pd.Series(distinct[pd.Index([*found]).get_indexer(cells)], cells.index, name=cells.name)
    for cell in cells[times.isna()]:
        raise refusal(cells, cell, "is not a date like the others; correct it or leave it blank")
    return times, Notation(dates=order)


def without_offsets(cells: pd.Series) -> pd.Series:
    """Times as their own clock had them, with no Z or +01:00."""
    return cells.str.replace(r"(:\d\d(\.\d+)?) ?(Z|UTC|[+-]\d\d(:?\d\d)?)$", r"\1", regex=True)


def has_offset(cells: pd.Series) -> pd.Series:
    return without_offsets(cells) != cells


def on_the_clock_of(
    earlier: pd.Series,
    known: pd.Series,
    cells: pd.Series,
    times: pd.Series,
    order: DateOrder | None,
) -> pd.Series:
    """The `times` read from `cells`, which continue the `earlier` cells that were read as `known`.

    A cell that states no offset takes that of the earlier time nearest to it.
    """
    zoned = earlier[has_offset(earlier.str.strip())].str.strip()
    if zoned.empty or cells.empty:
        return times
    wall = read_dates(without_offsets(zoned), order)[0]
    offsets = (wall - known[zoned.index]).groupby(wall.array).first()
    nearest = offsets.iloc[offsets.index.get_indexer(times, method="nearest")]
    return times.where(has_offset(cells.str.strip()), times - nearest.array)


def _parts(cell: str) -> dict[str, str]:
    for form in _FORMS:
        if match := form.fullmatch(cell.strip()):
            return {name: text for name, text in match.groupdict().items() if text}
    return {}


def _order_shown(dates: Collection[dict[str, str]]) -> DateOrder | None:
    if any(int(parts["first"]) > 12 for parts in dates):
        return "dmy"
    if any(int(parts["second"]) > 12 for parts in dates):
        return "mdy"
    return "dmy" if any(parts["mark"] == "." for parts in dates) else None


def _instant(parts: dict[str, str]) -> pd.Timestamp:
    try:
        return pd.Timestamp(_year_first(parts), tz="UTC").as_unit("us")
    except (ValueError, OverflowError):
        return pd.NaT


def _year_first(parts: dict[str, str]) -> str | None:
    """The date in ISO's order, which leaves pandas nothing to guess; None if there is none."""
    if not parts:
        return None
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900
    if "name" in parts:
        month = _MONTHS.index(parts["name"].lower()) + 1
    else:
        month = int(parts.get("month", 3 * int(parts.get("quarter", 1)) - 2))
    try:
        if "week" in parts:
            return str(datetime.date.fromisocalendar(year, int(parts["week"]), 1))
        day = datetime.date(year, month, int(parts.get("day", 1)))
    except ValueError:
        return None
    return f"{day} {parts.get('clock', '')}".strip()

"""Writing dates in a spelling that is learned from examples."""

import re
from collections.abc import Callable

import pandas as pd

from anydim.files.dates import has_offset, without_offsets

#: Joins the cells of a time that takes several columns.
SEPARATOR = "\x1f"

_RUNS = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
_EXAMPLES = 60

Field = Callable[[pd.Timestamp], str]


def time_cells(times: pd.Series, labels: pd.Series, read: pd.Series) -> list[str]:
    """As `written_like`; where that is unclear, or the labels have offsets, as ISO 8601."""
    offsets = has_offset(labels).any()
    # Labels such as 05/05/24 or 2024-Q1 alone do not show which field is the month.
    clear = (read.dt.day != read.dt.month).any() or (times.dt.day == times.dt.month).all()
    if len(labels) and clear and not offsets and (written := written_like(times, labels, read)):
        return written
    zoned = offsets and times.dt.tz is not None
    if not zoned and (times == times.dt.normalize()).all():
        return [f"{time:%Y-%m-%d}" for time in times]
    return [(time if zoned else time.tz_localize(None)).isoformat(" ") for time in times]


def written_like(times: pd.Series, labels: pd.Series, read: pd.Series) -> list[str] | None:
    """`times` as the `labels` are written, which were `read` as those times; None if unclear.

    Each run of digits or letters is the first field of a date that gives it in every example.
    """
    stride = max(1, len(labels) // _EXAMPLES) | 1
    examples = [*labels.iloc[::stride], *labels.iloc[-_EXAMPLES:]]
    known = [*read.iloc[::stride], *read.iloc[-_EXAMPLES:]]
    runs = [_RUNS.findall(label) for label in examples]
    if len(set(map(len, runs))) > 1:
        return None
    columns = [list(column) for column in zip(*runs, strict=True)]
    padded = not any(len(cell) == 1 and cell.isdigit() for column in columns for cell in column)
    unused = _fields(padded, by_week=any(column[0].lower() == "w" for column in columns))
    chosen: list[Field | str] = []
    for column in columns:
        fitting = (
            (name, field)
            for name, fields in unused.items()
            for field in fields
            if all(field(time) == cell for time, cell in zip(known, column, strict=True))
        )
        if found := next(fitting, None):
            del unused[found[0]]
        elif len(set(column)) > 1:
            return None
        chosen.append(found[1] if found else column[0])
    if {"year", "packed date"} <= unused.keys():
        return None
    return ["".join(f if isinstance(f, str) else f(time) for f in chosen) for time in times]


def written_with_the_offset(
    times: pd.Series, labels: pd.Series, read: pd.Series
) -> list[str] | None:
    """The same for labels that end in an offset or a Z, of which the latest one's is kept."""
    local, latest = without_offsets(labels), read.argmax()
    offset = labels.iloc[latest].removeprefix(local.iloc[latest])
    alike = labels.str.endswith(offset).to_numpy()
    written = written_like(times, local[alike], read[alike])
    return written and [label + offset for label in written]


def _fields(padded: bool, by_week: bool) -> dict[str, list[Field]]:
    def number(of: Callable[[pd.Timestamp], int], padded: bool = padded) -> list[Field]:
        spellings: list[Field] = [lambda time: f"{of(time):02}", lambda time: str(of(time))]
        return spellings if padded else spellings[::-1]

    def word(of: Field) -> list[Field]:
        return [of, lambda time: of(time).upper(), lambda time: of(time).lower()]

    def year(time: pd.Timestamp) -> int:
        return time.isocalendar().year if by_week else time.year

    def ordinal(time: pd.Timestamp) -> str:
        return "th" if 10 < time.day < 14 else {1: "st", 2: "nd", 3: "rd"}.get(time.day % 10, "th")

    names = [*word(lambda time: time.month_name()[:3]), *word(lambda time: time.month_name())]
    names += word(lambda time: time.month_name()[: 4 if time.month == 9 else 3])
    return {
        "year": [lambda time: str(year(time)), lambda time: f"{year(time) % 100:02}"],
        **({"week": number(lambda time: time.week, True)} if by_week else {}),
        "packed date": [lambda time: f"{time:%Y%m%d}", lambda time: f"{time:%Y%m}"],
        "month": [*number(lambda time: time.month), *names],
        "day": number(lambda time: time.day),
        "hour": [*number(lambda time: time.hour), *number(lambda time: (time.hour - 1) % 12 + 1)],
        "minute": number(lambda time: time.minute, True),
        "second": number(lambda time: time.second, True),
        "packed clock": [lambda time: f"{time:%H%M}", lambda time: f"{time:%H%M%S}"],
        "quarter": [lambda time: str(time.quarter)],
        "day of the year": number(lambda time: time.day_of_year),
        "half of the day": word(lambda time: "AM" if time.hour < 12 else "PM"),
        "ordinal": [ordinal],
        "weekday": [*word(lambda time: time.day_name()[:3]), *word(lambda time: time.day_name())],
    }

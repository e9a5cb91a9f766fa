"""Rows of text cells, which every format is read into and amended through."""

import datetime
import importlib.util
import re
from dataclasses import dataclass
from typing import Any, Literal

from anydim.core.errors import AnydimError
from anydim.files.dates import DateOrder

#: Stands for a formula whose result the workbook does not hold.
UNCALCULATED = "#UNCALCULATED"
#: A number that a typed format can hold with nothing lost, unlike `007` and `12%`.
PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
ISO_DATE = re.compile(r"(19|20|21)\d\d-\d\d-\d\d( \d\d:\d\d:\d\d)?")


@dataclass(frozen=True)
class Cells:
    format: Literal["text", "workbook", "parquet"]
    content: bytes
    rows: list[list[str]]
    lines: list[int]  # where each row starts in the file, from 1
    separator: str | None = None  # None for a format that stores numbers as numbers
    encoding: str = "utf-8"
    sheet: str = ""


@dataclass(frozen=True)
class Layout:
    """Where a table stands among a file's cells."""

    #: The header's line, and those that repeat it.
    header_lines: list[int]
    #: The line of the last row of data, above any totals and notes.
    last_line: int
    #: Where each column stands in the rows.
    positions: dict[str, int]
    #: R writes no header cell above its row names, so that the header lags by one.
    lag: int


@dataclass(frozen=True)
class Edits:
    #: New text, by line and then by position in the row. Lines past the end are new rows.
    cells: dict[int, dict[int, str]]
    #: The positions of columns that are to go.
    dropped: set[int]
    layout: Layout
    dates: DateOrder | None


def require_extra(module: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise AnydimError(f"{extra} files need {module}: pip install {module}")


def as_cell(value: Any) -> str:
    """A typed value as the text that would be typed for it."""
    if value is None or value != value:
        return ""
    if isinstance(value, datetime.timedelta) and value.days >= 0:
        minutes, seconds = divmod(value.days * 86_400 + value.seconds, 60)
        fraction = f".{value.microseconds:06}".rstrip(".0")
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}{fraction}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)

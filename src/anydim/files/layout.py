"""Finding the table among a file's rows. Whatever is left out is named in a notice."""

import re
from collections import Counter
from functools import partial
from itertools import islice

import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.names import first_few
from anydim.core.notices import notify
from anydim.files.cells import Cells, Layout
from anydim.files.kinds import is_measurement, kind_of
from anydim.files.labels import fold, is_blank, meaningful_marks
from anydim.files.summaries import summary_lines

Rows = dict[int, list[str]]

_PREAMBLE_ROWS = 50
_MOST_NAMED = 20
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%°µμ²³$€£¥].*|\w+/\w+|units?|[nmck]?(?:[gmlsvawjnk]|mol|pa|hz|bar)"
    r"|h|d|[cf]|pp[mb]|rpm|psi|usd|eur|(?:sec|min|hr|hour|day|week|year|yr|lb|deg)s?",
    re.IGNORECASE,
)


def find_table(cells: Cells, expected: set[str]) -> tuple[pd.DataFrame, dict[str, str], Layout]:
    """The cells that are data, indexed by line, and what the header says above each column."""
    numbered = zip(cells.lines, cells.rows, strict=True)
    every = {line: row for line, row in numbered if "".join(row).strip()}
    if not every:
        raise AnydimError("the file is empty")
    top = cells.lines[0] if cells.format == "parquet" else _header_line(every, expected)
    header = every.get(top, [])
    rows = dict(every)

    def set_aside(lines: list[int], what: str) -> None:
        named = [f"line {line} ({_label(rows[line])[:40]!r})" for line in lines]
        if lines:
            notify(f"set aside as {what}, not data: {first_few(named, _MOST_NAMED)}")
        for line in lines:
            del rows[line]

    set_aside([line for line in islice(rows, _PREAMBLE_ROWS) if line < top], "a title")
    rows.pop(top, None)
    repeats = [line for line, row in rows.items() if row == header]  # exports pasted together
    set_aside(repeats, "a repeated header")
    set_aside(_notes(rows, header), "a note")
    lag = _lag(header, rows)
    header = [""] * lag + header

    width = len(header)
    body = [row if len(row) == width else (row + [""] * width)[:width] for row in rows.values()]
    text = pd.DataFrame(body, pd.Index(list(rows), int, name="line"), range(width), dtype=object)
    used = [j for j in range(width) if header[j].strip() or "".join(text[j]).strip()]
    text = text[used] if len(used) < width else text
    summaries = partial(_summaries, wanted=[j for j in used if fold(header[j]) in expected])
    for what, find in (("blank", _only_marks), ("units", _units), ("a summary", summaries)):
        if rows and (lines := find(text, rows)):
            set_aside(lines, what)
            text = text.drop(index=lines)
    _check_widths(header, rows)

    names = [" ".join(header[j].split()) or f"column {j + 1}" for j in used]
    for name, count in Counter(names).items():
        if count > 1:
            raise AnydimError(f"line {top} names two columns {name!r}; rename one")
    positions = dict(zip(names, used, strict=True))
    above = {name: header[j] for name, j in positions.items()}
    layout = Layout([top, *repeats], max(rows, default=top), positions, lag)
    return text.set_axis(names, axis=1), above, layout


def _filled(row: list[str]) -> int:
    return sum(map(bool, map(str.strip, row)))


def _label(row: list[str]) -> str:
    return row[0].strip() or next(filter(None, map(str.strip, row)))


def _header_line(rows: Rows, expected: set[str]) -> int:
    """The row that names the expected columns; failing that, the first full one."""
    few = max(3, min(_PREAMBLE_ROWS, 50_000 // len(next(iter(rows.values())))))
    top = dict(islice(rows.items(), few))
    named = [line for line, row in top.items() if expected & set(map(fold, row))]
    if len(named) > 1:  # a title or a row of data may hold the name too, but fewer other words
        return max(
            named, key=lambda line: sum(not (is_blank(c) or is_measurement(c)) for c in top[line])
        )
    widest = max(map(_filled, top.values()))
    return named[0] if named else next(n for n, row in top.items() if 2 * _filled(row) > widest)


def _notes(rows: Rows, header: list[str]) -> list[int]:
    """Rows of one cell, which is text that its column could not hold."""
    lone = {
        line: _label(row)
        for line, row in rows.items()
        if row.count("") >= len(row) - 1 and not is_measurement(_label(row))
    }
    if not lone or _filled(header) < 2:
        return []
    others = list(islice((row for line, row in rows.items() if line not in lone), 200))
    last = max((line for line in rows if line not in lone), default=0)

    def is_note(line: int, text: str) -> bool:
        if len(rows[line]) == 1:  # no separator at all
            return line > last or text.startswith("#") or len(text.split()) > 2
        j = next(j for j, cell in enumerate(rows[line]) if cell)
        longest = max((len(row[j].split()) for row in others if j < len(row)), default=99)
        if _filled(header) == 2 and not any(
            is_measurement(row[j]) for row in others[:1] if row[j:]
        ):
            longest += 3  # the one input of a row to predict looks just like a note
        return len(text.split()) > max(2, longest) or (line > last and ": " in text and longest < 2)

    return [line for line, text in lone.items() if is_note(line, text)]


def _lag(header: list[str], rows: Rows) -> int:
    longer = header[-1].strip() and all(len(row) == len(header) + 1 for row in rows.values())
    return int(bool(longer) and any(row[-1].strip() for row in rows.values()))


def _only_marks(text: pd.DataFrame, rows: Rows) -> list[int]:
    """Rows such as `-,-,-`, unless a column has that mark as a level."""
    lines = [line for line, row in rows.items() if is_blank(row[0]) and all(map(is_blank, row))]
    levels = {j: meaningful_marks(text[j].unique()) for j in text} if lines else {}
    return [
        line
        for line in lines
        if not any(cell.strip() in levels.get(j, ()) for j, cell in enumerate(rows[line]))
    ]


def _units(text: pd.DataFrame, rows: Rows) -> list[int]:
    """The first row, if nothing in it is a value of its column, and it has units above numbers."""
    line, row = next(iter(rows.items()))
    first = {j: cell.strip() for j, cell in enumerate(row) if j in text and not is_blank(cell)}
    if len(text) < 2 or any(map(is_measurement, first.values())):
        return []
    below = text.iloc[1:]
    numeric = [j for j in text if any(map(is_measurement, below[j].iloc[:_PREAMBLE_ROWS]))]
    numeric = [j for j in numeric if kind_of(below[j].iloc[:_PREAMBLE_ROWS]) != "category"]
    words = [first[j] for j in numeric if j in first]
    if not words or any(below[j].eq(row[j]).any() for j in first):
        return []
    complete = len(words) == len(numeric) > 2
    return [line] if complete or any(map(_UNIT.fullmatch, words)) else []


def _summaries(text: pd.DataFrame, rows: Rows, wanted: list[int]) -> list[int]:
    labels = {line: label for line, row in rows.items() if not (label := _label(row))[-1].isdigit()}
    return summary_lines(text, labels, wanted)


def _check_widths(header: list[str], rows: Rows) -> None:
    named = max((j + 1 for j, name in enumerate(header) if name.strip()), default=0)
    for line, row in rows.items():
        if len(row) != named and (len(row) < named or "".join(row[len(header) :]).strip()):
            raise AnydimError(
                f"line {line} has {len(row)} cells where the header has {len(header)}; "
                "look for a missing or stray separator"
            )

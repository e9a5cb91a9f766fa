"""Rows that sum up other rows. Their label is a hint; the evidence is in their numbers."""

import math
import re
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd

from anydim.core.notices import notify
from anydim.files.cells import UNCALCULATED
from anydim.files.kinds import kind_of
from anydim.files.numerals import unit_in, value_of

_STATISTICS: dict[str, tuple[str, Callable[[np.ndarray], list[float]]]] = {
    "total": (
        r"(?:.+ )?(?:sub-?)?total[es]?(?: .+)?|sum(?:me|a)?"
        "|somme|gesamt|totaal|итого|[合总總][計计]|Σ",
        lambda v: [v.sum()] if np.count_nonzero(v) > 1 else [],
    ),
    "mean": (r"(?:.+ )?(?:means?|averages?)|avg|mittelwert|moyenne|media", lambda v: [v.mean()]),
    "median": ("median", lambda v: [np.median(v)]),
    "deviation": (
        r"s\.?d|std|(?:std?|standard)[. ]*dev(?:iation|\.?[sp])?",
        lambda v: [v.std(ddof=1), v.std()],
    ),
    "error": (
        r"s\.?e(?:\.?m)?|(?:std?|standard)[. ]*err(?:or)?",
        lambda v: [v.std(ddof=1) / len(v) ** 0.5],
    ),
    "variance": ("var(?:iance)?", lambda v: [v.var(ddof=1), v.var()]),
    "variation": (
        "%? ?(?:cv|rsd) ?%?",
        lambda v: [scale * v.std(ddof=1) / (v.mean() or np.nan) for scale in (1, 100)],
    ),
    "least": ("min(?:imum)?", lambda v: [v.min()]),
    "most": ("max(?:imum)?", lambda v: [v.max()]),
    "range": ("range", lambda v: [np.ptp(v)]),
    "count": ("n|count", lambda v: [len(v)]),
}
_LABEL = re.compile(
    "|".join(
        rf"(?P<{name}>{words})\.?(?: values?)?(?: ?\(.*\))?:?"
        for name, (words, _) in _STATISTICS.items()
    ),
    re.I,
)
#: Words that may well be a setting, even in a column of numbers.
_ALSO_SETTINGS = ("least", "most", "range", "count")
_MOST_SUSPECTS = 300


def summary_lines(text: pd.DataFrame, labels: dict[int, str]) -> list[int]:
    """`labels` holds the text that a row starts with, by line."""
    repeats = Counter(labels.values())
    named = {
        label: str(match.lastgroup)
        for label, count in repeats.items()
        if count < _MOST_SUSPECTS and len(label) < 60 and (match := _LABEL.fullmatch(label))
    }
    suspects = [line for line, label in labels.items() if label in named][-_MOST_SUSPECTS:]
    evidence = _Evidence(text, suspects)
    found: list[int] = []
    for line in suspects:
        statistic, alone = named[labels[line]], repeats[labels[line]] == 1
        misplaced = alone and statistic not in _ALSO_SETTINGS and evidence.is_misplaced(line)
        if misplaced or evidence.agrees(line, statistic, found):
            found.append(line)
    # A label that is data in one row is data in all.
    data = {labels[line] for line in suspects if line not in found}
    found = [line for line in found if labels[line] not in data]

    if len(text) > 3 and (last := text.index[-1]) not in found:
        if last in suspects and repeats[labels[last]] == 1:
            notify(
                f"line {last} ({labels[last]!r}) is kept as data, since its numbers do not sum up "
                "the other rows; delete it if it is a summary"
            )
        elif not text.iloc[-1, 0].strip() and evidence.agrees(last, "total", found, wholly=True):
            found.append(last)
    return found


class _Evidence:
    def __init__(self, text: pd.DataFrame, suspects: list[int]) -> None:
        self.text, self.plain = text, ~text.index.isin(suspects)
        self.numbers = cache(self._numbers)

    def is_misplaced(self, line: int) -> bool:
        """The label stands in a column of numbers or dates, or beside formulas of its own."""
        row, others = self.text.loc[line], self.text[self.plain]
        label_column = others[next(j for j, cell in row.items() if cell.strip())]
        return any(
            cell == UNCALCULATED and not others[j].eq(cell).any() for j, cell in row.items()
        ) or (label_column.str.strip().any() and kind_of(label_column) != "category")

    def agrees(self, line: int, statistic: str, found: list[int], wholly: bool = False) -> bool:
        """Whether the row has that statistic of the rows above, their last block, or all rows."""
        lines = self.text.index.to_numpy()
        above = (lines < line) & ~np.isin(lines, found)
        start = max((other for other in found if above[lines > other].any()), default=-1)
        cells = {j: cell for j, cell in self.text.loc[line].items() if unit_in(cell) is not None}
        # One sum is no chance, and a row of totals often holds averages too.
        needed = len(cells) if wholly else 1 if statistic == "total" else len(cells) // 2 + 1
        follows_summary = bool(found) and not above[lines > found[-1]].any()
        for rows in (above, above & (lines > start), self.plain & (lines != line)):
            matched = [cell for j, cell in cells.items() if self._matches(j, cell, statistic, rows)]
            digits = sum(len(re.sub(r"\D", "", cell).lstrip("0")) for cell in matched)
            if len(matched) >= needed and digits + follows_summary > 1:  # one digit may be chance
                return True
        return False

    def _matches(self, column: int, cell: str, statistic: str, rows: np.ndarray) -> bool:
        for point in ".,":  # the file's decimal mark is not settled yet
            stated, values = value_of(cell, point), self.numbers(column, point)[rows]
            values = values[np.abs(values) < 1e100]
            if len(values) < 2 or not math.isfinite(stated):
                continue
            last_place = min(0, int(Decimal(repr(stated)).normalize().as_tuple().exponent))
            if any(
                math.isclose(stated, value, rel_tol=1e-3, abs_tol=0.501 * 10.0**last_place)
                for value in _STATISTICS[statistic][1](values)
            ):
                return True
        return False

    def _numbers(self, column: int, point: str) -> np.ndarray:
        return np.array([value_of(cell, point) for cell in self.text[column]])

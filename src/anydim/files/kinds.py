"""What a column of text holds, judged from all its cells. Files and data frames both ask here."""

import re
from collections import Counter
from typing import Literal

import pandas as pd

from anydim.core.notices import notify
from anydim.core.schema import Notation
from anydim.files.dates import dates_among
from anydim.files.labels import fold, is_blank
from anydim.files.numerals import CLOCK, TRUTH, UNDETECTED, is_limit, unit_in, value_of

Kind = Literal["number", "category", "time"]

_CELLS_JUDGED = 500  # different ones
_FEW_LEVELS = 12
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")


def kind_of(cells: pd.Series) -> Kind:
    """Numbers or dates with a few slips stay such, so that the slips are refused, not learned."""
    counts = _counts(cells)
    words = set(map(fold, counts)) if len(counts) <= _FEW_LEVELS else {""}
    if not counts or (words <= TRUTH.keys() and words & {"true", "false"}):
        return "number"
    dates, numbers = dates_among(counts), _alike_numbers(counts)
    fitting = max(dates, numbers, key=lambda some: sum(counts[cell] for cell in some))
    if _are_labels(counts, fitting):
        return "category"
    return "time" if fitting is dates else "number"


def could_be_labels(cells: pd.Series) -> bool:
    """Whether a few values recur, as grades and codes do."""
    return cells.nunique() <= min(_FEW_LEVELS, len(cells) / 1.5)


def is_measurement(cell: str) -> bool:
    return unit_in(cell.lstrip("~≈= ")) is not None or bool(dates_among([cell]))


def explain_category(cells: pd.Series) -> None:
    """Say so when plain numbers are taken for labels."""
    counts = _counts(cells)
    numbers = [cell for cell in counts if unit_in(cell) == "" and not is_limit(cell)]
    if numbers and (words := [cell for cell in counts if cell not in numbers]):
        notify(
            f"{cells.name!r} is read as a category, since it has {_listed(words)} "
            f"beside {_listed(numbers)}"
        )
    elif len(units := set(map(unit_in, counts))) > 1 and all(u and u.isalpha() for u in units):
        notify(f"{cells.name!r} is read as a category, since its units differ; write them alike")


def explain_numbers(cells: pd.Series, values: pd.Series, notation: Notation) -> None:
    """Say what stands for the cells that are no number as they are written."""
    if notation.clock != "seconds" and notation.undetected is None:
        return
    first = dict(zip(cells[::-1], values[::-1], strict=True))
    shown = [cell for cell in cells.unique() if is_limit(cell)][:4] or cells.iloc[:1]
    readings = (f"{cell.strip()!r} as {first[cell]:g}" for cell in shown)
    notify(f"{cells.name!r} is read as numbers: {', '.join(readings)}")


def _counts(cells: pd.Series) -> dict[str, int]:
    counts = cells.value_counts(sort=False).head(_CELLS_JUDGED)
    return {cell: count for cell, count in counts.items() if not is_blank(cell)}


def _listed(cells: list[str]) -> str:
    return ", ".join(repr(cell.strip()) for cell in cells[:3])


def _alike_numbers(counts: dict[str, int]) -> set[str]:
    """The cells in the commonest unit, with those that need none: zeros and limits."""
    units = {cell: unit for cell in counts if (unit := unit_in(cell)) is not None}
    votes: Counter[str] = Counter()
    for cell, unit in units.items():
        if not is_limit(cell):
            votes[unit] += counts[cell] if value_of(cell, ".") else 0
    if not votes:
        return set()
    usual = votes.most_common(1)[0][0]
    alike = {"", CLOCK} if usual in ("", CLOCK) else {usual}
    return {
        cell
        for cell, unit in units.items()
        if unit in (*alike, UNDETECTED)
        or (not unit and (is_limit(cell) or not value_of(cell, ".")))
    }


def _are_labels(counts: dict[str, int], fitting: set[str]) -> bool:
    """Whether the cells that do not fit are levels like the rest, and not slips."""
    odd = {cell for cell in counts.keys() - fitting if not _SPREADSHEET_ERROR.fullmatch(cell)}
    if not odd:
        return not fitting
    fit, misfit = (sum(counts[cell] for cell in some) for some in (fitting, odd))
    few = len(fitting) <= _FEW_LEVELS
    if fit <= misfit and (few or len(fitting) <= len(odd)):
        return True
    if few and fit >= 1.5 * len(fitting) and misfit > 1:  # 4, f, r
        return True
    # Codes, such as seats or tickets: whole numbers, and many kinds of exception.
    exceptions = {unit_in(cell) or cell for cell in odd}
    whole = not any(re.search(r"\d[-.,/]\d", cell) for cell in fitting)
    return whole and len(exceptions) > 2 and 10 * misfit > fit

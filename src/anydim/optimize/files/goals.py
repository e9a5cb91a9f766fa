"""What `anydim suggest` is asked for: objectives, and limits on outcomes."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from anydim.core.errors import AnydimError
from anydim.files.table import Names, Table


@dataclass(frozen=True)
class Goals:
    """Column names are as the user gave them, until `in_names_of` a table."""

    #: By column: "maximize", "minimize" or the value to match.
    directions: list[tuple[str, str | float]]
    limits: dict[str, tuple[float, float]]

    @classmethod
    def of_flags(cls, maximize: Names, minimize: Names, match: Names, limit: Names) -> Self:
        directions: list[tuple[str, str | float]] = [(name, "maximize") for name in maximize or ()]
        directions += [(name, "minimize") for name in minimize or ()]
        for flag in match or ():
            name, [value] = _numbers(flag, [np.nan], "--match takes COL=VALUE, such as ph=7")
            directions.append((name, value))
        if not directions:
            raise AnydimError(
                "name the result to improve with --maximize COL or --minimize COL, or use --match"
            )
        usage = "--limit takes COL=LOW:HIGH, such as impurity=:2 or ph=6:8"
        limits = (_numbers(flag, [-np.inf, np.inf], usage) for flag in limit or ())
        return cls(directions, _overlaps(limits))

    @property
    def objectives(self) -> list[str]:
        return [name for name, _ in self.directions]

    def in_names_of(self, table: Table) -> Self:
        directions = [(name, d) for names, d in self.directions for name in table.columns([names])]
        return type(self)(
            directions, _overlaps((table.column(k), v) for k, v in self.limits.items())
        )


def check_comma(flag: str) -> None:
    if re.search(r"=.*(?<![\d.,])[1-9]\d{0,2},\d{3}(?!\d)", flag):
        raise AnydimError(f"{flag!r} could mean thousands or decimals; use a point, or no comma")


def _overlaps(limits: Iterable[tuple[str, Sequence[float]]]) -> dict[str, tuple[float, float]]:
    merged: dict[str, tuple[float, float]] = {}
    for name, (low, high) in limits:
        before = merged.get(name, (low, high))
        merged[name] = max(low, before[0]), min(high, before[1])
    return merged


def _numbers(flag: str, blanks: Sequence[float], usage: str) -> tuple[str, list[float]]:
    check_comma(flag)
    name, _, text = flag.rpartition("=")
    try:
        parts = zip(text.replace(",", ".").split(":"), blanks, strict=True)
        values = [float(part) if part.strip() else blank for part, blank in parts]
    except ValueError:
        values = []
    if not (name and np.isfinite(values).any() and (np.diff(values) > 0).all()):
        raise AnydimError(f"{usage}, not {flag!r}")
    return name, values

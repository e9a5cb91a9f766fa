"""Query rows from `--at`: every combination of the listed values."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.limits import check_limit
from anydim.files.numerals import unit_in
from anydim.files.table import Table

#: The fields of a clock have two digits each, such as 9:00:00.
_RANGE = re.compile(r"(?!\d+:[0-5]\d:[0-5]\d$)([-+\d.eE]+:){2}[-+\d.eE]+")


def parse_axes(axes: Sequence[str], like: Table) -> dict[str, Sequence[str]]:
    """Each axis is COLUMN=START:STOP:STEP, with both ends included, or COLUMN=A,B,C."""
    columns: dict[str, Sequence[str]] = {}
    for axis in axes:
        name, equals, values = axis.rpartition("=")
        if not equals or not values:
            raise AnydimError(f"--at takes COLUMN=START:STOP:STEP or COLUMN=A,B,C, not {axis!r}")
        is_range = ":" in values and "," not in values
        if is_range and not _RANGE.fullmatch(values):  # it may be one time, or one ratio
            is_range = not like.text[like.column(name)].str.contains(":").any()
        listed = _range(axis, values) if is_range else values.split(",")
        if like.decimal == ",":
            listed = [v if unit_in(v) is None else v.replace(".", ",") for v in listed]
        columns[like.column(name)] = listed
    return columns


def grid_table(columns: dict[str, Sequence[str]], like: Table) -> Table:
    check_limit("rows to predict", math.prod(map(len, columns.values())))
    text = pd.DataFrame(itertools.product(*columns.values()), columns=list(columns), dtype=object)
    text.index = pd.RangeIndex(1, len(text) + 1, name="line")
    decimal = like.decimal or "."
    return replace(like, name="--at", text=text, decimal=decimal, source=None, like=like)


def _range(axis: str, values: str) -> list[str]:
    try:
        start, stop, step = map(Decimal, values.split(":"))
        count = math.floor((stop - start) / step) + 1
    except (ValueError, ArithmeticError):
        count = 0
    if count < 1:
        raise AnydimError(f"--at {axis}: give START:STOP:STEP, with a step that leads to STOP")
    check_limit("rows to predict", count)
    return [f"{start + index * step:f}" for index in range(count)]

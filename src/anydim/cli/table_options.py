"""The options of a fit, from the flags as they were typed."""

from collections.abc import Callable, Sequence
from typing import Any

from anydim.core.errors import AnydimError
from anydim.core.names import unknown
from anydim.files.labels import fold
from anydim.files.problem import Problem
from anydim.tables.model import TableOptions


def table_options(
    problem: Problem,
    bounds: Sequence[str] | None = None,
    noise: Sequence[str] | None = None,
    **others: Any,
) -> TableOptions:
    if others.get("separate") and problem.groups is None:
        raise AnydimError("--separate needs --group COL")
    numbers = problem.numbers
    limits = _by_target(
        bounds, numbers, _limits, "--bounds takes [COL=]LOW:HIGH, such as 0: or 0:100"
    )
    levels = _by_target(noise, numbers, float, "--noise takes [COL=]SD, such as 0.5")
    return TableOptions(bounds=limits, noise=levels, categorical=problem.categorical, **others)


def _limits(text: str) -> tuple[float | None, float | None]:
    ends = text.replace(",", ":").split(":")
    low, high = (float(end) if end.strip() else None for end in ends)
    return low, high


def _by_target(
    flags: Sequence[str] | None, problem: Problem, parse: Callable[[str], Any], usage: str
) -> dict[str, Any] | None:
    if not flags:
        return None
    targets = {fold(name): name for name in problem.y}
    chosen: dict[str, Any] = {}
    for flag in flags:
        name, _, text = flag.rpartition("=")
        if name and fold(name) not in targets:
            raise unknown("target", name, problem.y)
        try:
            chosen |= dict.fromkeys([targets[fold(name)]] if name else problem.y, parse(text))
        except ValueError as error:
            raise AnydimError(f"{usage}, not {flag!r}") from error
    return chosen

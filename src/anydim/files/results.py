"""The columns that anydim adds to a table, and the rows that they go with."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from anydim.files.numerals import unit_in
from anydim.files.table import Table

CHANCE, WITHIN_LIMITS = "chance_of_improvement", "chance_within_limits"
SUFFIXES = ("mean", "std", "lower", "upper")
_RESULT_ENDS = re.compile(
    rf"(?=_(?:(?P<classes>predicted$|p_)|(?:{'|'.join(SUFFIXES)}|sample_\d+)$))"
)


def to_precision(values: np.ndarray, uncertainty: np.ndarray, digits: int) -> list[str]:
    """Each value down to the place of its uncertainty's `digits`-th digit; whole if it has none."""
    size = np.where(uncertainty > 0, uncertainty, 1e-12 * np.abs(values) + 1e-300)
    places = (digits - 1 - np.floor(np.log10(size))).astype(int).tolist()
    return [
        f"{round(value, place) + 0.0:.15g}"
        for value, place in zip(values.tolist(), places, strict=True)
    ]


def target_of_result(table: Table, name: str) -> str | None:
    """The target that an earlier run added this column for. A lone `yield_mean` is the user's own.

    So is `species_p_value`, if it has cells in rows that were not predicted.
    """
    text = table.source.text if table.source and name in table.source.text else table.text
    for end in _RESULT_ENDS.finditer(name):
        target, suffix = name[: end.start()], name[end.start() + 1 :]
        always = ["predicted"] if end["classes"] else SUFFIXES
        if any(f"{target}_{other}" not in text for other in always):
            continue
        if suffix == "predicted" and not any(n.startswith(f"{target}_p_") for n in text):
            continue
        if suffix in always or not any(text[name][text[f"{target}_{always[0]}"] == ""].str.strip()):
            return target
    return None


def is_earlier_result(table: Table, name: str) -> bool:
    """Without a column `temp`, `temp_mean` and its like are the user's own summaries."""
    return name in (CHANCE, WITHIN_LIMITS) or target_of_result(table, name) in table.text


def outdated(table: Table, results: pd.DataFrame) -> list[str]:
    """The columns that have a new result's name, and all earlier results for the same targets."""
    targets = {name[: end.start()] for name in results for end in _RESULT_ENDS.finditer(name)}
    return [n for n in table.text if n in results or target_of_result(table, n) in targets]


def with_all_rows(whole: Table, rows: Table, results: pd.DataFrame) -> tuple[Table, pd.DataFrame]:
    """Every row of `whole`, then those of `rows` that are new to it; blank results for the rest."""
    text = rows.text
    if whole.source and rows.source is not whole.source:
        text = text.rename(columns=lambda name: whole.find(name) or name)
        text = text.set_axis(whole.source.lines_after(len(text)))
        if {whole.decimal, rows.decimal} == {".", ","}:
            swap = str.maketrans(".,", ",.")
            text = text.map(lambda cell: cell if unit_in(cell) is None else cell.translate(swap))
    every = pd.concat([whole.text, text[~text.index.isin(whole.text.index)]])
    header = {name: whole.header.get(name, name) for name in every}
    results = results.set_axis(text.index).reindex(every.index, fill_value="")
    return replace(whole, text=every.astype(object).fillna(""), header=header), results


def brief(value: float, digits: int = 4, sign: str = "") -> str:
    """To so many significant digits, with no exponent unless it is very large or small."""
    return f"{float(f'{value:.{digits}g}'):{sign},.12g}"

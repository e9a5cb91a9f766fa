from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from anydim.cli.console import show_rows
from anydim.files.grid import grid_table
from anydim.files.problem import Roles, read_problem
from anydim.files.table import Reading, read_table


@pytest.fixture
def read(tmp_path):
    def parse(content, name="table.csv", target="yield", roles=None, **reading):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        table = read_table(tmp_path / name, Reading(**reading), [target])
        return read_problem(table, Roles([target], **roles or {}))

    return parse


@pytest.fixture
def line():
    """Twelve rows in which y is about twice x, and is blank in the last two."""
    x = np.arange(12) * 5 % 12 + 0.5
    y = (2 * x + np.random.default_rng(0).normal(0, 0.3, 12)).round(2)
    return pd.DataFrame({"x": x, "y": [*y[:10], None, None]})


@pytest.fixture
def add_results(tmp_path, monkeypatch):
    """Write a file as `predict` does, with 1.5 as every result and with no fit to wait for.

    `at` holds new rows' cells, by column. Without it, the rows with a blank y get the results.
    """
    monkeypatch.chdir(tmp_path)

    def add(path, out=None, at=None, more=(), **options):
        table = read_table(Path(path), Reading(), ["y"])
        rows = grid_table(at, table) if at else replace(table, text=table.text[table.text.y == ""])
        names = [f"y_{name}" for name in ("mean", "std", "lower", "upper", *more)]
        results = pd.DataFrame("1.5", range(len(rows.text)), names)
        show_rows(rows, results, Path(out or path), False, whole=table, **options)

    return add

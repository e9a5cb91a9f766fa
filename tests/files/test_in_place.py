"""After any command writes over its input, all but the results is as it was, cell and type."""

import csv
import datetime
import random
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from anydim.cli.main import run

ROWS = 10
COMMANDS = [
    "predict {} -t y --features x --samples 1",
    "predict {} -t y --features x --at x=3,4",
    "predict {} -t y --features x --at x=2.5",
    "impute {} --ignore {others}",
    "suggest {} --maximize y --features x",
]
TEXTS = ["007", " a ", "1,5", "=A1", "NA", 'say "hi"', "a;b\nc", "é", "1e5", "12%", "-", "9" * 20]
DAY = datetime.datetime(2024, 3, 31, 2, 30)
ARROW = [
    (pa.uint64(), [2**64 - 1, 2**53 + 1]),
    (pa.float32(), [0.1, float("inf"), float("nan"), -0.0]),
    (pa.decimal128(38, 3), [Decimal("1" * 30 + ".001")]),
    (pa.bool_(), [True, False]),
    (pa.string_view(), TEXTS),
    (pa.large_string(), ["", *TEXTS]),
    (pa.binary(), [b"\xff\0", b""]),
    (pa.dictionary(pa.int8(), pa.string()), TEXTS),
    (pa.timestamp("ns", "Asia/Tokyo"), [1_700_000_000_123_456_789, -1]),
    (pa.timestamp("ms"), [DAY, datetime.datetime(9999, 12, 31), 2**50]),
    (pa.date32(), [datetime.date(1, 1, 1), DAY.date()]),
    (pa.time64("ns"), [1, 86_399_999_999_999]),
    (pa.duration("ns"), [-1, 10**18 + 1]),
    (pa.list_(pa.string_view()), [[], ["a", None]]),
    (pa.struct([("a", pa.int64())]), [{"a": 2**53 + 1}, {"a": None}]),
    (pa.map_(pa.string(), pa.int8()), [[("k", 1)]]),
]


class Text:
    name = "a.csv"

    def __init__(self, rng, columns):
        self.separator, self.encoding = (
            rng.choice(",;\t"),
            rng.choice(["utf-8", "utf-16", "cp1252"]),
        )
        columns |= {f"c{j}": rng.choices(["", *TEXTS], k=ROWS) for j in range(6)}
        style = {"quoting": rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])}
        with Path(self.name).open("w", encoding=self.encoding, newline="") as file:
            rows = [columns, *zip(*columns.values(), strict=True)]
            csv.writer(file, delimiter=self.separator, **style).writerows(rows)

    def columns(self):
        with Path(self.name).open(encoding=self.encoding, newline="") as file:
            header, *rows = csv.reader(file, delimiter=self.separator)
        return {name: [row[j] or None for row in rows] for j, name in enumerate(header)}


class Workbook:
    name = "a.xlsx"

    def __init__(self, rng, columns):
        values = [None, *TEXTS, 0.1, 1e-300, 2**53, True, DAY, DAY.time(), "#N/A", "=A2*2"]
        columns |= {f"c{j}": rng.choices(values, k=ROWS) for j in range(6)}
        book = openpyxl.Workbook()
        for row in [columns, *zip(*columns.values(), strict=True)]:
            book.active.append(list(row))
        for cell in book.active["A"]:
            cell.number_format = rng.choice(["0.0", "0%", "General"])
        book.save(self.name)

    def columns(self):
        def described(cell):
            return None if cell.value is None else (cell.value, cell.data_type, cell.number_format)

        columns = openpyxl.load_workbook(self.name).active.columns
        return {top.value: list(map(described, cells)) for top, *cells in columns}


class Parquet:
    name = "a.parquet"

    def __init__(self, rng, columns):
        for j, (kind, values) in enumerate(ARROW):
            columns[f"c{j}"] = pa.array(rng.choices([None, *values], k=ROWS), kind)
        pq.write_table(pa.table(columns), self.name, row_group_size=rng.choice([3, 100]))

    def columns(self):
        def described(cell):
            exact = cell.value if pa.types.is_temporal(cell.type) else cell.as_py()
            return cell.type, repr(exact)

        table = pq.read_table(self.name)
        return {
            name: [described(cell) if cell.is_valid else None for cell in table[name]]
            for name in table.column_names
        }


@pytest.mark.parametrize("seed", range(len(COMMANDS)))
@pytest.mark.parametrize("kind", [Text, Workbook, Parquet])
def test_all_but_the_results_is_as_it_was(cli, kind, seed):
    rng = random.Random(seed)
    x, blank = rng.sample(range(20), ROWS), rng.sample(range(ROWS), 2)
    y = [None if row in blank else 2 * x[row] + rng.randrange(3) for row in range(ROWS)]
    file = kind(rng, {"x": x, "y": y})
    for command in (COMMANDS[seed], rng.choice(COMMANDS[:3])):
        before, content = file.columns(), Path(file.name).read_bytes()
        own = [name for name in before if not name.startswith(("y_", "chance"))]
        words = command.format(file.name, others=",".join(set(before) - {"x", "y"})).split()
        status = run([*words, "--out", file.name, "--force"])
        # Nothing else may be refused, or refusing everything would pass.
        nothing_blank = "--samples" in words and None not in before["y"]
        assert bool(status) == (nothing_blank or (kind is Parquet and "x=2.5" in words))
        after = file.columns()
        if status:
            assert Path(file.name).read_bytes() == content
        elif words[0] != "impute":
            assert any(after["y_mean"])
        assert list(after)[: len(own)] == own
        for name in own:
            filled = words[0] == "impute" and name == "y"
            for old, new in zip(before[name], after[name][: len(before[name])], strict=True):
                assert new is not None if filled and old is None else new == old

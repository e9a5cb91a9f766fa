"""Parquet's columns keep their types and values, and new cells take those types."""

import datetime
import sys
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from anydim import AnydimError
from anydim.files import parquet

pytestmark = pytest.mark.filterwarnings("ignore::anydim.Notice")

DAY, PARIS = datetime.datetime(2024, 7, 1), ZoneInfo("Europe/Paris")
NO_END = datetime.datetime(9999, 12, 31)


def write(line, options=None, **columns):
    table = pa.table({"x": line.x, "y": line.y, **columns})
    pq.write_table(table, "a.parquet", **options or {})
    return pq.read_table("a.parquet")


@pytest.mark.parametrize(
    ("kind", "old", "text", "new"),
    [
        (pa.bool_(), False, "yes", True),
        (pa.uint64(), 2**64 - 1, str(2**53 + 1), 2**53 + 1),
        (pa.int8(), 1, "2.0", 2),
        (pa.float32(), 0.1, "2.5", 2.5),
        (pa.decimal128(30, 2), Decimal("1" * 28), "2.5", Decimal("2.5")),
        (pa.string_view(), "north", "south", "south"),
        (pa.dictionary(pa.int8(), pa.string(), ordered=True), "north", "east", "east"),
        (pa.binary(), b"\xff", r"b'\xff'", b"\xff"),
        (pa.list_(pa.int8()), [1], "[1]", [1]),
        (pa.date32(), DAY.date(), "13/07/2024", datetime.date(2024, 7, 13)),
        (pa.timestamp("ms"), DAY, "2024-07-01 06:00", DAY.replace(hour=6)),
        (pa.timestamp("ns", "Europe/Paris"), DAY, "2024-07-01", DAY.replace(tzinfo=PARIS)),
        (pa.timestamp("us", "Europe/Paris"), DAY, "2024-06-30T22:00Z", DAY.replace(tzinfo=PARIS)),
        (pa.time64("us"), datetime.time(8), "9:30", datetime.time(9, 30)),
        (pa.time32("ms"), datetime.time(8), "9:30:01", datetime.time(9, 30, 1)),
        (pa.duration("s"), datetime.timedelta(1), "26:00:00", datetime.timedelta(hours=26)),
    ],
    ids=str,
)
def test_a_new_cell_takes_its_columns_type(add_results, line, kind, old, text, new):
    before = write(line, z=pa.array([old] * 12, kind))["z"]
    add_results("a.parquet", at={"x": ["3"], "z": [text]})
    after = pq.read_table("a.parquet")["z"]
    assert after.type == before.type and after.to_pylist() == [*before.to_pylist(), new]


@pytest.mark.parametrize(
    ("kind", "old", "text"),
    [
        (pa.int8(), 1, "300"),
        (pa.bool_(), True, "maybe"),
        (pa.decimal128(5, 1), Decimal(1), "2.55"),
        (pa.time64("us"), datetime.time(8), "25:00"),
        (pa.list_(pa.int8()), [1], "1"),
        (pa.binary(), b"a", "b'b'"),
    ],
    ids=str,
)
def test_a_cell_that_does_not_fit_its_column_is_refused(add_results, line, kind, old, text):
    before = write(line, z=pa.array([old] * 12, kind))
    with pytest.raises(AnydimError, match=r"'z' holds .* do not fit"):
        add_results("a.parquet", at={"x": ["3"], "z": [text]})
    assert pq.read_table("a.parquet").equals(before)


def test_int96_keeps_distant_years_and_nanoseconds(add_results, line):
    ends, exact = [NO_END, datetime.datetime(1, 1, 1)] * 6, pa.array([-1, 1] * 6, "timestamp[ns]")
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    write(line, options, end=ends, spans=[[end] for end in ends], exact=exact)
    add_results("a.parquet", "b.csv")
    assert pd.read_csv("b.csv").end.tolist() == ["9999-12-31", "0001-01-01"]
    add_results("a.parquet")
    after = pq.read_table("a.parquet", coerce_int96_timestamp_unit="us")
    assert after["end"].to_pylist() == ends == [end for (end,) in after["spans"].to_pylist()]
    assert pq.read_table("a.parquet")["exact"].chunk(0).equals(exact)
    assert pq.ParquetFile("a.parquet").schema.column(2).physical_type == "INT96"


@pytest.mark.parametrize(
    ("freq", "expected"), [("M", "2023-01"), ("Q", "2025Q1"), ("W", "2022-03-21"), ("Y", "2034")]
)
def test_periods_are_read_as_times_and_stay_periods(cli, add_results, line, freq, expected):
    times = pd.period_range("2022-01-01", periods=12, freq=freq)
    line.assign(y=line.x, time=times).to_parquet("a.parquet")
    ahead = cli("forecast a.parquet --time time -t y --horizon 1", dtype=str).table
    assert ahead.time.tolist() == [expected]
    add_results("a.parquet", at={"time": [expected]})
    assert pd.read_parquet("a.parquet").time.tolist() == [*times, times[-1] + 1]


@pytest.mark.parametrize("freq", ["D", "h"])
def test_a_file_of_new_rows_has_the_types_of_the_one_that_it_continues(cli, line, freq):
    times = pd.date_range("2024-03-25", periods=13, freq=freq, tz="Europe/Paris")
    before = write(line.assign(y=line.x), time=times[:12], n=pa.array([1, 2] * 6, pa.int8()))
    cli("forecast a.parquet --time time -t y --horizon 1 --out b.parquet")
    cli("predict a.parquet -t y --at n=2 --out c.parquet")
    ahead = pq.read_table("b.parquet")["time"]
    assert ahead.type == before["time"].type and ahead.to_pylist() == [times[12]]
    assert pq.read_table("c.parquet")["n"].type == pa.int8()


def test_arrow_holds_on_to_no_python_object(line, tmp_path):
    """One of its threads could let go of that while the interpreter exits, which aborts."""
    line.to_parquet(tmp_path / "a.parquet")
    content = Path(tmp_path, "a.parquet").read_bytes()
    references = sys.getrefcount(content)
    file = parquet._opened(content)
    assert file.read().num_rows == 12 and sys.getrefcount(content) == references

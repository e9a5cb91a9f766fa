"""Workbooks, Parquet and encodings, in and out, and writing over the input."""

import csv
import datetime
import io
import json
import re
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.chart import BarChart, Reference

from anydim import AnydimError, Notice
from anydim.cli.console import show_rows
from anydim.files.table import Reading, read_table

pytestmark = pytest.mark.filterwarnings("ignore::anydim.Notice")

ROWS = [["site", "x", "yield"], ["a", 1, 2.5], ["a", 2, 3.5], ["b", 3, 5], ["b", 4, None]]


def workbook(rows=ROWS):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def saved(book, pattern=b"^", replacement=b""):
    """The workbook's bytes, with a change to its first sheet's XML."""
    book.save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(changed := io.BytesIO(), "w") as archive:
        for name in source.namelist():
            part = source.read(name)
            is_sheet = name.endswith("worksheets/sheet1.xml")
            archive.writestr(name, re.sub(pattern, replacement, part) if is_sheet else part)
    return changed.getvalue()


def with_result(book, result):
    return saved(book, rb"</f><v ?/?>(</v>)?", b"</f><v>%d</v>" % result)


def write_blanks(path, out, **options):
    """What `predict` writes, with 1.5 as every result."""
    table = read_table(Path(path), Reading(), ["yield"])
    rows = replace(table, text=table.text[table.text["yield"] == ""])
    names = [f"yield_{name}" for name in ("mean", "std", "lower", "upper")]
    results = pd.DataFrame("1.5", range(len(rows.text)), names)
    show_rows(rows, results, Path(out), False, whole=table, **options)


def test_merged_cells_fill_their_rows_but_a_title_stays_a_title(read):
    book = workbook([["yield by site"], *ROWS])
    for cells in ("A1:C1", "A3:A4", "A5:A6"):
        book.active.merge_cells(cells)
    assert read(saved(book), "a.xlsx").X.site.tolist() == list("aabb")


def test_the_first_visible_sheet_is_read_and_a_chart_is_refused(read):
    book, chart = workbook(), BarChart()
    chart.add_data(Reference(book.active, 3, 1, 3, 4))
    book.create_sheet("old", 0).sheet_state = "hidden"
    book.create_chartsheet("plot", 0).add_chart(chart)
    book.active = 2
    assert len(read(saved(book), "a.xlsx").y) == 4
    with pytest.raises(AnydimError, match="'plot' is a chart; choose from old, Sheet"):
        read(saved(book), "a.xlsx", sheet="plot")


def test_a_cover_sheet_is_passed_over(read):
    book = workbook()
    book.create_sheet("Read me", 0).append(["Exported on", "Monday"])
    assert read(saved(book), "a.xlsx").X.x.tolist() == [1, 2, 3, 4]


def test_pasted_decimal_commas_never_change_a_real_number(read):
    pasted = [["x", "yield"], ["7,5", "1,25"], [15, "2,5"], ["6,3", 3]]
    assert read(saved(workbook(pasted)), "a.xlsx").X.x.tolist() == [7.5, 15, 6.3]
    assert read(saved(workbook([*pasted, [1.25, 4]])), "a.xlsx").X.x.iloc[-1] == 1.25
    for either in (1.234, "2.500"):
        with pytest.raises(AnydimError, match="does not use the decimal mark"):
            read(saved(workbook([*pasted, [either, 4]])), "a.xlsx")
    unsure = saved(workbook([["x", "yield"], ["1,250", "1,5"], ["2,500", 2]]))
    with pytest.raises(AnydimError, match="say which with --decimal"):
        read(unsure, "a.xlsx")
    assert read(unsure, "a.xlsx", decimal=",").X.x.tolist() == [1.25, 2.5]


def test_filled_cells_take_their_column_s_type(cli):
    days = [datetime.datetime(2024, 1, day) for day in range(1, 13)]
    rows = [[day, day.day > 6, day.day] for day in days]
    rows[2][0], rows[9][1], rows[5][2] = None, None, "failed"
    workbook([["day", "late", "n"], *rows]).save("a.xlsx")
    cli("impute a.xlsx --out a.xlsx --force")
    found = list(openpyxl.load_workbook("a.xlsx").active.values)[1:]
    assert (found[2][0], found[5][2]) == (days[2], "failed")
    assert found[9][1] is True


def test_parquet_s_whole_numbers_gain_a_fraction_only_in_a_copy(cli):
    frame = pd.DataFrame({"x": pd.array(range(8), "Int64"), "y": [n * 1.5 for n in range(8)]})
    frame.to_parquet("a.parquet")
    command = "predict a.parquet --target y --at x=2.5 --all-rows --force --out"
    assert "'x' holds int64" in cli(command, "a.parquet", status=2).err
    assert pd.read_parquet("a.parquet").equals(frame)
    cli(command, "b.parquet")
    assert pd.read_parquet("b.parquet").x.tolist() == [*range(8), 2.5]


def test_json_keeps_every_digit(cli):
    Path("a.csv").write_text("x,y\n1,1\n2,2\n3,3.5\n1.23456789e-12,\n")
    cli("predict a.csv --target y --out a.json")
    assert json.loads(Path("a.json").read_text())[0]["x"] == 1.23456789e-12


def test_a_formula_needs_its_result(read):
    book = workbook([["x", "z", "yield"], *([n, f"=A{n}*2", n] for n in range(2, 6))])
    for content in (saved(book), with_result(book, 0)):
        with pytest.raises(AnydimError, match="'z', line 2: the workbook holds a formula but not"):
            read(content, "a.xlsx")
    assert list(read(saved(book), "a.xlsx", roles={"ignore": ["z"]}).X) == ["x"]
    assert read(with_result(book, 8), "a.xlsx").X.z.tolist() == [8] * 4
    assert len(read(saved(workbook([*ROWS, ["Total", None, "=SUM(C2:C5)"]])), "a.xlsx").y) == 4


def test_a_workbooks_lengths_of_time(read):
    laps = [datetime.time(0, 1, 32, 400_000), datetime.timedelta(hours=26)]
    book = workbook([["x", "yield"], *enumerate(laps)])
    assert read(saved(book), "a.xlsx").y["yield"].tolist() == [92.4, 93_600]


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [(rb'(?s)<row r="3".*', b""), (rb"<v>2.5", b"<v>x"), (rb'r="B2"', b'r="2B"')],
)
def test_a_damaged_workbook(read, pattern, replacement):
    with pytest.raises(AnydimError, match="damaged"):
        read(saved(workbook(), pattern, replacement), "a.xlsx")


@pytest.mark.parametrize(("encoding", "town"), [("cp1250", "Łódź"), ("cp1251", "Москва")])
def test_another_encoding_is_never_garbled_in_silence(read, encoding, town):
    content = f"x,yield\n{town},1\n{town},2\n".encode(encoding)
    with pytest.warns(Notice, match="not UTF-8.* --encoding"):
        read(content)
    assert set(read(content, encoding=encoding).X.x) == {town}


@pytest.mark.parametrize("label", ["è", "£ a", "São", "½ cup", "Ø"])
def test_windows_1252_needs_no_telling_words(read, label):
    assert set(read(f"x,yield\n{label},1\n{label},2\n".encode("cp1252")).X.x) == {label}


def test_a_byte_order_mark_is_kept_and_json_is_json(cli):
    Path("a.csv").write_text("x;code;yield\n1,5;007;2\n2,5;008;\n", "utf-8-sig")
    write_blanks("a.csv", "b.csv")
    assert Path("b.csv").read_bytes().startswith(b"\xef\xbb\xbfx;code")
    write_blanks("a.csv", "b.json", all_rows=True)
    rows = json.loads(Path("b.json").read_text())
    assert [[row[name] for name in ("x", "code", "yield", "yield_std")] for row in rows] == [
        [1.5, "007", 2, None],
        [2.5, "008", None, 1.5],
    ]


@pytest.mark.parametrize(
    "index",
    [None, pd.RangeIndex(10, 18, 2), pd.Index(list("pqqs")), pd.Index([9, 7, 5, 4], name="id")],
)
def test_parquet_keeps_its_index_and_types(cli, index):
    frame = pd.DataFrame(ROWS[1:], index, ROWS[0]).astype({"site": "category", "x": "int8"})
    frame = frame.assign(code="12", flag=True, day=pd.Timestamp("2024-01-01", tz="Europe/Paris"))
    frame = frame.astype({"day": "datetime64[us, Europe/Paris]"})  # Parquet has no seconds
    frame.to_parquet("a.parquet")
    write_blanks("a.parquet", "b.parquet")
    write_blanks("a.parquet", "a.parquet")
    for name, expected in (("b.parquet", frame[3:]), ("a.parquet", frame)):
        written = pd.read_parquet(name)
        pd.testing.assert_frame_equal(written[list(frame)], expected)
        assert written.yield_mean.dropna().tolist() == [1.5]


def test_over_a_workbook_only_the_sheet_changes_and_formulas_keep_their_results(cli):
    book = workbook([*ROWS[:4], ["b", "=B4+1", None]])
    book.create_sheet("notes").append(["keep me"])
    Path("a.xlsx").write_bytes(before := with_result(book, 4))
    cli("predict a.xlsx -t yield --out a.xlsx --force")
    old, new = zipfile.ZipFile(io.BytesIO(before)), zipfile.ZipFile("a.xlsx")
    assert [n for n in old.namelist() if old.read(n) != new.read(n)] == ["xl/worksheets/sheet1.xml"]
    assert openpyxl.load_workbook("a.xlsx").active["B5"].value == "=B4+1"
    written = pd.read_excel("a.xlsx")
    assert written.x.tolist() == [1, 2, 3, 4] and written.yield_mean.count() == 1


def test_over_a_csv_lines_only_grow_and_a_second_run_changes_nothing(cli, runs):
    runs.loc[37:, "yield"] = None
    lines = ["Spring batch", "", *runs.to_csv(index=False, sep=";", decimal=",").splitlines()]
    lines += ["", "Measured by the night shift"]
    (path := Path("a.csv")).write_bytes("\r\n".join(lines).encode("cp1252"))
    path.chmod(0o640)
    printed = cli("predict a.csv -t yield --all-rows", sep=";", decimal=",").table
    cli("predict a.csv -t yield --out a.csv --force")
    after = (once := path.read_bytes()).decode("cp1252").split("\r\n")
    assert all(new.startswith(old) for old, new in zip([*lines, ""], after, strict=True))
    written = pd.read_csv(io.StringIO("\n".join(after[2:43])), sep=";", decimal=",")
    assert written.equals(printed) and written.yield_mean.count() == 3
    cli("predict a.csv -t yield --out a.csv --force")
    assert path.read_bytes() == once and path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet"])
def test_rows_from_elsewhere_are_added_below(cli, runs, name):
    write, read = {
        "a.csv": (runs[:8].to_csv, pd.read_csv),
        "a.xlsx": (runs[:8].to_excel, pd.read_excel),
        "a.parquet": (runs[:8].to_parquet, pd.read_parquet),
    }[name]
    write(name, index=False)
    cli(f"predict {name} -t yield --at temp=30,40.5 --at solvent=water --out {name} --force")
    written = read(name)
    assert written[:8][list(runs)].equals(runs[:8])
    assert written.temp[8:].tolist() == [30, 40.5] and written.yield_mean.count() == 2


def test_what_would_be_lost_is_refused(cli):
    Path("a.csv").write_text(content := "x,yield_std,yield\n1,0.1,2\n2,0.2,3\n3,0.1,\n")
    with pytest.raises(AnydimError, match="'yield_std' of its own"):
        write_blanks("a.csv", "a.csv")
    assert "would be lost" in cli("evaluate a.csv -t yield --report a.csv --force", status=2).err
    assert "cannot write .xls" in cli("predict a.csv -t yield --out b.xls", status=2).err
    assert Path("a.csv").read_text() == content
    table = read_table(Path("a.csv"), Reading())
    Path("a.csv").write_text(content + "4,0.1,5\n")
    with pytest.raises(AnydimError, match="changed since it was read"):
        show_rows(table, pd.DataFrame({"z": list("123")}), Path("a.csv"), False)


CELLS = st.one_of(
    st.sampled_from(["", "NA", "-", "Total", "Mean", "007", "1,5", "(mg)", "a note of five words"]),
    st.text("ab é,;\t\"'\n", max_size=5),
    st.integers(-99, 99).map(str),
)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(CELLS, CELLS, st.sampled_from(["", "1", "2.5"])), max_size=6),
    st.sampled_from([[], [("A title",), ()]]),
    st.sampled_from([".csv", ".xlsx", ".parquet"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([",", ";", "\t"]),
)
def test_any_table_written_over_itself_keeps_every_cell(
    tmp_path_factory, rows, title, suffix, encoding, separator
):
    path = tmp_path_factory.mktemp("over") / f"a{suffix}"
    header, rows = ("a", "b", "yield"), [("1", "2", "3"), ("4", "5", ""), *rows]
    if suffix == ".csv":
        csv.writer(text := io.StringIO(), delimiter=separator).writerows([*title, header, *rows])
        path.write_bytes(text.getvalue().encode(encoding))
    elif suffix == ".xlsx":
        workbook([*title, header, *rows]).save(path)
    else:
        pq.write_table(pa.table(list(map(list, zip(*rows, strict=True))), header), path)

    def cells():
        if suffix == ".csv":
            text = io.StringIO(path.read_bytes().decode(encoding), newline="")
            return list(csv.reader(text, delimiter=separator))
        if suffix == ".xlsx":
            return list(map(list, openpyxl.load_workbook(path).active.values))
        table = pq.read_table(path)
        return [table.column_names, *(list(row.values()) for row in table.to_pylist())]

    before = cells()
    write_blanks(path, path)
    after = cells()
    assert [new[: len(old)] for old, new in zip(before, after, strict=True)] == before
    assert read_table(path, Reading(), ["yield"]).text.yield_mean.iloc[1] in ("1.5", "1,5")


def test_too_many_columns_are_refused_before_pytorch_is_imported(tmp_path):
    pd.DataFrame(1, range(60), range(6000)).add_prefix("c").to_csv(tmp_path / "a.csv", index=False)
    commands = ["predict -t", "evaluate -t", "suggest --maximize", "train --out m --group c1 -t"]
    code = (
        "import sys, anydim.cli.main as m; "
        f"[m.run([*command.split(), 'c0', 'a.csv']) for command in {commands}]; "
        "sys.exit('torch' in sys.modules or 'sklearn' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0 and done.stderr.count("too many inputs") == len(commands)

"""A file as people save it must give the values of the clean one, or say what is unclear."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anydim import AnydimError, Notice
from anydim.core import limits
from anydim.files.table import Reading, read_table
from anydim.files.writing import write_table

pytestmark = pytest.mark.filterwarnings("ignore::anydim.Notice")


def text(frame, **options):
    return frame.to_csv(**{"index": False} | options)


def binary(write, **options):
    write(buffer := io.BytesIO(), index=False, **options)
    return buffer.getvalue()


def formatted(frame, column, form):
    return frame.assign(**{column: frame[column].map(form, na_action="ignore")})


def with_line(content, position, line):
    lines = content.splitlines()
    return "\n".join([*lines[:position], line, *lines[position:]])


FORMS = {
    "tabs.tsv": lambda f: text(f, sep="\t"),
    "zipped.csv.gz": lambda f: gzip.compress(text(f).encode()),
    "book.xlsx": lambda f: binary(f.to_excel, startrow=2, startcol=1),
    "columns.parquet": lambda f: binary(f.to_parquet),
    "semicolons.csv": lambda f: text(f, sep=";", decimal=","),
    "quoted-decimal-commas.csv": lambda f: text(f, decimal=","),
    "byte-order-mark.csv": lambda f: text(f).encode("utf-8-sig"),
    "windows.csv": lambda f: text(f, lineterminator="\r\n").encode("cp1252"),
    "old-mac.csv": lambda f: text(f, lineterminator="\r"),
    "utf-16.txt": lambda f: text(f, sep="\t").encode("utf-16"),
    "title.csv": lambda f: "Results, spring batch\n\nsep=,\n" + text(f),
    "units-above.csv": lambda f: "°C,mg,,%\n" + text(f),
    "units-below.csv": lambda f: with_line(text(f), 1, "°C,(mg),,%"),
    "empty-rows.csv": lambda f: with_line(with_line(text(f), 5, ",,,"), 9, "") + "\n\n",
    "row-of-dashes.csv": lambda f: with_line(text(f), 1, "-,-,,-"),
    "two-kinds-of-accent.csv": lambda f: text(f).replace("é", "e\u0301", 1),
    "empty-columns.csv": lambda f: "".join(f",{line},,\n" for line in text(f).splitlines()),
    "total.csv": lambda f: text(f) + "Total,9999,,9999\nMeasured in the spring\n",
    "repeated-header.csv": lambda f: with_line(text(f), 20, text(f).splitlines()[0]),
    "spaces.csv": lambda f: text(f).replace(",", " , "),
    "letter-case.csv": lambda f: text(f).replace("yield", "YIELD").replace("water", "Water", 2),
    "thousands.csv": lambda f: text(formatted(f, "dose", "{:,.2f}".format)),
    "german-thousands.csv": lambda f: text(
        formatted(f, "dose", "{:_.2f}".format), sep=";"
    ).translate(str.maketrans("._", ",.")),
    "percent.csv": lambda f: text(formatted(f, "yield", "{}%".format)),
    "money.csv": lambda f: text(formatted(f, "dose", "${:,.2f}".format)),
    "one-unit.csv": lambda f: text(formatted(f, "dose", "{} mg".format)),
    "r-write-csv.csv": lambda f: text(f, index=True, na_rep="NA"),
    "r-write-table.csv": lambda f: text(f, index=True)[1:],
    **{
        f"blank-{n}.csv": lambda f, mark=mark: text(f, na_rep=mark)
        for n, mark in enumerate(["n/a", "-", "#N/A"])
    },
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_as_the_clean_table(read, runs, name):
    runs.loc[30:, "yield"] = runs.loc[3, "dose"] = np.nan
    problem = read(FORMS[name](runs), name)
    np.testing.assert_array_equal(problem.y.iloc[:, 0], runs["yield"])
    pd.testing.assert_frame_equal(
        problem.X.reset_index(drop=True), runs.drop(columns="yield"), check_dtype=False
    )


def column(*cells, separator=","):
    return "\n".join(
        f"{x}{separator}{y}" for x, y in zip(("x", *cells), ("yield", *range(99)), strict=False)
    )


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1e-3", "−2", "(3)", ".5", "+4."], {}, [0.001, -2, -3, 0.5, 4]),
        (["1 234", "1'000", "5"], {}, [1234, 1000, 5]),
        (["TRUE", "false", "Yes", ""], {}, [1, 0, 1, np.nan]),
        (["1.500", "2.250"], {"decimal": ","}, [1500, 2250]),
        (["9:30", "1:15 pm"], {}, [9.5, 13.25]),
        (
            ["2024-02-01", "3 Feb 2024", "Feb 4, 2024"],
            {},
            pd.to_datetime(["20240201", "20240203", "20240204"], utc=True),
        ),
        (["01/02/2024", "13/02/24"], {}, pd.to_datetime(["20240201", "20240213"], utc=True)),
        (["01/02/2024", "02/13/2024"], {}, pd.to_datetime(["20240102", "20240213"], utc=True)),
        (["01/02/2024 6:00"], {"dates": "dmy"}, pd.to_datetime(["2024-02-01 06:00"], utc=True)),
    ],
)
def test_values(read, cells, options, expected):
    np.testing.assert_array_equal(read(column(*cells, separator=";"), **options).X.x, expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (column(1, 2, "<0.5", 4), r"'x', line 4: '<0.5' is not a finite number"),
        (column("<0.5", 1, 2, 4), r"line 2: '<0.5'"),
        (column("failed", 1, 2, 4), r"line 2: 'failed'"),
        (column(1, 2, "12 mg"), r"line 4: '12 mg' differs"),
        (column("10%", "20%", 0.3), r"line 4: '0.3' differs"),
        (column(1, 2, "inf"), r"line 4: 'inf' is not a finite number"),
        (column("1.500", "2.250", separator=";"), r"line 2: '1.500' .* --decimal"),
        (
            column("1,5", "2,5", "3.5", separator=";"),
            r"line 4: '3.5' does not use the decimal mark",
        ),
        (column("01/02/2024", "03/04/2024"), r"line 2: '01/02/2024' .* --dates"),
        (column("2024-01-01", "2024-01-02", "soon"), r"line 4: 'soon' is not a date"),
        (column("13/01/2024", "01/13/2024"), r"line 3: '01/13/2024' is not a date"),
        ("x,x,yield\n1,2,3", r"line 1 names two columns 'x'"),
        ("x,z,yield\n1,2,3\n1,2,3,4\n1,2,3", r"line 3 has 4 cells"),
        ("x,z,yield\n1,2,3\n1,2\n1,2,3", r"line 3 has 2 cells"),
        ('x,yield\n1,2\n"3,4\n5,6', r"line 3 .* quotes"),
        ("x,yield\n", r"no row below"),
        ("\n \n", r"is empty"),
    ],
)
def test_nothing_is_misread_in_silence(read, content, message):
    with pytest.raises(AnydimError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz", "a.xls"])
def test_a_file_that_is_not_what_its_name_says(read, name):
    with pytest.raises(AnydimError, match=name):
        read("x,yield\n1,2", name)


def test_identifiers_and_notes_are_set_aside_unless_asked_for(read, runs):
    runs = runs.assign(
        sample_id=range(40),
        label=[f"S{n}" for n in range(40)],
        note=[f"looked fine on day {n % 30}" for n in range(40)],
    )
    with pytest.warns(Notice, match="set aside"):
        assert read(text(runs)).summary().endswith("ignored: sample_id, label, note")
    assert list(read(text(runs), roles={"features": ["Sample_ID,temp"]}).X) == ["sample_id", "temp"]


def test_a_sheet_is_chosen_by_name(read, runs):
    with pd.ExcelWriter(buffer := io.BytesIO(), engine="openpyxl") as book:
        runs[:5].to_excel(book, sheet_name="pilot", index=False)
        runs.to_excel(book, sheet_name="main", index=False)
    assert len(read(buffer.getvalue(), "a.xlsx", sheet="main").y) == 40
    with pytest.raises(AnydimError, match="did you mean 'main'"):
        read(buffer.getvalue(), "a.xlsx", sheet="mian")


@pytest.mark.parametrize("limit", ["bytes in a file", "lines in a file", "cells in a file"])
def test_a_file_past_a_limit_is_refused_even_when_compressed(read, monkeypatch, limit):
    monkeypatch.setitem(limits.LIMITS, limit, 1000)
    with pytest.raises(AnydimError, match=f"too many {limit}"):
        read(gzip.compress(b"x,yield\n" + b"1,2\n" * 5000), "a.csv.gz")


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.text("ab é,;\t\"'=\n", max_size=6), st.floats(-1e12, 1e12)),
        min_size=3,
        max_size=8,
    ),
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from([".csv", ".tsv", ".csv.gz", ".xlsx", ".parquet"]),
)
def test_cells_survive_reading_writing_and_reading(tmp_path_factory, rows, separator, suffix):
    folder, frame = tmp_path_factory.mktemp("trip"), pd.DataFrame(rows, columns=["label", "yield"])
    frame["label"] = "q" + frame.label
    frame.to_csv(folder / "in.csv", sep=separator, index=False)
    table = read_table(folder / "in.csv", Reading(decimal="."), ["yield"])
    write_table(folder / f"out{suffix}", table, pd.DataFrame({"result": ["1.5"] * len(frame)}))
    again = read_table(folder / f"out{suffix}", Reading(decimal="."), ["yield"]).text
    assert again.label.tolist() == frame.label.tolist()
    np.testing.assert_allclose(
        again["yield"].astype(float), frame["yield"], rtol=1e-14, atol=1e-300
    )

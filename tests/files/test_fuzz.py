"""Whatever a file holds is read or refused with a message, and what is well written is read.

`--hypothesis-profile long` searches for minutes in place of seconds.
"""

import math
import re
from contextlib import nullcontext, suppress
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anydim import AnydimError, Optimizer
from anydim.files.problem import Roles, read_problem
from anydim.files.table import Reading, read_table
from anydim.optimize.files.spaces import read_space

pytestmark = pytest.mark.filterwarnings("ignore::anydim.Notice")


def joined(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=7).map("".join)


NUMBERS = joined(
    *"0123459.,-+ e%$()<>:'−１²",
    *("000", "1e308", "9" * 30, "mg", "ND", "inf", "nan", "am", "yes", "NA", "\u00a0"),
)
DATES = joined(
    *"-/. :TZ,+Q",
    *(
        "2024",
        "0000",
        "9999",
        "24",
        "00",
        "02",
        "7",
        "13",
        "31",
        "60",
        "Jul",
        "W53",
        "pm",
        "+25:00",
    ),
) | st.from_regex(
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}( \d\d:\d\d(:\d\d)?(Z|\+\d\d:\d\d)?)?", fullmatch=True
)
DATE_FORMS = st.sampled_from(
    [
        (None, "%Y-%m-%d"),
        (None, "%d %b %Y"),
        (None, "%B %d, %Y"),
        ("dmy", "%d/%m/%Y"),
        ("mdy", "%m/%d/%Y"),
    ]
)
PLAIN = st.integers(-999, 999).map(str)
COLUMNS = st.one_of(*(st.lists(cell, min_size=1, max_size=5) for cell in (NUMBERS, DATES, PLAIN)))


@given(COLUMNS, st.sampled_from(["x", "y"]), st.sampled_from([None, ".", ","]))
def test_any_cells(tmp_path_factory, cells, target, decimal):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    rows = (f'"{cell}";{number}' for number, cell in enumerate(cells))
    path.write_text("\n".join(["x;y", *rows]), encoding="utf-8")
    plain = all(re.fullmatch(r"-?[0-9]{1,3}", cell) for cell in cells)
    with nullcontext() if plain else suppress(AnydimError):
        problem = read_problem(
            read_table(path, Reading(decimal=decimal), [target]), Roles([target])
        )
        assert len(problem.X) == len(problem.y) <= len(cells)
        assert not plain or problem.frame.x.tolist() == list(map(int, cells))


def with_marks(point, thousands):
    return lambda value: f"{value:,.2f}".translate({ord("."): point, ord(","): thousands})


#: Ways to write a number, each with its decimal mark.
NOTATIONS = [
    (".", "{:.2f}".format),
    (".", "{:.10e}".format),
    (".", "{:.2f}%".format),
    (".", "{:.2f} mg".format),
    (".", lambda value: f"{value / 1000:.5f}g" if abs(value) > 1000 else f"{value:.2f}mg"),
    (".", lambda value: f"$ ({-value:,.2f})" if value < 0 else f"$ {value or '-'}"),
    (".", lambda value: f"{abs(value):.2f}{'-' * (value < 0)}"),
    (".", with_marks(".", "'")),
    (",", with_marks(",", ".")),
    (",", with_marks(",", "\u00a0")),
]


@given(
    st.lists(st.integers(-(10**8), 10**8) | st.none(), max_size=4),
    st.sampled_from(NOTATIONS),
    st.sampled_from([";", "\t"]),
)
def test_what_was_written_is_read(tmp_path_factory, cents, notation, separator):
    """No refusal is allowed here."""
    values = [1.25, *(math.nan if cent is None else cent / 100 for cent in cents)]
    cells = ["" if math.isnan(value) else notation[1](value) for value in values]
    path = tmp_path_factory.getbasetemp() / "known.csv"
    rows = [("y", "x"), *((str(number), cell) for number, cell in enumerate(cells))]
    path.write_text("\n".join(map(separator.join, rows)), encoding="utf-8")
    problem = read_problem(read_table(path, Reading(decimal=notation[0]), ["y"]), Roles(["y"]))
    assert problem.X.x.tolist() == pytest.approx(values, nan_ok=True)


@given(st.lists(st.dates(date(1700, 1, 1), date(2199, 1, 1)), min_size=1, max_size=4), DATE_FORMS)
def test_dates_that_were_written_are_read(tmp_path_factory, days, form):
    path, (order, pattern) = tmp_path_factory.getbasetemp() / "known.csv", form
    path.write_text("x;y\n" + "".join(f"{day:{pattern}};{n}\n" for n, day in enumerate(days)))
    problem = read_problem(read_table(path, Reading(dates=order), ["y"]), Roles(["y"]))
    assert problem.X.x.dt.date.tolist() == days


NUMBER = st.sampled_from(
    ["0", "1", "-1", "2.5", "1e-320", "1e308", "-1e308", "9" * 18, "inf", "nan"]
)
NAME, TRUTH = st.sampled_from(['"a"', '"b"', '"c"', '""']), st.sampled_from(["true", "false"])


def listed(values):
    return st.lists(values, max_size=3).map(lambda items: f"[{', '.join(items)}]")


def table(required=None, **optional):
    pairs = st.fixed_dictionaries(required or {}, optional=optional).map(dict.items)
    return pairs.map(lambda items: "{" + ", ".join(f"{k} = {v}" for k, v in items) + "}")


WEIGHTS = table(a=NUMBER, b=NUMBER, c=NUMBER)
PARAMETER = (
    table({"low": NUMBER, "high": NUMBER}, log=TRUTH, step=NUMBER, integer=TRUTH)
    | table({"choices": listed(NAME | NUMBER | TRUTH)}, descriptors=table(a=WEIGHTS, b=WEIGHTS))
    | NUMBER
)
CONSTRAINT = table(
    {"sum": listed(NAME) | WEIGHTS}, at_least=NUMBER, at_most=NUMBER, equals=NUMBER
) | table({"nonzero": listed(NAME), "at_most": NUMBER})


@given(PARAMETER, listed(CONSTRAINT))
def test_any_space_file(tmp_path_factory, parameter, constraints):
    path = tmp_path_factory.getbasetemp() / "fuzz.toml"
    path.write_text(f"a = {parameter}\nb = {{low = 0, high = 1}}\nconstraints = {constraints}")
    with suppress(AnydimError):
        space, rules = read_space(path)
        assert set(Optimizer(space, constraints=rules).ask()[0]) == {"a", "b"}


@settings(max_examples=20)
@given(st.integers(-99, 99), st.integers(1, 99), st.sampled_from(["", ", integer = true"]))
def test_a_space_that_is_well_written_is_searched(tmp_path_factory, low, width, more):
    path = tmp_path_factory.getbasetemp() / "known.toml"
    path.write_text(f"a = {{low = {low}, high = {low + width}{more}}}")
    assert low <= Optimizer(read_space(path)[0]).ask()[0]["a"] <= low + width

"""Whatever a file holds is read, or refused with a message.

`--hypothesis-profile long` searches for minutes in place of seconds.
"""

from contextlib import suppress

import pytest
from hypothesis import given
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
COLUMNS = st.one_of(*(st.lists(cell, min_size=1, max_size=5) for cell in (NUMBERS, DATES)))


@given(COLUMNS, st.sampled_from(["x", "y"]), st.sampled_from([None, ".", ","]))
def test_any_cells(tmp_path_factory, cells, target, decimal):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    rows = (f'"{cell}";{number}' for number, cell in enumerate(cells))
    path.write_text("\n".join(["x;y", *rows]), encoding="utf-8")
    with suppress(AnydimError):
        problem = read_problem(
            read_table(path, Reading(decimal=decimal), [target]), Roles([target])
        )
        assert len(problem.X) == len(problem.y) <= len(cells)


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

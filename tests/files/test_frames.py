"""Other libraries' frames, masked arrays and records lose no value, zone or blank."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anydim
from anydim.files.frames import as_pandas

pytestmark = pytest.mark.filterwarnings("ignore::anydim.Notice")


@pytest.mark.parametrize("library", ["pyarrow", "polars"])
def test_an_imputer_gives_back_what_it_was_given(library, line):
    def with_blank(values, kind):
        return pa.array([*values[:11], None], kind)

    days = pd.date_range("2024-03-05", periods=12, tz="America/Chicago")
    given = pa.table(
        {
            "x": line.x,
            "code": with_blank([2**53 + 1, 2**53 + 3] * 6, pa.int64()),
            "hash": with_blank([2**64 - 1, 2**64 - 2] * 6, pa.uint64()),
            "when": with_blank(days, pa.timestamp("ns", "America/Chicago")),
            "day": with_blank(days.date, pa.date32()),
            "start": with_blank([datetime.time(int(x), 30) for x in line.x], pa.time64("us")),
            "site": with_blank(["north", "south"] * 6, pa.string_view()),
        }
    )
    frame = given if library == "pyarrow" else pytest.importorskip("polars").from_arrow(given)
    filled = anydim.Imputer(categorical=["code", "hash"]).fit_transform(frame)
    for name in given.column_names:
        cells = filled[name].tolist()
        assert cells[:11] == given[name].to_pylist()[:11] and type(cells[11]) is type(cells[0])
    assert str(filled.when.dt.tz) == "America/Chicago"


def test_periods_in_an_arrow_table_stay_periods():
    frame = pd.DataFrame({"month": pd.period_range("2024-01", periods=3, freq="M")})
    assert as_pandas(pa.Table.from_pandas(frame)).equals(frame)


@pytest.mark.parametrize("dtype", [float, int])
def test_what_is_masked_is_blank(line, dtype):
    X, y = np.column_stack([line.x * 2, [1, 2, np.nan] * 4]), line.y.round().to_numpy()

    def masked(values):
        return np.ma.masked_equal(np.nan_to_num(values, nan=-999).astype(dtype), -999)

    expected = anydim.Regressor().fit(X, y).predict(X)
    fitted = anydim.Regressor().fit(masked(X), masked(y))
    assert_allclose(fitted.predict(masked(X)), expected)
    assert_allclose(fitted.predict(list(masked(X))), expected)
    assert_array_equal(anydim.Classifier().fit(X, masked(X[:, 1])).classes_, [1, 2])


def test_a_masked_result_or_pixel_is_not_known():
    search = anydim.Optimizer({"x": anydim.Real(0, 1)}, "minimize")
    search.tell([{"x": 0.2}, {"x": 0.7}], np.ma.masked_equal([-999.0, 1.0], -999))
    assert search.front.tolist() == [False, True]
    picture = np.ma.masked_equal(np.eye(3, dtype=np.uint8), 1)
    assert_array_equal(anydim.complete(picture, keep=9).missing, picture.mask)


def test_records_are_matched_by_name(line):
    X = line.assign(site=["north", "south"] * 6).drop(columns="y")
    expected = anydim.Regressor().fit(X, line.y).predict(X)
    fitted = anydim.Regressor().fit(X.to_dict("records"), line.y)
    assert_allclose(fitted.predict(X[["site", "x"]].to_dict("records")), expected)
    assert_allclose(fitted.predict(X[["site", "x"]].to_records(index=False)), expected)


@pytest.mark.parametrize("spell", [int, str])
def test_grades_may_meet_a_word_only_later(line, spell):
    X = pd.DataFrame({"grade": [*map(spell, [9, 10, 11] * 4), "other"]})
    assert np.isfinite(anydim.Regressor().fit(X[:12], line.x).predict(X)).all()

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from anydim import Imputer, Notice


@parametrize_with_checks([Imputer()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture
def whole(rng):
    z = rng.normal(size=80)
    columns = {
        "size": z + 0.1 * rng.normal(size=80),
        "single": (3 * z).astype("float32"),
        "count": pd.array((20 + 5 * z).round().astype(int), "Int64"),
        "word": np.where(z > 0, "high", "low"),
        "grade": pd.Categorical(np.digitize(z, [-0.5, 0.5])),
        "flag": pd.array(z > 0.3, "boolean"),
        "day": pd.Timestamp("2024-06-01") + pd.to_timedelta((30 * z).round(), "D"),
    }
    return pd.DataFrame(columns).set_axis(range(100, 180))


def test_every_kind_of_blank_is_filled_and_nothing_else_changes(whole, rng):
    blank = pd.DataFrame(rng.random(whole.shape) < 0.15, whole.index, whole.columns)
    given = whole.mask(blank)
    filled = Imputer().fit_transform(given)
    assert_frame_equal(filled.mask(blank), given, check_exact=True)
    assert filled.notna().all(axis=None)
    assert (filled["size"] - whole["size"]).abs().max() < 0.5
    assert (filled.day - whole.day).abs().max() < pd.Timedelta(days=15)
    labels = ["word", "grade", "flag"]
    assert (filled[labels] != whole[labels]).sum().sum() <= 4


def test_transform_learns_nothing_from_new_rows(whole):
    imputer, new = Imputer().fit(whole[:60]), whole[60:].copy()
    new.loc[160, "size"] = np.nan
    spoiled = new.assign(size=-new["size"])
    expected = imputer.transform(new[:1])["size"][160]
    assert imputer.transform(spoiled)["size"][160] == pytest.approx(expected)


def test_draws_keep_two_blanks_of_a_row_together(rng):
    a = rng.normal(size=80)
    X = np.c_[a, a + 0.1 * rng.normal(size=80), rng.normal(size=80)]
    X[0, :2] = np.nan
    draws = np.array(Imputer().fit(X).sample(X[:2], 40))
    assert_allclose(draws[:, 1], np.tile(X[1], (40, 1)), rtol=0)
    assert 0.6 < draws[:, 0, 0].std() < 1.5
    assert np.corrcoef(draws[:, 0, :2].T)[0, 1] > 0.9


def test_what_cannot_be_learned_stays_blank_and_is_named():
    frame = pd.DataFrame({"id": [*"abcde", None], "none": np.nan, "x": [1, 2, None, 4, 5, 6]})
    with pytest.warns(Notice) as caught:
        filled = Imputer().fit_transform(frame)
    assert [str(notice.message).split(":")[0] for notice in caught] == [
        "'id' stays blank",
        "'none' stays blank",
    ]
    assert filled.isna().sum().tolist() == [1, 6, 0]


def test_columns_come_back_in_the_order_that_fit_saw(whole):
    imputer = Imputer().set_output(transform="pandas").fit(whole[["size", "single"]])
    assert_frame_equal(imputer.transform(whole[["single", "size"]]), whole[["size", "single"]])


@pytest.mark.parametrize(
    "times",
    [
        pd.period_range("2020-01", periods=20, freq="M"),
        pd.period_range("2020Q1", periods=20, freq="Q"),
        pd.date_range("2020-01-01", periods=20, freq="10ms"),
        pd.date_range("2020-01-01", periods=20, freq="W"),
    ],
    ids=lambda times: times.freqstr,
)
def test_a_time_lands_on_its_columns_grid(times):
    frame = pd.DataFrame({"n": range(20), "t": times})
    assert_frame_equal(
        Imputer().fit_transform(frame.assign(t=frame.t.mask(frame.n % 4 == 1))), frame
    )


def test_new_cells_are_written_as_their_columns_are():
    step = np.arange(30)
    whole = pd.DataFrame(
        {
            "step": step,
            "code": np.array(["007", "010", "120"])[step // 10],
            "share": [f"{2 * n}%" for n in step],
            "day": pd.date_range("2024-01-01", periods=30).strftime("%Y-%m-%d"),
            "month end": pd.date_range("2021-01-31", periods=30, freq="ME"),
            "midnight": pd.date_range("2024-03-20", periods=30, tz="Europe/Berlin"),
        }
    )
    blanked = whole.copy()
    for column in range(1, 6):
        blanked.iloc[4 * column, column] = None
    assert_frame_equal(Imputer().fit_transform(blanked), whole)

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LinearRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from anydim import Imputer, Notice
from anydim.imputing.donors import Donors
from anydim.imputing.keys import candidate_keys, keys_of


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


@pytest.mark.parametrize("only", ["deceased", 1.0])
def test_the_only_value_ever_typed_is_given_to_nobody_else(rng, only):
    frame = pd.DataFrame({"age": rng.random(30), "status": [only] * 6 + [None] * 24})
    with pytest.warns(Notice, match="'status' stays blank: it only ever has one value"):
        assert Imputer().fit_transform(frame).status.count() == 6


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("zip", [10001, 94110, 30309, 60614]),
        ("dx", [250, 493, 401, 428]),
        ("ICD9", [250.01, 493.9, 401.1, 38.0]),
        ("dose", [0.5, 1, 2, 8]),
    ],
)
@pytest.mark.filterwarnings("ignore::anydim.Notice")
def test_a_code_or_a_level_is_one_that_the_column_has(rng, name, levels):
    which = rng.integers(4, size=70)
    frame = pd.DataFrame({name: np.array(levels, float)[which], "hint": rng.normal(which, 0.4)})
    frame.loc[:11, name] = np.nan
    imputer = Imputer().fit(frame)
    best, drawn = (
        table[name][:12] for table in (imputer.transform(frame), *imputer.sample(frame, 1))
    )
    assert best.dropna().isin(levels).all() and drawn.isin(levels).all()
    assert (best == np.array(levels)[which[:12]]).mean() > 0.5


def test_a_code_that_nothing_points_to_stays_blank_and_unmarked(rng):
    frame = pd.DataFrame({"zip": np.tile(10001.0 + np.arange(6), 10), "x": rng.random(60)})
    frame.iloc[0, 0] = frame.iloc[1, 1] = np.nan
    with pytest.warns(Notice, match="'zip' stays blank in 1 of its 1"):
        marks = Imputer().fit(frame).filled(frame)
    assert np.argwhere(marks.to_numpy()).tolist() == [[1, 1]]


def test_counts_stay_whole_and_amounts_stay_positive(rng):
    x = np.append(np.arange(30.0), -40)
    frame = pd.DataFrame(
        {"x": x, "lines_of_code": 7 * x + rng.integers(3, size=31), "mass": x + 0.123}
    )
    filled = Imputer().fit(frame[:30]).transform(frame.assign(lines_of_code=np.nan, mass=np.nan))
    assert (filled.lines_of_code % 1 == 0).all() and (filled.iloc[:, 1:] >= 0).all(axis=None)


@pytest.mark.parametrize("sites", [1, 3])
def test_a_subject_has_one_height(rng, sites):
    subject = np.repeat(np.arange(30), 3)
    height = rng.normal(170, 10, 30).round(1)[subject]
    frame = pd.DataFrame({"site": subject % sites, "no": subject // sites, "height": height})
    frame["weight"] = height - 100 + rng.normal(0, 5, 90)
    frame.loc[(rng.random(90) < 0.3) | (subject == 0), "height"] = np.nan
    measured, imputer = frame.height.groupby(subject).transform("count") > 0, Imputer().fit(frame)
    for whole in (imputer.transform(frame), *imputer.sample(frame, 1)):
        assert (whole.height.groupby(subject).nunique() == 1).all()
        assert_allclose(whole.height[measured], height[measured])


def test_donors_find_a_rows_cluster_from_the_cells_that_it_has(rng):
    whole = rng.normal(size=(8, 4))[np.arange(80) % 8] + 0.01 * rng.normal(size=(80, 4))
    asked = np.where([True, True, False, False], whole[:8], np.nan)
    guesses, error = Donors(whole[8:], whole[8:]).guess(asked, 3)
    line = LinearRegression().fit(whole[8:, :2], whole[8:, 3]).predict(whole[:8, :2])
    assert np.linalg.norm(guesses - whole[:8, 3]) < 0.2 * np.linalg.norm(line - whole[:8, 3])
    assert error < 0.01


def test_the_command_marks_the_cells_that_it_filled(cli, rng):
    frame = pd.DataFrame(rng.random((12, 2)), columns=["=a", "b"])
    frame.mask(np.eye(12, 2, dtype=bool)).to_csv("a.csv", index=False)
    marks = cli("impute a.csv --mark").table.imputed
    assert marks.dropna().to_dict() == {0: "[=a]", 1: "[b]"}


def test_a_key_is_found_among_few_subjects_and_not_in_chance_ties(rng):
    few = pd.DataFrame({"subject": np.arange(20) // 4, "height": rng.random(5).repeat(4)})
    assert keys_of(few, "height", candidate_keys(few)) == [["subject"]]
    tied = pd.DataFrame(rng.random((100, 2))[np.arange(120) % 100], columns=["a", "b"])
    assert not keys_of(tied, "b", candidate_keys(tied))


def test_a_declared_category_is_filled_though_it_is_named_as_a_code(rng):
    frame = pd.DataFrame({"x": rng.normal(size=31), "code": [*[11, 22, 33] * 10, np.nan]})
    assert Imputer(categorical=["code"]).fit_transform(frame)["code"].iloc[-1] in (11, 22, 33)

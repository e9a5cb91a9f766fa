import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LinearRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from anydim import Imputer, Notice
from anydim.imputing import imputation
from anydim.imputing.domains import named_as_code
from anydim.imputing.donors import Donors
from anydim.imputing.keys import candidate_keys, keys_of
from anydim.imputing.predictors import Predictors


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


@pytest.mark.filterwarnings("ignore::anydim.Notice")
@pytest.mark.parametrize("name", ["mrn", "account_no", "customerid", "Telephone", "Order #"])
def test_an_identifier_is_not_invented(rng, name):
    frame = pd.DataFrame({"x": rng.random(40), name: 1.0 * rng.integers(10**6, 10**7, 40)})
    assert Imputer().fit_transform(frame.mask(np.eye(40, 2) > 0))[name].count() == 39


@pytest.mark.parametrize("name", ["orders", "order", "cell_number", "number of users", "humid"])
def test_an_amount_is_no_code(name):
    assert not named_as_code(name)


def test_new_numbers_keep_the_columns_step_and_calendar(rng):
    x = rng.normal(size=50)
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta((60 * x).round(), "D")
    whole = pd.DataFrame({"x": x, "shoe": (80 + 9 * x).round() / 2, "price": (300 * x).round(-1)})
    whole["day"] = days.strftime("%Y%m%d").astype(float)
    given = whole.copy()
    given.iloc[:10, 1:] = np.nan
    filled = Imputer().fit_transform(given)
    assert (filled.shoe % 0.5 == 0).all() and (filled.price % 10 == 0).all()
    off = pd.to_datetime(filled.day.map("{:.0f}".format), format="%Y%m%d") - days
    assert off.abs().max() <= pd.Timedelta(days=3)


def test_a_column_that_does_not_apply_stays_blank(rng):
    frame = pd.DataFrame({"dead": np.arange(50) < 20, "cause": rng.choice(["a", "b"], 50)})
    frame.loc[19:, "cause"] = None
    with pytest.warns(Notice, match="'cause' stays blank in the 30 rows where 'dead' is False"):
        assert (Imputer().fit_transform(frame).cause.notna() == frame.dead).all()


def test_a_height_from_the_first_visit_holds_for_the_others(rng):
    whole = pd.DataFrame({"subject": np.arange(75) // 3, "visit": np.arange(75) % 3})
    whole["height"] = rng.normal(170, 10, 25).repeat(3)
    given = whole.assign(height=whole.height.where(whole.visit == 0))
    assert_frame_equal(Imputer().fit_transform(given), whole)


def test_donors_find_a_rows_cluster_from_the_cells_that_it_has(rng):
    whole = rng.normal(size=(8, 4))[np.arange(80) % 8] + 0.01 * rng.normal(size=(80, 4))
    asked = np.where([True, True, False, False], whole[:8], np.nan)
    line = LinearRegression().fit(whole[8:, :2], whole[8:, 3]).predict(whole[:8, :2])
    for mean, variance in Donors(whole[8:], whole[8:]).guesses(asked, 3):
        assert np.linalg.norm(mean - whole[:8, 3]) < 0.2 * np.linalg.norm(line - whole[:8, 3])
        assert variance.mean() < 0.01


def test_donors_count_only_in_the_rows_where_they_agree(rng):
    """Where x is below 0 it settles y, and elsewhere y is noise."""
    x = rng.uniform(-1, 1, 300)
    whole = np.c_[x, np.where(x < 0, x, rng.normal(size=300))]
    for _, (settled, open_) in Donors(whole, whole).guesses(np.array([[-0.7, 0], [0.7, 0]]), 1):
        assert open_ > 2 * settled


def test_a_wide_tables_column_reads_few_others_and_still_finds_a_total_and_a_curve(rng):
    whole = pd.DataFrame(rng.normal(size=(200, 40))).add_prefix("q")
    whole = whole.assign(total=whole.sum(axis=1), square=whole.q39**2)
    given = whole.copy()
    given.loc[:19, "total"] = given.loc[20:39, "square"] = np.nan
    errors = (Imputer().fit_transform(given) - whole).abs().sum() / 20
    assert errors.total < 0.1 * whole.total.std() and errors.square < 0.2 * whole.square.std()
    assert len(Predictors(whole.drop(columns="total"), whole.total, [], False).names) < 20


def test_the_columns_models_share_a_number_of_rows(rng, monkeypatch):
    monkeypatch.setattr(imputation, "_ROWS_IN_ALL", 100)
    monkeypatch.setattr(imputation, "_FEWEST_ROWS", 10)
    x = np.sort(rng.normal(size=120))
    frame = pd.DataFrame({"x": x, "sign": np.where(x > 0, "up", "down")})
    imputer = Imputer(n_jobs=2).fit(given := frame.mask(np.eye(120, 2, dtype=bool)))
    assert [len(model.table.X) for model in imputer._imputation._models.values()] == [50, 50]
    assert imputer.transform(given).sign[1] == "down"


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


@pytest.mark.parametrize("code", [-999, 999])
@pytest.mark.parametrize("seen", [True, False], ids=["fitted", "new"])
@pytest.mark.filterwarnings("ignore::anydim.Notice")
def test_a_code_for_a_blank_stays_as_typed_and_moves_no_filled_cell(rng, code, seen):
    whole = pd.DataFrame(rng.normal(20, 3, (80, 1)) + rng.normal(size=(80, 3)), columns=[*"abc"])
    coded = np.zeros(whole.shape, bool)
    coded[:6, :2] = coded[30:34, 0] = True  # Some rows have it in two columns.
    blank = (rng.random(whole.shape) < 0.2) & ~coded
    plain, typed = (whole.mask(blank).mask(coded, cell) for cell in (np.nan, code))
    expected = Imputer().fit_transform(plain).mask(coded, code)
    imputer = Imputer().fit(typed if seen else plain)
    assert_frame_equal(imputer.transform(typed), expected)
    assert (imputer.filled(typed) == blank).all(axis=None)


@pytest.mark.filterwarnings("ignore::anydim.Notice")
def test_a_key_hands_on_a_level_that_only_the_new_rows_have(rng):
    subject = np.repeat(np.arange(20), 3)
    towns = np.array(list("ABCDE"))[subject % 5]
    seen = pd.DataFrame({"who": [f"s{k}" for k in subject], "x": rng.random(60), "town": towns})
    new = pd.DataFrame({"who": "new", "x": [0.2, 0.7], "town": ["Z", None]})
    assert Imputer().fit(seen).transform(new).town.tolist() == ["Z", "Z"]


@pytest.mark.parametrize("dtype", ["Int64", "string"])
def test_a_long_account_number_keeps_its_last_digits(rng, dtype):
    subject = np.repeat(np.arange(20), 3)
    accounts = pd.Series(1234567890123456789 + 1000003 * subject).astype(dtype)
    table = pd.DataFrame({"who": [f"s{k}" for k in subject], "x": rng.random(60)})
    table["account"] = accounts.copy()
    table.loc[4, "account"] = None
    assert Imputer().fit_transform(table).account.tolist() == accounts.tolist()


@pytest.mark.parametrize("ticks", [10**6, 10**9])
def test_a_time_since_the_epoch_that_recurs_stays_an_amount(ticks):
    day = np.repeat(np.arange(30), 2)
    table = pd.DataFrame({"at": (1704067200 + 86400 * day) * ticks, "y": 1.0 * day})
    later = pd.DataFrame({"at": [table["at"][20] + 3600 * ticks], "y": [np.nan]})
    assert Imputer().fit(table).transform(later).y[0] == pytest.approx(10, abs=0.6)


DAYS = pd.date_range("2024-03-15 09:00", periods=30)


@pytest.mark.parametrize("blank", [None, pd.NaT])
@pytest.mark.parametrize(
    "cells",
    [
        list(DAYS),
        list(DAYS.date),
        list(DAYS.strftime("%d/%m/%y")),
        [pd.Timestamp(time.isoformat()) for time in DAYS.tz_localize("Europe/Berlin")],
    ],
    ids=["naive", "date", "text", "offsets that change"],
)
def test_one_row_is_filled_in_the_notation_of_the_fitted_ones(cells, blank):
    table = pd.DataFrame({"day": range(30), "at": pd.Series(cells, dtype=object)})
    table.loc[24, "at"] = blank
    imputer = Imputer().fit(table)
    for rows in (table, table.loc[[24]]):
        assert str(imputer.transform(rows)["at"][24]) == str(cells[24])


def test_a_date_is_not_spelled_after_one_whose_day_is_its_month():
    days = pd.date_range("2024-05-01", periods=30)
    table = pd.DataFrame({"day": range(30), "on": days.strftime("%d/%m/%y")})
    rows = table.loc[[4, 8]].assign(on=["05/05/24", None])
    assert Imputer().fit(table).transform(rows).on[8] == "2024-05-09"


def test_a_filled_cell_keeps_its_zone_and_has_its_minus_before_its_currency():
    times = pd.Series(pd.date_range("2024-01-01 09:00+02:00", periods=30)).astype(object)
    owed = [f"-${100 + 7 * day}.50" for day in range(30)]
    table = pd.DataFrame({"day": range(30), "at": times, "owed": owed})
    table.loc[10, "at"] = table.loc[20, "owed"] = None
    filled = Imputer().fit_transform(table)
    assert filled["at"][10].isoformat() == "2024-01-11T09:00:00+02:00"
    assert filled.owed[20].startswith("-$24")

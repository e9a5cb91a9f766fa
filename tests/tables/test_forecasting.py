import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import anydim
from anydim import AnydimError, Notice

RESULTS = ["y_mean", "y_std", "y_lower", "y_upper"]
TIMES = {
    "years": pd.date_range("1990-01-01", periods=30, freq="YS"),
    "quarter ends": pd.date_range("2015-03-31", periods=30, freq="QE"),
    "months": pd.date_range("2020-01-01", periods=30, freq="MS"),
    "month ends": pd.date_range("2021-11-30", periods=30, freq="ME"),
    "mid-months": pd.date_range("2020-01-01", periods=30, freq="MS") + pd.Timedelta(days=14),
    "four weeks": pd.date_range("2020-01-06", periods=30, freq="28D"),
    "thirty days": pd.date_range("2024-01-01", periods=30, freq="30D"),
    "weeks": pd.date_range("2024-01-01", periods=30, freq="W"),
    "business days": pd.bdate_range("2024-01-03", periods=30),
    "days into summer time": pd.date_range("2024-03-04 09:00", periods=30, tz="Europe/Berlin"),
    "hours out of it": pd.date_range("2024-10-26", periods=30, freq="h", tz="Europe/Berlin"),
    "quarter hours": pd.date_range("2024-01-01", periods=30, freq="15min"),
    "periods": pd.period_range("2015Q1", periods=30, freq="Q"),
    "whole numbers": pd.RangeIndex(1900, 2050, 5),
    "tenths": pd.Index((np.arange(30) / 10).round(1)),
}


@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
def test_the_step_is_found_despite_gaps_and_disorder(times, rng):
    frame = pd.DataFrame({"t": times, "y": np.arange(30) + 0.01 * rng.normal(size=30)})
    past = frame[:25].drop([3, 4, 17]).sample(frac=1, random_state=0)
    result = anydim.forecast(past, "t", "y", 5)
    assert list(result.columns) == ["t", *RESULTS]
    assert result.t.tolist() == frame.t[25:].tolist()
    assert_allclose(result.y_mean, frame.y[25:], atol=0.5)


def test_dates_as_text_give_the_same_as_dates(rng):
    frame = pd.DataFrame({"t": TIMES["months"], "y": rng.normal(size=30)})
    as_text = anydim.forecast(frame.assign(t=frame.t.dt.strftime("%Y-%m")), "t", "y", 2)
    assert_allclose(as_text[RESULTS], anydim.forecast(frame, "t", "y", 2)[RESULTS])
    assert as_text.t.tolist() == [pd.Timestamp("2022-07-01"), pd.Timestamp("2022-08-01")]


def test_each_series_goes_on_from_its_own_end_and_alone(rng):
    a = pd.DataFrame({"shop": 7, "t": range(20), "y": rng.normal(size=20)})
    b = pd.DataFrame({"shop": 3, "t": range(5, 15), "y": 100 + rng.normal(size=10)})
    both = anydim.forecast(pd.concat([a, b]), "t", "y", 2, group="shop")
    assert both[["shop", "t"]].to_numpy().tolist() == [[7, 20], [7, 21], [3, 15], [3, 16]]
    assert_allclose(both[RESULTS][2:], anydim.forecast(b[["t", "y"]], "t", "y", 2)[RESULTS], 1e-5)


def test_a_season_is_carried_forward_and_beats_the_naive_forecast(rng):
    shape = np.tile(rng.normal(size=12), 7)
    y = 50 + 0.3 * np.arange(84) + 4 * shape + 0.5 * rng.normal(size=84)
    frame = pd.DataFrame({"t": pd.date_range("2015-01-01", periods=84, freq="MS"), "y": y})
    scores = anydim.backtest(frame, "t", "y", 12)
    assert scores.MAE["seasonal naive"] == pytest.approx(np.abs(y[72:] - y[60:72]).mean())
    assert scores.MAE["anydim"] < 1.2


def test_intermittent_demand_stays_at_zero_or_above(rng):
    y = rng.poisson(3, 80) * (rng.random(80) < 0.25)
    result = anydim.forecast(pd.DataFrame({"t": range(80), "y": y}), "t", "y", 6)
    assert (result.y_lower == 0).all()
    assert result.y_mean.mean() == pytest.approx(y.mean(), rel=0.5)


def test_a_future_input_is_used_however_it_is_given(rng):
    frame = pd.DataFrame({"t": range(44), "offer": rng.random(44) < 0.4})
    frame.loc[40:, "offer"] = [True, False, False, True]
    y = 10 + 5 * frame.offer + 0.2 * rng.normal(size=44)
    frame = frame.assign(y=y.where(frame.t < 40), visits=(2 * y).where(frame.t < 40))
    with pytest.warns(Notice, match="future is not given: visits"):
        inline = anydim.forecast(frame, "t", "y", 4)
        apart = anydim.forecast(frame[:40], "t", "y", 4, future=frame[40:][["t", "offer"]])
        with pytest.raises(AnydimError, match="future of offer is not given for 44"):
            anydim.forecast(frame, "t", "y", 5)
    assert_allclose(inline.y_mean, [15, 10, 10, 15], atol=0.5)
    assert_allclose(apart[RESULTS], inline[RESULTS])


@pytest.mark.parametrize(
    ("t", "horizon", "message"),
    [
        ([1, 2, 3, 2, 5], 1, "rows 1 and 3 are both at 't' 2"),
        ([1, 2, 3], 1, "needs 4 values of 'y', and there are 3"),
        ([1, 2, None, 4, 5], 1, "row 2 has no 't'"),
        (list("abcde"), 1, "'t' must hold dates or numbers"),
        ([1, 2, 3, 4], 0, "horizon is a number of steps"),
        ([1, 2, 3, 4], 10**9, "too many rows to predict"),
    ],
)
def test_what_cannot_be_forecast_is_named(t, horizon, message):
    with pytest.raises(AnydimError, match=message):
        anydim.forecast(pd.DataFrame({"t": t, "y": range(len(t))}), "t", "y", horizon)


def test_each_series_keeps_its_day_of_the_month_and_packed_dates_are_dates():
    days = [20230001 + 100 * month + day for day in (0, 19) for month in range(7, 13)]
    frame = pd.DataFrame({"shop": np.repeat(["a", "b"], 6), "t": days, "y": range(12)})
    result = anydim.forecast(frame, "t", "y", 1, "shop")
    assert result.t.astype(str).tolist() == ["2024-01-01", "2024-01-20"]


def test_series_with_other_steps_get_a_notice():
    frame = pd.DataFrame(
        {"g": [0] * 9 + [1] * 5, "t": [*range(9), *range(0, 35, 7)], "y": range(14)}
    )
    with pytest.warns(Notice, match="do not all keep one step"):
        anydim.forecast(frame, "t", "y", 1, "g")


@pytest.mark.parametrize(("freq", "row", "days"), [("MS", 7, 4), ("ME", 29, -15), ("MS", 29, 27)])
def test_a_stray_day_leaves_months_as_months(freq, row, days):
    months = pd.Series(pd.date_range("2020-01-01", periods=33, freq=freq))
    frame = pd.DataFrame({"t": months[:30], "y": np.arange(30.0)})
    frame.loc[row, "t"] += pd.Timedelta(days=days)
    with pytest.warns(Notice, match="steps of 1 month"):
        assert anydim.forecast(frame, "t", "y", 3).t.tolist() == months[30:].tolist()


def test_a_calendar_of_inputs_may_overlap_the_history_and_be_rounded(rng):
    calendar = pd.DataFrame({"t": (1949 + np.arange(42) / 12).round(3), "on": rng.random(42) < 0.4})
    history = calendar[:36].assign(y=10.0 * calendar.on + rng.normal(0, 0.1, 42)).drop(columns="on")
    ahead = anydim.forecast(history, "t", "y", 6, future=calendar)
    assert_allclose(ahead.t, calendar.t[36:], atol=0.002, rtol=0)
    assert_allclose(ahead.y_mean, 10 * calendar.on[36:], atol=1)

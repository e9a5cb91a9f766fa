"""forecast, impute, explain, and predict with a saved estimator."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import anydim
from anydim.tables.model import TableModel


@pytest.fixture
def trial(cli, rng):
    dose, heat = rng.integers(100, size=50), rng.random(50).round(2)
    columns = {
        "<b>x</b>": [f"{n} mg" for n in dose],
        "heat": heat,
        "site": rng.choice(["a", "b"], 50),
    }
    gain = (dose - 50) * (heat - 0.3) + rng.normal(size=50)
    frame = pd.DataFrame(columns).assign(gain=gain.round(1), good=np.where(gain > 0, "up", "down"))
    frame.to_csv("trial.csv", index=False)
    return frame


def test_a_forecast_is_written_as_its_file_was(cli, rng):
    lines = [
        f"{shop};01.{n % 12 + 1:02}.{2020 + n // 12};{base + n + rng.random():.1f};note {n}"
        for shop, base in (("north", 10), ("south", 99))
        for n in range(24)
    ]
    Path("sales.csv").write_text(
        "\n".join(["shop;month;sales;memo", *lines])
        .replace(".", ",")
        .replace("01,", "01.")
        .replace(",202", ".202")
    )
    flags = "--time month -t sales --horizon 2 --group shop --dates dmy"
    result = cli(f"forecast sales.csv {flags} --backtest --plot fan.png")
    rows = [line.split(";") for line in result.out.splitlines()]
    assert [row[:2] for row in rows[1:3]] == [["north", "01.01.2022"], ["north", "01.02.2022"]]
    assert float(rows[3][2].replace(",", ".")) == pytest.approx(123.5, abs=1)
    assert "step: 1 month" in result.err and "seasonal naive" in result.err
    assert Path("fan.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("step", "next_time"), [("D", "2024-04-09"), ("h", "2024-03-31 12:00:00+02:00")]
)
def test_offsets_that_change_in_spring(cli, rng, step, next_time):
    end = "2024-04-08" if step == "D" else "2024-03-31 11:00"
    times = pd.date_range(end=end, periods=30, freq=step, tz="Europe/Berlin")
    pd.DataFrame({"t": times, "y": rng.random(30)}).to_csv("log.csv", index=False)
    assert cli("forecast log.csv --time t -t y --horizon 1").table.t.tolist() == [next_time]


def test_future_inputs_come_from_a_file(cli, rng):
    price = rng.integers(1, 9, 30)
    pd.DataFrame({"week": range(30), "price": price, "y": 50 - 3 * price + rng.random(30)}).to_csv(
        "past.csv", index=False
    )
    Path("plan.csv").write_text("week,price\n31,8\n30,1\n")
    result = cli("forecast past.csv --time week -t y --horizon 2 --future plan.csv")
    assert_allclose(result.table[["week", "y_mean"]], [[30, 47.5], [31, 26.5]], atol=0.7)


def test_impute_changes_only_the_blanks_and_writes_them_like_their_neighbours(cli, trial):
    blank = np.eye(*trial.shape, dtype=bool)
    trial.mask(blank).to_csv("gaps.csv", index=False)
    before = pd.read_csv("gaps.csv", dtype=str)
    drawn = cli("impute gaps.csv --draws 3").table
    assert drawn.draw.tolist() == np.repeat([1, 2, 3], 50).tolist()
    assert drawn.gain[3::50].nunique() == 3
    cli("impute gaps.csv --out gaps.csv --force")
    after = pd.read_csv("gaps.csv", dtype=str)
    assert after.mask(blank).equals(before)
    patterns = r"\d+ mg", r"0\.\d\d", "[ab]", r"-?\d+\.\d", "up|down"
    for (_, cells), pattern, row in zip(after.items(), patterns, range(5), strict=True):
        assert cells[[row]].str.fullmatch(pattern).all()


@pytest.mark.parametrize(("target", "other"), [("gain", "good"), ("good", "gain")])
def test_explain_finds_the_pair_and_keeps_text_as_text(cli, trial, target, other):
    result = cli(f"explain trial.csv -t {target} --ignore {other} --json --report why.html")
    found = json.loads(result.out)[target]
    assert [each["input"] for each in found["inputs"]][2] == "site"
    assert found["interactions"][0]["inputs"] == ["<b>x</b>", "heat"]
    page = Path("why.html").read_text()
    assert "<b>x</b>" not in page and "&lt;b&gt;x&lt;/b&gt; with heat" in page


def test_explain_prints_the_reasons_for_a_blank_row(cli, trial):
    trial.assign(gain=trial.gain.mask(trial.index == 4)).to_csv("one.csv", index=False)
    [line] = [s for s in cli("explain one.csv -t gain").out.splitlines() if s.startswith("line 6")]
    mean = cli("predict one.csv -t gain").table.gain_mean[0]
    assert float(line.split()[2].rstrip(",")) == pytest.approx(mean, abs=0.02)


@pytest.mark.parametrize("target", ["gain", "good"])
def test_a_saved_estimator_answers_a_file_with_no_labels(cli, trial, target):
    trial.iloc[:3, :3].to_csv("new.csv", index=False)
    flags = f"-t {target} --features <b>x</b>,heat"
    assert cli(f"predict trial.csv {flags} --save fit").out == ""
    expected = cli(f"predict trial.csv {flags} --query new.csv --plot maps.png").out
    assert cli("predict new.csv --model fit").out == expected
    assert len(anydim.load("fit").predict(pd.DataFrame({"<b>x</b>": [5], "heat": [0.5]}))) == 1
    Path("volume.csv").write_text("<b>x</b>,heat\n2 mL,0.5\n")
    assert "'2 mL'" in cli("predict volume.csv --model fit", status=2).err
    Path("grams.csv").write_text("<b>x</b>,heat\n2 g,0.5\n")
    Path("milligrams.csv").write_text("<b>x</b>,heat\n2000 mg,0.5\n")
    grams, milligrams = (cli(f"predict {n}.csv --model fit").table for n in ("grams", "milligrams"))
    assert grams.iloc[:, 1:].equals(milligrams.iloc[:, 1:])


@pytest.mark.parametrize("target", ["gain", "good"])
def test_save_keeps_the_one_fit_that_predicted(cli, trial, target, monkeypatch):
    trial.assign(**{target: trial[target][3:]}).to_csv("trial.csv", index=False)
    fits, fit = [], TableModel.__init__
    monkeypatch.setattr(TableModel, "__init__", lambda *given: fits.append(fit(*given)))
    printed = cli(f"predict trial.csv -t {target} --group site --save fit").table
    assert len(fits) == 1
    assert cli("predict trial.csv --model fit").table[:3].iloc[:, 5:].equals(printed.iloc[:, 5:])


def test_save_keeps_an_input_that_the_queries_lack(cli, trial):
    cli("predict trial.csv -t gain --ignore good --at heat=0.5 --save fit")
    assert list(anydim.load("fit").feature_names_in_) == list(trial)[:3]


def test_an_estimator_saved_in_python_answers_a_file(cli, trial):
    fitted = anydim.Regressor().fit(trial.iloc[:, :3], trial.gain)
    anydim.save(fitted, "fit")
    trial.iloc[:3, :3].to_csv("new.csv", index=False)
    result = cli("predict new.csv --model fit").table
    assert_allclose(result.gain_mean, fitted.predict(trial[:3]), atol=2e-3)


def test_predict_does_not_import_the_slow_libraries_that_it_does_not_need(cli, trial):
    code = (
        "import sys; from anydim.cli.main import run;"
        "run(['predict', 'trial.csv', '-t', 'gain', '-t', 'good', '--at', 'heat=0.5']);"
        "print({'sklearn', 'scipy.optimize', 'sympy', 'torch'} & set(sys.modules))"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout.splitlines()[-1] == "{'torch'}"


def test_impute_keeps_clocks_codes_and_local_times(cli):
    rows = [
        [n, f"3:{10 + 2 * n}.5", f"0:{10 + n}:20", f"00{n // 6}", f"1/{13 + n}/2024 9:00"]
        for n in range(12)
    ]
    rows[3][1:] = [""] * 4
    pd.DataFrame(rows, columns=["n", "lap", "long", "code", "at"]).to_csv("laps.csv", index=False)
    filled = cli("impute laps.csv", dtype=str).table.iloc[3].tolist()
    assert re.fullmatch(r"3,3:16\.\d,0:13:\d\d,000,1/16/2024 9:00", ",".join(filled))


@pytest.mark.parametrize(
    ("step", "pattern"),
    [
        ("D", "%d/%m/%y"),
        ("D", "%d-%b-%y"),
        ("D", "%B %d, %Y"),
        ("5h", "%m/%d/%Y %I:%M %p"),
        ("MS", "%b %Y"),
        ("7D", "%G-W%V"),
    ],
)
def test_impute_spells_a_date_as_its_column_does(cli, step, pattern):
    dates = pd.date_range("2024-01-15", periods=20, freq=step).strftime(pattern).to_series()
    pd.DataFrame({"n": range(20), "on": dates.mask(np.arange(20) == 8)}).to_csv("log.csv")
    assert cli("impute log.csv", dtype=str).table.on.tolist() == dates.tolist()


def test_a_saved_imputer_fills_a_column_that_is_blank_throughout(cli, trial):
    anydim.save(anydim.Imputer().fit(trial[["heat", "gain", "good"]]), "fit")
    Path("new.csv").write_text("heat,gain,good\n,25.5,\n,-20.5,\n")
    table = cli("impute new.csv --model fit").table
    assert table.good.tolist() == ["up", "down"] and table.heat.between(0, 1.2).all()


def test_a_blank_in_the_one_query_leaves_the_ranking_as_it_is(cli, trial):
    trial.loc[0, ["heat", "gain"]] = np.nan
    trial.to_csv("trial.csv", index=False)
    found = json.loads(cli("explain trial.csv -t gain --ignore good --json").out)["gain"]
    assert {each["input"] for each in found["inputs"][:2]} == {"heat", "<b>x</b>"}
    predicted = cli("predict trial.csv -t gain --ignore good").table.gain_mean[0]
    assert found["rows"][0]["predicted"] == pytest.approx(predicted, abs=0.02)


def test_a_row_is_explained_only_for_the_targets_that_it_lacks(cli, trial):
    trial.loc[0, "gain"], trial.loc[1, "heat"] = np.nan, np.nan
    trial.to_csv("trial.csv", index=False)
    found = json.loads(cli("explain trial.csv -t gain,heat --ignore good --json").out)
    assert [[row["line"] for row in each["rows"]] for each in found.values()] == [[2], [3]]


def test_a_saved_imputer_finds_its_columns_in_any_case(cli):
    anydim.save(anydim.Imputer().fit(pd.DataFrame({"a": range(20), "b": range(0, 40, 2)})), "fit")
    Path("new.csv").write_text("A,B\n3,\n010,20\n,8\n")
    assert cli("impute new.csv --model fit").table.to_numpy().tolist() == [[3, 6], [10, 20], [4, 8]]
    Path("new.csv").write_text("c,d\n3,\n4,5\n")
    assert "none of the imputer's" in cli("impute new.csv --model fit", status=2).err


def test_draws_keep_a_parquet_files_types(cli, trial):
    frame = trial.assign(site=trial.site.astype("category"), key=2**60 + np.arange(50))
    frame.assign(heat=frame.heat.mask(frame.index < 2)).to_parquet("in.parquet")
    cli("impute in.parquet --ignore key --draws 2 --out out.parquet")
    drawn = pd.read_parquet("out.parquet")
    assert drawn.dtypes[:-1].equals(frame.dtypes) and drawn.heat.notna().all()
    assert drawn.key.tolist() == 2 * frame.key.tolist() and drawn.draw.iloc[50] == 2

import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from anydim import Classifier, Regressor

GRADES = ["=1+1", "<b>v1.2</b>", "_high"]


@pytest.fixture
def graded(runs, tmp_path):
    """The yield again as three classes and as yes or no, all blank in the last ten rows."""
    frame = runs.assign(
        grade=pd.qcut(runs["yield"], 3, GRADES).astype(str),
        worked=np.where(runs["yield"] > runs["yield"].median(), "Yes", "No"),
    )
    frame.loc[30:, ["yield", "grade", "worked"]] = np.nan
    frame.to_csv(tmp_path / "runs.csv", index=False)
    return frame


def test_text_gets_the_classifiers_probabilities(cli, graded):
    table = cli("predict runs.csv -t grade --features temp,dose").table
    X = graded[["temp", "dose"]]
    fitted = Classifier().fit(X, graded.grade)
    added = [f"grade_p_{name}" for name in sorted(GRADES)]
    assert list(table) == [*graded, "grade_predicted", *added]
    assert_allclose(table[added], fitted.predict_proba(X[30:]), rtol=1e-5)
    assert table.grade_predicted.tolist() == list(fitted.predict(X[30:]))


def test_labels_stay_as_they_were_typed(cli, graded):
    graded.to_csv("de.csv", sep=";", decimal=",", index=False)
    command = "predict de.csv -t grade --at temp=20,50,80"
    assert set(cli(command, sep=";").table.grade_predicted) == set(GRADES)
    cli(command, "--out", "out.xlsx")
    header, *cells = list(openpyxl.load_workbook("out.xlsx").active.columns)[1]
    assert header.value == "grade_predicted"
    assert {(cell.value, cell.data_type) for cell in cells} == {(name, "s") for name in GRADES}


def test_numbers_are_classes_only_when_named_so(cli, graded):
    codes = graded.grade.map(dict(zip(GRADES, ["10", "20", "30"], strict=True)))
    graded.assign(grade=codes).to_csv("coded.csv", index=False)
    assert "grade_mean" in cli("predict coded.csv -t grade").table
    table = cli("predict coded.csv -t grade --categorical grade").table
    assert list(table)[-4:] == ["grade_predicted", "grade_p_10", "grade_p_20", "grade_p_30"]
    graded.assign(
        **{"yield": graded["yield"].astype(object).mask(graded.index == 3, "6O.1")}
    ).to_csv("typo.csv", index=False)
    assert "'6O.1'" in cli("predict typo.csv -t yield", status=2).err


def test_yes_and_no_are_two_classes_whose_mean_is_the_probability_of_yes(cli, graded):
    table = cli("predict runs.csv -t worked --features temp,solvent").table
    X = graded[["temp", "solvent"]]
    expected = Classifier().fit(X, graded.worked).predict_proba(X[30:])
    added = "mean", "std", "lower", "upper", "predicted", "p_No", "p_Yes"
    assert list(table) == [*graded, *(f"worked_{name}" for name in added)]
    assert_allclose(table[["worked_p_No", "worked_p_Yes"]], expected, rtol=1e-5)
    assert_allclose(table.worked_p_Yes, table.worked_mean, atol=1e-3)
    assert_allclose(table.worked_std**2, table.worked_p_Yes * table.worked_p_No, atol=1e-3)
    assert (table.worked_lower == 1).equals(table.worked_p_Yes > 0.95)
    assert (table.worked_upper == 1).equals(table.worked_p_Yes > 0.05)
    assert (table.worked_predicted == "Yes").equals(table.worked_p_Yes > 0.5)


def test_yes_and_true_are_one_class(cli, graded):
    words = graded.worked.replace({"Yes": "TRUE", "No": "false"})
    graded.assign(worked=graded.worked.mask(graded.index < 8, words)).to_csv("mix.csv", index=False)
    mixed, plain = (cli(f"predict {name} -t worked").table for name in ("mix.csv", "runs.csv"))
    assert mixed.equals(plain)


def test_evaluate_scores_the_model_that_predict_runs(cli, graded):
    """With ten labelled rows, each fold of the cross-validation is one row."""
    rows, flags, errors = graded[:10], "-t worked --features temp,solvent", []
    for line in rows.index:
        rows.assign(worked=rows.worked.mask(rows.index == line)).to_csv("one.csv", index=False)
        yes = cli(f"predict one.csv {flags}").table.worked_p_Yes[0]
        errors.append(2 * (yes - (rows.worked[line] == "Yes")) ** 2)
    rows.to_csv("all.csv", index=False)
    scores = json.loads(cli(f"evaluate all.csv {flags} --json").out)["targets"]["worked"]["scores"]
    assert scores["anydim"]["brier"] == pytest.approx(np.mean(errors), rel=1e-4)


@pytest.mark.parametrize("flags", ["--features temp,dose", "--features temp --group solvent"])
def test_targets_of_mixed_kinds_are_predicted_and_drawn(cli, graded, flags):
    graded.loc[39, "grade"] = "_high"
    graded.to_csv("runs.csv", index=False)
    table = cli(f"predict runs.csv -t grade -t yield -t worked --plot fit.png {flags}").table
    assert table[["yield_mean", "worked_p_Yes", "grade_predicted"]].notna().all(axis=None)
    assert table["grade_p__high"].iloc[-1] == 1 > table["grade_p__high"][:-1].max()
    with Image.open("fit.png") as picture:
        assert len(picture.convert("RGB").getcolors(10**6)) > 100


def test_a_query_files_own_labels_never_reach_the_model(cli, graded):
    graded[30:].assign(grade="unheard of").to_csv("new.csv", index=False)
    command = "predict runs.csv -t grade --features temp"
    expected = cli(command).table.iloc[:, -4:]
    assert cli(command, "--query", "new.csv").table.iloc[:, -4:].equals(expected)


def test_the_report_on_classes_counts_every_row_and_keeps_text_as_text(cli, graded):
    graded.assign(batch=graded.index % 4).to_csv("runs.csv", index=False)
    flags = "--features temp,solvent --split-by batch --report page.html --json"
    found = json.loads(cli(f"evaluate runs.csv -t grade -t worked {flags}").out)["targets"]
    scores = found["grade"]["scores"]
    assert found["grade"]["predictable"]
    assert scores["anydim"]["brier"] < 0.7 * scores["frequencies"]["brier"]
    assert found["worked"]["scores"]["anydim"].keys() == scores["anydim"].keys()

    page = Path("page.html").read_text()
    assert "<b>" not in page and "&lt;b&gt;v1.2" in page
    assert page.count("<img") == 1 + 2 + page.count("<h4>")  # Two classes also get their gains.
    assert page.count("<h4>temp</h4>") == 2
    cells = re.findall(r'<td class="(\w+)">(\d+)', page.split("<h2>")[1])
    assert sum(int(count) for _, count in cells) == 30
    right = sum(int(count) for kind, count in cells if kind == "right")
    assert right / 30 == pytest.approx(scores["anydim"]["accuracy"])


def test_a_noise_column_is_each_rows_noise_and_no_input(cli, runs):
    frame = runs.assign(sd=np.where(runs.index % 2, 1.0, 20.0), **{"yield": runs["yield"][:30]})
    frame.loc[0, "sd"] = np.nan
    frame.to_csv("runs.csv", index=False)
    X = runs.drop(columns="yield")
    expected = Regressor().fit(X, frame["yield"], noise=frame.sd).predict(X[30:])
    for flag in ("sd", "yield=sd"):
        table = cli(f"predict runs.csv -t yield --noise-column {flag} --jobs 2").table
        assert_allclose(table.yield_mean, expected, atol=0.02)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict runs.csv -t grade --samples 2", "--samples is for numbers, and 'grade'"),
        ("predict runs.csv -t worked --samples 2", "--samples is for numbers, and 'worked'"),
        ("predict runs.csv -t grade -t yield --save fit", "--save keeps one estimator"),
        ("predict runs.csv -t grade --noise-free", "--noise-free is for numbers"),
        ("predict runs.csv -t grade -t yield --bounds grade=0:1", "--bounds is for numbers"),
        ("evaluate runs.csv -t grade --noise-column dose", "--noise-column is for numbers"),
        ("predict runs.csv -t yield --noise-column solvent", "'solvent'"),
        ("predict runs.csv -t yield --noise-column yield", "cannot be a noise column"),
        ("predict runs.csv -t yield --categorical yield", "'yield' is different in each"),
        ("predict runs.csv -t grade --model danp-gp", "does not support classes"),
        ("suggest runs.csv --maximize grade", "'grade'"),
    ],
)
def test_a_mistake_gets_one_line(cli, graded, command, message):
    assert message in cli(command, status=2).err

"""Everything in `format-2/` was written by release 86912f5, with a tiny `kernel-danp`.

`predictions.json` holds that release's answers for the last four rows of `runs.csv`.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import anydim
from anydim.tasks import Tables

STORED = Path(__file__).with_name("format-2")
EXPECTED = json.loads((STORED / "predictions.json").read_text())
RUNS = pd.read_csv(STORED / "runs.csv")
X = RUNS[["temp", "solvent"]]
#: For each folder, its estimator and the columns in which `predict` prints its stored answers.
FOLDERS = {
    "regressor": (anydim.Regressor, "yield_mean"),
    "classifier": (anydim.Classifier, ["grade_p_high", "grade_p_low", "grade_p_mid"]),
    "saved-numbers": (anydim.Regressor, "yield_mean"),
    "saved-classes": (anydim.Classifier, ["grade_p_high", "grade_p_low", "grade_p_mid"]),
    "saved-yes-no": (anydim.Regressor, "worked_mean"),
}


def test_a_model_folder_predicts_as_it_did():
    fitted = anydim.Regressor(STORED / "model", bounds=(0, None)).fit(X, RUNS["yield"])
    assert_allclose(fitted.predict(X[20:]), EXPECTED["regressor"], rtol=0.01)


def test_a_run_that_stopped_halfway_ends_where_the_whole_run_did(tmp_path):
    folder = shutil.copytree(STORED / "run", tmp_path / "run")
    before = json.loads((folder / "metrics.jsonl").read_text())
    model = anydim.build("kernel-danp", seed=1, width=8, depth=1, rounds=1)
    tasks = Tables(batch_size=2, rows=(8, 12), columns=(2, 2))
    run = {"steps": 4, "report_every": 2, "validation_batches": 0, "progress": False}
    reports = anydim.train(model, tasks, out=folder, resume=True, **run)
    assert reports[0] == before and [report["step"] for report in reports] == [2, 4]
    fitted = anydim.Regressor(folder, bounds=(0, None)).fit(X, RUNS["yield"])
    assert_allclose(fitted.predict(X[20:]), EXPECTED["regressor"], rtol=0.01)


@pytest.mark.parametrize("name", FOLDERS)
def test_an_estimator_answers_as_it_did_in_python_and_as_a_command(cli, name):
    (kind, columns), loaded = FOLDERS[name], anydim.load(STORED / name)
    assert type(loaded) is kind
    answer = loaded.predict_proba if kind is anydim.Classifier else loaded.predict
    assert_allclose(answer(X[20:]), EXPECTED[name], rtol=0.01)
    table = cli("predict", STORED / "runs.csv", "--model", STORED / name).table
    assert_allclose(table[columns][20:], EXPECTED[name], rtol=0.01)


def test_an_imputer_fills_as_it_did_in_python_and_as_a_command(cli):
    filled = anydim.load(STORED / "imputer").transform(RUNS[[*X, "yield"]])
    assert_allclose(filled["yield"][20:], EXPECTED["imputer"], rtol=0.01)
    table = cli("impute", STORED / "runs.csv", "--model", STORED / "imputer").table
    assert_allclose(table["yield"][20:], EXPECTED["imputer"], rtol=0.01)

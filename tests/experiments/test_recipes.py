"""Every recipe at the smoke budget, on small made-up files in the real data's formats."""

import json

import numpy as np
import pandas as pd
import pytest
import run as runner
from claims import judge
from comparisons import _blind
from icu import Pressure, read_vitals
from lab import HERE, Lab
from PIL import Image
from publish import MARKER, page

from anydim.core.random import seeded
from anydim.tasks.gp import GP

A_BEATS_B = {"text": "", "row": "a", "than": ["b"]}


def make_data(folder, rng):
    for name in ("images", "icu", "hpo", "hpo-b", "celeba/img_align_celeba"):
        (folder / name).mkdir(parents=True)
    grey = ["emnist_letters_subset", "mnist_train", "mnist_test"]
    for name in [*grey, "celeba32_train", "celeba32_test", "cifar10_train", "cifar10_test"]:
        shape = (
            (20, 8, 8) if name in grey else (20, 32, 32, 3) if "cifar" in name else (20, 8, 8, 3)
        )
        images = rng.integers(256, size=shape, dtype=np.uint8)
        np.savez(folder / "images" / name, images=images, labels=np.arange(20) % 10)
    signals = {"heart_rate": 80, "resp_rate": 18, "spo2": 95, "temperature": 37, "map": 85}
    vitals = pd.DataFrame(rng.normal(list(signals.values()), 1, (240, 5)), columns=list(signals))
    for name in ("physionet2012", "mimic3_demo"):
        rows = vitals.assign(patient=np.arange(240) // 15, minutes=np.arange(240) * 60)
        rows.to_csv(folder / "icu" / f"{name}_vitals.csv.gz", index=False)
    spaces = {
        str(dim): {
            name: {"X": rng.random((12, dim)).tolist(), "y": rng.random((12, 1)).tolist()}
            for name in "abc"
        }
        for dim in (2, 5, 6, 9, 10, 16)
    }
    for name in ("hpo/all", "hpo-b/meta-train-dataset", "hpo-b/meta-test-dataset"):
        (folder / f"{name}.json").write_text(json.dumps(spaces))
    for name in ("1.png", "2.png"):
        Image.fromarray(images[0]).save(folder / "celeba/img_align_celeba" / name)
    (folder / "celeba/list_eval_partition.txt").write_text("1.png 0\n2.png 2\n")
    marks = "".join(f"{n}.png 1 2 3 4 5 6 7 8 9 9\n" for n in (1, 2))
    (folder / "celeba/list_landmarks_align_celeba.txt").write_text(f"2\nheader\n{marks}")


def test_every_recipe_runs_whole_and_nothing_finished_runs_again(
    tmp_path, rng, capsys, monkeypatch
):
    monkeypatch.setattr("anydim.training.runs.HAS_TENSORBOARD", False)
    make_data(tmp_path / "data", rng)
    lab, results = Lab("smoke", tmp_path / "data", tmp_path / "runs"), tmp_path / "results"
    for name, recipe in runner.RECIPES.items():
        runner.run(lab, name, results)
        result = json.loads((results / f"{name}.json").read_text())
        if "cells" in result:
            values = [cell["value"] for cell in result["cells"] if "run" in cell]
            assert len(values) == len(recipe["rows"]) * len(recipe["columns"]), name
            assert np.isfinite(values).all(), name
        else:
            assert ((results if result["picture"] else lab.out) / f"{name}.png").exists()
    assert "not run" not in page(runner.RECIPES, results)
    capsys.readouterr()
    runner.run(lab, "danp-table-2b", results)
    assert "training" not in capsys.readouterr().out


def test_the_docs_show_the_committed_results():
    generated = (HERE.parent / "docs/papers.md").read_text().partition(MARKER)[2]
    assert generated == page(runner.RECIPES, runner.RESULTS)


@pytest.mark.parametrize(
    ("gain", "metric", "verdict"),
    [(1.1, "target_ll", "held"), (1.1, "crps", "did not hold"), (0.9, "target_ll", "tie")],
)
def test_a_difference_within_two_standard_errors_is_a_tie(gain, metric, verdict):
    cells = [
        {"row": "a", "column": "task", "value": gain, "error": 0.3},
        {"row": "b", "column": "task", "value": 0, "error": 0.4},
    ]
    recipe = {"columns": {"task": {"metric": metric}}, "claims": [A_BEATS_B]}
    assert judge(recipe, cells)[0]["verdict"] == verdict


def test_gaps_to_the_oracle_settle_what_the_scores_leave_open():
    cells = [
        {"row": row, "column": "task", "value": -gap, "error": 1}
        | {"gap": {"value": gap, "error": 0.01}}
        for row, gap in (("a", 0.1), ("b", 0.2))
    ]
    recipe = {"columns": {"task": "rbf-1d"}, "claims": [A_BEATS_B]}
    assert judge(recipe, cells)[0]["verdict"] == "held"


def test_the_committed_verdicts_follow_from_the_committed_cells():
    results = {path.stem: json.loads(path.read_text()) for path in runner.RESULTS.glob("*.json")}
    tables = {name: result for name, result in results.items() if "cells" in result}
    assert tables
    for name, table in tables.items():
        assert table["claims"] == judge(runner.RECIPES[name], table["cells"]), name


def test_a_table_keeps_the_cells_that_another_machine_filled(tmp_path, monkeypatch):
    for machine, only in (("first", "^tnp@"), ("second", "^danp@")):
        monkeypatch.setattr("lab.hardware", lambda device, name=machine: name)
        lab = Lab("smoke", tmp_path, tmp_path / machine, only=f"{only}rbf-1d")
        runner.run(lab, "danp-table-16", tmp_path)
    result = json.loads((tmp_path / "danp-table-16.json").read_text())
    assert {cell["row"] for cell in result["cells"]} == {"TNP", "DANP", "Oracle"}
    assert result["claims"][0]["comparisons"]["not run"] == 8
    assert result["hardware"] == "first and second"


def test_a_figure_names_the_machine_that_trained_its_model(tmp_path, monkeypatch):
    for machine in ("first", "second"):
        monkeypatch.setattr("lab.hardware", lambda device, name=machine: name)
        runner.run(Lab("smoke", tmp_path, tmp_path), "anp++-figure-2b", tmp_path)
    assert json.loads((tmp_path / "anp++-figure-2b.json").read_text())["hardware"] == "first"


def test_a_kept_result_that_names_no_hardware_is_reused(tmp_path):
    (tmp_path / "scores.json").write_text('{"commit": null, "result": 7}')
    lab = Lab("smoke", tmp_path, tmp_path)
    assert lab.kept(tmp_path / "scores.json", pytest.fail) == 7
    assert lab.machines == {"unrecorded hardware"}


def test_ignoring_x_scores_alike_under_any_kernel():
    tasks = (GP(kernel=kernel, scale=(1, 1), batch_size=64) for kernel in ("rbf", "periodic"))
    standard_normal = -0.5 * np.log(2 * np.pi * np.e)
    assert [_blind(draw(seeded(0))) for draw in tasks] == pytest.approx([standard_normal] * 2, 0.1)


def test_mimics_own_events_are_read(tmp_path):
    (tmp_path / "CHARTEVENTS.csv").write_text(
        "subject_id,icustay_id,itemid,charttime,valuenum,error\n"
        "1,7,220052,2100-01-01 10:00,80,\n1,7,678,2100-01-01 10:00,98.6,0\n"
        "1,7,220052,2100-01-01 11:00,70,1\n1,7,52,2100-01-01 12:00,75,0\n"
        "1,7,9,2100-01-01 13:00,1,0\n"
    )
    vitals = read_vitals(tmp_path / "CHARTEVENTS.csv")
    assert (vitals.minutes.tolist(), vitals["map"].tolist()) == ([0, 120], [80, 75])
    assert vitals.temperature[0] == pytest.approx(37)


def test_blood_pressure_is_split_by_patient(tmp_path, rng):
    make_data(tmp_path, rng)
    path = tmp_path / "icu/mimic3_demo_vitals.csv.gz"
    sides = (Pressure(path=path, inputs=("minutes",), split=split) for split in ("train", "test"))
    train, test = ({int(stay[0, 0]) // 900 for stay in side.stays} for side in sides)
    assert test and train == set(range(16)) - test

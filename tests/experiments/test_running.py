"""What retires a result, the backlog of runs, and a researcher's own rows."""

import json
import re
import sys

import guests
import numpy as np
import probes
import pytest
import results as stored
import run as runner
from backlog import missing
from lab import Lab, hardware
from plan import HERE, PROBES, RECIPES, SETUP, Plan
from searches import search, searches

from anydim import AnydimError
from anydim.layers import heads
from anydim.models.registry import ARCHITECTURES

SMOKE, CPU = Plan("smoke"), Plan("cpu")


@pytest.fixture(autouse=True)
def restored(monkeypatch, tmp_path):
    """The project's tables, which these tests change in place."""
    monkeypatch.setattr("anydim.training.runs.HAS_TENSORBOARD", False)
    monkeypatch.setattr(probes, "PATH", tmp_path / "probes.json")
    monkeypatch.setattr(sys, "path", list(sys.path))
    tables = [(table, dict(table)) for table in (PROBES, RECIPES, SETUP["models"], ARCHITECTURES)]
    yield
    for module in ("guest", "pooled"):
        sys.modules.pop(module, None)
    for table, content in tables:
        table.clear()
        table.update(content)


def recipe_of(rows, **columns):
    return {"title": "Duel", "page": "gp", "rows": rows, "columns": columns}


def test_the_papers_models_still_do_what_gave_the_stored_results(tmp_path):
    """If this fails on purpose, `run.py --list` retires the results that rest on the change."""
    rows = {name: f"{name}@{{}}" for name in ("danp", "danp-rope", "anp++", "anp", "tnp")}
    assert probes.changes(Lab(CPU, tmp_path, tmp_path), [recipe_of(rows, a="rbf-2d")]) == {}


def test_a_changed_layer_or_data_file_retires_the_cells_that_rest_on_it(tmp_path, monkeypatch, rng):
    recipe = recipe_of({"a": "cnp@{}"}, gp="rbf-1d", letters="emnist")
    lab = Lab(CPU, tmp_path, tmp_path)

    def setups():
        monkeypatch.setattr(Lab, "_drawn", {})
        probes.refresh(lab, [recipe])
        return np.array([CPU.cell_setup(recipe, "a", title) for title in recipe["columns"]])

    first = setups()
    assert not probes.PATH.exists()
    (tmp_path / "images").mkdir()
    images = rng.integers(256, size=(20, 8, 8), dtype=np.uint8)
    np.savez(tmp_path / "images/emnist_letters_subset", images=images)
    second = setups()
    assert (first == second).tolist() == [True, False]
    monkeypatch.setattr(heads, "floored_std", lambda raw, floor: floor + raw.exp())
    assert (second != setups()).all()
    assert json.loads(probes.PATH.read_text()) == PROBES


def test_the_backlog_runs_cells_then_seeds_then_losses_and_needs_no_checkpoint(
    tmp_path, monkeypatch, capsys
):
    recipe = recipe_of({"a": "cnp@{}", "b": "np@{}"}, sines="sines", faces="celeba")
    RECIPES["duel"] = recipe | {"claims": [{"text": "", "row": "a", "than": [99]}]}
    duel = {"duel": RECIPES["duel"]}
    monkeypatch.setattr(Plan, "seeds", lambda plan, recipe: range(1 if plan.stretch > 1 else 2))

    def trained(checkpoints, **limits):
        runner.run_missing(Lab(SMOKE, tmp_path, tmp_path / checkpoints, **limits), duel, tmp_path)
        return re.findall(r"training (\S+)@sines(?::longer)?, seed (\d)", capsys.readouterr().out)

    assert trained("first", only="^cnp@sines$", first_seeds=1) == [("cnp", "0")]
    assert trained("second") == [("np", "0"), ("cnp", "1"), ("np", "1"), ("cnp", "0")]
    assert trained("third") == []
    result = stored.read(tmp_path / "duel.json", duel["duel"])
    assert [cell["seeds"] for cell in result["cells"] + result["longer"]] == [[0, 1], [0, 1], [0]]
    PROBES["model np"] = [0]
    assert trained("second") == [("np", "0"), ("np", "1")]


def test_seeds_added_one_at_a_time_give_the_cell_of_one_whole_run(tmp_path, monkeypatch):
    duel = {"duel": RECIPES.setdefault("duel", recipe_of({"a": "cnp@{}"}, gp="rbf-1d"))}
    monkeypatch.setattr(Plan, "seeds", lambda plan, recipe: range(3))
    monkeypatch.setitem(SMOKE.budget["test_batches"], "line", 20)
    for count in (1, 2, 3):
        monkeypatch.setattr("lab.hardware", lambda device, count=count: f"machine {count}")
        lab = Lab(SMOKE, tmp_path, tmp_path / str(count), first_seeds=count)
        runner.run_missing(lab, duel, tmp_path / "parts")
    runner.making.run(Lab(SMOKE, tmp_path, tmp_path), "duel", tmp_path / "whole")
    parts, whole = (
        stored.read(tmp_path / folder / "duel.json", duel["duel"])["cells"][-1]
        for folder in ("parts", "whole")
    )
    assert parts["seeds"] == [0, 1, 2]
    assert parts["hardware"] == ["machine 1", "machine 2", "machine 3"]
    assert parts.keys() == whole.keys()
    for key in ("value", "by_seed", "blocks"):
        assert parts[key] == pytest.approx(whole[key], abs=1e-4)
    assert parts["error"] == pytest.approx(whole["error"], rel=0.02)
    assert parts["gap"] == pytest.approx(whole["gap"], rel=0.02)


def test_a_cell_without_its_first_seed_has_a_command_that_covers_it(tmp_path, monkeypatch):
    duel = {"duel": RECIPES.setdefault("duel", recipe_of({"a": "cnp@{}"}, gp="rbf-1d"))}
    monkeypatch.setattr(Plan, "seeds", lambda plan, recipe: range(3))
    lab = Lab(SMOKE, tmp_path, tmp_path)
    runner.making.run_part(lab, missing(lab, duel, tmp_path)[1], tmp_path)
    assert stored.read(tmp_path / "duel.json", duel["duel"])["command"].endswith("--seeds 2")
    assert [part.seed for part in missing(lab, duel, tmp_path)] == [0, 2]


def test_a_rerun_prints_its_score_beside_the_stored_one(tmp_path, monkeypatch, capsys):
    RECIPES["duel"] = recipe_of({"a": "cnp@{}"}, gp="rbf-1d")
    monkeypatch.setattr(Plan, "seeds", lambda plan, recipe: range(2))
    runner.making.run(Lab(SMOKE, tmp_path, tmp_path), "duel", tmp_path)
    result = json.loads((path := tmp_path / "duel.json").read_text())
    scores = result["cells"][-1]["by_seed"]
    first, scores[0] = scores[0], 99
    stored.write(path, result)
    runner.making.run(Lab(SMOKE, tmp_path, tmp_path / "anew", first_seeds=1), "duel", tmp_path)
    assert f"a; gp; seed 0: {first:.4f}, where 99.0000 was stored" in capsys.readouterr().out
    assert json.loads(path.read_text())["cells"][-1]["by_seed"] == scores


def test_the_hardware_names_preloaded_libraries_without_their_folders(monkeypatch):
    monkeypatch.delenv("LD_PRELOAD", raising=False)
    plain = hardware("cpu")
    monkeypatch.setenv("LD_PRELOAD", "/opt/blas/libblis.so:libjemalloc.so")
    assert hardware("cpu") == f"{plain} and libblis.so and libjemalloc.so"


def test_searches_take_each_seeds_model_and_pool_their_curves(tmp_path, monkeypatch):
    recipe = recipe_of({"a": "cnp@{}"}, cosine={"problem": "cosine", "train": "rbf-2d"})
    RECIPES["duel"] = recipe = recipe | {"kind": "searches"}
    monkeypatch.setattr(Plan, "seeds", lambda plan, recipe: range(3))
    monkeypatch.setitem(SMOKE.budget["searches"], "steps", 20)
    lab = Lab(SMOKE, tmp_path, tmp_path)
    runner.run_missing(lab, {"duel": recipe}, tmp_path)
    cell, unguided = stored.read(tmp_path / "duel.json", recipe)["cells"]
    column = recipe["columns"]["cosine"]
    models = [lab.model("cnp@rbf-2d", seed) for seed in range(3)]
    regrets = [[search(lab, one, column, start)["regrets"] for start in (0, 1)] for one in models]
    simple = np.minimum.accumulate(regrets, 2)
    assert len(set(cell["by_seed"])) > 1
    assert cell["by_seed"] == pytest.approx(simple.mean((1, 2)), abs=1e-3)
    assert cell["blocks"] == pytest.approx(simple.mean((0, 2)), abs=1e-3)
    assert cell["simple"][0] == pytest.approx(simple.mean((0, 1)), abs=1e-3)
    assert cell["cumulative"][0] == pytest.approx(simple.cumsum(2).mean((0, 1)), abs=1e-3)
    assert "seeds" not in unguided
    assert searches(lab, recipe)["a", "cosine"].items() <= cell.items()


def test_the_backlog_holds_a_picture_until_it_is_drawn(tmp_path):
    lab, name = Lab(SMOKE, tmp_path, tmp_path), "anp++-figure-2b"
    recipes = {name: RECIPES[name]}
    assert [part.name for part in missing(lab, recipes, tmp_path)] == [name]
    runner.run_missing(lab, recipes, tmp_path)
    assert missing(lab, recipes, tmp_path) == []


def manual(file):
    page = (HERE.parent / "docs/extending.md").read_text()
    return re.search(rf"file={file}\n(.*?)```", page, re.DOTALL)[1]


def guest(folder, edit=str):
    (folder / "guest.py").write_text(edit(manual("pooled.py")))
    runner.main(["--import", str(folder / "guest.py"), "--budget", "smoke", "--out", str(folder)])


def test_the_manuals_model_joins_the_stored_leaderboard_and_leaves_it_alone(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(stored, "RESULTS", tmp_path / "project")
    runner.making.run(Lab(SMOKE, tmp_path, tmp_path, only="^cnp@"), "leaderboard", stored.RESULTS)
    before = (stored.RESULTS / "leaderboard.json").read_text()
    capsys.readouterr()
    guest(tmp_path)
    printed, warnings = capsys.readouterr()
    assert "warning" not in warnings
    assert re.findall(r"training (\S+),", printed) == ["pooled@rbf-1d"]
    assert set(re.findall(r"^\| (\S+) \| -?\d", printed, re.M)) == {"Oracle", "cnp", "pooled"}
    assert (stored.RESULTS / "leaderboard.json").read_text() == before


@pytest.mark.parametrize("edited", ["guest.py", "pooled.py"])
def test_an_edit_to_a_guests_code_starts_its_runs_afresh(tmp_path, monkeypatch, edited):
    monkeypatch.setattr(guests, "check_model", lambda model: None)
    folders = []
    for remark in ("", "", "# edited\n"):
        for file, source in (("guest.py", "wider.py"), ("pooled.py", "pooled.py")):
            (tmp_path / file).write_text(remark * (file == edited) + manual(source))
        names = guests.admit([str(tmp_path / "guest.py")])
        folders.append(Lab(SMOKE, tmp_path, tmp_path).folder("pooled-64@rbf-1d", 0))
        del sys.modules["guest"], sys.modules["pooled"]
        for name in names:
            del ARCHITECTURES[name], SETUP["models"][name]
    assert folders[0] == folders[1] != folders[2]


def test_a_subclass_that_hands_on_its_options_gets_the_tasks_sizes(tmp_path):
    class Wider(ARCHITECTURES["tnp"]):
        def __init__(self, **options):
            super().__init__(width=32, **options)

    ARCHITECTURES["wider"] = Wider
    model, _ = Lab(SMOKE, tmp_path, tmp_path).untrained("wider@rbf-2d", 0)
    assert model.x_dim == 2


def test_a_guest_that_ignores_the_floor_is_warned_of(tmp_path, capsys):
    guest(tmp_path, lambda code: code.replace("raw, self.min_std)", "raw, 0) / 20"))
    assert "pooled predicts a σ of 0.0" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ('@anydim.register("pooled")', "", "registers no model"),
        ('"pooled"', '"a@b"', "cannot be named 'a@b'"),
        ("min_std=min_std", "min_std=0.01", "has min_std=0.01"),
        ("return gaussian(", "return (", "decode returned a tuple"),
    ],
)
def test_a_guests_mistake_is_named(tmp_path, right, wrong, message):
    with pytest.raises(AnydimError, match=message):
        guest(tmp_path, lambda code: code.replace(right, wrong))


@pytest.mark.parametrize("flags", ["--only (", "--seeds 0", "--data nowhere --missing"])
def test_a_wrong_flag_is_named(capsys, flags):
    with pytest.raises(SystemExit):
        runner.parse(flags.split())
    assert flags.split()[0] in capsys.readouterr().err.splitlines()[-1]

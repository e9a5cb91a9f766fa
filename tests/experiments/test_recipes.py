"""Every recipe at the smoke budget, on small made-up files in the real data's formats."""

import json
import shlex
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import making
import numpy as np
import pandas as pd
import pytest
import results as stored
import run as runner
import torch
from backlog import Part, longer_places
from claims import worst_losses
from comparisons import _blind, std_ratio, swap_cost
from icu import Pressure, read_vitals
from lab import DIRTY, Lab, NotRun
from PIL import Image
from plan import HERE, RECIPES, SETUP, Plan, run_of
from publish import MARKER, pages
from scipy import stats
from searches import POOLS, STARTS, log_expected_improvement, search, share_of_repeats
from verdicts import judge_all

import anydim
from anydim.core.random import seeded
from anydim.tasks import GP, fixed

SMOKE, CPU = Plan("smoke"), Plan("cpu")


@pytest.fixture(autouse=True)
def no_tensorboard(monkeypatch):
    monkeypatch.setattr("anydim.training.runs.HAS_TENSORBOARD", False)


def page(recipes, folder):
    return "".join(pages(recipes, folder).values())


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
            for name in "abcde"
        }
        for dim in (2, 5, 6, 9, 10, 16)
    }
    splits = [f"hpo-b/meta-{split}-dataset" for split in ("train", "validation", "test")]
    for name in ("hpo/all", *splits):
        (folder / f"{name}.json").write_text(json.dumps(spaces))
    for name in ("1.png", "2.png", "3.png"):
        Image.fromarray(images[0]).save(folder / "celeba/img_align_celeba" / name)
    (folder / "celeba/list_eval_partition.txt").write_text("1.png 0\n2.png 2\n3.png 1\n")
    marks = "".join(f"{n}.png 1 2 3 4 5 6 7 8 9 9\n" for n in (1, 2, 3))
    (folder / "celeba/list_landmarks_align_celeba.txt").write_text(f"3\nheader\n{marks}")


def test_every_recipe_runs_whole_and_nothing_finished_runs_again(tmp_path, rng, capsys):
    make_data(tmp_path / "data", rng)
    lab, results = Lab(SMOKE, tmp_path / "data", tmp_path / "runs"), tmp_path / "results"
    for name, recipe in RECIPES.items():
        making.run(lab, name, results)
        result = json.loads((results / f"{name}.json").read_text())
        if "cells" in result:
            values = [cell["value"] for cell in result["cells"] if "run" in cell]
            assert len(values) == len(recipe["rows"]) * len(recipe["columns"]), name
            assert np.isfinite(values).all(), name
        else:
            assert ((results if result["picture"] else lab.out) / f"{name}.png").exists()
    judged = judge_all(RECIPES, stored.read_all(results, RECIPES))
    assert all((one.differences or one.note) and not one.waiting for one in judged)
    tuned = json.loads((lab.folder("danp@heart>breathing", 0) / "run.json").read_text())
    assert (tuned["training"]["judge"], tuned["model"]["score_context"]) == ("target_nll", False)
    capsys.readouterr()
    making.run(lab, "danp-table-2b", results)
    assert "training" not in capsys.readouterr().out


def test_the_docs_show_the_committed_results():
    for name, text in pages(RECIPES, stored.RESULTS).items():
        assert (HERE.parent / "docs" / name).read_text().partition(MARKER)[2] == text, name


def test_the_summary_names_a_table_that_lacks_a_row_which_no_claim_needs():
    whole = RECIPES["danp-table-28"]
    wider = whole | {"rows": whole["rows"] | {"TNP": "tnp@rbf-1d"}}
    for recipe in (whole, wider):
        summary = pages({"danp-table-28": recipe}, stored.RESULTS)["papers.md"]
        assert (f"not run in full: [{whole['title']}]" in summary) == (recipe is wider)


def test_the_summary_marks_a_loss_that_no_longer_run_has_checked(duel, tmp_path):
    for longer in (False, True):
        making.run(Lab(SMOKE, tmp_path, tmp_path), "duel", tmp_path, longer)
        assert pages(duel, tmp_path)["papers.md"].count("†") == (not longer)


def test_one_loss_that_stands_after_longer_training_removes_the_mark(duel, tmp_path):
    making.run(Lab(SMOKE, tmp_path, tmp_path), "duel", tmp_path, longer=True)
    duel["duel"]["columns"]["GP"] = "rbf-1d"
    making.run(Lab(SMOKE, tmp_path, tmp_path), "duel", tmp_path)
    result = stored.read(tmp_path / "duel.json", duel["duel"])
    result["longer"][0]["blocks"] = [98, 98.01]  # now the milder of the two losses
    stored.write(tmp_path / "duel.json", result)
    summary = pages(duel, tmp_path)["papers.md"]
    assert "0–0–2. In its clearest loss (GP)" in summary


def test_a_caveat_needs_a_verdict(duel, tmp_path):
    duel["duel"]["claims"][0]["caveat"] = "It says little"
    assert "It says little" not in page(duel, tmp_path)
    making.run(Lab(SMOKE, tmp_path, tmp_path), "duel", tmp_path)
    assert "1–0–0. It says little." in page(duel, tmp_path)


def test_the_committed_results_come_from_committed_code():
    results = {path.stem: path.read_text() for path in stored.RESULTS.glob("*.json")}
    assert results
    assert [name for name, text in results.items() if DIRTY in text] == []


def test_a_table_keeps_the_cells_that_another_machine_filled(tmp_path, monkeypatch):
    for machine, only in (("first", "^tnp@"), ("second", "^danp@")):
        monkeypatch.setattr("lab.hardware", lambda device, name=machine: name)
        lab = Lab(SMOKE, tmp_path, tmp_path / machine, only=f"{only}rbf-1d")
        making.run(lab, "danp-table-16", tmp_path)
    result = json.loads((tmp_path / "danp-table-16.json").read_text())
    assert {cell["row"] for cell in result["cells"]} == {"TNP", "DANP", "Oracle"}
    assert judge_all({"": RECIPES["danp-table-16"]}, {"": result})[0].waiting == 8
    machines = {cell["row"]: cell["hardware"] for cell in result["cells"] if "run" in cell}
    assert machines == {"TNP": ["first"], "DANP": ["second"]}


def test_later_seeds_can_be_left_for_later(tmp_path):
    lab = Lab(SMOKE, tmp_path, tmp_path, first_seeds=1)
    lab.model("cnp@sines", 0)
    with pytest.raises(NotRun):
        lab.model("cnp@sines", 1)


def test_a_command_names_the_seeds_that_ran(duel, tmp_path, monkeypatch):
    monkeypatch.setattr(Plan, "seeds", lambda plan, recipe: range(2))
    for first, ending in ((1, "--seeds 1"), (None, "DATA")):
        making.run(Lab(SMOKE, tmp_path, tmp_path, first_seeds=first), "duel", tmp_path)
        assert json.loads((tmp_path / "duel.json").read_text())["command"].endswith(ending)


def test_searches_start_alike_and_only_a_model_leaves_the_design(tmp_path):
    lab = Lab(SMOKE, tmp_path, tmp_path)
    model, column = lab.model("cnp@rbf-2d"), {"problem": "ackley", "train": "rbf-2d"}
    guided, unguided = (search(lab, one, column, 0)["regrets"] for one in (model, None))
    assert guided[:STARTS] == unguided[:STARTS]
    assert guided[STARTS:] != unguided[STARTS:]


def test_the_acquisition_is_plain_expected_improvement_on_the_papers_range(rng):
    model, x, at = anydim.build("tnp", width=16).double(), *rng.random((2, 6, 1))
    costs = torch.tensor(rng.normal(size=6))
    with torch.no_grad():
        p = model.condition(4 * x[None] - 2, costs[None, :, None]).predict(4 * at[None] - 2)
    gain, std = (costs.min() - p.mean).flatten().numpy(), p.std.flatten().numpy()
    expected = gain * stats.norm.cdf(gain / std) + std * stats.norm.pdf(gain / std)
    assert log_expected_improvement(model, x, costs, at).exp().numpy() == pytest.approx(expected)


def test_a_repeat_is_near_an_earlier_point_in_every_input():
    starts = np.linspace([0, 0], [1, 1], STARTS)
    assert share_of_repeats(np.vstack([starts, [[0.005, 0], [0, 0.3], [0, 0.9], [0, 0.3]]])) == 0.5


def test_a_search_that_uses_up_its_pool_stays_at_the_best(tmp_path, monkeypatch):
    x = np.linspace(0, 1, STARTS + 1)[:, None]
    monkeypatch.setitem(POOLS, "gp", lambda *_: (x, x[:, 0]))
    lab, column = Lab(SMOKE, tmp_path, tmp_path), {"problem": "gp", "train": "rbf-1d"}
    *tried, after = search(lab, lab.model("cnp@rbf-1d"), column, 0)["regrets"]
    assert sorted(tried) == pytest.approx(x[:, 0])
    assert after == 0


def test_a_run_that_diverged_does_not_flatten_a_tuning_tables_regrets(tmp_path, monkeypatch):
    x = np.linspace(0, 1, STARTS + 2)[:, None]
    monkeypatch.setitem(POOLS, "tuning", lambda *_: (x, np.append(1e-7 * x[:-1, 0], 1)))
    lab, column = Lab(SMOKE, tmp_path, tmp_path), {"problem": "tuning", "train": "tuning-9d"}
    regrets = search(lab, lab.model("cnp@rbf-1d"), column, 0)["regrets"]
    assert sorted(regrets) == pytest.approx(np.arange(len(x)) / len(x))


def test_a_regret_figure_keeps_the_lines_that_another_machine_searched(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(making, "save_figure", lambda figure, path: drawn.append(figure))
    for name in ("tnp", "canp"):
        lab = Lab(SMOKE, tmp_path, tmp_path / name, only=f"^{name}@rbf-1d")
        making.run(lab, "danp-figure-6", tmp_path)
    names = [text.get_text() for text in drawn[1].legends[0].texts]
    assert names == ["CANP", "TNP", "Random search"]
    first, second = (figure.axes[0].lines[-2].get_ydata() for figure in drawn)
    assert first.tolist() == second.tolist()


def test_fine_tuning_sees_the_papers_160_tasks_and_is_stretched_too():
    for tasks in ("rbf-1d", "rbf-5d"):
        how = replace(CPU, stretch=4).training(f"tnp@rbf-2d>{tasks}")
        assert how["shots"] * how["tasks"][0]["batch_size"] == 160
        assert how["settings"]["steps"] == 4 * CPU.budget["steps"]["tuning"]


def test_a_columns_scoring_overrides_its_recipes_at_that_budget_alone():
    recipe = {"scoring": {"batches": 80, "samples": 5}}
    column = {"test": "rbf-2d", "scoring": {"cpu": {"batches": 40}}}
    found = [plan.testing(recipe, column) for plan in (CPU, SMOKE)]
    assert [(how["batches"], how["samples"]) for how in found] == [(40, 5), (80, 5)]


def test_a_figure_names_the_machine_that_trained_its_model(tmp_path, monkeypatch):
    for machine in ("first", "second"):
        monkeypatch.setattr("lab.hardware", lambda device, name=machine: name)
        making.run(Lab(SMOKE, tmp_path, tmp_path), "anp++-figure-2b", tmp_path)
    assert json.loads((tmp_path / "anp++-figure-2b.json").read_text())["hardware"] == ["first"]


@pytest.fixture
def duel(monkeypatch):
    """A recipe with a claim that must hold and one that must fail."""
    claims = [
        {"text": text, "row": "a", "than": [bar]} for text, bar in (("low", -99), ("high", 99))
    ]
    recipe = {"title": "Duel", "page": "gp", "rows": {"a": "cnp@{}"}, "columns": {"task": "sines"}}
    monkeypatch.setitem(RECIPES, "duel", recipe | {"claims": claims})
    return {"duel": RECIPES["duel"]}


def test_a_changed_setup_loses_its_results_and_its_weights(duel, tmp_path, monkeypatch, capsys):
    lab = Lab(SMOKE, tmp_path, tmp_path)
    making.run(lab, "duel", tmp_path)
    assert "comparisons | 1 | 0 | 0 | 1 | 0 |" in page(duel, tmp_path)
    monkeypatch.setitem(SETUP["tasks"]["sines"], "noise", 0.3)
    assert "comparisons | 0 | 0 | 0 | 0 | 2 |" in page(duel, tmp_path)
    capsys.readouterr()
    making.run(lab, "duel", tmp_path)
    assert "training cnp@sines" in capsys.readouterr().out


def test_a_picture_from_another_setup_supports_no_verdict(monkeypatch):
    recipes = {"anp++-figure-2b": RECIPES["anp++-figure-2b"]}
    assert "earlier set-up" not in page(recipes, stored.RESULTS)
    monkeypatch.setitem(SETUP["tasks"]["sines"], "noise", 0.3)
    changed = page(recipes, stored.RESULTS)
    assert "earlier set-up" in changed
    assert "comparisons | 0 | 0 | 0 | 0 | 1 |" in changed


def test_a_failed_claim_trains_for_longer_and_its_command_repeats_it(duel, tmp_path):
    making.run(Lab(SMOKE, tmp_path, tmp_path), "duel", tmp_path, longer=True)
    result = stored.read(tmp_path / "duel.json", duel["duel"])
    assert [cell["steps"] for cell in result["cells"] + result["longer"]] == [2, 8]
    assert "4 times as long" in page(duel, tmp_path)

    runner.main([*shlex.split(result["command"])[2:], "--out", str(tmp_path / "again")])
    assert stored.read(tmp_path / "again/smoke-results/duel.json", duel["duel"]) == result


def test_a_longer_run_joins_a_table_that_another_machine_filled(duel, tmp_path):
    there, here = (Lab(SMOKE, tmp_path, tmp_path / name) for name in ("there", "here"))
    making.run(there, "duel", tmp_path)
    [usual] = stored.read(tmp_path / "duel.json", duel["duel"])["cells"]
    with pytest.raises(NotRun):
        making.run(replace(here, only=":longer"), "duel", tmp_path)

    making.run(replace(here, only=":longer"), "duel", tmp_path, longer=True)
    result = stored.read(tmp_path / "duel.json", duel["duel"])
    assert result["cells"] == [usual]
    assert [cell["steps"] for cell in result["longer"]] == [8]
    assert not here.folder(usual["run"], 0).exists()


def test_a_longer_run_stays_in_its_command_when_its_claim_no_longer_fails(duel, tmp_path):
    making.run(Lab(SMOKE, tmp_path, tmp_path), "duel", tmp_path, longer=True)
    duel["duel"]["claims"].pop()
    again = Lab(SMOKE, tmp_path, tmp_path / "again")
    making.run(again, "duel", tmp_path, longer=True)
    assert replace(again, plan=Plan("smoke", stretch=4)).folder("cnp@sines", 0).exists()


def test_only_a_failed_claims_weakest_pair_trains_for_longer(tmp_path, monkeypatch):
    claims = [
        {"text": "holds", "row": "a", "than": [-99]},
        {"text": "fails", "row": "b", "than": [99]},
    ]
    rows, columns = {"a": "cnp@{}", "b": "np@{}"}, {"sines": "sines", "GP": "rbf-1d"}
    recipe = {"title": "Duel", "page": "gp", "rows": rows, "columns": columns, "claims": claims}
    monkeypatch.setitem(RECIPES, "duel", recipe)
    making.run(Lab(SMOKE, tmp_path, tmp_path), "duel", tmp_path, longer=True)
    result = stored.read(tmp_path / "duel.json", recipe)
    trained = [(cell["row"], cell["column"]) for cell in result["longer"] if "run" in cell]
    [loss] = worst_losses(recipe, result["cells"])
    assert trained == [("b", loss.column)]


def test_a_longer_run_is_scored_in_every_column_that_it_serves(tmp_path, monkeypatch):
    columns = {metric: {"test": "sines", "metric": metric} for metric in ("mae", "rmse")}
    claims = [{"text": "fails", "row": "a", "than": [-99], "columns": ["mae"]}]
    recipe = {"title": "Duel", "page": "gp", "rows": {"a": "cnp@{}"}, "claims": claims}
    recipe["columns"] = columns | {"GP": "rbf-1d"}
    monkeypatch.setitem(RECIPES, "duel", recipe)
    making.run(Lab(SMOKE, tmp_path, tmp_path), "duel", tmp_path, longer=True)
    result = stored.read(tmp_path / "duel.json", recipe)
    assert [cell["column"] for cell in result["longer"] if "run" in cell] == ["mae", "rmse"]
    mae, rmse = (f"{cell['value']:.3f} ± {cell['error']:.3f}" for cell in result["longer"])
    shown = f"the training | mae | rmse |\n|---|---|---|\n| a | {mae} | {rmse} |\n"
    assert shown in page({"duel": recipe}, tmp_path)


@pytest.mark.parametrize(("row", "than"), ["ab", "ba"])
def test_a_longer_pair_skips_the_columns_where_either_row_is_another_run(row, than):
    columns = {"sines": "sines", "MAE": {"test": "sines", "metric": "mae"}, "GP": "rbf-1d"}
    recipe = {"rows": {"a": "cnp@sines", "b": "np@{}", "c": "anp@{}"}, "columns": columns}
    recipe["claims"] = [{"row": row, "than": [than]}]
    cells = [{"row": r, "column": "sines", "value": r == than, "error": 0} for r in "ab"]
    assert longer_places(recipe, cells) == [(r, t) for r in "ab" for t in ("sines", "MAE")]


def test_longer_fine_tuning_is_judged_as_often_and_waits_longer(tmp_path, monkeypatch):
    monkeypatch.setitem(SETUP["budgets"]["smoke"]["steps"], "tuning", 60)
    asked = []
    monkeypatch.setattr(anydim, "train", lambda *_, **settings: asked.append(settings))
    for stretch in (1, 4):
        Lab(replace(SMOKE, stretch=stretch), tmp_path, tmp_path).model("cnp@rbf-2d>rbf-1d")
    tuned = [(one["steps"], one["report_every"], one["patience"]) for one in asked[1::2]]
    assert tuned == [(60, 3, 5), (240, 3, 20)]


def test_a_table_keeps_the_cells_written_while_it_trained(tmp_path, monkeypatch):
    def train_after_another_run(*arguments, **settings):
        monkeypatch.setattr(anydim, "train", train)
        making.run(Lab(SMOKE, tmp_path, tmp_path / "b", only="^anp@"), "danp-table-13", tmp_path)
        train(*arguments, **settings)

    train = anydim.train
    monkeypatch.setattr(anydim, "train", train_after_another_run)
    making.run(Lab(SMOKE, tmp_path, tmp_path / "a", only="^canp@"), "danp-table-13", tmp_path)
    cells = json.loads((tmp_path / "danp-table-13.json").read_text())["cells"]
    assert {cell["row"] for cell in cells if "run" in cell} == {"ANP", "CANP"}


def test_asking_for_a_fine_tuned_run_also_trains_what_it_starts_from(tmp_path):
    making.run(Lab(SMOKE, tmp_path, tmp_path, only="^canp@.*:frozen"), "danp-table-2b", tmp_path)
    cells = json.loads((tmp_path / "danp-table-2b.json").read_text())["cells"]
    assert [cell["run"] for cell in cells if "run" in cell] == ["canp@rbf-2d>rbf-1d:frozen"]


@pytest.mark.parametrize(
    ("seeds", "value"), [([0], "earlier"), ([1, 2], "earlier"), ([0, 1], "later")]
)
def test_a_cell_gives_way_only_to_one_with_all_its_seeds(seeds, value):
    earlier = {"row": "a", "column": "b", "seeds": [0, 1], "value": "earlier"}
    [kept] = stored.merged([earlier], [earlier | {"seeds": seeds, "value": "later"}])
    assert kept["value"] == value


def test_a_machine_with_some_of_the_models_leaves_the_picture_of_all(tmp_path, rng):
    make_data(tmp_path, rng)
    picture = tmp_path / "danp-figure-9.png"
    picture.write_bytes(b"every model")
    with pytest.raises(NotRun, match=r"^anp@emnist"):
        making.run(Lab(SMOKE, tmp_path, tmp_path, only="^canp@"), picture.stem, tmp_path)
    assert picture.read_bytes() == b"every model"


def test_a_picture_that_was_read_as_failing_is_drawn_again_after_longer(tmp_path, monkeypatch):
    recipe = {
        "title": "Fits",
        "page": "gp",
        "kind": "functions",
        "tasks": "sines",
        "rows": {"a": "cnp@sines"},
    }
    reading = {"setup": SMOKE.setup(recipe), "verdict": "held", "note": "Flat"}
    recipes = {"fits": recipe | {"claims": [{"text": "It fits", "reading": reading}]}}
    monkeypatch.setattr(making, "RECIPES", recipes)
    lab, again = Lab(SMOKE, tmp_path, tmp_path), tmp_path / "fits-longer.png"
    making.run(lab, "fits", tmp_path, longer=True)
    assert not again.exists()

    reading |= {"verdict": "not held", "longer": {"verdict": "tie", "note": "less so"}}
    assert "| not held |  | Flat |" in page(recipes, tmp_path)
    elsewhere = Lab(SMOKE, tmp_path, tmp_path / "elsewhere", only=":longer")
    making.run(elsewhere, "fits", tmp_path, longer=True)
    making.run(lab, "fits", tmp_path)
    assert again.read_bytes() != (tmp_path / "fits.png").read_bytes()
    assert "| tie |  | Flat. After longer training, less so |" in page(recipes, tmp_path)
    assert again.name in page(recipes, tmp_path)


def test_equal_compute_gives_a_slower_model_fewer_steps(tmp_path, monkeypatch):
    monkeypatch.setitem(SETUP["budgets"]["smoke"], "tnp_steps", 3)
    paces = {"cnp@rbf-1d": 15, "np@rbf-1d": 30, "tnp@rbf-1d": 20}
    monkeypatch.setattr(Lab, "_seconds", lambda lab, run, steps, seed: steps * paces[run])
    making.run(Lab(SMOKE, tmp_path, tmp_path, only="^c?np@"), "leaderboard", tmp_path)
    cells = json.loads((tmp_path / "leaderboard.json").read_text())["cells"]
    assert {cell["row"]: cell["steps"] for cell in cells if "run" in cell} == {"cnp": 4, "np": 2}


def test_a_processor_that_slows_down_halfway_slows_every_model_alike(tmp_path, monkeypatch):
    taken = []

    def seconds(lab, run, steps, seed):
        taken.append(steps)
        return steps * (1 if sum(taken) <= 2 + lab.timed_steps else 2)

    monkeypatch.setattr(Lab, "_seconds", seconds)
    lab, runs = Lab(CPU, tmp_path, tmp_path), ["cnp@rbf-1d", "tnp@rbf-1d"]
    lab.time(runs)
    assert list(map(lab.pace, runs)) == [1.5, 1.5]


def test_a_table_times_once_and_in_turns_the_models_that_have_data(tmp_path, monkeypatch):
    turns = []

    def seconds(lab, run, steps, seed):
        lab.source(run.split("@")[1])
        turns.append(run)
        return steps / 100

    monkeypatch.setattr(Lab, "_seconds", seconds)
    for _ in range(2):
        making.run(Lab(CPU, tmp_path, tmp_path), "danp-table-31", tmp_path)
    assert turns == ["tnp@rbf-1d", "tnp@rbf-2d", "danp@rbf-1d", "danp@rbf-2d"] * 11
    cells = json.loads((tmp_path / "danp-table-31.json").read_text())["cells"]
    assert [cell["value"] for cell in cells] == [50] * 4


@pytest.mark.parametrize("plan", [CPU, Plan("paper")], ids=lambda plan: plan.budget_name)
def test_danp_takes_a_baselines_steps_on_each_image_set(plan):
    both = plan.training(RECIPES["danp-table-3a"]["rows"]["DANP"])
    weights = np.array([spec["weight"] for spec in both["tasks"]])
    alone = [plan.training(f"tnp@{name}")["settings"]["steps"] for name in ("emnist", "celeba")]
    assert both["settings"]["steps"] * weights / weights.sum() == pytest.approx(alone)


def test_a_share_counts_epochs_and_batch_sizes():
    assert CPU.share("tnp@rbf-1d") == [0.04, 0.04]
    assert replace(CPU, stretch=4).share("tnp@rbf-1d>matern-1d") == [0.16, 0.16]
    epochs = 3000 * np.array([100, 16]) / 162_770
    assert CPU.share("tnp@celeba") == pytest.approx(epochs / 200, abs=1e-4)


def test_gp_per_can_be_learned_without_finding_its_period(tmp_path):
    """An RBF kernel as short as the periodic one is near a point must beat ignoring x."""
    for task in fixed(Lab(CPU, tmp_path, tmp_path).source("gp-per", test=True), 1):
        exact = task.oracle.func.__self__
        local = replace(exact, kernel="rbf", length=exact.length * exact.period / (2 * np.pi))
        score = local.posterior(task.xc, task.yc, task.xt).log_prob(task.yt).mean()
        assert score > _blind(task) + 0.3


def test_the_swap_cost_is_nothing_only_if_the_local_latents_go_unread():
    model, task = anydim.build("anp++", width=16), GP(batch_size=2)(seeded(0))
    assert abs(swap_cost(model.double(), task)) > 1e-9
    model.local_attention.value.weight.data.zero_()
    assert swap_cost(model, task) == 0


def test_the_shipped_anp_plus_plus_uses_its_local_latents():
    model = anydim.load("anp++-gp")
    assert np.mean([swap_cost(model, task) for task in fixed(GP(), 40)]) > 0.02


def test_the_ratio_of_deviations_counts_each_target_above_the_floor_once():
    def stating(*stds):
        return lambda xt: SimpleNamespace(std=torch.tensor(stds))

    posterior = SimpleNamespace(predict=stating(1.0, 1.0))
    model = SimpleNamespace(condition=lambda *_, **__: posterior)
    task = GP()(seeded(0))
    tasks = [replace(task, oracle=stating(*stds)) for stds in [(0.5, 0.5), (4, 0.1), (0.1, 0.1)]]
    assert std_ratio(model, tasks, 0.15) == pytest.approx([1 / 4, 2, (2 * 2 / 4) ** (1 / 3)])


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
    sides = (
        Pressure(path=path, inputs=("minutes",), split=split)
        for split in ("train", "test", "fit", "validation")
    )
    train, test, fit, validation = ({int(s[0, 0]) // 900 for s in side.stays} for side in sides)
    assert test and train == set(range(16)) - test
    assert validation and fit == train - validation


def test_blood_pressure_weights_are_chosen_on_other_patients(tmp_path, rng, monkeypatch):
    make_data(tmp_path, rng)
    asked = []
    monkeypatch.setattr(anydim, "train", lambda *_, **settings: asked.append(settings))
    lab = Lab(SMOKE, tmp_path, tmp_path)
    lab.model("cnp@heart>breathing")
    splits = lab.source("breathing"), asked[1]["validation"], lab.source("breathing", test=True)
    assert [source.split for source in splits] == ["fit", "validation", "test"]


@pytest.mark.parametrize("original", [False, True])
def test_no_fine_tuning_on_real_data_chooses_its_weights_on_what_it_fits_or_tests(original):
    plan, tables = Plan("cpu", original), [r for r in RECIPES.values() if "columns" in r]
    runs = {run_of(r, row, title) for r in tables for row in r["rows"] for title in r["columns"]}
    tuned = {run.removesuffix(":frozen").split(">")[1]: run for run in runs if ">" in run}
    real = [tasks for tasks in tuned if "path" in plan.specs(tasks)[0]]
    assert {"video", "tuning-9d", "breathing", "landmarks"} <= set(real)
    for tasks in real:
        [fit], [test] = plan.specs(tasks), plan.specs(tasks, test=True)
        chosen_on = fit | plan.training(tuned[tasks]).get("validation", {})
        assert chosen_on not in (fit, test), tasks
        if original:
            assert "validation" in chosen_on.get("split", chosen_on["path"]), tasks


@pytest.mark.parametrize("tasks", ["tuning-6d", "tuning-9d"])
def test_tuning_tables_are_fitted_or_validate_or_are_searched(tmp_path, rng, tasks):
    make_data(tmp_path, rng)
    lab, how = Lab(CPU, tmp_path, tmp_path), CPU.training(f"tnp@tuning-2d>{tasks}")
    sources = lab.source(tasks), lab.source_of([how["tasks"][0] | how["validation"]])
    used = [runs.x for source in sources for runs in source.runs[0]]
    used += [POOLS["tuning"](lab, {"train": tasks}, seed)[0] for seed in range(2)]
    assert len({x[0, 0] for x in used}) == len(used) == 5


def test_jobs_leave_nothing_for_the_table_to_train(tmp_path):
    making.prepare(Lab(SMOKE, tmp_path, tmp_path), ["anp++-deviation"], tmp_path, 2)
    making.run(Lab(SMOKE, tmp_path, tmp_path, only="^$"), "anp++-deviation", tmp_path)
    assert len(json.loads((tmp_path / "anp++-deviation.json").read_text())["cells"]) == 4


def test_jobs_train_the_longer_runs_too(duel, tmp_path):
    lab = Lab(SMOKE, tmp_path, tmp_path)
    making.run(lab, "duel", tmp_path)
    making.prepare(lab, ["duel"], tmp_path, 1, longer=True)
    making.run(replace(lab, only="^$"), "duel", tmp_path, longer=True)
    result = stored.read(tmp_path / "duel.json", duel["duel"])
    assert [cell["steps"] for cell in result["longer"]] == [8]


def test_a_job_names_the_commit_that_it_started_from(tmp_path, monkeypatch):
    def train_while_head_moves(*arguments, **settings):
        heads.append("later")
        train(*arguments, **settings)

    heads, train, commit = ["start"], anydim.train, cache(lambda: heads[-1])
    monkeypatch.setattr("lab.commit", commit)
    monkeypatch.setattr(making, "commit", commit)
    monkeypatch.setattr(anydim, "train", train_while_head_moves)
    recipe = {"rows": {"a": "cnp@{}"}, "columns": {"sines": "sines"}}
    making._prepare(Lab(SMOKE, tmp_path, tmp_path), [Part("", recipe)])
    (record,) = tmp_path.rglob("trained-on-*.json")
    assert json.loads(record.read_text())["commit"] == "start"

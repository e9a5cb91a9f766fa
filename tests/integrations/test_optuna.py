import subprocess
import sys

import optuna
import pytest
from optuna.testing import pytest_samplers

from anydim.integrations.optuna import AnydimSampler
from anydim.optimize.optimizer import Optimizer

WORKER = """
import sys, optuna, torch
from anydim.integrations.optuna import AnydimSampler
torch.set_num_threads(1)
storage = sys.argv[1]
if storage.endswith(".log"):
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(storage))
study = optuna.load_study(study_name="shared", storage=storage, sampler=AnydimSampler(seed=0))
study.optimize(lambda t: t.suggest_float("a", -1, 1) ** 2 + t.suggest_float("b", -1, 1) ** 2, 10)
"""


class TestOptunasOwnCases(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return lambda: AnydimSampler(seed=0, n_startup_trials=0)


def conditional(trial):
    if trial.suggest_categorical("kind", ["tree", None]) == "tree":
        return -1 - trial.suggest_int("depth", 1, 9) / 9
    rate = trial.suggest_float("rate", 1e-4, 1, log=True)
    if rate > 0.5:
        raise optuna.TrialPruned
    return -(abs(rate / 0.01 - 1) ** 0.5)


def test_a_conditional_space_is_searched_and_a_seed_repeats():
    studies = [optuna.create_study(direction="maximize", sampler=AnydimSampler(1)) for _ in "ab"]
    for study, count in zip(studies, (30, 8), strict=True):
        study.optimize(conditional, count)
    assert studies[0].best_value > -0.4
    assert [t.params for t in studies[0].trials[:8]] == [t.params for t in studies[1].trials]


def test_running_trials_are_not_repeated():
    study = optuna.create_study(sampler=AnydimSampler(seed=0))
    study.optimize(lambda trial: min(trial.suggest_float("a", 0, 9), float("inf")), 6, n_jobs=2)
    values = sorted(study.ask().suggest_float("a", 0, 9) for _ in range(3))
    assert values[1] - values[0] > 0.01 < values[2] - values[1]


def test_a_point_that_another_worker_took_meanwhile_is_not_repeated(monkeypatch):
    study = optuna.create_study(sampler=AnydimSampler(seed=0))
    study.optimize(lambda trial: trial.suggest_float("a", 0, 9), 5)
    ask, taken = Optimizer.ask, []

    def overtaken(self, **options):
        points = ask(self, **options)
        if not taken:
            taken.append(points[0]["a"])
            study.enqueue_trial(points[0])
            study.ask().suggest_float("a", 0, 9)
            baseline = study.trials[-1]._trial_id
            study._storage.set_trial_system_attr(baseline, "anydim:plan", points[0])
        return points

    monkeypatch.setattr(Optimizer, "ask", overtaken)
    assert study.ask().suggest_float("a", 0, 9) != taken[0]


@pytest.mark.parametrize("name", ["sqlite:///{}/study.db", "{}/study.log"])
def test_workers_with_one_seed_share_a_storage(tmp_path, name):
    storage = address = name.format(tmp_path)
    if name.endswith(".log"):
        storage = optuna.storages.JournalStorage(
            optuna.storages.journal.JournalFileBackend(address)
        )
    study = optuna.create_study(study_name="shared", storage=storage)
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, address]) for _ in range(2)]
    assert [worker.wait(300) for worker in workers] == [0, 0]
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 20
    assert study.best_value < 0.02


def test_it_steers_away_from_trials_that_do_not_complete():
    def objective(trial):
        if (a := trial.suggest_float("a", 0, 1)) > 0.6:
            raise optuna.TrialPruned if trial.number % 2 else ArithmeticError
        return -a + 0.01 * trial.suggest_float("b", 0, 1)

    study = optuna.create_study(sampler=AnydimSampler(seed=0))
    study.optimize(objective, 18, catch=ArithmeticError)
    assert sum(trial.value is None for trial in study.trials[8:]) <= 5
    assert study.best_value < -0.5


@pytest.mark.parametrize("named", [False, True])
def test_it_seeks_the_best_point_that_keeps_the_constraints(named):
    if named and not hasattr(optuna.Trial, "set_constraint"):
        pytest.skip("named constraints came with Optuna 5")

    def objective(trial):
        a = trial.suggest_float("a", 0, 1)
        if named:
            trial.set_constraint("small", a - 0.3)
        return a

    excess = None if named else lambda trial: [trial.params["a"] - 0.3, -1]
    sampler = AnydimSampler(seed=0, constraints_func=excess)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.optimize(objective, 10)
    assert max(trial.params["a"] for trial in study.trials[5:]) < 0.5
    assert 0.27 < study.best_value <= 0.3


def test_pruned_trials_teach_it_and_no_point_recurs():
    def objective(trial):
        cost = (trial.suggest_float("x", 0, 1) - 0.3) ** 2 + (
            trial.suggest_float("y", 0, 1) - 0.6
        ) ** 2
        for step in range(4):
            trial.report(cost + 3 - step, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return cost

    study = optuna.create_study(sampler=AnydimSampler(0))
    study.optimize(objective, 25)
    assert any(trial.state == optuna.trial.TrialState.PRUNED for trial in study.trials)
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 25
    assert study.best_value < 1e-3

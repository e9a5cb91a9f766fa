import numpy as np
import pytest
from scipy import stats

import anydim
from anydim.core.random import seeded
from anydim.tasks import GP, fixed


def test_errors_are_those_of_the_paired_batch_means():
    tasks, models = fixed(GP(batch_size=2), 6), {s: anydim.build("cnp", seed=int(s)) for s in "01"}
    a, b = anydim.compare(models, tasks).models.values()
    each = np.array(
        [[anydim.score(m, [task])["target_ll"] for task in tasks] for m in models.values()]
    )
    assert a["target_ll"] == pytest.approx(each[0].mean())
    assert a.error("target_ll") == pytest.approx(stats.sem(each[0]))
    assert a.error("target_ll", b) == pytest.approx(stats.sem(each[0] - each[1]))


def test_the_oracle_reaches_the_known_ceiling_and_only_gp_tasks_have_one():
    models = {"cnp": anydim.build("cnp", width=8)}
    oracle = anydim.compare(models, "gp-rbf-1d", batches=150).oracles[0.1]
    assert oracle["target_ll"] == pytest.approx(0.997, abs=3 * oracle.error("target_ll"))
    assert oracle["context_ll"] == pytest.approx(1.38, abs=0.02)
    assert not anydim.compare(models, "sines", batches=3).oracles


@pytest.mark.parametrize(
    ("name", "task", "gap"),
    [
        ("danp-gp", "gp-rbf-1d", 0.12),
        ("danp-gp", "gp-matern-2d", 0.06),
        ("anp++-gp", "gp-rbf-1d", 0.25),
    ],
)
def test_shipped_models_come_near_the_oracle(name, task, gap):
    comparison = anydim.compare({name: anydim.load(name)}, task, batches=8, samples=8)
    assert 0 < comparison.oracles[0.1]["target_ll"] - comparison.models[name]["target_ll"] < gap


def test_weights_can_be_chosen_by_the_targets_alone():
    tasks, model = fixed(GP(batch_size=2), 3), anydim.build("cnp", width=8)
    reports = anydim.train(
        model, GP(), validation=tasks, judge="target_nll", steps=3, report_every=1, patience=3
    )
    best = min(report["validation"] for report in reports)
    assert best == pytest.approx(-anydim.score(model, tasks)["target_ll"], abs=1e-5)


def test_a_joint_model_can_be_scored_point_by_point():
    (task,), model = fixed(GP(batch_size=2), 1), anydim.build("tnp-nd", width=16, depth=1)
    own, marginal = (anydim.score(model, [task], likelihood=kind) for kind in ("paper", "marginal"))
    by_point = model.condition(task.xc, task.yc).predict(task.xt).log_prob(task.yt).mean()
    assert marginal["target_ll"] == pytest.approx(by_point.item(), abs=1e-5)
    assert own["target_ll"] != pytest.approx(marginal["target_ll"])
    assert (own.jointly, marginal.jointly) == (True, False)
    with pytest.raises(anydim.AnydimError, match="did you mean 'marginal'"):
        anydim.score(model, [task], likelihood="marginals")


@pytest.mark.parametrize("score_context", [True, False])
def test_queries_that_see_each_other_are_scored_as_they_were_trained(score_context):
    model = anydim.build("anp++", width=16, score_context=score_context).double()
    (task,) = fixed(GP(batch_size=2), 1)
    scores, asked = anydim.score(model, [task], samples=3), model.split(task)[1]
    posterior = model.condition(task.xc, task.yc, samples=3, generator=seeded(0, 0))
    by_point = posterior.predict(asked.x).point_log_prob(asked.y.double()).detach().numpy()
    assert scores["target_ll"] == pytest.approx(by_point[:, -task.xt.shape[1] :].mean(), abs=1e-9)
    if score_context:
        assert scores["context_ll"] == pytest.approx(by_point[:, : task.xc.shape[1]].mean())


@pytest.mark.parametrize("arch", ["anp", "anp++"])
def test_leaving_out_the_contexts_score_changes_no_other(arch):
    model, tasks = anydim.build(arch, width=16), fixed(GP(batch_size=2), 2)
    whole = anydim.score(model, tasks)
    del whole["context_ll"]
    assert anydim.score(model, tasks, context=False) == whole

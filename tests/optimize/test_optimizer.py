import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

import anydim
from anydim import AnydimError, Choice, Constraint, Integer, Notice, Optimizer, Real
from anydim.core.random import seeded
from anydim.models.config import SHIPPED
from anydim.optimize.search import best_in_region
from anydim.tasks import Tuning

SQUARE = {"a": Real(0, 1), "b": Real(0, 1)}
MIXED = {
    "rate": Real(1e-5, 1e-1, log=True),
    "depth": Integer(1, 8),
    "dose": Real(0.1, 0.95, step=0.2),
    "solvent": Choice(["water", "ethanol", None]),
}


def bowl(point):
    return (point["a"] - 0.3) ** 2 + (point["b"] - 0.6) ** 2


def search(optimizer, cost, rounds, count=1):
    for _ in range(rounds):
        points = optimizer.ask(count)
        optimizer.tell(points, [cost(point) for point in points])
    return optimizer


@pytest.mark.parametrize("acquisition", ["ei", "ucb"])
@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_it_finds_the_bottom_of_a_bowl(direction, sign, acquisition):
    optimizer = Optimizer(SQUARE, direction, acquisition=acquisition)
    point, value = search(optimizer, lambda point: sign * bowl(point), 16).best
    assert sign * value == bowl(point) < 1e-3


def test_a_mixed_space_gives_plain_valid_values_and_is_solved():
    def cost(p):
        return (
            (np.log10(p["rate"]) + 4) ** 2 + abs(p["depth"] - 6) / 3 + (p["solvent"] != "ethanol")
        )

    optimizer = search(Optimizer(MIXED), cost, 24)
    for point in json.loads(json.dumps(optimizer.points)):
        assert 1e-5 <= point["rate"] <= 1e-1
        assert point["depth"] in range(1, 9) and isinstance(point["depth"], int)
        assert point["dose"] in (0.1, 0.3, 0.5, 0.7, 0.9)
    assert optimizer.best[1] < 0.5


def test_a_seed_repeats_and_a_pickle_continues():
    first, second, other = (search(Optimizer(SQUARE, seed=s), bowl, 6) for s in (1, 1, 2))
    assert first.points == second.points != other.points
    assert pickle.loads(pickle.dumps(first)).ask() == second.ask()


def test_the_start_fills_the_space():
    points = pd.DataFrame(Optimizer(SQUARE).ask(16))
    assert pdist(points).min() > 0.1


@pytest.mark.parametrize("model", ["tables", "danp-gp", anydim.build("anp", x_dim=2)])
def test_batches_and_pending_points_keep_apart_under_noise(rng, model):
    optimizer = Optimizer(SQUARE, model=model)
    search(optimizer, lambda point: bowl(point) + 0.1 * rng.normal(), 1, 20)
    batch = optimizer.ask(3) + optimizer.ask(2)
    assert optimizer.pending == batch
    assert pdist(pd.DataFrame(batch)).min() > 0.02
    optimizer.tell(pd.DataFrame(batch[:2]).round(4), [1, 2])
    assert optimizer.pending == batch[2:]


def test_a_small_grid_is_used_up_before_anything_repeats():
    space = {"a": Integer(0, 2), "b": Choice([0, 1, 2])}
    points = search(Optimizer(space, initial=3), bowl, 10).points
    assert len({tuple(point.values()) for point in points[:9]}) == 9


@pytest.mark.parametrize(
    "share",
    [Real(0, 100), Real(0, 100, step=2.5), Integer(0, 100), Real(0.1, 100, log=True)],
    ids=str,
)
def test_constraints_hold_at_every_point(share):
    constraints = [
        Constraint(["a", "b", "c"], equals=100),
        Constraint({"a": 1, "b": -2}, at_most=0),
        Constraint({"c": 1, "t": 10}, at_least=20, at_most=70),
    ]
    space = dict.fromkeys("abc", share) | {"t": Real(0, 5)}
    optimizer = Optimizer(space, "maximize", constraints=constraints)
    rows = pd.DataFrame(search(optimizer, lambda point: point["a"], 6, 2).points)
    assert_allclose(rows.a + rows.b + rows.c, 100, atol=1e-6)
    assert (rows.a <= 2 * rows.b + 1e-6).all()
    assert (rows.c + 10 * rows.t).between(20 - 1e-6, 70 + 1e-6).all()
    assert rows.a.max() > 60  # of at most 66.7


def test_a_rare_whole_number_solution_is_found():
    space = {"a": Integer(0, 1000), "b": Integer(0, 1000)}
    optimizer = Optimizer(
        space, constraints=[Constraint({"a": 997, "b": 991}, equals=997 * 5 + 991 * 7)]
    )
    assert optimizer.ask() == [{"a": 5, "b": 7}]


def test_settings_are_fixed_or_shared_for_one_batch_only():
    optimizer = search(Optimizer(MIXED), lambda point: point["depth"], 1, 6)
    batch = pd.DataFrame(optimizer.ask(3, fixed={"solvent": "water", "rate": 0.5}, shared=["dose"]))
    assert (set(batch.solvent), set(batch.rate), batch.dose.nunique()) == ({"water"}, {0.5}, 1)
    assert batch.depth.nunique() == 3
    assert optimizer.ask()[0]["rate"] <= 0.1


def test_a_pool_gives_its_own_rows_once_each(rng):
    pool = pd.DataFrame(rng.random((200, 2)), columns=["a", "b"]).assign(kind="x")
    optimizer = search(Optimizer(candidates=pool), bowl, 14)
    assert len(pd.DataFrame(optimizer.points).drop_duplicates().merge(pool)) == 14
    assert optimizer.best[1] == bowl(pool).min()
    small = Optimizer(candidates=pool[:3])
    with pytest.warns(Notice, match="only 3"):
        assert len(small.ask(4)) == 3
    with pytest.raises(AnydimError, match="no candidate is left"):
        small.ask()


def test_several_objectives_spread_along_the_front():
    optimizer = Optimizer(SQUARE, ["minimize", "maximize"])
    search(optimizer, lambda p: [p["a"], p["a"] ** 0.5 - 2 * (p["b"] - 0.5) ** 2], 10, 2)
    front = pd.DataFrame([point for point, _ in optimizer.pareto])
    near = front[(front.b - 0.5).abs() < 0.1]
    assert len(near) >= 8 and np.ptp(near.a) > 0.7


@pytest.mark.parametrize("bad", [None, np.nan, np.inf, 1e12])
def test_failures_and_wild_results_are_left_behind(bad):
    optimizer = search(Optimizer(SQUARE), lambda p: bad if p["a"] > 0.7 else bowl(p), 22)
    assert optimizer.best[1] < 0.01
    assert sum(point["a"] > 0.7 for point in optimizer.points[10:]) <= 3


@pytest.mark.parametrize("values", [[None] * 6, [5.0] * 6, [1, 2, 3, 1, 2, 3]])
def test_uninformative_and_repeated_results_still_give_new_points(values):
    optimizer, point = Optimizer(SQUARE), {"a": 0.5, "b": 0.5}
    optimizer.tell([point] * 6, values)
    assert pdist(pd.DataFrame([point, *optimizer.ask(2)])).min() > 0.01


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Real(1, 0), "low first"),
        (lambda: Real(0, 1, log=True), "above 0"),
        (lambda: Integer(0, 1.5), "whole numbers"),
        (lambda: Choice("abc"), "list of options"),
        (lambda: Optimizer({}), "at least one parameter"),
        (lambda: Optimizer({"a": (0, 1)}), "must be a Real"),
        (lambda: Optimizer(SQUARE, "up"), "direction"),
        (
            lambda: Optimizer(SQUARE, constraints=[Constraint(["a", "b"], equals=3)]),
            "no point meets",
        ),
        (lambda: Optimizer(MIXED, constraints=[Constraint(["solvent"], equals=1)]), "is a choice"),
        (lambda: Optimizer(SQUARE).ask(fixed={"c": 1}), "no parameter named 'c'"),
        (lambda: Optimizer(MIXED).ask(fixed={"solvent": "oil"}), "cannot fix"),
        (lambda: Optimizer(SQUARE).tell([{"a": 1}], [1]), "with a 'b'"),
        (lambda: Optimizer(SQUARE).tell([{"a": 1, "b": 1}], [1, 2]), "for each of 1 points"),
        (lambda: Optimizer(SQUARE).best, "no result yet"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(AnydimError, match=message):
        attempt()


def test_a_model_trained_on_past_runs_goes_straight_to_their_optimum(rng, tmp_path):
    def runs(dim):
        x = rng.random((80, dim))
        y = rng.normal() - rng.uniform(1, 9) * np.abs(x[:, :1] - 0.8)
        return {"X": x.tolist(), "y": y.tolist()}

    spaces = {f"space {dim}": {str(n): runs(dim) for n in range(12)} for dim in (1, 2)}
    (tmp_path / "runs.json").write_text(json.dumps(spaces))
    source = Tuning(path=tmp_path, hold_out=2, context_points=(2, 8), targets=12, batch_size=8)
    assert {source(seeded(n)).xc.shape[-1] for n in range(9)} == {1, 2}
    assert [len(sets) for sets in source.runs] == [10, 10]
    model = anydim.build("danp", width=32, depth=1, latent=False, score_context=False)
    anydim.train(
        model, source, steps=300, validation_batches=0, muon_rate=0.01, learning_rate=0.005
    )
    optimizer = Optimizer(SQUARE, "maximize", model=model, initial=0)
    optimizer.tell([{"a": a, "b": 0.5} for a in (0.1, 0.25, 0.4)], [-7, -5.5, -4])
    assert optimizer.ask()[0]["a"] == pytest.approx(0.8, abs=0.12)


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
def test_the_callers_gradient_mode_changes_no_point(mode):
    def points(model):
        return search(Optimizer(SQUARE, model=model()), bowl, 2, 3).points

    for model in (lambda: SHIPPED / "tables", lambda: anydim.build("cnp", x_dim=2, width=16)):
        with mode():
            inside = points(model)
        assert inside == points(model)


def test_it_finds_the_best_point_whose_outcome_keeps_its_limits():
    optimizer = Optimizer(SQUARE, limits={"sum": (1.3, 1.5)})
    for _ in range(14):
        (point,) = optimizer.ask()
        optimizer.tell(point, bowl(point), {"sum": point["a"] + point["b"]})
    point, value = optimizer.best
    assert 1.3 <= point["a"] + point["b"] <= 1.5 and value < 0.1  # 0.08, at (0.5, 0.8)


def test_while_no_point_keeps_the_limits_it_looks_for_one():
    optimizer = Optimizer({"a": Real(0, 1)}, limits={"purity": (90, None)})
    tried = np.linspace(0, 0.6, 6)
    optimizer.tell([{"a": a} for a in tried], tried, [{"purity": 100 * a} for a in tried])
    optimizer.tell({"a": 0.05}, None)
    with pytest.raises(AnydimError, match="no result within the limits"):
        _ = optimizer.best
    assert optimizer.ask()[0]["a"] > 0.85


@pytest.mark.parametrize(
    ("ends", "outcomes", "message"),
    [
        ((2, 1), None, "must be .low, high."),
        (2, None, "must be .low, high."),
        ((None, 2), None, "needs outcomes"),
        ((None, 2), [], "outcomes for 0 of 1"),
        ((None, 2), [{"purty": 1}], "did you mean 'purity'"),
        ((None, 2), [{"purity": "high"}], "a number or None"),
    ],
)
def test_mistaken_limits_and_outcomes_are_refused(ends, outcomes, message):
    with pytest.raises(AnydimError, match=message):
        Optimizer(SQUARE, limits={"purity": ends}).tell([{"a": 0, "b": 0}], [1], outcomes)


def test_a_predicate_holds_at_every_point_and_the_edge_is_found():
    def in_a_disc(point):
        return point["a"] ** 2 + point["b"] ** 2 <= 0.5

    optimizer = Optimizer(SQUARE, "maximize", constraints=[in_a_disc])
    search(optimizer, lambda p: p["a"] + p["b"], 16, 1)
    assert all(map(in_a_disc, optimizer.points))
    assert optimizer.best[1] > 0.97
    with pytest.raises(AnydimError, match="meets in_a_disc within the ranges and fixed settings"):
        optimizer.ask(fixed={"a": 0.9})


@pytest.mark.parametrize("step", [None, 5])
def test_at_most_two_parts_make_up_a_blend(step):
    parts = dict.fromkeys("abcde", Real(0, 100, step=step))
    rules = [Constraint(list(parts), equals=100), anydim.AtMost(2, list(parts))]
    optimizer = Optimizer(parts, "maximize", constraints=rules)
    search(optimizer, lambda p: p["b"] + p["d"] + p["b"] * p["d"] / 100, 20, 1)
    tried = pd.DataFrame(optimizer.points)
    assert (tried != 0).sum(axis=1).max() == 2
    assert np.allclose(tried.sum(axis=1), 100)
    assert optimizer.best[1] > 120


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([anydim.AtMost(1, ["a", "b"]), Constraint(["a", "b"], at_least=1.5)], "at most 1 of a, b"),
        ([anydim.AtMost(1, ["a", "c"])], "'c' cannot be 0"),
        (["a < b"], "a constraint is a Constraint"),
    ],
)
def test_a_space_with_no_point_is_refused_by_name(rules, message):
    with pytest.raises(AnydimError, match=message):
        Optimizer(SQUARE | {"c": Real(1, 2)}, constraints=rules)


def test_the_best_point_lies_in_the_space():
    optimizer = Optimizer(SQUARE, constraints=[Constraint(["a", "b"], at_most=1)])
    optimizer.tell([{"a": 3, "b": -3}, {"a": 0.9, "b": 0.9}, {"a": 0.2, "b": 0.3}], [0, 1, 2])
    assert optimizer.best == ({"a": 0.2, "b": 0.3}, 2)


@pytest.mark.parametrize("acquisition", ["ei", "ucb"])
def test_a_value_is_matched(acquisition):
    optimizer = Optimizer(SQUARE, 350, acquisition=acquisition, noise=0)
    search(optimizer, lambda p: 100 * np.exp(2 * p["a"]) + 90 * p["b"], 10, 1)
    assert optimizer.best[1] == pytest.approx(350, abs=3)


def test_descriptors_judge_an_option_that_was_never_tried(rng):
    polarity = dict(zip("abcdefghijklmnop", rng.permutation(16), strict=True))
    choice = Choice(list(polarity), {name: {"polarity": p} for name, p in polarity.items()})
    optimizer = Optimizer({"solvent": choice})
    tried = [name for name, p in polarity.items() if p in (0, 3, 6, 8, 13, 15)]
    optimizer.tell([{"solvent": n} for n in tried], [(polarity[n] - 10.5) ** 2 for n in tried])
    assert polarity[optimizer.ask()[0]["solvent"]] in (10, 11)


def test_a_lone_hit_is_followed_up():
    distances = []
    for seed in range(10):
        rng, optimizer = np.random.default_rng(seed), Optimizer(SQUARE, "maximize", seed)
        points = pd.DataFrame(rng.random((21, 2)), columns=list(SQUARE))
        optimizer.tell(points, [80, *rng.normal(2, 0.3, 20)])
        distances.append(np.linalg.norm(pd.DataFrame(optimizer.ask()).iloc[0] - points.iloc[0]))
    assert np.median(distances) < 0.1  # a random point lies about 0.5 away


def test_a_stopped_run_is_never_the_best_and_its_region_is_left():
    optimizer = Optimizer({"a": Real(0, 1)})
    optimizer.tell([{"a": a} for a in (0, 0.1, 0.2, 0.3, 0.4)], [5, 4, 3, 2, 1])
    assert copy.deepcopy(optimizer).ask()[0]["a"] > 0.7
    optimizer.tell([{"a": 0.7}, {"a": 0.85}, {"a": 1}], [3, 3, 3], censored=True)
    assert optimizer.best[1] == 1
    assert 0.4 < optimizer.ask()[0]["a"] < 0.65


def test_the_best_point_may_lie_outside_a_pool_or_be_rounded_or_fixed_outside():
    pooled = Optimizer(direction="maximize", candidates=[{"t": 30}, {"t": 50}])
    pooled.tell([{"t": 20}, {"t": 35}], [99, 1])
    assert pooled.best[1] == 99
    optimizer = Optimizer({"t": Real(0, 2 / 3)}, "maximize")
    optimizer.tell([{"t": 0.6667}, {"t": 0.1}], [9, pd.NA])
    assert optimizer.best[1] == 9
    optimizer.tell(optimizer.ask(fixed={"t": 5}), [12])
    assert optimizer.best == ({"t": 5}, 12)


def test_a_predicate_judges_a_pools_own_rows():
    pool = [{"a": a, "stocked": a % 4 == 0} for a in range(13)]
    optimizer = Optimizer({"a": Real(0, 12)}, candidates=pool, constraints=[lambda p: p["stocked"]])
    assert {point["a"] for point in optimizer.ask(4)} == {0, 4, 8, 12}


def test_only_a_search_that_has_settled_turns_bold(monkeypatch):
    def searches(spread):
        x = np.append(np.linspace(0, 1, 12), 0.3 + spread * np.array([-1, 0, 1]))
        optimizer, seen = Optimizer({"x": Real(0, 1)}), []
        optimizer.tell(
            [{"x": value} for value in x], np.abs(x - 0.3) ** 2 + spread * np.sin(99 * x)
        )
        monkeypatch.setattr(
            "anydim.optimize.optimizer.best_in_region",
            lambda worth, *rest: (
                seen.append(worth.improvement.optimism) or best_in_region(worth, *rest)
            ),
        )
        optimizer.ask()
        return seen

    assert searches(1e-5) == [None, 4]
    assert searches(0.2) == [None]


def test_predicates_on_a_pool_bind_the_best_and_may_not_empty_it():
    def small(point):
        return point["x"] < 5

    pool = [{"x": x} for x in range(10)]
    optimizer = Optimizer(None, "maximize", candidates=pool, constraints=[small])
    optimizer.tell([{"x": 9}, {"x": 2}], [9, 2])
    assert optimizer.best == ({"x": 2}, 2)
    with pytest.raises(AnydimError, match="no candidate meets small"):
        Optimizer(candidates=pool[5:], constraints=[small])


def test_outcomes_and_noise_may_be_unknown_in_part():
    optimizer = Optimizer(SQUARE, ["minimize"] * 2, limits={"c": (0, 1)}, noise=[0.1, None])
    points = optimizer.ask(6)
    values = [None, *([point["a"], point["b"]] for point in points[1:])]
    optimizer.tell(points, values, [None, {"c": pd.NA}, *[{"c": 0.5}] * 4])
    assert optimizer.eligible.tolist() == [False] * 2 + [True] * 4
    assert 0 <= optimizer.ask()[0]["a"] <= 1

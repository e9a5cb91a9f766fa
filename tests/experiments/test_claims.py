import claims
import numpy as np
import pytest
from claims import Spreads, differences, interval, tally, weakest
from comparisons import _left_out, summary
from scipy import stats


def placed(cells):
    return [{"row": row, "column": "task"} | cell for row, cell in cells.items() if cell]


def recipe_of(cells, metric="target_ll", test="sines", **claim):
    claim = {"row": "a", "than": list(cells)[1:]} | claim
    return {"columns": {"task": {"test": test, "metric": metric}}, "claims": [claim]}


def compared(cells, metric="target_ll", longer=(), spreads=None, **claim):
    recipe = recipe_of(cells, metric, **claim)
    return differences(*recipe["claims"], recipe, placed(cells), placed(dict(longer)), spreads)


def verdict(*arguments, **options):
    return claims.verdict(*tally(one.outcome for one in compared(*arguments, **options)))


def cell(*seeds):
    """From each seed's scores on the test batches."""
    return summary(np.array([_left_out(scores) for scores in seeds]))


def test_the_interval_is_the_paired_t_tests(rng):
    a, b = rng.normal(size=(2, 20))
    value, reach, paired = interval(cell(a), cell(b))
    expected = stats.ttest_rel(a, b).confidence_interval()
    assert (value - reach, value + reach) == pytest.approx(expected, abs=1e-4)
    assert paired


def test_pairing_finds_a_gain_that_the_tasks_hide_unless_seeds_disagree(rng):
    tasks = rng.normal(size=100)
    a, b = tasks + 0.05, tasks + 0.01 * rng.normal(size=100)
    assert verdict({"a": cell(a), "b": cell(b)}) == "held"
    assert verdict({"a": cell(a), "b": cell(b)}, "crps") == "not held"
    assert verdict({"a": cell(a - 0.1, a, a + 0.1), "b": cell(b)}) == "tie"


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ((0, 0, 0), "not run"),
        ((2, 1, 0), "held"),
        ((1, 1, 0), "tie"),
        ((2, 0, 1), "mixed"),
        ((1, 3, 1), "not held"),
    ],
)
def test_a_verdict_follows_from_the_wins_ties_and_losses(rng, counts, expected):
    a, noise = rng.normal(size=(2, 20))
    rivals = np.repeat([a - 1, a + noise - noise.mean(), a + 1], counts, 0)
    cells = {"a": cell(a), "absent": None} | {str(n): cell(b) for n, b in enumerate(rivals)}
    assert tally(one.outcome for one in compared(cells)) == counts
    assert verdict(cells) == expected


def test_a_comparison_takes_the_longest_training_that_both_rows_have(rng):
    a = rng.normal(size=20)
    cells = {"a": cell(a), "b": cell(a + 1), "c": cell(a + 1), "Ignores x": cell(a + 1)}
    found = compared(cells, longer={"a": cell(a + 3), "b": cell(a + 2)})
    assert [(round(one.value), one.longer) for one in found] == [(1, True), (-1, False), (2, True)]


def test_one_seed_borrows_the_spread_of_the_same_tasks_before_that_of_others(rng):
    a = rng.normal(size=20)
    cells = {"a": cell(a + 0.05), "b": cell(a)}

    def measured(spread, **column):
        seeded = {row: cell(a - spread, a, a + spread) for row in "ab"}
        return recipe_of(seeded, **column), placed(seeded)

    def judged(*tables):
        [one] = compared(cells, spreads=Spreads(tables))
        return one.outcome, one.spread

    wide = measured(0.05, test="rbf-7d")
    assert judged(measured(0.05, metric="crps")) == ("win", "none")
    assert judged(wide) == ("tie", "other tasks")
    assert judged(wide, measured(0.001)) == ("win", "same tasks")
    assert judged((wide[0] | {"claims": []}, wide[1])) == ("win", "none")


def test_a_search_borrows_the_spread_of_its_own_problem_and_dimension_first():
    flat, cubic = ({"problem": "ackley", "train": tasks} for tasks in ("rbf-2d", "rbf-3d"))
    recipe = {"columns": {"task": flat}, "claims": [{}]}
    spreads = Spreads([(recipe, placed({"a": {"by_seed": [5, 6, 7]}}))])
    sources = [spreads.of({}, column).source for column in (flat, cubic, flat | {"problem": "gp"})]
    assert sources == ["same tasks", "other tasks", "none"]


def test_a_claim_can_add_a_pair_of_its_own(rng):
    cells = dict.fromkeys("abcd", cell(rng.normal(size=20)))
    found = compared(cells, than=["b"], also=[["c", "d"]])
    assert [(one.row, one.than) for one in found] == [("a", "b"), ("c", "d")]


@pytest.mark.parametrize(
    ("gain", "noise", "expected"),
    [(0.005, 0.001, "held"), (0.005, 0.1, "tie"), (0.03, 0.1, "tie"), (-0.03, 0.001, "not held")],
)
def test_alike_needs_a_narrow_interval_as_well_as_a_small_difference(gain, noise, expected):
    scores = gain + noise * (-1) ** np.arange(20)
    assert verdict({"a": cell(scores), "b": cell(np.zeros(20))}, alike=True) == expected


def test_the_least_alike_pair_is_the_one_furthest_past_the_tolerance():
    wobble = (-1) ** np.arange(20)
    scores = {"a": 0 * wobble, "barely": 0.03 + 0.005 * wobble, "far": 0.13 + 0.03 * wobble}
    cells = {row: cell(values) for row, values in scores.items()}
    assert weakest(compared(cells, alike=True)).than == "far"


@pytest.mark.parametrize(
    ("gain", "metric", "expected"),
    [(1.1, "target_ll", "held"), (1.1, "crps", "not held"), (0.9, "target_ll", "tie")],
)
def test_without_blocks_the_interval_comes_from_the_standard_errors(gain, metric, expected):
    cells = {"a": {"value": gain, "error": 0.3}, "b": {"value": 0, "error": 0.4}}
    assert verdict(cells, metric) == expected


def test_gaps_to_the_oracle_settle_what_the_scores_leave_open():
    cells = {
        row: {"value": -gap, "error": 1, "gap": {"value": gap, "error": 0.01}}
        for row, gap in (("a", 0.1), ("b", 0.2))
    }
    assert verdict(cells) == "held"

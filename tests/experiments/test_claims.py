import numpy as np
import pytest
from claims import difference, judge
from comparisons import _left_out, summary
from scipy import stats


def verdict(cells, metric="target_ll", **claim):
    recipe = {
        "columns": {"task": {"metric": metric}},
        "claims": [{"text": "", "row": "a", "than": list(cells)[1:]} | claim],
    }
    placed = [{"row": row, "column": "task"} | cell for row, cell in cells.items() if cell]
    return judge(recipe, placed)[0]["verdict"]


def cell(*seeds):
    """From each seed's scores on the test batches."""
    return summary(np.array([_left_out(scores) for scores in seeds]))


def test_the_interval_is_the_paired_t_tests(rng):
    a, b = rng.normal(size=(2, 20))
    value, reach, paired = difference(cell(a), cell(b))
    expected = stats.ttest_rel(a, b).confidence_interval()
    assert (value - reach, value + reach) == pytest.approx(expected, abs=1e-4)
    assert paired


def test_pairing_finds_a_gain_that_the_tasks_hide_unless_seeds_disagree(rng):
    tasks = rng.normal(size=100)
    a, b = tasks + 0.05, tasks + 0.01 * rng.normal(size=100)
    assert verdict({"a": cell(a), "b": cell(b)}) == "held"
    assert verdict({"a": cell(a), "b": cell(b)}, "crps") == "not held"
    assert verdict({"a": cell(a - 0.1, a, a + 0.1), "b": cell(b)}) == "tie"


def test_a_claim_is_as_good_as_its_weakest_comparison(rng):
    a, noise = rng.normal(size=(2, 20))
    cells = {"a": cell(a), "absent": None}
    assert verdict(cells) == "not run"
    rivals = {"held": a - 1, "tie": a + noise - noise.mean(), "not held": a + 1}
    for expected, scores in rivals.items():
        cells[expected] = cell(scores)
        assert verdict(cells) == expected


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
    cells = [{"row": row, "column": "task"} | cell(values) for row, values in scores.items()]
    claim = {"text": "", "row": "a", "than": ["barely", "far"], "alike": True}
    [judged] = judge({"columns": {"task": "sines"}, "claims": [claim]}, cells)
    assert judged["weakest"]["than"] == "far"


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

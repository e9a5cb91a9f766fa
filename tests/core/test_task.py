import pytest
import torch

import anydim


def test_ragged_problems_are_padded_and_masked():
    contexts, targets = [torch.ones(n, 1) for n in (1, 3, 0)], [torch.ones(n, 1) for n in (2, 1, 1)]
    task = anydim.Task.ragged(contexts, contexts, targets, targets)
    assert task.context.mask.sum(1).tolist() == [1, 3, 0]
    assert task.targets.labels.isnan().sum((1, 2)).tolist() == [0, 1, 1]


def test_a_point_without_any_output_is_padding():
    y = torch.tensor([[[1.0, torch.nan], [torch.nan, torch.nan]]])
    assert anydim.Task(y, y, y, y).context.mask.tolist() == [[True, False]]


def test_tensors_that_disagree_are_refused():
    x = torch.zeros(2, 3, 1)
    with pytest.raises((anydim.AnydimError, TypeError), match=r"yc"):
        anydim.Task(x, x[:, :2], x, x)

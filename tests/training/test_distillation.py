from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

import anydim
from anydim.core.errors import UnsupportedError
from anydim.core.random import normal, seeded
from anydim.tasks import GP, fixed
from anydim.training.distillation import distillation_loss


def test_the_loss_is_the_likelihood_s_mean_over_the_oracle_s_draws():
    model, task = anydim.build("cnp", width=16, score_context=False), GP(batch_size=2)(seeded(0))
    exact = task.oracle(task.xt)
    draws = exact.mean + exact.std * normal((4000, *task.yt.shape), seeded(1))
    with torch.no_grad():
        prediction = model.condition(task.xc, task.yc).predict(task.xt)
        sampled = -torch.distributions.Normal(prediction.mean, prediction.std).log_prob(draws)
        assert_close(distillation_loss(model, task, seeded(0)), sampled.mean(), rtol=0, atol=0.003)


@pytest.mark.parametrize(
    ("distil", "oracle", "labels_matter"),
    [(1, True, False), (0.5, True, True), (0, True, True), (1, False, True)],
)
def test_only_distilled_steps_do_without_the_targets_labels(distil, oracle, labels_matter):
    def trained(shift):
        tasks = [
            replace(task, yt=task.yt + shift, oracle=task.oracle if oracle else None)
            for task in fixed(GP(batch_size=2), 6)
        ]
        model = anydim.build("anp", width=16, seed=0)
        anydim.train(model, tasks, steps=6, distil=distil)
        return model.decoder.first.weight

    assert torch.equal(trained(0), trained(1)) != labels_matter


def test_a_model_that_predicts_by_sampling_cannot_be_distilled():
    model = anydim.build("ndp", width=8, depth=1, sampling_steps=2, rounds=1)
    with pytest.raises(UnsupportedError, match="distil needs a gradient"):
        anydim.train(model, GP(batch_size=2), steps=1, distil=1)

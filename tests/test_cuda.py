"""A GPU gives what the CPU gives."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch

import anydim
from anydim.models.registry import ARCHITECTURES
from anydim.tasks import GP, fixed, from_spec

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
SOURCE = GP(batch_size=4)


@pytest.mark.parametrize("arch", list(ARCHITECTURES))
def test_weights_trained_on_a_gpu_score_the_same_on_a_cpu(tmp_path, arch):
    model = anydim.build(arch, seed=0, **({"sampling_steps": 3} if arch == "ndp" else {}))
    short = {"steps": 6, "validation_batches": 1, "progress": False}
    reports = anydim.train(model, SOURCE, out=tmp_path, device="cuda", **short)
    assert reports[-1]["skipped"] == 0
    there, here = (
        anydim.score(m, SOURCE, batches=2, samples=4) for m in (model, anydim.load(tmp_path))
    )
    assert there["crps"] == pytest.approx(here["crps"], rel=2e-3)


def test_the_default_model_has_the_same_loss_on_every_kind_of_table():
    model = anydim.load("tables")
    there = copy.deepcopy(model).cuda()
    kinds = {"classes": 0.25, "known_noise": 0.15, "noise_free": 0.1}
    for task in fixed(from_spec({"kind": "tables", "batch_size": 3} | kinds), 16):
        loss = there.loss(task.to("cuda")).cpu()
        torch.testing.assert_close(loss, model.loss(task), rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("rows", [60, 1500])
def test_estimators_answer_the_same(rng, rows):
    x = pd.DataFrame(rng.normal(size=(rows + 20, 3)), columns=list("abc"))
    y = np.maximum(x.a * x.b + x.c + 0.3 * rng.normal(size=len(x)), 0)
    x = x.assign(a=x.a.mask(rng.random(len(x)) < 0.1), kind=rng.choice(list("pqr"), len(x)))

    def answers(device):
        amounts = anydim.Regressor(device=device).fit(x[:rows], y[:rows])
        classes = anydim.Classifier(device=device).fit(x[:rows], y[:rows] > 0.5)
        assert np.isfinite(amounts.sample_y(x[rows:], 3)).all()
        return np.c_[amounts.predict(x[rows:]), classes.predict_proba(x[rows:])]

    np.testing.assert_allclose(answers("cuda"), answers("cpu"), atol=0.02)


def test_a_search_finds_a_minimum():
    space = {"x": anydim.Real(-1, 1)}
    optimizer = anydim.Optimizer(space, seed=0, model=anydim.load("tables", "cuda"))
    for _ in range(12):
        (point,) = optimizer.ask()
        optimizer.tell(point, (point["x"] - 0.3) ** 2)
    assert min(optimizer.values) < 1e-3

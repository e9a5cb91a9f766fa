"""A GPU gives what the CPU gives. Without one, only what CUDA graphs ask of a model is checked."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch

import anydim
from anydim.core import process
from anydim.core.random import seeded
from anydim.models.registry import ARCHITECTURES
from anydim.tasks import GP, fixed, from_spec
from anydim.training.graphs import padded

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CAPTURABLE = [name for name, model in ARCHITECTURES.items() if model.capturable]
SOURCE = GP(batch_size=4)


@pytest.mark.parametrize("arch", CAPTURABLE)
def test_a_capturable_loss_ignores_padding_and_reads_no_value(arch, monkeypatch):
    model, task = anydim.build(arch, seed=0), SOURCE(seeded(0))
    longer = anydim.Task(*padded(task))
    assert longer.xt.shape[1] > task.xt.shape[1]
    torch.testing.assert_close(model.loss(longer, seeded(1)), model.loss(task, seeded(1)))

    monkeypatch.setattr(process, "_in_cuda_graph", lambda values: True)
    assert model.to("meta").loss(longer.to("meta"), seeded(1)).is_meta


@needs_gpu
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


@needs_gpu
@pytest.mark.parametrize("arch", ["tnp", "canp"])
def test_graphs_take_the_steps_that_plain_training_takes(arch):
    def losses(graphs):
        model = anydim.build(arch, seed=0)
        how = {"steps": 12, "report_every": 1, "validation_batches": 0, "bfloat16": False}
        reports = anydim.train(model, GP(dim=1), device="cuda", cuda_graphs=graphs, **how)
        return [report["loss"] for report in reports]

    assert losses(True) == pytest.approx(losses(False), abs=5e-3)


@needs_gpu
def test_the_default_model_has_the_same_loss_on_every_kind_of_table():
    model = anydim.load("tables")
    there = copy.deepcopy(model).cuda()
    kinds = {"classes": 0.25, "known_noise": 0.15, "noise_free": 0.1}
    for task in fixed(from_spec({"kind": "tables", "batch_size": 3} | kinds), 16):
        loss = there.loss(task.to("cuda")).cpu()
        torch.testing.assert_close(loss, model.loss(task), rtol=2e-3, atol=2e-3)


@needs_gpu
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


@needs_gpu
def test_a_search_finds_a_minimum():
    space = {"x": anydim.Real(-1, 1)}
    optimizer = anydim.Optimizer(space, seed=0, model=anydim.load("tables", "cuda"))
    for _ in range(12):
        (point,) = optimizer.ask()
        optimizer.tell(point, (point["x"] - 0.3) ** 2)
    assert min(optimizer.values) < 1e-3

"""The same answers in threads, under any back end, on any console and for any kind of integer."""

import io
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
import torch

import anydim
from anydim.cli.main import run
from anydim.core.notices import notify, silenced

FRAME = pd.DataFrame({"Δt": [1.0, 2, 3, 4, 5, 6], "y": [2.1, 3.9, 6.2, 8.1, 9.8, np.nan]})
X, Y = FRAME[["Δt"]], FRAME.y


def weights(model):
    return torch.cat([parameter.flatten() for parameter in model.parameters()]).tolist()


def test_one_threads_silence_leaves_the_others_their_notices():
    entered, finish = threading.Event(), threading.Event()

    def quietly():
        with silenced():
            notify("unheard")
            entered.set()
            finish.wait(10)

    with pytest.warns(anydim.Notice) as heard, ThreadPoolExecutor(1) as pool:
        pool.submit(quietly)
        entered.wait(10)
        notify("heard")
        finish.set()
    assert [str(notice.message) for notice in heard] == ["heard"]


def test_threads_build_the_weights_of_their_own_seed():
    def built(seed):
        return weights(anydim.build("tnp", seed=seed))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(built, [1, 2] * 4)) == [built(1), built(2)] * 4


def test_the_multiprocessing_back_end_gives_the_usual_answers():
    with joblib.parallel_config("multiprocessing"):
        shared = anydim.Regressor(n_jobs=2).fit(X, Y).predict(X)
    np.testing.assert_allclose(shared, anydim.Regressor().fit(X, Y).predict(X))


@pytest.mark.parametrize(
    "use",
    [
        lambda seed: weights(anydim.build("cnp", width=4, seed=seed)),
        lambda seed: anydim.Regressor().fit(X, Y).sample_y(X, random_state=seed).tolist(),
        lambda seed: anydim.Imputer(random_state=seed).fit(FRAME).sample(FRAME, 1)[0].y[5],
        lambda seed: anydim.Optimizer({"x": anydim.Real(0, 1)}, seed=seed).ask(),
    ],
)
def test_a_numpy_integer_seeds_as_a_plain_one_does(use):
    assert use(np.int64(3)) == use(np.uint8(3)) == use(3) != use(4)


def test_a_console_that_lacks_a_character_gets_its_code(tmp_path, monkeypatch):
    FRAME.to_csv(path := tmp_path / "a.csv", index=False)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(console := io.BytesIO(), "cp1252"))
    assert run(["explain", str(path), "--target", "y"]) == 0
    assert console.getvalue().count(rb"\u0394t") == 3  # in the summary, the table and a row

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1

from anydim import Classifier, Regressor
from anydim.explaining.attribution import BASELINE, interactions


def test_friedmans_function_is_taken_apart():
    X, y = make_friedman1(230, noise=1, random_state=0)
    fitted = Regressor().fit(X[:200], y[:200])
    values = fitted.explain(X[200:])
    assert_allclose(values.sum(axis=1), fitted.predict(X[200:]))
    effects = values.drop(columns=BASELINE).abs().mean()
    assert set(effects.nlargest(5).index) == set("01234")
    assert effects[5:].sum() < 0.05 * effects.sum()
    assert np.polyfit(X[200:, 3], values["3"], 1)[0] == pytest.approx(10, abs=1)
    pairs = interactions(fitted._model)
    assert pairs[pairs > 0.01].index.tolist() == [("0", "1")]


def test_classes_sum_to_their_probabilities_and_keep_the_index(rng):
    X = pd.DataFrame({"x": rng.random(60), "idle": rng.choice(list("uv"), 60)}, range(5, 65))
    fitted = Classifier().fit(X, np.where(X.x > 0.5, "yes", "no"))
    values = fitted.explain(X[:4])
    assert values.index.tolist() == [5, 6, 7, 8]
    assert_allclose(values["yes"].sum(axis=1), fitted.predict_proba(X[:4])[:, 1])
    assert (np.sign(values["yes", "x"]) == np.sign(X.x[:4] - 0.5)).all()


@pytest.mark.parametrize("separate", [False, True])
def test_groups_have_their_own_share_or_their_own_baseline(rng, separate):
    x, groups = rng.random((40, 1)), np.arange(40) % 2
    fitted = Regressor(separate=separate).fit(x, x[:, 0] + 10 * groups, groups)
    values = fitted.explain(x[:2], groups[:2])
    assert_allclose(values.sum(axis=1), fitted.predict(x[:2], groups=groups[:2]))
    assert values[BASELINE if separate else "(group)"].diff()[1] == pytest.approx(10, abs=0.5)

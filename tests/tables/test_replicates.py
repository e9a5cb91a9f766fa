import numpy as np
import pandas as pd
import pytest

import anydim
from anydim.tables.replicates import find_replicates

SPECIMEN, TURN = np.tile(np.arange(40), 3), np.repeat([1.0, 2, 3], 40)


def specimens(rng, columns=4):
    X = pd.DataFrame(rng.normal(size=(40, columns))[SPECIMEN]).add_prefix("x")
    return X, rng.normal(size=40)[SPECIMEN] + 0.05 * rng.normal(size=120)


@pytest.mark.parametrize(
    ("columns", "change"),
    [
        (4, lambda X, rng: X.assign(rep=TURN)),
        (4, lambda X, rng: X.assign(plate=TURN, order=np.arange(120.0), room=rng.random(120))),
        (4, lambda X, rng: X.assign(operator=rng.integers(4, size=120), day=TURN)),
        (4, lambda X, rng: X + 0.005 * rng.normal(size=X.shape)),
        (1, lambda X, rng: X.assign(take=TURN)),
        (1, lambda X, rng: pd.DataFrame({"a": SPECIMEN // 8, "b": SPECIMEN % 8, "n": range(120)})),
    ],
)
def test_replicates_are_found_whatever_tells_them_apart(rng, columns, change):
    X, y = specimens(rng, columns)
    units = find_replicates(change(X, rng), y[:, None]).units
    assert np.array_equal(pd.factorize(units)[0], SPECIMEN)


def test_factors_and_chance_ties_make_no_replicates(rng):
    X, y = specimens(rng)
    assert not find_replicates(X.assign(dose=TURN), (y + 2 * TURN)[:, None]).differing
    grid = pd.DataFrame(np.indices((5, 5, 5)).reshape(3, -1).T, columns=list("abc"))
    y = grid @ [1, 1, 0.2] + 0.1 * rng.normal(size=125)
    assert not find_replicates(grid, y.to_numpy()[:, None]).differing
    town = rng.normal(size=(60, 2))[rng.integers(60, size=120)]
    cars = pd.DataFrame(town, columns=["lat", "lon"]).assign(km=rng.random(120))
    assert not find_replicates(cars, (cars.km + 0.2 * cars.lat).to_numpy()[:, None]).differing
    people = pd.DataFrame(rng.integers(3, size=(150, 3)), columns=list("abc"))
    people["age"] = rng.random(150)
    assert not find_replicates(people, people[["a"]].to_numpy()).differing


@pytest.mark.parametrize(("slope", "least", "most"), [(0, -1, 0.2), (2, 0.4, 0.92)])
def test_a_column_that_counts_replicates_leaks_nothing(rng, slope, least, most):
    X, y = specimens(rng)
    with pytest.warns(anydim.Notice, match="differ only in 'rep'"):
        found = anydim.evaluate(X.assign(rep=TURN), (y + slope * X.x0).rename("y"))
    assert least < found.scores("y").r2["anydim"] < most
    assert found.predictable("y") == bool(slope)

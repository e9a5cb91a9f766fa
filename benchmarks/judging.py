"""How often `evaluate` and `explain` are fooled by noise, and how often they find what was planted.

`noise` has 80 rows of eight inputs, and `replicates` 40 specimens of four inputs, measured three
times with a column that counts them. A planted effect or pair explains a fifth of the variance of
300 rows. `shapley` compares contributions with the exact values over every labelled row.
"""

import argparse
import json
import tempfile
import warnings
from math import comb
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from harness import draw_rows, table_paths
from peers import one_core

import anydim
from anydim.evaluation.baselines import BASELINES
from anydim.evaluation.classes import CLASS_BASELINES
from anydim.explaining.explanations import explain
from anydim.files.problem import Roles, read_problem
from anydim.files.table import Reading, read_table
from anydim.tables.model import TableModel, TableOptions
from anydim.tables.significance import INPUT_LEVEL


def inputs(rng, rows, columns):
    """The last two are categories."""
    X = pd.DataFrame(rng.normal(size=(rows, columns)).round(3)).add_prefix("x")
    return X.assign(**{name: rng.choice(list("ABC"), rows) for name in X.columns[-2:]})


def noise(rng, seed):
    """Normal, skewed and heavy-tailed noise, and a class of one row in five, take turns."""
    kinds = rng.normal(size=80), rng.lognormal(size=80), rng.standard_t(2, 80)
    y = (*kinds, np.where(rng.random(80) < 0.2, "bad", "good"))[seed % 4]
    return inputs(rng, 80, 8).assign(y=y)


def replicates(rng, seed):
    """Every other table's counter has a name that gives nothing away."""
    frame = inputs(rng, 40, 4).assign(y=rng.normal(size=40))
    frame = pd.concat(frame.assign(**{("rep", "plate")[seed % 2]: k}) for k in (1, 2, 3))
    return frame.assign(y=frame.y + rng.normal(0, 0.05, 120)).reset_index(drop=True)


def planted(rng, X, signal):
    return X.assign(y=(signal - signal.mean()) / signal.std() + 2 * rng.normal(size=len(X)))


def effect(rng, seed):
    X = inputs(rng, 300, 8)
    shapes = X.x0, X.x0.abs(), np.sin(3 * X.x0), 1.0 * (X.x7 == "A")
    return planted(rng, X, shapes[seed % 4]), "x7" if seed % 4 == 3 else "x0"


def pair(rng, seed):
    X = inputs(rng, 300, 8)
    signal, names = [
        (X.x0 * X.x1, ("x0", "x1")),
        (np.sign(X.x0 * X.x1), ("x0", "x1")),
        (X.x0 * X.x7.map({"A": -1, "B": 0, "C": 1}), ("x0", "x7")),
        (1.0 * (X.x6 == X.x7), ("x6", "x7")),
    ][seed % 4]
    return planted(rng, X, signal), names


def as_a_file(frame):
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "table.csv", index=False)
        return read_problem(read_table(path, Reading(), ["y"]), Roles(["y"], classes=True))


def predictable(frame):
    """Only the plain baselines bear on this verdict, so the others are not run."""
    with (
        patch.dict(BASELINES, {"mean": BASELINES["mean"]}, clear=True),
        patch.dict(CLASS_BASELINES, {"frequencies": CLASS_BASELINES["frequencies"]}, clear=True),
    ):
        return anydim.evaluate(frame.drop(columns="y"), frame.y).predictable("y")


def tests(frame):
    return TableModel.of(as_a_file(frame), TableOptions()).significance[0]


def reported(frame):
    """The inputs that stand out. Shapley values are slow, and matter only if some test passes."""
    found = tests(frame)
    if found.p.min() * len(found.p) >= INPUT_LEVEL:
        return []
    return list(explain(as_a_file(frame), None, "y", TableOptions()).clear.index)


def has_effect(frame, name):
    return name in explain(as_a_file(frame), None, "y", TableOptions()).clear.index


def has_pair(frame, names):
    return any(tuple(frame.columns[list(pair.inputs)]) == names for pair in tests(frame).pairs)


COUNTS = {
    "evaluate-noise": lambda *args: predictable(noise(*args)),
    "evaluate-replicates": lambda *args: predictable(replicates(*args)),
    "explain-noise": lambda *args: bool(reported(noise(*args))),
    "explain-replicates": lambda *args: bool(reported(replicates(*args))),
    "explain-effect": lambda *args: has_effect(*effect(*args)),
    "explain-pair": lambda *args: has_pair(*pair(*args)),
}


def exact_shapley(fitted, row, X):
    count = len(row)
    subsets = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    rows = np.where(subsets[:, None], row, X).reshape(-1, count)
    worth, values = fitted.predict(rows).reshape(len(subsets), -1).mean(1), np.zeros(count)
    for s, j in np.argwhere(~subsets):
        values[j] += (worth[s | 1 << j] - worth[s]) / (count * comb(count - 1, subsets[s].sum()))
    return values


def shapley(data, rows=100, queries=4):
    found = {}
    for path in table_paths(data / "tables"):
        table = pd.read_csv(path).select_dtypes("number").dropna()
        if 3 <= table.shape[1] - 1 <= 8 and len(table) >= rows + queries:
            seen, asked = (
                table.to_numpy(float)[part]
                for part in draw_rows(path.stem, len(table), rows, 0, queries)
            )
            fitted = anydim.Regressor().fit(seen[:, :-1], seen[:, -1])
            exact = [exact_shapley(fitted, row, seen[:, :-1]) for row in asked[:, :-1]]
            ours = fitted.explain(asked[:, :-1]).to_numpy()[:, :-1]
            found[path.stem] = round(np.corrcoef(ours.ravel(), np.ravel(exact))[0, 1], 4)
    print(f"correlation with exact Shapley values, on {len(found)} tables: {json.dumps(found)}")
    print(f"least {min(found.values())}, median {np.median(list(found.values())):.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=[*COUNTS, "shapley"])
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--data", type=Path, help="the folder that holds tables/, for shapley")
    args = parser.parse_args()
    if "shapley" in args.parts and not args.data:
        parser.error("shapley needs --data")
    one_core()
    warnings.simplefilter("ignore")
    for part in args.parts:
        if part == "shapley":
            shapley(args.data)
        else:
            found = [COUNTS[part](np.random.default_rng(s), s) for s in range(args.seeds)]
            rarer = np.flatnonzero(np.array(found) != (np.mean(found) > 0.5))
            print(f"{part}: {sum(found)} of {args.seeds}; the rarer outcome at {rarer}", flush=True)


if __name__ == "__main__":
    main()

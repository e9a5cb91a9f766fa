"""The default model on a random column of each of 86 large tables, to count blunders.

The last 1,000 rows are the queries. The error is the RMSE, or the root of the Brier score, plus 3%
of a constant's. The ratio is anydim's error over the best of a constant, a linear model and
histogram gradient boosting. A blunder is a refusal, a ratio above 1.10, or an error above 1.03
times anydim's own from the first 300 rows.
"""

import time

import numpy as np
import pandas as pd
from harness import PeerRuns, parser_for, write_json
from large_tables import constant, geometric_mean, root_error, sweep_tables
from peers import CHEAP_PEERS, one_core
from rich.progress import track

QUERIES, FEW_ROWS = 1000, 300
#: A target is continuous if no value is in this share of its rows, so none is a point mass.
COMMON = 0.04


def from_few_rows(table, model, X, y, Xq):
    prediction = table.predict(model, X[:FEW_ROWS], y[:FEW_ROWS], Xq)
    if not table.classes:
        return prediction.mean
    return prediction @ np.eye(y.max() + 1)[np.unique(y[:FEW_ROWS])]


def run_table(table, model, runs):
    X, y, Xq, yq = table.split(slice(-QUERIES), slice(-QUERIES, None))
    cell = {"table": table.name, "kind": "classes" if table.classes else "numbers"}
    plain = root_error(constant(y, table.classes, len(yq)), yq)
    peers = (root_error(runs(peer, X, y, Xq)[0], yq) for peer in CHEAP_PEERS[table.classes])
    try:
        start = time.process_time()
        prediction = table.predict(model, X, y, Xq)
        mean = prediction if table.classes else prediction.mean
        cell["seconds"] = time.process_time() - start
        few = from_few_rows(table, model, X, y, Xq)
    except Exception as error:
        return cell | {"blunder": True, "message": repr(error)}
    ours, slack = root_error(mean, yq), 0.03 * plain
    cell["ratio"] = (ours + slack) / (min(plain, *peers) + slack)
    cell["over few rows"] = (ours + slack) / (root_error(few, yq) + slack)
    if not table.classes and np.unique(y, return_counts=True)[1].max() < COMMON * len(y):
        lower, upper = prediction.interval(0.9)
        cell["coverage"] = np.mean((lower <= yq) & (yq <= upper))
    return cell | {"blunder": not (cell["ratio"] <= 1.10 and cell["over few rows"] <= 1.03)}


def main():
    args = parser_for(__doc__, "sweep_large").parse_args()
    one_core()

    runs, tables = PeerRuns(args.cache, args.fresh), list(sweep_tables(args.data))
    chosen = track(tables[:: 4 if args.quick else 1], "sweep", transient=True)
    rows = [run_table(table, args.model, runs) for table in chosen]
    write_json(args.json, rows)
    cells = pd.DataFrame(rows)
    summary = {
        name: {
            "targets": len(part),
            "blunders %": 100 * part["blunder"].mean(),
            "ratio": geometric_mean(part["ratio"]),
            "continuous": part["coverage"].count(),
            "their coverage": part["coverage"].mean(),
            "median seconds": part["seconds"].median(),
        }
        for name, part in [("all", cells), *cells.groupby("kind")]
    }
    print(cells[cells["blunder"]].round(3).to_string(), end="\n\n")
    print(pd.DataFrame(summary).T.round(3).to_string())


if __name__ == "__main__":
    main()

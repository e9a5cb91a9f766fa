"""The default model on TabArena's tables (Erickson and others, 2025), beside its published errors.

The split is the first fold's. The error is the RMSE, 1 − AUC for two classes, or the log loss. A
ratio is to the published default CatBoost, which is a bag of eight fits.
"""

import time

import numpy as np
import pandas as pd
from harness import parser_for, write_json
from large_tables import arena_tables, geometric_mean, root_error
from peers import one_core
from sklearn.metrics import log_loss, roc_auc_score

REFERENCE = "CatBoost (default)"
PEERS = ["CatBoost (tuned + ensemble)", "RealMLP (tuned + ensemble)", "TabICLv2 (default)"]


def score(table, model, test):
    *data, truth = table.split(~test, test)
    start = time.process_time()
    prediction = table.predict(model, *data)
    prediction = prediction if table.classes else prediction.mean
    seconds = time.process_time() - start
    if not table.classes:
        error = root_error(prediction, truth)
    elif prediction.shape[1] == 2:
        error = 1 - roc_auc_score(truth, prediction[:, 1])
    else:
        error = log_loss(truth, prediction, labels=range(prediction.shape[1]))
    kind = "classes" if table.classes else "numbers"
    return {"table": table.name, "kind": kind, "error": error, "seconds": seconds}


def main():
    parser = parser_for(__doc__, "arena")
    parser.add_argument(
        "--declared", action="store_true", help="mark the numbers that TabArena calls categories"
    )
    args = parser.parse_args()
    one_core()

    folder, tables = args.data / "arena", list(arena_tables(args.data, args.declared))
    rows = [
        score(table, args.model, np.load(folder / "splits" / f"{table.name}.npy"))
        for table in tables[:: 4 if args.quick else 1]
    ]
    write_json(args.json, rows)
    scores = pd.DataFrame(rows).set_index("table")
    published = pd.read_csv(folder / "published.csv").set_index(["dataset", "method"])["error"]
    errors = published.unstack().loc[scores.index].assign(anydim=scores["error"])
    ratios = errors[["anydim", *PEERS]].div(errors[REFERENCE], axis=0)
    summary = ratios.groupby(scores["kind"]).agg(geometric_mean).T
    summary = summary.assign(all=ratios.agg(geometric_mean), median=ratios.median())
    print(scores.assign(ratio=ratios["anydim"]).round(4).to_string(), end="\n\n")
    print(summary.assign(least=ratios.min(), worst=ratios.max()).round(3).to_string())


if __name__ == "__main__":
    main()

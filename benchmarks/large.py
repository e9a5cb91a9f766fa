"""The default model beside CatBoost on hundreds to thousands of real rows, for error and time.

A permutation gives each context, and up to 1,000 queries. The error is the RMSE or the Brier score.
Ratios are geometric means over tables. A table whose target is a formula of its inputs would rule
them, so one is left out where either method's RMSE or root Brier score is under 5% of a constant's.
"""

import time

import numpy as np
import pandas as pd
from classes import class_scores
from harness import PeerRuns, draw_rows, parser_for, write_json
from large_tables import (
    arena_tables,
    constant,
    curated_tables,
    geometric_mean,
    root_error,
    sweep_tables,
)
from peers import catboost_classes, catboost_numbers, one_core
from rich.progress import track

import anydim

SIZES, QUERIES, FEWEST_QUERIES, SOLVED = (500, 2000, 5000), 1000, 100, 0.05
SOURCES = {"curated": curated_tables, "sweep": sweep_tables, "arena": arena_tables}


def compare(table, size, model, runs):
    X, y, Xq, yq = table.split(*draw_rows(table.name, len(table.y), size, 0, QUERIES))
    theirs, their_seconds = runs(catboost_classes if table.classes else catboost_numbers, X, y, Xq)
    start = time.process_time()
    prediction = table.predict(model, X, y, Xq)
    ours = prediction if table.classes else prediction.mean
    seconds = time.process_time() - start
    errors = [root_error(p, yq) for p in (ours, theirs, constant(y, table.classes, len(yq)))]
    cell = {
        "size": size,
        "kind": "classes" if table.classes else "numbers",
        "table": table.name,
        "solved": min(errors[:2]) <= SOLVED * errors[2],
        "error ratio": (errors[0] / errors[1]) ** (2 if table.classes else 1),
        "time ratio": seconds / their_seconds,
    }
    if table.classes:
        ours, theirs = (class_scores(p, yq)["calibration error"] for p in (ours, theirs))
        return cell | {"calibration error": ours, "CatBoost's": theirs}
    lower, upper = prediction.interval(0.9)
    return cell | {"coverage": np.mean((lower <= yq) & (yq <= upper))}


def summarise(cells):
    means = cells[["coverage", "calibration error", "CatBoost's"]].mean()
    errors, times = cells["error ratio"], cells["time ratio"]
    return pd.Series(
        {"tables": len(cells), "error ratio": geometric_mean(errors), "median": errors.median()}
        | {"worst": errors.max(), "time ratio": geometric_mean(times), "slowest": times.max()}
        | means.to_dict()
    )


def main():
    parser = parser_for(__doc__, "tables_large")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--sources", nargs="+", default=["curated", "sweep"], choices=SOURCES)
    parser.add_argument("--skip", nargs="+", default=["splice"], help="CatBoost is slow on splice")
    args = parser.parse_args()
    one_core()
    anydim.Regressor(args.model).fit(np.arange(600)[:, None], np.arange(600))  # loads all it needs

    runs = PeerRuns(args.cache, args.fresh)
    tables = [
        t for name in args.sources for t in SOURCES[name](args.data) if t.name not in args.skip
    ]
    cells = [(t, size) for size in args.sizes for t in tables if len(t.y) >= size + FEWEST_QUERIES]
    chosen = track(cells[:: 4 if args.quick else 1], "large", transient=True)
    rows = [compare(table, size, args.model, runs) for table, size in chosen]
    write_json(args.json, rows)
    scores = pd.DataFrame(rows).reindex(
        columns=list(dict.fromkeys([*rows[0], "coverage", "calibration error", "CatBoost's"]))
    )
    summary = scores[~scores["solved"]].groupby(["size", "kind"]).apply(summarise)
    print(scores.round(3).to_string(), summary.round(3).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()

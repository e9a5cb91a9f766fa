"""Tables that nobody chose, saved as CSV and as workbooks, against their own data frames.

A file agrees if it is not refused, and gives the model the frame's rows, kinds and values.
"""

import argparse
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from harness import table_paths
from rich.progress import track

from anydim import AnydimError
from anydim.files.problem import Roles, read_problem
from anydim.files.table import Reading, read_table
from anydim.tables.encoding.columns import describe, encode

WRITERS = {".csv": pd.DataFrame.to_csv, ".xlsx": pd.DataFrame.to_excel}


def differences(path, frame, target):
    inputs = frame.drop(columns=target)
    try:
        table = read_table(path, Reading(), [target])
        problem = read_problem(table, Roles([target], features=list(inputs)))
    except AnydimError as error:
        return [f"refused: {error}"]
    if len(problem.y) != len(frame):
        return [f"{len(problem.y)} rows of {len(frame)}"]
    read = problem.frame.set_axis([*inputs, target], axis=1)
    found = []
    for ours, theirs in zip(
        describe(read, problem.categorical), describe(frame[list(read)]), strict=True
    ):
        if ours.kind != theirs.kind:
            found.append(f"{ours.name}: {ours.kind}, and {theirs.kind} in the frame")
        elif not np.allclose(encode(read, [ours])[0], encode(frame, [theirs])[0], 1e-12, 0, True):
            found.append(f"{ours.name}: other values")
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds sweep/")
    parser.add_argument("--notices", action="store_true", help="print what a user would be told")
    args = parser.parse_args()
    paths = table_paths(args.data / "sweep")
    if not paths:
        parser.error(f"no table in {args.data / 'sweep'}")
    targets = pd.read_csv(args.data / "sweep/targets.csv", keep_default_na=False)
    targets = dict(zip(targets["table"], targets["target"], strict=True))

    agreed, columns = Counter(), 0
    with tempfile.TemporaryDirectory() as folder:
        for source in track(paths, "tables", transient=True):
            frame = pd.read_csv(source).dropna(how="all")
            columns += frame.shape[1]
            for suffix, write in WRITERS.items():
                write(frame, path := Path(folder, source.stem + suffix), index=False)
                with warnings.catch_warnings(record=True, action="always") as notices:
                    found = differences(path, frame, targets[source.stem])
                agreed[suffix] += not found
                said = dict.fromkeys(f"note: {notice.message}" for notice in notices)
                for line in [*found, *(said if args.notices else ())]:
                    print(f"{path.name}: {line}")
    for suffix, count in agreed.items():
        print(f"{suffix}: {count} of {len(paths)} tables agree ({columns:,} columns in all)")


if __name__ == "__main__":
    main()

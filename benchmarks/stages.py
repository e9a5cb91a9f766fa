"""Is more training worth it? The default model's held-out loss and three scores, stage by stage."""

import argparse
import json
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import classes
import pandas as pd
import sweep
import tables
import torch
from harness import CACHE
from peers import one_core

import anydim
from anydim.report.figures import panels, save_figure
from anydim.tasks import fixed, from_spec

HERE, BATCHES = Path(__file__).parent, 100


@torch.no_grad()
def held_out_loss(folder):
    prior = tomllib.loads((HERE.parent / "recipes" / "tables.toml").read_text())["tasks"]
    model = anydim.load(folder)
    return (
        torch.stack([model.loss(task) for task in fixed(from_spec(prior), BATCHES)]).mean().item()
    )


def scores(folder, args):
    def runs(script, *flags):
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch) / "runs.json"
            shared = "--data", args.data, "--cache", args.cache, "--model", folder, "--json", out
            subprocess.run([sys.executable, HERE / script, *shared, *flags], check=True)
            return pd.DataFrame(json.loads(out.read_text()))

    columns = sweep.summarise(runs("sweep.py"))
    numbers = tables.summarise(runs("tables.py", "--peers", "botorch"), "botorch")
    labels = runs("classes.py", "--skip", "splice", "--peers", "catboost")
    return {
        "Held-out loss": held_out_loss(folder),
        "Any column: CRPS ratio": columns.loc["all", "ratio"],
        "Tables: CRPS ratio": numbers.loc["anydim", "CRPS ratio"],
        "Classes: Brier ratio": classes.summarise(labels, "catboost").loc["anydim", "Brier ratio"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="+", metavar="STEPS=MODEL")
    parser.add_argument("--data", required=True, help="holds sweep/, tables/ and classes/")
    parser.add_argument("--cache", default=CACHE, help="where peers' runs are kept")
    parser.add_argument("--plot", type=Path, required=True)
    args = parser.parse_args()
    one_core()
    stages = (stage.split("=", 1) for stage in args.stages)
    found = pd.DataFrame({int(steps): scores(folder, args) for steps, folder in stages}).T
    print(found.round(3).to_string())
    figure, axes = panels(4, 4, (2.6, 2.2))
    for panel, (title, values) in zip(axes, found.items(), strict=True):
        panel.plot(values.index / 1000, values, "o-")
        panel.set_title(title, fontsize=10)
        panel.margins(x=0.1)
        panel.set_ylim(values.min() - 0.02, values.max() + 0.02)
    figure.supxlabel("thousands of training steps", fontsize=10)
    save_figure(figure, args.plot)


if __name__ == "__main__":
    main()

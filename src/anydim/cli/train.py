"""anydim train"""

import logging
import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from anydim.cli import options
from anydim.cli.console import say


def train(
    file: Annotated[
        Path, Argument(metavar="RECIPE.toml", help="A model, its tasks and its training.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for checkpoints and the model.")],
    steps: Annotated[
        int | None, Option(min=1, metavar="N", help="Train for this many steps.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out.")] = False,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="Seeds all random draws.")] = None,
    device: options.Device = "cpu",
    force: options.Force = False,
) -> None:
    """Train a model from a recipe. Under torchrun, every process draws its own tasks."""
    from anydim.training.recipes import Recipe

    if not sys.stderr.isatty():  # a log file gets a line for each report in place of the bar
        logging.basicConfig(format="%(message)s")
        logging.getLogger("anydim").setLevel(logging.INFO)
    given = {
        name: value for name, value in {"steps": steps, "seed": seed}.items() if value is not None
    }
    _, reports = Recipe.read(file, training=given).run(
        out, resume=resume, overwrite=force, device=device
    )
    if os.environ.get("RANK", "0") == "0":
        last = reports[-1]
        say(f"trained {last['step']} steps in {last['seconds']:.0f} s; the model is in {out}")

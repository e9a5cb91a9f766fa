"""anydim train"""

import logging
import os
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from anydim.cli import options
from anydim.cli.console import say
from anydim.core.errors import AnydimError


def train(
    file: Annotated[Path, Argument(metavar="FILE", help="A table of groups, or a recipe (.toml).")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for checkpoints and the model.")],
    group: options.Group = None,
    target: options.Targets = None,
    features: options.Features = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    forecast: options.Forecast = None,
    known: options.Known = None,
    split_by: options.SplitBy = None,
    arch: Annotated[str | None, Option(metavar="NAME", help="Train this from scratch.")] = None,
    start: Annotated[
        str | None, Option("--from", metavar="NAME|DIR", help="Weights to start from [danp-gp].")
    ] = None,
    freeze: Annotated[bool, Option("--freeze", help="Train only the decoder.")] = False,
    steps: Annotated[int | None, Option(min=1, metavar="N", help="Train this many steps.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out.")] = False,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="Seeds all random draws.")] = None,
    device: options.Device = "cpu",
    force: options.Force = False,
) -> None:
    """Train a model on a table's groups, or from a recipe.

    With a table, each --group is one member of a family: a child's growth, a patient's stay. The
    model learns to predict a new member from a few of its rows.
    """
    if not sys.stderr.isatty():  # a log file gets a line for each report in place of the bar
        logging.basicConfig(format="%(message)s")
        logging.getLogger("anydim").setLevel(logging.INFO)
    given: dict[str, Any] = {
        name: value for name, value in [("steps", steps), ("seed", seed)] if value is not None
    }
    how: dict[str, Any] = {"resume": resume, "overwrite": force, "device": device}

    if file.suffix.lower() == ".toml":
        columns = group, target, features, ignore, categorical, forecast, known, split_by
        if any(columns) or arch or start or freeze:
            raise AnydimError("a recipe names its own model and tasks; those flags are for a table")
        _train_recipe(file, out, given, how)
        return

    from anydim.files.problem import Roles, read_problem
    from anydim.files.table import Reading, read_table
    from anydim.files.values import units_of

    if not group:
        raise AnydimError("name the column that groups the rows with --group COL, or give a .toml")
    roles = Roles(target, group, features, ignore, categorical, forecast, split_by)
    table = read_table(file, Reading(sheet, encoding, decimal, dates), roles.expected())
    problem = read_problem(table, roles)
    say(problem.summary())

    from anydim.families.training import train_family

    result = train_family(
        problem.frame,
        group=table.column(group),
        target=list(problem.y),
        out=out,
        categorical=problem.categorical,
        forecast=forecast and table.column(forecast),
        known=table.columns(known),
        split_by=split_by and table.column(split_by),
        arch=arch,
        start=start,
        freeze=freeze,
        units=units_of(table, [*problem.X.columns.difference(problem.categorical), *problem.y]),
        **how | given,
    )
    echo(result.verdict)
    say(f"the model, trained on every group, is in {out}")


def _train_recipe(file: Path, out: Path, training: dict[str, int], how: dict[str, Any]) -> None:
    from anydim.training.recipes import Recipe

    _, reports = Recipe.read(file, training=training).run(out, **how)
    if os.environ.get("RANK", "0") == "0":
        last = reports[-1]
        say(f"trained {last['step']} steps in {last['seconds']:.0f} s; the model is in {out}")

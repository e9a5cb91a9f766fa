"""Run the papers' experiments, and write our figures beside the published ones.

Whatever is finished is reused, between experiments too, and an interrupted run resumes.
"""

import argparse
import re
import sys
from dataclasses import replace
from pathlib import Path

import guests
import making
import probes
import results
from backlog import Part, missing
from lab import Lab, NotRun, commit
from plan import LONGER, RECIPES, SETUP, Plan, runs_of
from publish import publish
from sections import table_of

from anydim import AnydimError


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    add, mode = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(RECIPES)}")
    add("--budget", choices=list(SETUP["budgets"]), default="cpu")
    add("--data", type=Path, help="the folder of real data")
    add("--original", action="store_true", help="it holds the papers' own files")
    add("--out", type=Path, default=Path("runs/experiments"), help="for checkpoints")
    add(
        "--only",
        default="",
        metavar="REGEX",
        help="start only the runs that match; a longer one's name ends in :longer",
    )
    add("--seeds", type=int, metavar="N", help="start only each run's first N")
    add("--device", default="cpu")
    add("--jobs", type=int, default=1, help="runs to train at once")
    mode(
        "--longer",
        action="store_true",
        help=f"also train the pair of each claim's worst loss {LONGER} times as long",
    )
    mode("--missing", action="store_true", help="run only what the stored results lack")
    mode("--list", action="store_true", help="run nothing: list what --missing would run")
    mode("--publish", action="store_true", help="run nothing: only write the docs' pages again")
    mode(
        "--import",
        dest="imports",
        action="append",
        metavar="FILE.py",
        help="run only the models that this registers, as new rows; by default of the leaderboard",
    )
    args = parser.parse_args(arguments)
    for name in set(args.names) - set(RECIPES):
        parser.error(f"there is no recipe {name}")
    if args.jobs > 1 and (args.missing or args.imports):
        parser.error("--missing and --import run one job at a time")
    # These two would pass over every part that needs data, and not say so.
    if (args.missing or args.list) and args.data and not args.data.is_dir():
        parser.error(f"--data {args.data}: there is no such folder")
    if args.jobs < 1 or (args.seeds is not None and args.seeds < 1):
        parser.error("--jobs and --seeds must be at least 1")
    try:
        re.compile(args.only)
    except re.error as error:
        parser.error(f"--only {args.only} is not a regular expression: {error}")
    return args


def main(arguments=None):
    args = parse(arguments)
    if args.publish:
        publish(RECIPES, results.RESULTS)
        return
    commit()  # kept from now, since HEAD may move while a model trains
    plan = Plan(args.budget, args.original)
    lab = Lab(plan, args.data or Path("data"), args.out, args.device, args.only, args.seeds)
    if args.imports:
        run_guests(lab, args.imports, args.names or ["leaderboard"])
        return
    recipes = {name: RECIPES[name] for name in args.names or RECIPES}
    folder = args.out / "smoke-results" if args.budget == "smoke" else results.RESULTS
    if folder == results.RESULTS:
        probes.refresh(lab, recipes.values())
        publish(RECIPES, folder)
    if args.list:
        lines = [_described(part, plan) for part in missing(lab, recipes, folder)]
        print("\n".join(lines) or "nothing is missing")
    elif args.missing:
        run_missing(lab, recipes, folder)
    else:
        if args.jobs > 1:
            making.prepare(lab, recipes, folder, args.jobs, args.longer)
        for name in recipes:
            _attempt(name, folder, making.run, lab, name, folder, args.longer)


def run_missing(lab, recipes, folder):
    """Each part is stored as it ends. The list is then made anew, since it may show a new loss."""
    tried = []
    while part := next((p for p in missing(lab, recipes, folder) if p not in tried), None):
        tried.append(part)
        _attempt(_described(part, lab.plan), folder, making.run_part, lab, part, folder)


def run_guests(lab, files, names):
    models, folder = guests.admit(files), lab.out / "own-results"
    for part in [Part(name, guests.join(name, models, lab.plan, folder)) for name in names]:
        if _attempt(part.name, folder, making.run_part, lab, part, folder):
            recipe = RECIPES[part.name]
            print("\n".join(table_of(recipe, results.read(folder / f"{part.name}.json", recipe))))
            guests.warn_below_floor(lab, part.recipe)


def _attempt(what, folder, make, *arguments):
    try:
        make(*arguments)
    except NotRun as reason:
        print(f"{what}: not run ({reason})", flush=True)
        return False
    print(f"{what}: stored in {folder}", flush=True)
    if folder == results.RESULTS:
        publish(RECIPES, folder)
    return True


def _described(part, plan):
    runs = dict.fromkeys(map(replace(plan, stretch=part.stretch).label, runs_of(part.recipe)))
    seed = [f"seed {part.seed}"] if part.seed else []
    return "; ".join([part.name, *part.recipe.get("columns", ()), *runs, *seed])


if __name__ == "__main__":
    try:
        main()
    except AnydimError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("stopped; the same command resumes")

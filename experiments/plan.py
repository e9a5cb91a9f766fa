"""What the names in a recipe stand for at a budget. Nothing here reads data or trains.

A set-up's fingerprint names its run folder and is stored with its results, so that a change to
`setup.toml` can neither reuse the old weights nor pass off the old figures.
"""

import hashlib
import json
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from anydim.models.registry import ARCHITECTURES

HERE = Path(__file__).parent
SETUP = tomllib.loads((HERE / "setup.toml").read_text())
#: Rows that need no training.
REFERENCES = ORACLE, BLIND, UNGUIDED = "Oracle", "Ignores x", "Space-filling"
GP_NAME = re.compile(r"(rbf|matern|both)-(\d+)d")
GP_KIND = re.compile(r"gp-\w+-(\d)d")
#: Keys of a task's table that its source does not take.
NOTES = {"test", "original", "deeper", "stand_in", "batches", "steps"}
NOTES |= {"shots", "ordered", "targets_only", "validation", "fine_tuning"}
#: How many times longer a pair trains when its claim has failed.
LONGER = 4


def fingerprint(*parts):
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:8]


def column_of(recipe, title):
    column = recipe["columns"][title]
    return {"test": column} if isinstance(column, str) else column


def run_of(recipe, row, title):
    column = column_of(recipe, title)
    run = recipe["rows"][row].format(column.get("train") or column["test"])
    return run + column.get("suffix", "") * (">" in run)


@dataclass(frozen=True)
class Plan:
    budget_name: str
    original: bool = False
    #: The multiple of the budget's training steps.
    stretch: int = 1
    #: In place of a number of steps, the time that each model trains for.
    minutes: float | None = None

    @property
    def budget(self):
        return SETUP["budgets"][self.budget_name]

    def for_recipe(self, recipe):
        minutes = self.budget.get("minutes") if recipe.get("equal_compute") else None
        return Plan(self.budget_name, self.original, self.stretch, minutes)

    def entries(self, name):
        """The tables of `setup.toml` that a task name stands for."""
        if len(parts := re.split("[+&]", name)) > 1:
            weights = [self.steps(part) if "&" in name else 1 for part in parts]
            return [
                entry | {"weight": weight / len(entries)}
                for entries, weight in zip(map(self.entries, parts), weights, strict=True)
                for entry in entries
            ]
        if match := GP_NAME.fullmatch(name):
            kernels = ["rbf", "matern"] if match[1] == "both" else [match[1]]
            return [{"kind": f"gp-{kernel}-{dim}d"} for kernel in kernels for dim in match[2]]
        entry = SETUP["tasks"][name]
        if self.original and "original" in entry:
            entry = entry | {"stand_in": None} | entry["original"]
        return [self._at_budget(entry)]

    def specs(self, name, test=False):
        """What `from_spec` takes, with paths still relative to the data's folder."""
        return [self._spec(entry, test) for entry in self.entries(name)]

    def steps(self, tasks):
        if "&" in tasks:
            return sum(map(self.steps, tasks.split("&")))
        entries = self.entries(tasks)
        usual = self.budget["steps"]["line" if _size(entries) == "line" else "plane"]
        return entries[0].get("steps", usual) if len(entries) == 1 else usual

    def training(self, run):
        """All that fixes a run's weights, but for the seed."""
        if ">" in run:
            base, tasks = run.removesuffix(":frozen").split(">")
            entry, specs = self.entries(tasks)[0], self.specs(tasks)
            settings = {"steps": self.budget["steps"]["tuning"]} | self.budget["fine_tuning"]
            settings |= entry.get("fine_tuning", {})
            settings["steps"] *= self.stretch
            shots = 10 * self.budget["gp_batch"][0] // specs[0]["batch_size"]
            options = {"freeze": run.endswith(":frozen")}
            if entry.get("targets_only"):
                settings["judge"], options["score_context"] = "target_nll", False
            apart = {key: entry[key] for key in entry.keys() & {"validation"}}
            return apart | {
                "from": self.training(base),
                "options": options,
                "tasks": specs,
                "shots": entry.get("shots", shots),
                "ordered": entry.get("ordered", False),
                "settings": settings,
            }
        name, tasks = run.split("@")
        model = SETUP["models"].get(name, {"arch": name})
        options = {k: v for k, v in model.items() if k != "arch" and k not in SETUP["budgets"]}
        shared = {"deeper": self.entries(tasks)[0].get("deeper", 0)} | self.budget["model"]
        takes = ARCHITECTURES[model["arch"]].__init__.__kwdefaults__ or {}
        options |= {key: value for key, value in shared.items() if key in takes}
        settings = {"steps": self.steps(tasks)} | self.budget["training"]
        settings |= model.get(self.budget_name, {})
        settings["steps"] *= self.stretch
        return {
            "arch": model["arch"],
            "options": options,
            "tasks": self.specs(tasks),
            "settings": settings,
            "minutes": self.minutes,
        }

    def testing(self, recipe, column):
        """The tasks and the score of a column, which are the same for every row."""
        specs, entries = self.specs(column["test"], True), self.entries(column["test"])
        size, samples = _size(entries), self.budget.get("samples")
        if specs[0].get("counts") == "anp-test":
            size, samples = "grid", self.budget.get("grid_samples", samples)
        batches = self.budget["test_batches"][entries[0].get("batches", size)]
        how = {"batches": batches, "samples": samples, "likelihood": "paper"}
        for table in (recipe, column):
            how |= self._at_budget(table.get("scoring", {}))
        if batch_size := how.pop("batch_size", None):
            specs = [spec | {"batch_size": batch_size} for spec in specs]
        return how | {"tasks": specs}

    def cell_setup(self, recipe, row, title):
        """The fingerprint of a table's cell; None if the recipe no longer has it."""
        if title not in recipe["columns"] or row not in (*recipe["rows"], *REFERENCES):
            return None
        plan, column = self.for_recipe(recipe), column_of(recipe, title)
        trained = plan.training(run_of(recipe, row, title)) if row in recipe["rows"] else None
        if "problem" in column:
            return fingerprint(trained, column["problem"], plan.searching(column))
        return fingerprint(trained, plan.testing(recipe, column), column.get("metric"))

    def searching(self, column):
        how = self.budget["searches"] | {"tasks": self.specs(column["train"], True)}
        # HPO-B holds accuracies. The stand-ins hold losses too, where one run that diverged sets
        # the range, and every other's share of it is next to 0.
        ranked = column["problem"] == "tuning" and not self.original
        return how | ({"ranked": True} if ranked else {})

    def setup(self, recipe):
        """The fingerprint of a whole experiment."""
        if "columns" in recipe:
            rows, titles = recipe["rows"], recipe["columns"]
            return fingerprint([self.cell_setup(recipe, r, t) for r in rows for t in titles])
        shown = [recipe.get(key) for key in ("tasks", "examples", "seed")]
        return fingerprint([self.training(run) for run in recipe["rows"].values()], shown)

    def share(self, run):
        """A run's steps, and the tasks it saw, over the `paper` budget's; before any tuning."""

        def amounts(plan):
            training = plan.training(run.split(">")[0])
            specs, steps = training["tasks"], training["settings"]["steps"]
            weights = [spec.get("weight", 1) for spec in specs]
            return steps, steps * np.average([s["batch_size"] for s in specs], weights=weights)

        return np.divide(amounts(self), amounts(Plan("paper", self.original))).round(4).tolist()

    def _at_budget(self, table):
        """A table named after this budget overrides the rest."""
        rest = {key: value for key, value in table.items() if key not in SETUP["budgets"]}
        return rest | table.get(self.budget_name, {})

    def _spec(self, entry, test):
        spec = {key: value for key, value in entry.items() if key not in NOTES}
        spec |= entry.get("test", {}) if test else {}
        batch_size = self.budget["gp_batch"][0]
        if dim := GP_KIND.fullmatch(spec["kind"]):
            batch_size = self.budget["gp_batch"][int(dim[1]) - 1]
            spec.setdefault("counts", self.budget["gp_counts"])
        elif spec["kind"] == "images" and not test:
            batch_size = self.budget["image_batch"]
        return {"batch_size": batch_size} | spec


def _size(entries):
    """The key of the budget's tables for tasks with this many inputs."""

    def inputs(entry):
        if dim := GP_KIND.fullmatch(entry["kind"]):
            return int(dim[1])
        known = {"sines": 1, "sawtooth": 1, "student-t": 1, "images": 2}
        return known.get(entry["kind"], len(entry.get("inputs", ())) or 3)

    return {1: "line", 2: "plane"}.get(max(map(inputs, entries)), "wide")

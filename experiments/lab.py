"""Turning the names in a recipe into tasks, trained models and scores, each made only once."""

import json
import math
import os
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import ClassVar

import torch
from plan import HERE, SETUP, Plan, all_options_of, fingerprint

import anydim
from anydim.core.files import atomic
from anydim.core.random import integer, seeded
from anydim.tasks import fixed, from_spec
from anydim.tasks.source import TRAINING, VALIDATION

REPORTS = 20
#: The steps that a model is timed on before the next takes its turn.
TURN = 20
#: Ends the name of a commit when the code that ran was not all in it.
DIRTY = "-dirty"


class NotRun(Exception):
    """The data for this part is missing, or the part was not asked for."""


@dataclass
class Lab:
    plan: Plan
    data: Path
    out: Path
    device: str = "cpu"
    #: Only runs that match this are scored, and only they and what they are fine-tuned from are
    #: trained. Those finished earlier always count.
    only: str = ""
    #: If set, only this many of each run's seeds are trained and scored.
    first_seeds: int | None = None
    #: If set, cells are made of this seed alone, to join those that are stored.
    seed: int | None = None
    #: The hardware and the commits behind the results that were given out.
    machines: set = field(default_factory=set)
    commits: set = field(default_factory=set)
    #: Task sources and test sets, which a process keeps from one job to the next.
    _drawn: ClassVar[dict] = {}

    @property
    def budget(self):
        return self.plan.budget

    @property
    def home(self):
        return self.out / (self.plan.budget_name + "-original" * self.plan.original)

    @property
    def timed_steps(self):
        return min(10 * TURN, self.budget["steps"]["line"])

    def by_seed(self, recipe, make):
        """`make(seed)` by seed, for each of the recipe's up to the first that was not run."""
        first, *rest = self.plan.seeds(recipe) if self.seed is None else [self.seed]
        made = {first: make(first)}
        with suppress(NotRun):
            for seed in rest:
                made[seed] = make(seed)
        return made

    def folder(self, run, seed):
        name = run.replace(">", "--").replace(":", "-").replace("&", "-and-")
        return self.home / f"{name}-{fingerprint(self.plan.training(run))}" / f"seed-{seed}"

    def source(self, name, test=False):
        return self.source_of(self.plan.specs(name, test))

    def source_of(self, specs):
        if (key := fingerprint(str(self.data), specs)) not in self._drawn:
            specs = [self._located(spec) for spec in specs]
            self._drawn[key] = from_spec(specs if len(specs) > 1 else specs[0])
        return self._drawn[key]

    def has_data(self, tasks):
        specs = [*self.plan.specs(tasks), *self.plan.specs(tasks, test=True)]
        return all((self.data / spec["path"]).exists() for spec in specs if "path" in spec)

    def test_tasks(self, how):
        if (key := fingerprint(str(self.data), how["tasks"], how["batches"])) not in self._drawn:
            self._drawn[key] = fixed(self.source_of(how["tasks"]), how["batches"])
        return self._drawn[key]

    def model(self, run, seed=0):
        """The run's trained model. An unfinished run resumes."""
        folder = self.folder(run, seed)
        if (folder / "config.json").exists():
            model = anydim.load(folder, self.device)
        else:
            self.require(run, seed)
            model = self._fine_tune(run, seed) if ">" in run else self._train(run, seed)
        self.credit(run, seed)
        return model

    def credit(self, run, seed):
        """Note what trained a run, since its figures may be made on another machine."""
        for path in self.folder(run, seed).glob("trained-on-*.json"):
            self._recall(path)
        if ">" in run:
            self.credit(run.split(">")[0], seed)

    def take_origin(self):
        """The commits and the hardware behind all that was given out since the last call."""
        origin = {
            "commit": " ".join(sorted(self.commits or {commit()})),
            "hardware": sorted(self.machines or {hardware(self.device)}),
        }
        self.commits.clear()
        self.machines.clear()
        return origin

    def wants(self, run):
        return bool(re.search(self.only, self.plan.label(run)))

    def require(self, run, seed=0):
        if not self.wants(run) or seed >= (self.first_seeds or math.inf):
            raise NotRun(run)

    def kept(self, path, compute):
        """`compute()`'s result, from `path` if it is there."""
        if not path.exists():
            self._store(path, compute())
        return self._recall(path)

    def reports(self, run, seed):
        lines = (self.folder(run, seed) / "metrics.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]

    def pace(self, run):
        """A training step's time, as `time` found it: in seconds, or at equal compute in TNP's."""
        if not self._pace_file(run).exists():
            raise NotRun(run)
        return self._recall(self._pace_file(run))

    def time(self, runs):
        """Time the runs in turns of a few steps, since a processor's speed drifts over minutes."""
        runs = [run for run in runs if self.wants(run) and not self._pace_file(run).exists()]
        # TNP is timed again each time, so that a model can join a table from any machine.
        units = {run: f"tnp@{run.split('@')[1]}" for run in runs if self.plan.tnp_steps}
        seconds = {}
        for run in dict.fromkeys([*runs, *units.values()]):
            with suppress(NotRun):
                self._seconds(run, 1, 0)  # a first step loads libraries
                seconds[run] = 0.0
        for turn, start in enumerate(range(0, self.timed_steps, TURN)):
            for run in seconds:
                seconds[run] += self._seconds(run, min(TURN, self.timed_steps - start), turn)
        for run in seconds.keys() & runs:
            unit = seconds[units[run]] if units else self.timed_steps
            self._store(self._pace_file(run), seconds[run] / unit)

    def sizes(self, tasks, arch):
        """The tasks' sizes, as far as the architecture asks for them."""
        task = self.source(tasks)(seeded(0))
        sizes = {"x_dim": task.xc.shape[-1], "y_dim": task.yc.shape[-1]}
        return {key: size for key, size in sizes.items() if key in all_options_of(arch)}

    def untrained(self, run, seed):
        """A new model for MODEL@TASKS, and its training settings."""
        how = self.plan.training(run)
        sizes = self.sizes(run.split("@")[1], how["arch"])
        model = anydim.build(how["arch"], seed=seed, **sizes, **how["options"])
        return model.to(self.device), how["settings"] | {"seed": seed}

    def _store(self, path, result):
        record = {"commit": commit(), "hardware": hardware(self.device), "result": result}
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic(path) as scratch:
            scratch.write_text(json.dumps(record))

    def _recall(self, path):
        """A stored result. What made it is noted, for the cell or picture that rests on it."""
        record = json.loads(path.read_text())
        self.machines.add(record["hardware"])
        self.commits.add(record["commit"])
        return record["result"]

    def _pace_file(self, run):
        return self.folder(run, 0).parent / f"pace-{self.timed_steps}.json"

    def _seconds(self, run, steps, seed):
        model, settings = self.untrained(run, seed)
        settings |= {"steps": steps, "validation_batches": 0, "progress": False}
        return anydim.train(model, self.source(run.split("@")[1]), **settings)[-1]["seconds"]

    def _located(self, spec):
        if "path" not in spec:
            return spec
        if not (path := self.data / spec["path"]).exists():
            raise NotRun(f"{path} is missing")
        return spec | {"path": path}

    def _train(self, run, seed):
        model, settings = self.untrained(run, seed)
        if self.plan.tnp_steps:
            settings["steps"] = max(1, round(self.plan.tnp_steps / self.pace(run)))
        (name, tasks), watch = run.split("@"), None
        if name in SETUP["learning_curves"]:
            held_out = fixed(
                self.source(tasks, test=True), self.budget["gp_batch"][0] // 2, 0, VALIDATION
            )

            def watch(network):
                scores = anydim.score(network, held_out, samples=4)
                return {name: scores[name] for name in ("context_ll", "target_ll")}

        return self._run(
            run, model, self.source(tasks), watch=watch, validation_batches=0, **settings
        )

    def _fine_tune(self, run, seed):
        """On a few fixed batches, keeping the weights that do best on a few more."""
        base, tasks = run.removesuffix(":frozen").split(">")
        source, how = self.source(tasks), self.plan.training(run)
        few = fixed(source, how["shots"], seed, TRAINING)
        trained = replace(self, only="").model(base, seed)
        sizes = self.sizes(tasks, how["from"]["arch"])
        model = anydim.adapt(trained, seed=seed, **sizes, **how["options"])
        settings = {"patience": REPORTS // 4} | how["settings"]
        # A longer run is judged as often, or it could step over the weights that do best.
        settings["patience"] *= self.plan.stretch
        return self._run(
            run,
            model,
            few if how["ordered"] else _split_afresh(few),
            validation=self.source_of([spec | how.get("validation", {}) for spec in how["tasks"]]),
            validation_batches=min(how["settings"]["steps"], 10),
            seed=seed,
            reports=REPORTS * self.plan.stretch,
            **settings,
        )

    def _run(self, run, model, tasks, reports=REPORTS, **settings):
        print(f"training {self.plan.label(run)}, seed {settings['seed']}", flush=True)
        every = max(2, settings["steps"] // reports)
        out = self.folder(run, settings["seed"])
        # A run that resumes elsewhere, or from other code, leaves a record for each part.
        self._store(out / f"trained-on-{fingerprint(commit(), hardware(self.device))}.json", {})
        anydim.train(model, tasks, out=out, resume=True, report_every=every, **settings)
        return model


def _split_afresh(batches):
    """The same points, dealt anew into context and targets. A fixed split is soon memorised."""

    def draw(generator):
        task = batches[integer(0, len(batches), generator)]
        points = task.context + task.targets
        order = torch.randperm(points.x.shape[1], generator=generator, device=generator.device)
        c, t = order.cpu().split([task.xc.shape[1], task.xt.shape[1]])
        x, y, mask = points.x, points.y, points.mask
        return anydim.Task(x[:, c], y[:, c], x[:, t], y[:, t], mask[:, c], mask[:, t])

    return draw


@cache
def commit():
    def git(*arguments):
        done = subprocess.run(["git", "-C", HERE, *arguments], capture_output=True, text=True)
        return done.stdout.strip()

    changed = git("status", "--porcelain", "--", "../src", ".", ":!results", ":!probes.json")
    return (git("rev-parse", "--short", "HEAD") or "unknown") + DIRTY * bool(changed)


def hardware(device):
    """What decides the rounding, which training magnifies as it does a change of seed."""
    library = f"PyTorch {torch.__version__}"
    if device.startswith("cuda"):
        return f"{torch.cuda.get_device_name(device)}, {library}"
    name, threads = torch.cpu.get_capabilities().get("cpu_name", "CPU"), torch.get_num_threads()
    vectors = torch.backends.cpu.get_cpu_capability()
    # A preloaded BLAS takes over PyTorch's matrix products.
    for path in re.findall("[^: ]+", os.environ.get("LD_PRELOAD", "")):
        library += f" and {Path(path).name}"
    return f"{name} with {vectors}, {threads} thread{'s' * (threads > 1)}, {library}"

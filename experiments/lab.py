"""Turning the names in a recipe into tasks, trained models and scores, each made only once."""

import json
import re
import subprocess
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import torch

import anydim
from anydim.core.files import atomic
from anydim.core.random import integer, seeded
from anydim.models.registry import ARCHITECTURES
from anydim.tasks import fixed, from_spec
from anydim.tasks.source import TRAINING, VALIDATION

HERE = Path(__file__).parent
SETUP = tomllib.loads((HERE / "setup.toml").read_text())
GP_NAME = re.compile(r"(rbf|matern|both)-(\d+)d")
NOTES = ("test", "original", "deeper", "stand_in", "shots", "batches", "ordered")
REPORTS = 20


class NotRun(Exception):
    """The data for this part is missing, or the part was not asked for."""


@dataclass
class Lab:
    budget_name: str
    data: Path
    out: Path
    original: bool = False
    device: str = "cpu"
    #: Only runs that match this are trained and scored. Those finished earlier always count.
    only: str = ""
    #: The hardware behind the results that `kept` has given out.
    machines: set = field(default_factory=set)
    _sources: dict = field(default_factory=dict)

    @property
    def budget(self):
        return SETUP["budgets"][self.budget_name]

    def seeds(self, recipe):
        return range(
            1 if self.budget_name == "smoke" else recipe.get("seeds", self.budget["seeds"])
        )

    def by_seed(self, recipe, make):
        """`make(seed)` for each of the recipe's seeds, up to the first that was not run."""
        made = [make(0)]
        with suppress(NotRun):
            for seed in self.seeds(recipe)[1:]:
                made.append(make(seed))
        return made

    def folder(self, run, seed):
        name = run.replace(">", "--").replace(":", "-")
        return self.out / (self.budget_name + "-original" * self.original) / name / f"seed-{seed}"

    def entries(self, name):
        """The tables of `setup.toml` that a task name stands for."""
        if "+" in name:
            parts = [self.entries(part) for part in name.split("+")]
            return [entry | {"weight": 1 / len(part)} for part in parts for entry in part]
        if match := GP_NAME.fullmatch(name):
            kernels = ["rbf", "matern"] if match[1] == "both" else [match[1]]
            return [{"kind": f"gp-{kernel}-{dim}d"} for kernel in kernels for dim in match[2]]
        entry = SETUP["tasks"][name]
        if self.original and "original" in entry:
            entry = entry | {"stand_in": None} | entry["original"]
        return [entry]

    def source(self, name, test=False):
        if (name, test) not in self._sources:
            specs = [self._spec(entry, test) for entry in self.entries(name)]
            self._sources[name, test] = from_spec(specs if len(specs) > 1 else specs[0])
        return self._sources[name, test]

    def model(self, run, seed=0):
        """The run's trained model. An unfinished run resumes."""
        folder = self.folder(run, seed)
        if (folder / "config.json").exists():
            model = anydim.load(folder, self.device)
        else:
            self.require(run)
            model = self._fine_tune(run, seed) if ">" in run else self._train(run, seed)
        self.kept(folder / "trained-on.json", dict)  # a figure may be drawn on another machine
        return model

    def require(self, run):
        if not re.search(self.only, run):
            raise NotRun(run)

    def kept(self, path, compute):
        """`compute()`'s result, from `path` if it is there. The file records what made it."""
        if not path.exists():
            record = {"commit": commit(), "hardware": hardware(self.device), "result": compute()}
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic(path) as scratch:
                scratch.write_text(json.dumps(record))
        record = json.loads(path.read_text())
        self.machines.add(record.get("hardware", "unrecorded hardware"))
        return record["result"]

    def reports(self, run, seed):
        lines = (self.folder(run, seed) / "metrics.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]

    def fresh(self, run, seed):
        """An untrained model for MODEL@TASKS, and its training settings."""
        name, tasks = run.split("@")
        options = dict(SETUP["models"].get(name, {"arch": name}))
        by_budget = {budget: options.pop(budget, {}) for budget in SETUP["budgets"]}
        arch, sizes = options.pop("arch"), self.sizes(tasks)
        shared = {"deeper": self.entries(tasks)[0].get("deeper", 0)} | self.budget["model"]
        takes = ARCHITECTURES[arch].__init__.__kwdefaults__
        options |= {key: value for key, value in shared.items() if key in takes}
        steps = self.budget["steps"]["line" if sizes["x_dim"] == 1 else "plane"]
        settings = (
            {"steps": steps, "seed": seed} | self.budget["training"] | by_budget[self.budget_name]
        )
        return anydim.build(arch, seed=seed, **sizes, **options).to(self.device), settings

    def sizes(self, tasks):
        task = self.source(tasks)(seeded(0))
        return {"x_dim": task.xc.shape[-1], "y_dim": task.yc.shape[-1]}

    def _spec(self, entry, test):
        spec = {key: value for key, value in entry.items() if key not in NOTES}
        spec |= entry.get("test", {}) if test else {}
        spec["batch_size"] = self.budget["gp_batch"][0]
        if dim := re.fullmatch(r"gp-\w+-(\d)d", spec["kind"]):
            spec["batch_size"] = self.budget["gp_batch"][int(dim[1]) - 1]
            spec.setdefault("counts", self.budget["gp_counts"])
        elif spec["kind"] == "images" and not test:
            spec["batch_size"] = self.budget["image_batch"]
        if "path" in spec:
            spec["path"] = self.data / spec["path"]
            if not spec["path"].exists():
                raise NotRun(f"{spec['path']} is missing")
        return spec

    def _train(self, run, seed):
        model, settings = self.fresh(run, seed)
        tasks, watch = run.split("@")[1], None
        if run.startswith(("anp++@", "anp-elbo@")):  # their paper shows learning curves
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
        source, entry = self.source(tasks), self.entries(tasks)[0]
        few = fixed(source, entry.get("shots", 10), seed, TRAINING)
        model = anydim.adapt(
            self.model(base, seed), freeze=run.endswith(":frozen"), seed=seed, **self.sizes(tasks)
        )
        steps = self.budget["steps"]["tuning"]
        return self._run(
            run,
            model,
            few if entry.get("ordered") else _split_afresh(few),
            validation=source,
            validation_batches=min(steps, 10),
            patience=REPORTS // 4,
            steps=steps,
            seed=seed,
            **self.budget["fine_tuning"],
        )

    def _run(self, run, model, tasks, **settings):
        print(f"training {run}, seed {settings['seed']}", flush=True)
        every = max(2, settings["steps"] // REPORTS)
        out = self.folder(run, settings["seed"])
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


def commit():
    command = ["git", "-C", HERE, "rev-parse", "--short", "HEAD"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None


def hardware(device):
    if device.startswith("cuda"):
        return torch.cuda.get_device_name(device)
    name = torch.cpu.get_capabilities().get("cpu_name", "CPU")
    threads = torch.get_num_threads()
    return f"{name}, {threads} thread{'s' * (threads > 1)}"

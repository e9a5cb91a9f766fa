"""Run folders: what a run was asked to do, its last checkpoint and its metrics."""

import importlib.util
import json
import shutil
from pathlib import Path
from typing import Any

import safetensors.torch

from anydim.core.errors import AnydimError, ModelFormatError
from anydim.core.files import atomic
from anydim.models import folders
from anydim.training.learner import Learner

FORMAT_VERSION = 1
RUN, CHECKPOINT, METRICS = "run.json", "checkpoint.safetensors", "metrics.jsonl"
TENSORBOARD = "tensorboard"
_OWN_FILES = (folders.CONFIG, folders.WEIGHTS, folders.CARD, RUN, CHECKPOINT, METRICS)

HAS_TENSORBOARD = importlib.util.find_spec("tensorboard") is not None

Report = dict[str, float]


class RunFolder:
    """A finished run folder is also a model folder."""

    def __init__(self, path: str | Path, description: dict[str, Any]) -> None:
        self.path = Path(path)
        self.description = json.loads(json.dumps({"format_version": FORMAT_VERSION} | description))

    def restore(self, learner: Learner, resume: bool, overwrite: bool) -> list[Report]:
        """Check that the folder may be used, and return the reports of the steps already taken."""
        if not (resume and (self.path / RUN).exists()):
            taken = [name for name in _OWN_FILES if (self.path / name).exists()]
            if taken and not overwrite:
                raise AnydimError(
                    f"{self.path} already holds {taken[0]}; continue a run with --resume, "
                    "replace it with --force (overwrite=True), or choose another folder"
                )
            return []
        if changed := _changes(
            folders.read_versioned(self.path / RUN, FORMAT_VERSION), self.description
        ):
            raise AnydimError(f"cannot resume {self.path}: it was started with {changed[0]}")
        if not (self.path / CHECKPOINT).exists():
            return []
        try:
            learner.restore(folders.read_tensors(self.path / CHECKPOINT))
            lines = (self.path / METRICS).read_text().splitlines()
            reports = [json.loads(line) for line in lines]
        except (KeyError, RuntimeError, json.JSONDecodeError) as error:
            raise ModelFormatError(f"the run in {self.path} is damaged: {error!r}") from error
        return [report for report in reports if report["step"] <= learner.step]

    def start(self) -> None:
        """An earlier model stays until the new one is ready to take its place."""
        self.path.mkdir(parents=True, exist_ok=True)
        for name in (CHECKPOINT, METRICS):
            (self.path / name).unlink(missing_ok=True)
        shutil.rmtree(self.path / TENSORBOARD, ignore_errors=True)
        with atomic(self.path / RUN) as scratch:
            scratch.write_text(json.dumps(self.description, indent=2) + "\n")

    def record(self, learner: Learner, reports: list[Report]) -> None:
        # Metrics first: a report past the checkpoint is dropped on resuming, and made again.
        with atomic(self.path / METRICS) as scratch:
            scratch.write_text("".join(json.dumps(report) + "\n" for report in reports))
        with atomic(self.path / CHECKPOINT) as scratch:
            scratch.write_bytes(safetensors.torch.save(learner.state()))
        if HAS_TENSORBOARD:
            from torch.utils.tensorboard import SummaryWriter

            with SummaryWriter(self.path / TENSORBOARD) as writer:
                for name, value in reports[-1].items():
                    writer.add_scalar(name, value, learner.step)

    def finish(self, learner: Learner, reports: list[Report]) -> None:
        last = ", ".join(f"{name} {value:.6g}" for name, value in reports[-1].items())
        recipe = json.dumps(self.description, indent=2)
        card = f"## Scores\n\nAt the last report: {last}.\n\n## Recipe\n\n```json\n{recipe}\n```\n"
        folders.save(learner.model, self.path, card=card, overwrite=True)


def _changes(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """Stored values that differ. A key that a later release added is no difference."""
    found = []
    for key, value in stored.items():
        if isinstance(value, dict) and isinstance(wanted.get(key), dict):
            found += _changes(value, wanted[key])
        elif value != wanted.get(key):
            found.append(f"{key} = {value!r}, not {wanted.get(key)!r}")
    return found

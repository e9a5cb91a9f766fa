"""A model in training: one step at a time, and all the state that a checkpoint must hold."""

import copy
import math
from collections import defaultdict

import torch
import torch.distributed as distributed
from torch import Generator, Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from anydim.core.metrics import log_likelihood
from anydim.core.process import NeuralProcess
from anydim.core.random import seeded, uniform
from anydim.core.task import Task
from anydim.models.folders import needs_float64
from anydim.training.distillation import distillation_loss
from anydim.training.optimizers import make_optimizers
from anydim.training.settings import Settings


class _Loss(nn.Module):
    """DistributedDataParallel averages gradients only for what goes through `forward`."""

    def __init__(self, model: NeuralProcess, distil: float) -> None:
        super().__init__()
        self.model, self.distil = model, distil

    def forward(self, task: Task, generator: Generator) -> Tensor:
        if self.distil and task.oracle and uniform((), generator) < self.distil:
            return distillation_loss(self.model, task, generator)
        return self.model.loss(task, generator)


class Learner:
    def __init__(self, model: NeuralProcess, settings: Settings) -> None:
        self.model, self.settings = model, settings
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.device, self.dtype = self.parameters[0].device, self.parameters[0].dtype
        self.loss: nn.Module = _Loss(model, settings.distil)
        if distributed.is_initialized():
            self.loss = DistributedDataParallel(self.loss, find_unused_parameters=True)
        self.optimizers = make_optimizers(model, settings)
        self.averaged = copy.deepcopy(model) if settings.ema else model
        self.best = copy.deepcopy(model) if settings.patience else self.averaged

        self.step = self.skipped = self.reports_since_best = 0
        self.best_loss = math.inf

    def advance(self, task: Task, generator: Generator) -> float | None:
        """Take one step and return its loss; None if that, or the gradient, was not finite."""
        self.model.train()
        with torch.autocast("cuda", torch.bfloat16) if self._autocast else torch.enable_grad():
            loss = self.loss(task.to(self.device, self.dtype), generator)
        loss.backward()
        loss = loss.detach()
        if distributed.is_initialized():  # all processes must skip the same steps
            distributed.all_reduce(loss)
            loss /= distributed.get_world_size()
        limit = self.settings.clip or math.inf
        norm = nn.utils.clip_grad_norm_(self.parameters, limit, foreach=True)

        finite = bool((loss + norm).isfinite())
        if finite:
            self._update()
        for parameter in self.parameters:
            parameter.grad = None
        self.step += 1
        self.skipped += not finite
        return float(loss) if finite else None

    @torch.no_grad()
    def validate(self, tasks: list[Task]) -> float:
        """The mean loss on `tasks`, with the same draws each time. Keeps the best weights."""
        self.averaged.eval()
        generator = seeded(self.settings.seed, device=self.device)
        losses = [self._judge(task.to(self.device, self.dtype), generator) for task in tasks]
        loss = float(torch.stack(losses).mean())
        self.reports_since_best += 1
        if loss < self.best_loss:
            self.best_loss, self.reports_since_best = loss, 0
            if self.settings.patience:
                self.best.load_state_dict(self.averaged.state_dict())
        return loss

    @property
    def finished(self) -> bool:
        stalled = 0 < self.settings.patience <= self.reports_since_best
        return stalled or self.step >= self.settings.steps

    def state(self) -> dict[str, Tensor]:
        """Everything that the next step depends on, as named tensors."""
        state = {
            f"counter/{name}": torch.tensor(getattr(self, name), dtype=torch.float64)
            for name in _COUNTERS
        }
        for role, network in self.networks().items():
            state |= {f"{role}/{name}": value for name, value in network.state_dict().items()}
        for number, optimizer in enumerate(self.optimizers):
            for index, slots in optimizer.state_dict()["state"].items():
                state |= {f"optimizer{number}/{index}.{k}": value for k, value in slots.items()}
        return {name: value.cpu().contiguous() for name, value in state.items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        sections: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, value in state.items():
            section, name = key.split("/", 1)
            sections[section][name] = value
        for name, kind in _COUNTERS.items():
            setattr(self, name, kind(sections["counter"][name]))
        for role, network in self.networks().items():
            network.load_state_dict(sections[role])
        for number, optimizer in enumerate(self.optimizers):
            slots: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, value in sections[f"optimizer{number}"].items():
                index, slot = key.split(".")
                slots[int(index)][slot] = value
            optimizer.load_state_dict(optimizer.state_dict() | {"state": slots})

    @property
    def _autocast(self) -> bool:
        on_cuda = self.device.type == "cuda"
        return self.settings.bfloat16 and on_cuda and not needs_float64(self.model)

    def _judge(self, task: Task, generator: Generator) -> Tensor:
        if self.settings.judge == "loss":
            return self.averaged.loss(task, generator)
        posterior = self.averaged.condition(
            task.xc, task.yc, task.mask_c, task.categorical, 4, generator
        )
        prediction, labels = posterior.predict(task.xt, mask=task.mask_t), task.targets.labels
        if self.settings.judge == "crps":
            return prediction.crps(labels).nanmean()
        return -log_likelihood(prediction, labels)

    def _update(self) -> None:
        factor = self.settings.rate_factor(self.step)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = optimizer.defaults["lr"] * factor
            optimizer.step()
        if self.settings.ema:
            # Early on, a plain mean: the average must not remember the random start.
            weight = max(1 - self.settings.ema, 1 / (self.step + 1))
            for average, new in zip(
                self.averaged.parameters(), self.model.parameters(), strict=True
            ):
                average.data.lerp_(new.data, weight)

    def networks(self) -> dict[str, NeuralProcess]:
        networks = {"model": self.model}
        if self.settings.ema:
            networks["averaged"] = self.averaged
        if self.settings.patience:
            networks["best"] = self.best
        return networks


_COUNTERS = {"step": int, "skipped": int, "reports_since_best": int, "best_loss": float}

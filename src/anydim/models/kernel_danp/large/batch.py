"""The large entries of a batch: an expert for each, and their answers among the others'."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from anydim.core.progress import slow_progress
from anydim.models.kernel_danp.context import Context
from anydim.models.kernel_danp.hyperparameters import Hyperparameters
from anydim.models.kernel_danp.large.expert import LargeExpert
from anydim.models.kernel_danp.targets.base import IMPOSSIBLE, Answer, Components
from anydim.models.kernel_danp.views import VIEWS


def large_experts(context: Context, hyper: Hyperparameters) -> dict[int, LargeExpert]:
    if not (entries := context.large):
        return {}
    hyper = Hyperparameters(*(part.detach() for part in hyper))
    # The fit takes gradients of its own, even where the caller has switched them off.
    with torch.inference_mode(False), slow_progress("fitting", len(entries)) as tick:
        return {entry: LargeExpert(context, hyper, entry, tick) for entry in entries}


def merged(small: Answer | None, large: dict[int, Answer]) -> Answer:
    """The batch's answer. Each of `large` takes the place of that entry of `small`."""
    if small is not None and not large:
        return small
    count = len(large) if small is None else len(small.log_masses)
    answers: list[Any] = [large.get(entry) or _entry(small, entry) for entry in range(count)]
    functions, measurements, log_masses = zip(*answers, strict=True)
    return Answer(_joined(functions), _joined(measurements), torch.cat(log_masses))


def _entry(answer: Any, entry: int) -> Answer:
    views = slice(VIEWS * entry, VIEWS * (entry + 1))
    mixtures = (Components(*(part[views] for part in mixture)) for mixture in answer[:2])
    return Answer(next(mixtures), next(mixtures), answer.log_masses[entry, None])


def _joined(mixtures: tuple[Components, ...]) -> Components:
    """A mixture with fewer components than the others gets some of no weight."""

    def padded(parts: tuple[Tensor, ...], fill: float) -> Tensor:
        size = max(part.shape[-1] for part in parts)
        return torch.cat([F.pad(part, (0, size - part.shape[-1]), value=fill) for part in parts])

    return Components(*map(padded, zip(*mixtures, strict=True), (0.0, 1.0, IMPOSSIBLE)))

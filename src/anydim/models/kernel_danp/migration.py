"""Opening what was stored in format 1, whose networks had fewer inputs and outputs."""

import re
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from anydim.models.kernel_danp.model import KernelDANP

_FORMAT_1_OPTIONS: dict[str, Any] = {"atoms": 0, "structure": False, "reach": 0.0}

_GREW_AT_ITS_END = re.compile(r"hypernetwork\.(describe_|read_|step_column|step_task)")
# These layers begin with blocks of one size, each of which grew:
# (axis, blocks, the old size of a block, the new).
_BLOCKS = {
    "hypernetwork.read_column.weight": (1, 5, 7, 8),
    "hypernetwork.read_task.weight": (1, 5, 7, 10),
    "decoder.read_row.weight": (1, 2, 8, 10),
    "decoder.read_label.weight": (1, 2, 9, 10),
    "decoder.head.1.2.weight": (0, 6, 7, 8),
    "decoder.head.1.2.bias": (0, 6, 7, 8),
}


def from_format_1(old: dict[str, Tensor], model: KernelDANP) -> dict[str, Tensor]:
    """The weights in today's shapes, with zeros for the new inputs and outputs.

    This also switches off in `model` what they have never seen. Its own class head stays.
    """
    switch_off(model)
    fresh, like = model.state_dict(), next(iter(old.values()), torch.zeros(()))
    weights = {name: value.to(like) for name, value in fresh.items() if name.startswith("masses.")}
    for name, value in old.items():
        name = re.sub(r"^path\.", "hypernetwork.", name)
        if name in _BLOCKS:
            axis, blocks, size, new_size = _BLOCKS[name]
            head, rest = value.movedim(axis, -1).tensor_split([blocks * size], -1)
            head = F.pad(head.unflatten(-1, (blocks, size)), (0, new_size - size)).flatten(-2)
            value = torch.cat([head, rest], -1).movedim(-1, axis)
        if _GREW_AT_ITS_END.match(name) and name in fresh:
            sizes = zip(reversed(fresh[name].shape), reversed(value.shape), strict=False)
            value = F.pad(value, [side for new, had in sizes for side in (0, new - had)])
        weights[name] = value.contiguous()
    return weights


def switch_off(model: KernelDANP) -> None:
    model.options |= _FORMAT_1_OPTIONS
    for name, value in _FORMAT_1_OPTIONS.items():
        setattr(model, name, value)

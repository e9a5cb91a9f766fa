"""Joining the other processes of a `torchrun` launch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
import torch.distributed as distributed


class Place(NamedTuple):
    rank: int
    processes: int
    device: torch.device

    def wait(self) -> None:
        if self.processes > 1:
            distributed.barrier()


@contextmanager
def joined(device: torch.device) -> Iterator[Place]:
    """This process's place. A process group that the caller made is used, and left open."""
    starts_group = distributed.is_torchelastic_launched() and not distributed.is_initialized()
    if starts_group:
        if device.type == "cuda":
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        if distributed.is_initialized():
            yield Place(distributed.get_rank(), distributed.get_world_size(), device)
        else:
            yield Place(0, 1, device)
    finally:
        if starts_group:
            distributed.destroy_process_group()

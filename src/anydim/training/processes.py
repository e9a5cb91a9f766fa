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
        gpus = torch.cuda.device_count() if device.type == "cuda" else 0
        if gpus:
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % gpus)
            torch.cuda.set_device(device)
        # One process cannot keep a GPU busy with a small network, but NCCL lets no two share one.
        shared = int(os.environ["LOCAL_WORLD_SIZE"]) > gpus
        distributed.init_process_group("gloo" if shared else "nccl")
    try:
        if distributed.is_initialized():
            yield Place(distributed.get_rank(), distributed.get_world_size(), device)
        else:
            yield Place(0, 1, device)
    finally:
        if starts_group:
            distributed.destroy_process_group()

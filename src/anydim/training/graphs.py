"""A training step's gradient as a CUDA graph.

These networks are so small that a GPU mostly waits for Python to launch their kernels. A graph
launches them all at once, but for fixed shapes, so tasks are padded to a few sizes.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from anydim.core.task import Task

_FEWEST_POINTS = 32


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    loss: Tensor
    gradients: tuple[Tensor | None, ...]


class Graphs:
    """Sets the gradients of `parameters` as `loss(task, generator).backward()` would."""

    def __init__(self, loss: Callable[[Task, Generator], Tensor], parameters: list[Tensor]) -> None:
        self.loss, self.parameters = loss, parameters
        self.generator = Generator(parameters[0].device)
        # A step is done with its results before the next begins, so all shapes share one pool.
        self.pool = torch.cuda.graph_pool_handle()
        self.captured: dict[tuple[torch.Size, ...], _Captured] = {}

    def __call__(self, task: Task, generator: Generator) -> Tensor:
        parts = padded(task)
        shapes = tuple(part.shape for part in parts)
        if shapes not in self.captured:
            self.captured[shapes] = self._capture(parts)
        graph, inputs, loss, gradients = self.captured[shapes]
        torch._foreach_copy_(inputs, parts)
        self.generator.manual_seed(generator.initial_seed())
        graph.replay()
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient
        return loss

    def _capture(self, inputs: list[Tensor]) -> _Captured:
        def step() -> tuple[Tensor, tuple[Tensor | None, ...]]:
            loss = self.loss(Task(*inputs), self.generator)  # type: ignore[arg-type]
            gradients = torch.autograd.grad(loss, self.parameters, allow_unused=True)
            # Fused optimisers need a parameter's own layout, and two may share one gradient.
            layout = torch.contiguous_format
            copies = (g if g is None else g.clone(memory_format=layout) for g in gradients)
            return loss.detach(), tuple(copies)

        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(self.generator.device)
        graph.register_generator_state(self.generator)
        with torch.cuda.device(self.generator.device):
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                step()  # libraries set themselves up on first use, which a graph cannot hold
            with torch.cuda.graph(graph, self.pool, stream):
                return _Captured(graph, inputs, *step())


def padded(task: Task) -> list[Tensor]:
    """xc, yc, xt, yt and their masks, with a power of two of points on each side."""

    def side(x: Tensor, y: Tensor, mask: Tensor | None) -> list[Tensor]:
        points = x.shape[1]
        extra = max(_FEWEST_POINTS, 1 << (points - 1).bit_length()) - points
        mask = x.new_ones(x.shape[:2], dtype=torch.bool) if mask is None else mask
        return [F.pad(x, (0, 0, 0, extra)), F.pad(y, (0, 0, 0, extra)), F.pad(mask, (0, extra))]

    xc, yc, mask_c = side(task.xc, task.yc, task.mask_c)
    xt, yt, mask_t = side(task.xt, task.yt, task.mask_t)
    return [xc, yc, xt, yt, mask_c, mask_t]

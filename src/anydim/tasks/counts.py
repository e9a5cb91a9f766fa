"""How many context and target points the papers' synthetic tasks have, and where."""

from typing import Literal

import torch
from torch import Generator, Tensor

from anydim.core.errors import AnydimError
from anydim.core.random import integer, uniform

Counts = Literal["danp", "tnp", "anp", "anp-test"]


def draw_inputs(
    counts: Counts, batch: int, dim: int, generator: Generator, sizes: tuple[int, int] | None = None
) -> tuple[Tensor, int]:
    """Inputs on [−2, 2]ⁿ, context first, and the size of the context, which a batch shares.

    danp       |C| ∈ [5n², 45n²), |T| ∈ [5n², 50n² − |C|)
    tnp        |C| ∈ [3, 47), |T| ∈ [3, 50 − |C|)
    anp        |C| ∈ [3, 50), |T| ∈ [0, 50 − |C|)
    anp-test   |C| ∈ [3, 50) of 400 grid points; the rest are the targets
    """
    if sizes and sizes[0] >= sizes[1]:
        raise AnydimError(f"context_points is a range that leaves out its end, so {sizes} is empty")
    if counts == "anp-test":
        if dim != 1:
            raise AnydimError(f"the anp-test grid has one dimension, not {dim}")
        order = uniform((batch, 400), generator).argsort(-1)
        return (-2 + 0.01 * order[..., None]).to(torch.float32), integer(
            *(sizes or (3, 50)), generator
        )
    least_context, least_targets, total = {
        "danp": (5 * dim**2, 5 * dim**2, 50 * dim**2),
        "tnp": (3, 3, 50),
        "anp": (3, 0, 50),
    }[counts]
    context = integer(*(sizes or (least_context, total - least_targets)), generator)
    targets = integer(least_targets, max(total - context, least_targets + 1), generator)
    return uniform((batch, context + targets, dim), generator, -2, 2), context

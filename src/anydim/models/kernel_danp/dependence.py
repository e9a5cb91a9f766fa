"""The correlations of the Gaussian copula that joins the cells' distributions."""

from collections.abc import Iterable

import torch
from torch import Tensor

from anydim.gp.inputs import Inputs
from anydim.models.kernel_danp.fitted import FittedGP
from anydim.models.kernel_danp.sampling import Sample, positions
from anydim.models.kernel_danp.views import VIEWS

_VALUES_AT_ONCE = 2**20  # a kernel needs some twenty tensors of this size


def dependence(
    tiles: Iterable[tuple[FittedGP, Inputs, Sample]], logits: Tensor, noise_free: bool, outputs: int
) -> tuple[Tensor, Tensor]:
    """The GP's correlation between rows, and the leave-one-out residuals' between outputs.

    Each tile comes with its queries and their places. `logits` weighs the views at each query.
    """
    weight = logits.exp().mean((1, 2), keepdim=True)

    def over_views(values: Tensor) -> Tensor:
        return (values * weight).unflatten(0, (-1, VIEWS)).sum(1)

    blocks, loadings, pieces, scores = [], [], [], []
    for gp, queries, places in tiles:
        estimate = gp.at(queries)
        estimate = estimate._replace(variance=estimate.variance + (0 if noise_free else gp.noise))
        std = estimate.variance.sqrt()[..., None]
        step = max(1, _VALUES_AT_ONCE // std.numel())
        count = std.shape[1]
        # Filled in place: strips kept among a kernel's scratch tensors would fragment the heap.
        blocks.append(std.new_empty(len(std) // VIEWS, count, count))
        for some in (slice(first, first + step) for first in range(0, count, step)):
            strip = gp.covariance(queries, estimate, some) / std[:, some] / std.mT
            blocks[-1][:, some] = over_views(strip.clamp(-1, 1))
        pieces.append(places)
        scores.append(over_views(gp.scores.clamp(-3, 3)[..., None])[..., 0])
        loadings.append(gp.posterior.loadings(queries, estimate.covariance) / std)

    rows = blocks[0]
    if len(blocks) > 1:
        shared = (torch.cat(loadings, 1) * weight.sqrt()).unflatten(0, (-1, VIEWS))
        shared = shared.transpose(1, 2).flatten(2)
        rows, first = shared @ shared.mT, 0
        for block in blocks:
            own = slice(first, first := first + block.shape[1])
            rows[:, own, own] = block
        back = positions(pieces)
        rows = back.of(back.of(rows).mT)

    residuals = torch.cat(scores, 1).unflatten(0, (-1, outputs))
    # A prior of two independent rows keeps a small context from giving a correlation of 1.
    products = residuals @ residuals.mT + 2 * torch.eye(outputs).to(residuals)
    norms = products.diagonal(dim1=1, dim2=2).sqrt()
    return rows.unflatten(0, (-1, outputs)), products / (norms[:, None] * norms[..., None])

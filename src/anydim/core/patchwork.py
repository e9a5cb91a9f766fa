"""One copula mixture made of several, each covering some points and outputs."""

from typing import NamedTuple

import torch
from torch import Tensor

from anydim.core.copula import CopulaMixture
from anydim.core.warp import Warp


class Patch(NamedTuple):
    mixture: CopulaMixture  # over the `points` and `outputs` below, for every task
    points: Tensor  # indices
    outputs: Tensor  # indices
    applies: Tensor  # (batch, points): where, among those, this patch is the one to use


def patched(base: CopulaMixture, patches: list[Patch]) -> CopulaMixture:
    """`base`, with the patches laid over it. Cells of different patches are independent."""

    def parameters(mixture: CopulaMixture) -> Tensor:
        parts = mixture.loc, mixture.scale, mixture.log_weight, *mixture.warp
        return torch.stack(torch.broadcast_tensors(*parts), -1)

    merged = parameters(base)
    owner = torch.full(merged.shape[:3], -1, device=merged.device)
    for number, (mixture, points, outputs, applies) in enumerate(patches):
        task, point = applies.nonzero(as_tuple=True)
        cells = task[:, None], points[point, None], outputs
        merged[cells], owner[cells] = parameters(mixture)[task, point], number

    def dependence() -> tuple[Tensor, Tensor]:
        between_points, between_outputs = base.dependence()
        between_points = between_points * (owner.mT[..., None] == owner.mT[:, :, None])
        for mixture, points, outputs, applies in patches:
            block = slice(None), outputs[:, None, None], points[:, None], points
            both = (applies[:, :, None] & applies[:, None])[:, None]
            between_points[block] = mixture.dependence()[0].where(both, between_points[block])
        return between_points, between_outputs

    loc, scale, logits, *warp = merged.unbind(-1)
    return CopulaMixture(loc, scale, logits, Warp(*warp), dependence)

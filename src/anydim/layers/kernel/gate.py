"""Weighing an output's views against each other."""

import torch
from torch import Tensor, nn

from anydim.core.masking import masked_mean, masked_sum
from anydim.layers.kernel.path import Refined
from anydim.layers.kernel.starts import VIEWS, Start
from anydim.layers.mlp import mlp


class Gate(nn.Module):
    """Each view's log weight, from how well it predicts left-out rows in the output's own units."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.network = mlp(width + 3, width, 1, activation=nn.SiLU)

    def forward(self, refined: Refined, start: Start) -> Tensor:
        # Not under no_grad: the solve would cache what it computes there for everyone else.
        merits = _merits(refined, start).detach().unflatten(0, (-1, VIEWS))
        merits = (merits - merits.mean(1, keepdim=True)).flatten(0, 1)
        learned = self.network(torch.cat([refined.task, merits.asinh().to(refined.task)], -1))[:, 0]
        # The unbounded part lets a hopeless view vanish: over six decades, even 0.1% would show.
        return (learned + 0.2 * merits[:, 0]).unflatten(0, (-1, VIEWS)).log_softmax(-1).flatten()


def _merits(refined: Refined, start: Start) -> Tensor:
    solve = refined.solve
    residual, variance = solve.left_out
    student = -3 * (residual.square() / (5 * variance)).log1p() - 0.5 * variance.log()
    evidence = -0.5 * ((solve.alpha * solve.z).sum(1) + solve.log_det)
    truth, guess = (
        start.warp.inverse(start.standard.mean + start.standard.std * z)
        for z in (solve.z, solve.z - residual)
    )
    error = masked_mean((truth - guess).abs() / start.warp.span, solve.mask, 1)
    merits = [masked_sum(student, solve.mask, 1) + start.log_slope, evidence + start.log_slope]
    return torch.stack([*merits, -20 * (error + 1e-9).log()], -1)

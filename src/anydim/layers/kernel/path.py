"""The network that refines a kernel's hyperparameters, in place of an optimiser."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from anydim.core.masking import masked_mean
from anydim.layers.kernel.columns import Inputs
from anydim.layers.kernel.covariance import (
    FINE_JITTER,
    JITTER,
    NOISE,
    PER_COLUMN,
    PER_TASK,
    Hyper,
    Kernel,
)
from anydim.layers.kernel.evidence import (
    COLUMN_FEATURES,
    ROW_FEATURES,
    TASK_FEATURES,
    read_evidence,
)
from anydim.layers.kernel.scaling import shape_statistics
from anydim.layers.kernel.solve import Solve
from anydim.layers.kernel.starts import VIEWS, Start
from anydim.layers.mlp import mlp
from anydim.layers.transformer import Transformer

_LEAST, _MOST = -10.0, 5.0  # bounds on a log hyperparameter
_ROW_WIDTH = 16


class Refined(NamedTuple):
    solve: Solve
    task: Tensor  # (batch, width)
    columns: Tensor  # (batch, columns, width)


class KernelPath(nn.Module):
    """Each round solves the GP, reads its evidence, and steps every hyperparameter.

    There is a token for each column and one for the task, with no positions, so columns may be
    any in number and order. The evidence carries no gradient: training differentiates the last
    solve only, and reaches the rounds through the steps that they took.
    """

    def __init__(self, width: int, rounds: int) -> None:
        super().__init__()
        self.rounds = rounds
        self.describe_column, self.describe_task = nn.Linear(10, width), nn.Linear(10, width)
        self.read_column = nn.Linear(COLUMN_FEATURES, width)
        self.read_task = nn.Linear(TASK_FEATURES, width)
        self.round_code = nn.Parameter(torch.zeros(rounds, width))
        self.share = nn.Linear(width, width, bias=False)
        self.transformer = Transformer(2, width, hidden=2 * width, pre_norm=True)
        self.norm = nn.LayerNorm(width)
        self.step_column, self.step_task = nn.Linear(width, PER_COLUMN), nn.Linear(width, PER_TASK)
        self.brief_rows = nn.Linear(width, _ROW_WIDTH)
        self.read_row = nn.Linear(ROW_FEATURES, _ROW_WIDTH)
        row_network = mlp(_ROW_WIDTH, _ROW_WIDTH, 1, activation=nn.SiLU)
        self.step_row = nn.Sequential(nn.SiLU(), row_network)
        for layer in (self.step_column, self.step_task, row_network[-1], self.share):
            for parameter in layer.parameters():
                parameter.data.mul_(0.02)

    def forward(
        self,
        inputs: Inputs,
        mask: Tensor,
        categorical: Tensor,
        start: Start,
        outputs: int,
        log_noise: Tensor | None = None,
        sample: Tensor | None = None,
    ) -> Refined:
        """The batch runs over tasks, then `outputs`, then views. `log_noise` fixes the noise.

        All rounds but the last look only at the rows in `sample`, if it is given.
        """
        like = self.round_code
        description = self._describe(inputs, mask, categorical, start)

        def solve(hyper: Hyper, rows: Tensor | None = None, jitter: float = JITTER) -> Solve:
            if log_noise is not None:
                shared = hyper.shared.select_scatter(log_noise.clamp(min=_LEAST), 1, NOISE)
                hyper = Hyper(hyper.columns, shared, torch.zeros_like(hyper.rows))
            if rows is None:
                return Solve(Kernel(hyper, start.cycle, categorical), inputs, start.z, mask, jitter)
            kernel = Kernel(
                hyper._replace(rows=hyper.rows.gather(1, rows)), start.cycle, categorical
            )
            return Solve(kernel, inputs.take(rows), start.z.gather(1, rows), mask.gather(1, rows))

        hyper, tokens = start.hyper, torch.zeros_like(description)
        for number, code in enumerate(self.round_code, 1):
            seen = sample if number < self.rounds else None
            with torch.no_grad():
                columns, task, rows = (part.to(like) for part in read_evidence(solve(hyper, seen)))
            news = torch.cat([self.read_task(task)[:, None], self.read_column(columns)], 1)
            tokens = tokens + description + news + code
            if outputs > 1:
                tokens = tokens + self.share(_mean_of_other_outputs(tokens, outputs))
            tokens = self.norm(self.transformer(tokens))

            row_step = self.step_row(self.read_row(rows) + self.brief_rows(tokens[:, :1]))[..., 0]
            if seen is not None:  # a row's own noise waits until every row is looked at
                row_step = torch.zeros_like(hyper.rows)
            hyper = Hyper(
                (hyper.columns + self.step_column(tokens[:, 1:])).clamp(_LEAST, _MOST),
                (hyper.shared + self.step_task(tokens[:, 0])).clamp(_LEAST, _MOST),
                (hyper.rows + row_step - masked_mean(row_step, mask, 1, True)).clamp(-3, 7),
            )
        last = solve(hyper, None, JITTER if log_noise is None else FINE_JITTER)
        return Refined(last, tokens[:, 0], tokens[:, 1:])

    def _describe(self, inputs: Inputs, mask: Tensor, categorical: Tensor, start: Start) -> Tensor:
        """What does not change between rounds: the shape of the table and of each column."""
        z, present = start.z[..., None], mask[..., None]
        plain = inputs.readings[..., 0]
        shapes = shape_statistics(plain, present)
        if categorical.any():
            shapes[:, categorical, 2:] = shape_statistics(inputs.codes, present)[..., 2:]
        correlations = masked_mean(inputs.readings * z[..., None], present[..., None], 1).abs()
        imputed = masked_mean((inputs.doubt > 0).to(z), present, 1)
        periodic, strength = torch.zeros_like(imputed), torch.zeros_like(z[:, 0])
        if start.cycle is not None:
            periodic, strength = start.cycle.column, start.cycle.strength[:, None]
        flags = torch.stack([imputed, categorical.to(z).expand_as(imputed), periodic], -1)

        rows, width = mask.sum(1, keepdim=True).to(z), plain.shape[2]
        task = [
            shape_statistics(z, present)[:, 0],
            (rows.log1p() - 3.5) / 1.5,
            2 / (1 + rows),
            torch.full_like(rows, math.log(width) / 1.5 - 1),
            start.warp.bend.asinh(),
            strength.asinh(),
            start.varies.to(z),
        ]
        like = self.round_code
        columns = self.describe_column(torch.cat([shapes, correlations, flags], -1).to(like))
        return torch.cat([self.describe_task(torch.cat(task, -1).to(like))[:, None], columns], 1)


def _mean_of_other_outputs(tokens: Tensor, outputs: int) -> Tensor:
    tokens = tokens.unflatten(0, (-1, outputs, VIEWS))
    return ((tokens.sum(1, keepdim=True) - tokens) / (outputs - 1)).flatten(0, 2)

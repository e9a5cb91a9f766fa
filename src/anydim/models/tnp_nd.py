"""The non-diagonal Transformer Neural Process, TNP-ND (Nguyen and Grover, 2022)."""

import torch
from torch import Generator, Tensor, nn

from anydim.core.joint import JointGaussian
from anydim.core.process import Draws, Query
from anydim.core.random import or_fresh
from anydim.core.task import Task
from anydim.layers import Transformer, mlp
from anydim.layers.heads import full_precision
from anydim.models.tnp import TNP, KeyValueCache
from anydim.models.variational import per_point_loss


class CovarianceDecoder(nn.Module):
    """A mean for each cell, and a row of H for each; the covariance's factor is tril(HHᵀ)."""

    def __init__(self, width: int, outputs: int, rank: int, min_std: float) -> None:
        super().__init__()
        self.rank, self.min_std = rank, min_std
        self.mean = mlp(width, 2 * width, outputs)
        self.transformer = Transformer(2, width, hidden=2 * width)
        self.project = mlp(width, *[2 * width] * 3, rank * outputs)

    def forward(self, tokens: Tensor, mask: Tensor) -> JointGaussian:
        mean = full_precision(self.mean(tokens))
        h = full_precision(self.project(self.transformer(tokens, mask))) * mask[..., None]
        h = h.reshape(len(h), -1, self.rank)
        diagonal = h.square().sum(-1)
        if self.min_std:
            diagonal = self.min_std + (1 - self.min_std) * diagonal.tanh()
        factor = full_precision(h @ h.mT).tril(-1) + torch.diag_embed(diagonal + 1e-6)
        return JointGaussian(mean, factor.norm(dim=-1).view_as(mean), lambda: factor)


class NonDiagonalTNP(TNP):
    """TNP's encoder, with one Gaussian over all the queries. Their order and company matter."""

    independent_queries = False
    scored_jointly = True

    def __init__(
        self,
        *,
        x_dim: int = 1,
        y_dim: int = 1,
        width: int = 64,
        depth: int = 6,
        rank: int = 20,
        min_std: float = 0.1,
        score_context: bool = True,
    ) -> None:
        super().__init__(
            width=width,
            depth=depth,
            x_dim=x_dim,
            y_dim=y_dim,
            min_std=min_std,
            score_context=score_context,
        )
        self.decoder = CovarianceDecoder(width, y_dim, rank, min_std)  # type: ignore[assignment]

    def decode(self, state: KeyValueCache, query: Query) -> JointGaussian:
        return self.decoder(self.query_tokens(state, query.x), query.mask)

    def loss(self, task: Task, generator: Generator | None = None) -> Tensor:
        """The joint density of the targets, and apart from it that of the context, as scored."""
        context, scored = self.split(task)
        memory = self.encode(context, Draws(1, or_fresh(generator)))
        sides = [task.targets, context] if self.score_context else [task.targets]
        totals = [self.decode(memory, Query(s.x, s.mask)).joint_log_prob(s.labels) for s in sides]
        return per_point_loss(torch.stack(totals).sum(0), scored)

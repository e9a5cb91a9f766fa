"""Bootstrapping Attentive Neural Processes (Lee et al., 2020)."""

from dataclasses import replace

import torch
from torch import Generator, Tensor, nn

from anydim.core.masking import masked_mean
from anydim.core.mixtures import LatentMixture
from anydim.core.process import Draws, Query
from anydim.core.random import or_fresh
from anydim.core.task import Points, Task
from anydim.models.canp import AttentiveBase, Summary
from anydim.models.variational import per_point_loss


class BANP(AttentiveBase):
    """A CANP whose uncertainty about the function comes from a residual bootstrap.

    Each draw predicts the context from a resample of it, and adds resampled residuals to those
    predictions. The encoding of that new context shifts the decoder's first layer.
    """

    noise_per_point = True

    def __init__(
        self,
        *,
        x_dim: int = 1,
        y_dim: int = 1,
        width: int = 128,
        deeper: int = 0,
        train_samples: int = 4,
        min_std: float = 0.1,
        score_context: bool = True,
    ) -> None:
        super().__init__(
            width=width,
            deeper=deeper,
            x_dim=x_dim,
            y_dim=y_dim,
            min_std=min_std,
            score_context=score_context,
        )
        self.train_samples = train_samples
        self.adaptation = nn.Linear(2 * width, width, bias=False)

    def encode(self, context: Points, draws: Draws) -> tuple[Summary, Summary]:
        return self.summarise(context), self.summarise(self._bootstrap(context, draws))

    def decode(self, state: tuple[Summary, Summary], query: Query) -> LatentMixture:
        plain, bootstrapped = (self.encodings(summary, query.x) for summary in state)
        return self.decoder(query.x, *plain, shift=self._shift(*bootstrapped))

    def loss(self, task: Task, generator: Generator | None = None) -> Tensor:
        """The plain CANP's negative log-likelihood, plus the bootstrap mixture's."""
        context, scored = self.split(task)
        state = self.encode(context, Draws(self.train_samples, or_fresh(generator)))
        plain, bootstrapped = (self.encodings(summary, scored.x) for summary in state)
        base = self.decoder(scored.x, *plain).point_log_prob(scored.labels)
        mixture = self.decoder(scored.x, *plain, shift=self._shift(*bootstrapped))
        return per_point_loss((base + mixture.point_log_prob(scored.labels)).sum(1), scored)

    def _shift(self, local: Tensor, pooled: Tensor) -> Tensor:
        return self.adaptation(torch.cat([local, pooled.expand_as(local)], -1))

    @torch.no_grad()
    def _bootstrap(self, context: Points, draws: Draws) -> Points:
        """One new context for each draw, stacked along the batch."""
        x, y = (part.repeat(draws.count, 1, 1) for part in (context.x, context.y))
        mask = context.mask.repeat(draws.count, 1)
        count = mask.sum(1)[:, None, None]

        def resample() -> Tensor:
            return (draws.uniform_by_point(context.y[..., :1]).flatten(0, 1) * count).long()

        pairs = resample()
        paired = replace(
            context, x=x.take_along_dim(pairs, 1), y=y.take_along_dim(pairs, 1), mask=mask
        )
        fit = self.decoder(x, *self.encodings(self.summarise(paired), x))
        residuals = ((y - fit.mean) / fit.std).take_along_dim(resample(), 1)
        residuals = residuals - masked_mean(residuals, mask[..., None], 1, keepdim=True)
        return replace(context, x=x, y=fit.mean + fit.std * residuals, mask=mask)

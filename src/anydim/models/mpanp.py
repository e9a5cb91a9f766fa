"""Martingale Posterior Attentive Neural Processes (Lee et al., 2023).

Reconstructed from a published parameter count and second-hand accounts; see docs/models.md.
"""

from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn

from anydim.core.masking import masked_mean
from anydim.core.mixtures import LatentMixture
from anydim.core.process import Draws, Query
from anydim.core.random import or_fresh
from anydim.core.task import Points, Task
from anydim.layers import Attention
from anydim.layers.encoders import Lookup
from anydim.models.canp import AttentiveBase, Summary
from anydim.models.variational import per_point_loss


class Features(NamedTuple):
    """A context in feature space: cross-attention's keys and values, and what is pooled."""

    looked_up: Tensor
    pooled: Tensor
    mask: Tensor

    def after(self, shared: "Features") -> "Features":
        """Each draw's points, following those that all draws share."""
        draws = len(self.mask) // len(shared.mask)
        pairs = zip(shared, self, strict=True)
        return Features(*(torch.cat([torch.cat([first] * draws), own], 1) for first, own in pairs))


class Imagine(nn.Module):
    """Exchangeable pseudo-features from noise E and features R: A(E, H, H), with H = A(E, R, R)."""

    def __init__(self, noise: int, width: int) -> None:
        super().__init__()
        self.gather, self.spread = (Attention(noise, width, width, width) for _ in range(2))

    def forward(self, noise: Tensor, features: Tensor, mask: Tensor) -> Tensor:
        hidden = self.gather(noise, features, features, mask)
        return self.spread(noise, hidden, hidden, mask)


class MPANP(AttentiveBase):
    """A CANP whose uncertainty about the function comes from imagining as many points again."""

    attentive_values = False
    noise_per_point = True

    def __init__(
        self,
        *,
        x_dim: int = 1,
        y_dim: int = 1,
        width: int = 128,
        deeper: int = 0,
        train_samples: int = 4,
        pseudo_weight: float = 1.0,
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
        self.train_samples, self.pseudo_weight = train_samples, pseudo_weight
        self.imagine_looked_up, self.imagine_pooled = (
            Imagine(width, 2 * width),
            Imagine(width, width),
        )

    def encode(self, context: Points, draws: Draws) -> Summary:
        real, imagined = self._real_and_imagined(context, draws)
        return self._summary(imagined.after(real))

    def decode(self, state: Summary, query: Query) -> LatentMixture:
        return self.decoder(query.x, *self.encodings(state, query.x))

    def loss(self, task: Task, generator: Generator | None = None) -> Tensor:
        """The likelihood given both contexts, given the real one, and given the imagined one."""
        context, scored = self.split(task)
        draws = Draws(self.train_samples, or_fresh(generator))
        real, imagined = self._real_and_imagined(context, draws)
        marginal, amortised, pseudo = (
            self.decode(self._summary(features), Query(scored.x, scored.mask))
            for features in (imagined.after(real), real, imagined)
        )
        total = marginal.joint_log_prob(scored.labels) + amortised.joint_log_prob(scored.labels)
        total = total + self.pseudo_weight * pseudo.draw_log_prob(scored.labels).sum(1).mean(-1)
        return per_point_loss(total, scored)

    def _real_and_imagined(self, context: Points, draws: Draws) -> tuple[Features, Features]:
        """The imagined one has the draws stacked along the batch."""
        keys, values, mask = self.cross.encode_context(context)
        real = Features(torch.cat([keys, values], -1), self.pool.features(context), mask)
        mask = mask.repeat(draws.count, 1)
        first, second = (draws.normal_by_point(keys).flatten(0, 1) for _ in range(2))
        return real, Features(
            self.imagine_looked_up(first, real.looked_up, mask),
            self.imagine_pooled(second, real.pooled, mask),
            mask,
        )

    def _summary(self, features: Features) -> Summary:
        looked_up, pooled, mask = features
        keys, values = looked_up.chunk(2, -1)
        return Summary(
            Lookup(keys, values, mask), self.after_pool(masked_mean(pooled, mask[..., None], 1))
        )

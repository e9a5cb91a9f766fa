"""The autoregressive Transformer Neural Process, TNP-A (Nguyen and Grover, 2022)."""

import torch
from torch import Generator, Tensor

from anydim.core.mixtures import LatentMixture, Mixture
from anydim.core.process import Draws, Query
from anydim.core.random import normal, or_fresh, seeded, uniform
from anydim.core.task import Points, Task
from anydim.models.tnp import TNP, KeyValueCache
from anydim.models.variational import per_point_loss

_COVARIANCE_DRAWS = 256


class AutoregressiveTNP(TNP):
    """p(y_1 … y_n) = Π_i p(y_i | context, y_1 … y_{i−1}).

    `label_noise` is added in training to the labels that later targets see; the reference uses
    0.05 on EMNIST.
    """

    scored_jointly = True

    def __init__(
        self,
        *,
        x_dim: int = 1,
        y_dim: int = 1,
        width: int = 64,
        depth: int = 6,
        label_noise: float = 0.0,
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
        self.label_noise = label_noise

    def decode(self, state: KeyValueCache, query: Query) -> "Chain":
        return Chain(self, state, query)

    def loss(self, task: Task, generator: Generator | None = None) -> Tensor:
        (context, scored), targets = self.split(task), task.targets
        generator = or_fresh(generator)
        memory = self.encode(context, Draws(1, generator))
        shown = targets.y + self.label_noise * normal(targets.y.shape, generator, targets.y)
        total = self.teacher_forced(memory, targets.x, shown, targets.mask).joint_log_prob(
            targets.labels
        )
        if self.score_context:
            total = total + self.decoder(self.query_tokens(memory, context.x)).joint_log_prob(
                context.labels
            )
        return per_point_loss(total, scored)

    def extend(self, memory: KeyValueCache, x: Tensor, y: Tensor, mask: Tensor) -> KeyValueCache:
        """The memory with labelled points added, each seeing those before it and itself."""
        visible = _visible(memory.mask, mask, itself=True)
        layers = self.transformer.encode_context(
            self.embedding(x, y)[:, :, 0], visible, memory.layers
        )
        return KeyValueCache(layers, torch.cat([memory.mask, mask], 1))

    def teacher_forced(
        self, memory: KeyValueCache, x: Tensor, y: Tensor, mask: Tensor
    ) -> LatentMixture:
        """Each point's prediction given the true labels of the points before it."""
        layers = self.extend(memory, x, y, mask).layers
        return self.decoder(
            self.query_tokens(KeyValueCache(layers, _visible(memory.mask, mask, itself=False)), x)
        )


class Chain(Mixture):
    """A point's marginal is its prediction as the first of the chain; all that is joint runs it."""

    def __init__(self, model: AutoregressiveTNP, memory: KeyValueCache, query: Query) -> None:
        first = model.decoder(model.query_tokens(memory, query.x))
        super().__init__(first.loc, first.scale)
        self.model, self.memory, self.query = model, memory, query

    @property
    def covariance(self) -> Tensor:
        """The correlation of a fixed set of draws, with the marginals' deviations."""
        draws = self._sample(_COVARIANCE_DRAWS, seeded(0))
        scores = (draws - draws.mean(0)) / draws.std(0, correction=0) * self.std
        return torch.einsum("sbim,sbjm->bijm", scores, scores) / len(scores)

    def joint_log_prob(self, y: Tensor) -> Tensor:
        labelled = Points.of(self.query.x, y.to(self.query.x), self.query.mask)
        mask = labelled.observed.all(-1)
        forced = self.model.teacher_forced(self.memory, self.query.x, labelled.y.nan_to_num(), mask)
        return forced.joint_log_prob(labelled.labels)

    def _sample(self, count: int, generator: Generator) -> Tensor:
        """One point at a time, in a fresh random order for each draw."""
        x, mask = self.query.x.repeat(count, 1, 1), self.query.mask.repeat(count, 1)
        layers = [layer.repeat(count, 1, 1) for layer in self.memory.layers]
        memory = KeyValueCache(layers, self.memory.mask.repeat(count, 1))
        order = uniform(mask.shape, generator).argsort(1).to(x.device)
        labels = []
        for index in order.split(1, 1):
            at = x.take_along_dim(index[..., None], 1)
            labels.append(
                self.model.decoder(self.model.query_tokens(memory, at)).sample(1, generator)[0]
            )
            memory = self.model.extend(memory, at, labels[-1], mask.gather(1, index))
        in_place = torch.cat(labels, 1).take_along_dim(order.argsort(1)[..., None], 1)
        return in_place.unflatten(0, (count, -1))


def _visible(context: Tensor, chain: Tensor, itself: bool) -> Tensor:
    """(batch, chain, context + chain): the whole context, and the chain so far."""
    count = chain.shape[1]
    so_far = chain[:, None].expand(-1, count, -1).tril(0 if itself else -1)
    return torch.cat([context[:, None].expand(-1, count, -1), so_far], -1)

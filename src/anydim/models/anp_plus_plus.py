"""Improved Attentive Neural Processes (Suresh and Srinivasan, 2019)."""

from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Generator, Tensor
from torch.distributions import Normal, kl_divergence

from anydim.core.errors import UnsupportedError
from anydim.core.masking import masked_mean, masked_sum
from anydim.core.mixtures import LatentMixture
from anydim.core.process import Draws, NeuralProcess, Query
from anydim.core.random import or_fresh, uniform
from anydim.core.task import Points, Task
from anydim.layers import Attention, CrossEncoder, GaussianDecoder, LatentHead, PoolingEncoder, mlp
from anydim.layers.encoders import CROSS_MUON_RATE, Lookup, after_pooling, decoder_layers
from anydim.layers.heads import AttentiveDecoder, LatentUpdate, draw
from anydim.models.variational import per_point_loss


class Latents(NamedTuple):
    z: Normal
    c: Normal | None  # one for each context point
    features: Tensor  # s_i, (batch, context points, width)


class State(NamedTuple):
    context: Points
    lookup: Lookup | None
    z: Tensor  # (draws, batch, width)
    c: Tensor | None  # (draws, batch, context points, width)
    #: (batch, 1, 1), in training: the tasks that may use the deterministic path.
    kept: Tensor | bool = True


class ANPPlusPlus(NeuralProcess[State]):
    """An ANP with a latent c_i for each context point, and self-attention in its decoder.

        c* = MLP(attention(x*, x_C, c), z)        y* ~ N(decoder(x*, r*, c*, z))
        ELBO = E log p(y_D) − KL(q(z|D) ‖ q(z|C)) − Σ_{i∈C} KL(q(c_i|D) ‖ q(c_i|C))

    As the paper prints it, q(c_i|D) reads the pooled summary of D, so in training no c_i is local:
    that is `local_kl="literal"`. The default reads point i's own feature within D.

    Two things then leave the c_i unused. Their KL terms are least when all c_i are the same, and
    training soon makes them so; `local_kl="residual"` starts those terms at zero whatever the c_i
    hold. And the deterministic path r* carries the same news without noise; `path_dropout` hides
    r* from that share of the training tasks.

    The paper's decoder lets queries see each other, so a prediction depends on where else one
    asks. With `consistent`, a query sees only itself and the context's locations.
    """

    noise_per_point = True
    muon_rate = CROSS_MUON_RATE

    def __init__(
        self,
        *,
        x_dim: int = 1,
        y_dim: int = 1,
        width: int = 128,
        deeper: int = 0,
        local_latents: bool = True,
        decoder_attention: bool = True,
        deterministic: bool = True,
        local_kl: Literal["pointwise", "literal", "residual"] = "pointwise",
        consistent: bool = False,
        path_dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0,
        train_samples: int = 1,
        min_std: float = 0.1,
        score_context: bool = True,
    ) -> None:
        super().__init__(x_dim=x_dim, y_dim=y_dim, min_std=min_std, score_context=score_context)
        self.local_kl, self.train_samples = local_kl, train_samples
        self.consistent = consistent and decoder_attention
        self.independent_queries = consistent or not decoder_attention
        self.path_dropout = path_dropout * (local_latents and deterministic)
        sizes = after_pooling(width, deeper)

        self.cross = CrossEncoder(x_dim, y_dim, width, deeper=deeper) if deterministic else None
        self.latent_encoder = PoolingEncoder(x_dim + y_dim, width, True, deeper)
        self.global_head = LatentHead(*sizes)
        self.local_head = LatentHead(*sizes) if local_latents else None
        if self.local_head is not None:
            if local_kl == "residual":
                self.local_head.start_narrow()
                self.local_update = LatentUpdate(width)
            self.locate = mlp(x_dim, *sizes[1:])
            self.local_attention = Attention(width, width, width, width)
            self.join = mlp(2 * width, width, width)
        inputs = x_dim + width * (1 + deterministic + local_latents)
        decoder = AttentiveDecoder if decoder_attention else GaussianDecoder
        self.decoder = decoder(
            inputs, *decoder_layers(width, deeper), outputs=y_dim, min_std=min_std
        )

    def encode(self, context: Points, draws: Draws) -> State:
        return self._draw(context, self._prior(context), draws)

    def decode(self, state: State, query: Query) -> LatentMixture:
        x, context = query.x, state.context
        if self.consistent:
            x = torch.cat([x, context.x], 1)
        parts = [x, state.z[:, :, None]]
        if self.cross is not None:
            parts.append(self.cross(x, state.lookup) * state.kept)
        if state.c is not None:
            parts.append(self.local_path(state, x))
        if isinstance(self.decoder, AttentiveDecoder):
            return self.decoder(
                *parts, mask=query.mask, anchors=context.mask if self.consistent else None
            )
        return self.decoder(*parts)

    def loss(self, task: Task, generator: Generator | None = None) -> Tensor:
        context, scored = self.split(task)
        prior = self._prior(context)
        proposal = self._proposal(context + task.targets, prior)
        generator = or_fresh(generator)
        state = self._draw(context, proposal, Draws(self.train_samples, generator))
        if self.training and self.path_dropout:
            chance = uniform((len(context.x), 1, 1), generator).to(context.x)
            state = state._replace(kept=chance >= self.path_dropout)
        prediction = self.decode(state, Query(scored.x, scored.mask))

        elbo = prediction.draw_log_prob(scored.labels).sum(1).mean(-1)
        elbo = elbo - kl_divergence(proposal.z, prior.z).sum(-1)
        if proposal.c is not None and prior.c is not None:
            elbo = elbo - masked_sum(kl_divergence(proposal.c, prior.c).sum(-1), context.mask, 1)
        return per_point_loss(elbo, scored)

    def local_latents(self, xc: Tensor, yc: Tensor, mask: Tensor | None = None) -> Normal:
        """q(c_i | C) for each context point as given: (batch, points, width)."""
        latents = self._prior(Points.of(self.cast(xc), self.cast(yc), mask)).c
        if latents is None:
            raise UnsupportedError("this ANP++ was built with local_latents=False")
        return latents

    def local_path(self, state: State, x: Tensor) -> Tensor:
        """c*, (draws, batch, points, width), which the paper's Figure 2(b) projects.

        `state` is a posterior's `state`.
        """
        if state.c is None:
            raise UnsupportedError("this ANP++ was built with local_latents=False")
        draws, context = len(state.c), state.context
        queries, keys, mask = self.locate(x), self.locate(context.x), context.mask.repeat(draws, 1)
        local = self.local_attention(queries, keys, state.c.flatten(0, 1), mask)
        local = local.unflatten(0, (draws, -1))
        return self.join(torch.cat([local, state.z[:, :, None].expand_as(local)], -1))

    def _prior(self, context: Points) -> Latents:
        """q(z | C) and q(c_i | C)."""
        features = self.latent_encoder.features(context)
        z = self.global_head(masked_mean(features, context.mask[..., None], 1))
        return Latents(z, None if self.local_head is None else self.local_head(features), features)

    def _proposal(self, points: Points, prior: Latents) -> Latents:
        """q(z | D) and q(c_i | D), where `points` begin with the context."""
        features = self.latent_encoder.features(points)
        summary = masked_mean(features, points.mask[..., None], 1)
        features = features[:, : prior.features.shape[1]]
        if self.local_head is None or prior.c is None:
            c = None
        elif self.local_kl == "residual":
            c = self.local_update(prior.c, features - prior.features)
        elif self.local_kl == "literal":
            c = self.local_head(summary[:, None].expand_as(features))
        else:
            c = self.local_head(features)
        return Latents(self.global_head(summary), c, features)

    def _draw(self, context: Points, latents: Latents, draws: Draws) -> State:
        z, c = draw(latents.z, draws), None
        if latents.c is not None:
            c = latents.c.loc + latents.c.scale * draws.normal_by_point(latents.c.loc)
        return State(
            context, None if self.cross is None else self.cross.encode_context(context), z, c
        )

"""Dimension Agnostic Neural Processes (Lee, Jang, Lee and Lee, ICLR 2025)."""

from typing import NamedTuple

from torch import Tensor
from torch.distributions import Normal

from anydim.core.masking import masked_mean
from anydim.core.mixtures import LatentMixture
from anydim.core.process import Query
from anydim.core.task import Points
from anydim.layers import (
    DimensionAggregator,
    GaussianDecoder,
    LatentHead,
    PointEmbedding,
    SelfAttention,
    Transformer,
)
from anydim.layers.aggregator import Pooling, Position
from anydim.models.variational import LatentProcess, Objective


class Tokens(NamedTuple):
    values: Tensor
    mask: Tensor
    outputs: int


class Memory(NamedTuple):
    layers: list[Tensor]
    mask: Tensor
    outputs: int


class DANP(LatentProcess[Memory]):
    """One network for any number of inputs and outputs.

    The aggregator makes a token for each point and output. On the deterministic path, every
    token attends to the context's; the latent path pools the context's tokens into q(z | C). The
    decoder reads a query's token and z, and gives that output's mean and deviation.

    `aggregator=False` puts TNP's embedding in its place, which ties the model to `x_dim`, `y_dim`.
    """

    abilities = frozenset({"missing"})

    def __init__(
        self,
        *,
        x_dim: int | None = None,
        y_dim: int | None = None,
        width: int = 64,
        depth: int = 6,
        aggregator: bool = True,
        latent: bool = True,
        position: Position = "sinusoidal",
        pooling: Pooling = "mean",
        objective: Objective = "elbo",
        train_samples: int = 4,
        min_std: float = 0.1,
        score_context: bool = True,
    ) -> None:
        x_dim, y_dim = (None, None) if aggregator else (x_dim or 1, y_dim or 1)
        super().__init__(
            x_dim=x_dim,
            y_dim=y_dim,
            objective=objective,
            train_samples=train_samples,
            min_std=min_std,
            score_context=score_context,
        )
        self.tokenise: DimensionAggregator | PointEmbedding
        if x_dim is None or y_dim is None:
            self.tokenise = DimensionAggregator(width // 2, position=position, pooling=pooling)
        else:
            self.tokenise = PointEmbedding(x_dim + y_dim, width)
            self.abilities = frozenset()
        self.transformer = Transformer(depth, width, hidden=2 * width)

        self.has_latent, z_dim = latent, 2 * width if latent else 0
        if latent:
            self.latent_transformer = Transformer(2, width, hidden=2 * width)
            self.latent_attention = SelfAttention(width)
            self.latent_head = LatentHead(width, width, z_dim)
        self.decoder = GaussianDecoder(
            width + z_dim, 2 * width, outputs=y_dim or 1, min_std=min_std
        )

    def embed(self, points: Points) -> Tokens:
        tokens = self.tokenise(points.x, points.y).flatten(1, 2)
        mask = points.observed.flatten(1) if self.y_dim is None else points.mask
        return Tokens(tokens, mask, points.y.shape[-1])

    def summarise(self, embedded: Tokens) -> Memory:
        tokens, mask, outputs = embedded
        return Memory(self.transformer.encode_context(tokens, mask), mask, outputs)

    def latent(self, embedded: Tokens) -> Normal | None:
        if not self.has_latent:
            return None
        tokens, mask, _ = embedded
        tokens = self.latent_attention(self.latent_transformer(tokens, mask), mask)
        return self.latent_head(masked_mean(tokens, mask[..., None], 1))

    def decode(self, state: tuple[Memory, Tensor | None], query: Query) -> LatentMixture:
        memory, z = state
        hidden_labels = query.x.new_zeros(*query.x.shape[:2], memory.outputs)
        tokens = self.tokenise(query.x, hidden_labels).flatten(1, 2)
        tokens = self.transformer.decode_queries(tokens, memory.layers, memory.mask)
        cells = self.decoder(tokens) if z is None else self.decoder(tokens, z[:, :, None])
        shape = (cells.loc.shape[-1], *hidden_labels.shape)
        loc, scale = (part.movedim(-1, 0).reshape(shape) for part in (cells.loc, cells.scale))
        return LatentMixture(loc, scale)

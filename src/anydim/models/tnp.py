"""Transformer Neural Processes (Nguyen and Grover, 2022): the diagonal variant, TNP-D."""

from typing import NamedTuple

from torch import Tensor

from anydim.core.predictive import Predictive
from anydim.core.process import Draws, NeuralProcess, Query
from anydim.core.task import Points
from anydim.layers import GaussianDecoder, PointEmbedding, Transformer


class KeyValueCache(NamedTuple):
    layers: list[Tensor]
    mask: Tensor


class TNP(NeuralProcess[KeyValueCache]):
    """A token for each context point (x, y) and query (x, 0); all attend to the context only."""

    def __init__(
        self,
        *,
        x_dim: int = 1,
        y_dim: int = 1,
        width: int = 64,
        depth: int = 6,
        min_std: float = 0.1,
        score_context: bool = True,
    ) -> None:
        super().__init__(x_dim=x_dim, y_dim=y_dim, min_std=min_std, score_context=score_context)
        self.outputs = y_dim
        self.embedding = PointEmbedding(x_dim + y_dim, width)
        self.transformer = Transformer(depth, width, hidden=2 * width)
        self.decoder = GaussianDecoder(width, 2 * width, outputs=y_dim, min_std=min_std)

    def encode(self, context: Points, draws: Draws) -> KeyValueCache:
        tokens = self.embedding(context.x, context.y)[:, :, 0]
        return KeyValueCache(self.transformer.encode_context(tokens, context.mask), context.mask)

    def decode(self, state: KeyValueCache, query: Query) -> Predictive:
        return self.decoder(self.query_tokens(state, query.x))

    def query_tokens(self, memory: KeyValueCache, x: Tensor) -> Tensor:
        tokens = self.embedding(x, x.new_zeros(*x.shape[:2], self.outputs))[:, :, 0]
        return self.transformer.decode_queries(tokens, *memory)

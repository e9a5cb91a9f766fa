"""The conditional Attentive Neural Process (Kim et al., 2019; Lee et al., 2020)."""

from typing import NamedTuple

from torch import Tensor

from anydim.core.mixtures import LatentMixture
from anydim.core.process import Draws, NeuralProcess, Query
from anydim.core.task import Points
from anydim.layers import CrossEncoder, GaussianDecoder, PoolingEncoder, mlp
from anydim.layers.encoders import CROSS_MUON_RATE, Lookup, after_pooling, decoder_layers


class Summary(NamedTuple):
    lookup: Lookup
    pooled: Tensor


class AttentiveBase(NeuralProcess):
    """The layers that CANP, BANP and MPANP share: y* ~ N(decoder(x*, r*, r))."""

    attentive_values = True
    muon_rate = CROSS_MUON_RATE

    def __init__(
        self,
        *,
        x_dim: int = 1,
        y_dim: int = 1,
        width: int = 128,
        deeper: int = 0,
        min_std: float = 0.1,
        score_context: bool = True,
    ) -> None:
        super().__init__(x_dim=x_dim, y_dim=y_dim, min_std=min_std, score_context=score_context)
        self.cross = CrossEncoder(x_dim, y_dim, width, self.attentive_values, deeper)
        self.pool = PoolingEncoder(x_dim + y_dim, width, True, deeper)
        self.after_pool = mlp(*after_pooling(width, deeper))
        self.decoder = GaussianDecoder(
            2 * width + x_dim, *decoder_layers(width, deeper), outputs=y_dim, min_std=min_std
        )

    def summarise(self, context: Points) -> Summary:
        return Summary(self.cross.encode_context(context), self.after_pool(self.pool(context)))

    def encodings(self, summary: Summary, x: Tensor) -> tuple[Tensor, Tensor]:
        """r* and r at the queries `x`. A summary of several draws gives them a leading axis."""
        draws = len(summary.pooled) // len(x)
        local = self.cross(x, summary.lookup)
        return local.unflatten(0, (draws, -1)), summary.pooled[:, None].unflatten(0, (draws, -1))


class CANP(AttentiveBase):
    """An ANP with a second deterministic summary in place of its latent."""

    def encode(self, context: Points, draws: Draws) -> Summary:
        return self.summarise(context)

    def decode(self, state: Summary, query: Query) -> LatentMixture:
        return self.decoder(query.x, *self.encodings(state, query.x))

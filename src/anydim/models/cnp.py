"""Conditional Neural Processes (Garnelo et al., 2018)."""

import torch
from torch import Tensor, nn

from anydim.core.mixtures import LatentMixture
from anydim.core.process import Draws, NeuralProcess, Query
from anydim.core.task import Points
from anydim.layers import GaussianDecoder, PoolingEncoder, mlp
from anydim.layers.encoders import after_pooling, decoder_layers


class PoolingBase(NeuralProcess):
    """The layers that CNP and BNP share: r = MLP(mean_i MLP(x_i, y_i)), and a decoder.

    There are two such encoders, so that the model is the size of an NP with its two paths.
    """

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
        self.encoders = nn.ModuleList(
            nn.Sequential(
                PoolingEncoder(x_dim + y_dim, width, False, deeper),
                mlp(*after_pooling(width, deeper)),
            )
            for _ in range(2)
        )
        self.decoder = GaussianDecoder(
            2 * width + x_dim, *decoder_layers(width, deeper), outputs=y_dim, min_std=min_std
        )

    def summarise(self, context: Points) -> Tensor:
        return torch.cat([encoder(context) for encoder in self.encoders], -1)


class CNP(PoolingBase):
    """y* ~ N(decoder(r, x*)), with one summary r of the whole context."""

    def encode(self, context: Points, draws: Draws) -> Tensor:
        return self.summarise(context)

    def decode(self, state: Tensor, query: Query) -> LatentMixture:
        return self.decoder(state[:, None], query.x)

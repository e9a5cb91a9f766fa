"""Attentive Neural Processes (Kim et al., 2019)."""

from torch import Tensor, nn
from torch.distributions import Normal

from anydim.core.mixtures import LatentMixture
from anydim.core.process import Query
from anydim.core.task import Points
from anydim.layers import CrossEncoder, GaussianDecoder, LatentHead, PoolingEncoder
from anydim.layers.encoders import CROSS_MUON_RATE, Lookup, after_pooling, decoder_layers
from anydim.models.variational import LatentProcess, Objective


class ANP(LatentProcess[Lookup]):
    """An NP in which each query attends to the context for its own summary r*."""

    muon_rate = CROSS_MUON_RATE

    def __init__(
        self,
        *,
        x_dim: int = 1,
        y_dim: int = 1,
        width: int = 128,
        deeper: int = 0,
        objective: Objective = "importance",
        train_samples: int = 4,
        min_std: float = 0.1,
        score_context: bool = True,
    ) -> None:
        super().__init__(
            objective=objective,
            train_samples=train_samples,
            x_dim=x_dim,
            y_dim=y_dim,
            min_std=min_std,
            score_context=score_context,
        )
        self.cross = CrossEncoder(x_dim, y_dim, width, deeper=deeper)
        self.latent_encoder = nn.Sequential(
            PoolingEncoder(x_dim + y_dim, width, True, deeper),
            LatentHead(*after_pooling(width, deeper)),
        )
        self.decoder = GaussianDecoder(
            2 * width + x_dim, *decoder_layers(width, deeper), outputs=y_dim, min_std=min_std
        )

    def summarise(self, embedded: Points) -> Lookup:
        return self.cross.encode_context(embedded)

    def latent(self, embedded: Points) -> Normal:
        return self.latent_encoder(embedded)

    def decode(self, state: tuple[Lookup, Tensor], query: Query) -> LatentMixture:
        lookup, z = state
        return self.decoder(query.x, self.cross(query.x, lookup), z[:, :, None])

"""Neural Processes (Garnelo et al., 2018)."""

from torch import Tensor, nn
from torch.distributions import Normal

from anydim.core.mixtures import LatentMixture
from anydim.core.process import Query
from anydim.core.task import Points
from anydim.layers import GaussianDecoder, LatentHead, PoolingEncoder, mlp
from anydim.layers.encoders import after_pooling, decoder_layers
from anydim.models.variational import LatentProcess, Objective


class NP(LatentProcess[Tensor]):
    """A CNP whose second summary of the context is a Gaussian latent: y* ~ N(decoder(r, z, x*))."""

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
        sizes = after_pooling(width, deeper)
        self.encoder = nn.Sequential(
            PoolingEncoder(x_dim + y_dim, width, False, deeper), mlp(*sizes)
        )
        self.latent_encoder = nn.Sequential(
            PoolingEncoder(x_dim + y_dim, width, False, deeper), LatentHead(*sizes)
        )
        self.decoder = GaussianDecoder(
            2 * width + x_dim, *decoder_layers(width, deeper), outputs=y_dim, min_std=min_std
        )

    def summarise(self, embedded: Points) -> Tensor:
        return self.encoder(embedded)

    def latent(self, embedded: Points) -> Normal:
        return self.latent_encoder(embedded)

    def decode(self, state: tuple[Tensor, Tensor], query: Query) -> LatentMixture:
        r, z = state
        return self.decoder(r[:, None], z[:, :, None], query.x)

"""anydim as a BoTorch model."""

from pathlib import Path
from typing import Any

import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import Model
from botorch.posteriors import GPyTorchPosterior, Posterior
from gpytorch.distributions import MultitaskMultivariateNormal, MultivariateNormal
from linear_operator import to_linear_operator
from torch import Tensor

from anydim.core.errors import AnydimError
from anydim.core.process import NeuralProcess
from anydim.core.random import seeded
from anydim.layers.kernel.scaling import Standard
from anydim.optimize.surrogate import load_surrogate
from anydim.tables.encoder import X_DEVIATION, Y_DEVIATION

_POINTS_AT_ONCE = 256
_JITTER = 1e-8  # of each variance: a point may be asked for twice


class AnydimModel(Model):
    """A surrogate that needs no fitting, for `train_X` (n, d) and `train_Y` (n, m) in any units.

    Its posterior is the Gaussian with the model's mean and full covariance, and its outputs are
    independent. `categorical` lists the columns that hold category codes, and `noise` is a known
    standard deviation of the observations.
    """

    def __init__(
        self,
        train_X: Tensor,
        train_Y: Tensor,
        model: NeuralProcess | str | Path = "tables",
        *,
        categorical: tuple[int, ...] = (),
        noise: float | None = None,
    ) -> None:
        super().__init__()
        if train_X.ndim != 2 or train_Y.ndim != 2 or len(train_X) != len(train_Y):
            raise AnydimError(
                f"train_X and train_Y must be (n, d) and (n, m): "
                f"got {tuple(train_X.shape)} and {tuple(train_Y.shape)}"
            )
        # Not a submodule: acquisition functions cast the modules that they hold in place.
        network = load_surrogate(model, str(train_X.device))
        if network.family is not None:
            raise AnydimError("a family model reads named columns; use it with anydim.Optimizer")
        x, y = (network.cast(part.detach())[None] for part in (train_X, train_Y))
        self._x_scaling = _scaling(network, x, X_DEVIATION)
        self._y_scaling = _scaling(network, y, Y_DEVIATION)
        self._outputs = train_Y.shape[1]
        flags = torch.zeros(train_X.shape[1], dtype=torch.bool)
        flags[list(categorical)] = True
        self._conditioned = network.condition(
            self._x_scaling(x),
            self._y_scaling(y),
            categorical=flags,
            generator=seeded(0),
            noise=noise,
        )

    @property
    def num_outputs(self) -> int:
        return self._outputs

    @property
    def batch_shape(self) -> torch.Size:
        return torch.Size()

    def posterior(
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: PosteriorTransform | None = None,
        **_: Any,
    ) -> Posterior:
        """Over each set of q points in X, (…, q, d), apart from the other sets."""
        network, q = self._conditioned.model, X.shape[-2]
        sets = self._x_scaling(network.cast(X).reshape(-1, *X.shape[-2:]))
        at_once = max(1, _POINTS_AT_ONCE // q) if network.independent_queries else 1
        noise_free = observation_noise is not True and "noise_free" in network.abilities
        parts = [self._moments(piece, noise_free) for piece in sets.split(at_once)]
        means, covariances = (torch.cat(part) for part in zip(*parts, strict=True))
        means, covariances = (
            part.reshape(*X.shape[:-2], *part.shape[1:]) for part in (means, covariances)
        )
        if isinstance(observation_noise, Tensor):
            covariances = covariances + observation_noise.expand_as(means).mT.diag_embed()
        normals = [
            MultivariateNormal(
                means[..., j].to(X), to_linear_operator(covariances[..., j, :, :].to(X))
            )
            for j in (range(self._outputs) if output_indices is None else output_indices)
        ]
        posterior = GPyTorchPosterior(
            normals[0]
            if len(normals) == 1
            else MultitaskMultivariateNormal.from_independent_mvns(normals)
        )
        return posterior if posterior_transform is None else posterior_transform(posterior, X)

    def _moments(self, sets: Tensor, noise_free: bool) -> tuple[Tensor, Tensor]:
        """(sets, q, m) and (sets, m, q, q)."""
        shape, (centre, scale) = sets.shape[:2], self._y_scaling
        p = self._conditioned.predict(sets.flatten(0, 1)[None], noise_free=noise_free)
        covariance = p.std.square()[0, :, :, None, None]
        if shape[1] > 1:
            blocks = p.covariance[0].unflatten(1, shape).unflatten(0, shape)
            covariance = blocks.diagonal(dim1=0, dim2=2).permute(3, 2, 0, 1)
        covariance = covariance * (1 + _JITTER * torch.eye(shape[1]).to(sets))
        mean = (centre + scale * p.mean)[0].unflatten(0, shape)
        return mean, covariance * scale[0, 0, :, None, None].square()


def _scaling(network: NeuralProcess, values: Tensor, deviation: float) -> Standard:
    mean, std = Standard.fit(values.nan_to_num(), ~values.isnan())
    if "any_units" in network.abilities:
        return Standard(torch.zeros_like(mean), torch.ones_like(std))
    return Standard(mean, std / deviation)

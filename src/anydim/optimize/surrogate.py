"""Any neural process as the model of a search's results."""

import copy
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from anydim.core.costs import centred, tamed
from anydim.core.errors import AnydimError
from anydim.core.mixtures import Mixture
from anydim.core.predictive import Predictive
from anydim.core.process import NeuralProcess, Posterior
from anydim.core.random import seeded
from anydim.models.folders import checked_device
from anydim.models.kernel_danp import KernelDANP
from anydim.optimize.space import Space
from anydim.tables.encoding.inputs import FamilyInputs
from anydim.tables.model import load_for_tables

_LATENT_DRAWS = 8


@torch.inference_mode(False)
def load_trusting(model: NeuralProcess | str | Path, device: str = "cpu") -> NeuralProcess:
    """A frozen float64 copy, which takes no result for a typo. The caller may change it."""
    if isinstance(model, NeuralProcess):
        checked_device(next(model.parameters()).device, float64=True)
        network = copy.deepcopy(model).double().requires_grad_(False).eval()
    else:
        network = copy.copy(load_for_tables(model, device))
    if isinstance(network, KernelDANP):
        network.drop_typos = False  # a lone result far from all others is what a search is after
    return network


def load_surrogate(model: NeuralProcess | str | Path, device: str = "cpu") -> NeuralProcess:
    if isinstance(network := load_trusting(model, device), KernelDANP):
        network.atoms = 0  # improvement needs a smooth function, even on a plateau
    return network


class Surrogate:
    """Each objective is a task of its own, so that a model of one output serves for several."""

    def __init__(self, network: NeuralProcess, space: Space) -> None:
        self.network, self.space = network, space
        self.takes_codes = "categorical" in network.abilities
        general = network.abilities if network.family is None else frozenset()
        self.learns_failure, self.takes_noise = "classes" in general, "noise_free" in general

    def scale(self, costs: np.ndarray, like: np.ndarray) -> np.ndarray:
        """(rows, objectives) as the other methods take and give them, among the results `like`."""
        return tamed(torch.tensor(costs.T), torch.tensor(like.T)).numpy().T

    def condition(
        self, rows: np.ndarray, costs: np.ndarray, noise: np.ndarray | None = None
    ) -> Posterior:
        y, known = torch.tensor(costs.T[..., None]), None if noise is None else noise.T[..., None]
        x = self._inputs(self.network.cast(rows)).expand(costs.shape[1], -1, -1)
        flags = self._flags(x)
        return self.network.condition(x, y, None, flags, _LATENT_DRAWS, seeded(0), noise=known)

    def log_success(self, rows: np.ndarray, failed: np.ndarray) -> Callable[[Tensor], Tensor]:
        """The log probability that a run gives a result, from a classifier of those so far."""
        x, y = self._inputs(self.network.cast(rows))[None], np.eye(2)[failed.astype(int)][None]
        posterior = self.network.condition(x, y, None, self._flags(x), classes=True)
        return lambda at: posterior.predict(self._inputs(at)[None]).mean[0, :, 0].log()

    def predict(self, posterior: Posterior, rows: Tensor) -> Predictive:
        """(objectives, rows, 1): of the function itself, if the model tells it from the noise."""
        x = self._inputs(rows).expand(len(posterior.context.x), -1, -1)
        return posterior.predict(x, noise_free="noise_free" in self.network.abilities)

    @torch.inference_mode()
    def moments(self, posterior: Posterior, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and deviation, each (rows, objectives)."""
        p = self.predict(posterior, self.network.cast(rows))
        return p.mean[..., 0].T.cpu().numpy(), p.std[..., 0].T.cpu().numpy()

    def _flags(self, x: Tensor) -> np.ndarray | None:
        flags = self.space.categorical
        return np.pad(flags, (0, x.shape[-1] - len(flags))) if self.takes_codes else None

    def _inputs(self, rows: Tensor) -> Tensor:
        for j, choice in self.space.choices.items():
            if not (table := choice.described).empty:
                shares = ((table - table.min()) / (table.max() - table.min())).fillna(0.5)
                shares = rows.new_tensor(shares.reindex(range(len(table) + 1)).to_numpy())
                rows = torch.cat([rows, shares[rows[:, j].nan_to_num(-1).long()]], -1)
                # An effect for each option would explain a few results as well as any trend does.
                if not table.duplicated().any():
                    rows[:, j] = 0
        if self.takes_codes:
            return rows
        columns = list(rows.split(1, -1))
        for j, choice in self.space.choices.items():
            columns[j] = (columns[j] == torch.arange(len(choice.options)).to(rows)).to(rows)
        return self._filled(centred(torch.cat(columns, -1)))

    def _filled(self, x: Tensor) -> Tensor:
        return x if "missing" in self.network.abilities else x.nan_to_num()


class FamilySurrogate(Surrogate):
    """A model trained on a table of past searches, which knows its own columns and units."""

    def __init__(self, network: NeuralProcess, space: Space, signs: np.ndarray) -> None:
        super().__init__(network, space)
        assert network.family is not None
        self.family, self.signs, self.reader = network.family, signs, FamilyInputs(network.family)
        if self.family.forecast or len(self.family.targets) != len(signs):
            raise AnydimError(
                f"this model {'forecasts' if self.family.forecast else 'predicts'} "
                f"{', '.join(self.family.targets)}, so it cannot guide this search"
            )

    def scale(self, costs: np.ndarray, like: np.ndarray) -> np.ndarray:
        scaling = self.family.y_scaling
        return (costs - self.signs * scaling.centre) / scaling.scale

    def condition(
        self, rows: np.ndarray, costs: np.ndarray, noise: np.ndarray | None = None
    ) -> Posterior:
        x, y = self._inputs(torch.tensor(rows)), torch.tensor(costs * self.signs)
        return self.network.condition(x, y[None], samples=_LATENT_DRAWS, generator=seeded(0))

    def predict(self, posterior: Posterior, rows: Tensor) -> Predictive:
        p, cast = posterior.predict(self._inputs(rows)), self.network.cast
        moments = p.mean * cast(self.signs), p.std * cast(self.family.spread)
        return Mixture(*(part.permute(2, 1, 0)[..., None] for part in moments))

    def _inputs(self, rows: Tensor) -> Tensor:
        positions, columns = rows.detach().cpu().numpy(), {}
        for j, real in self.space.numeric.items():
            columns[self.space.names[j]] = real.values(positions[:, j])
        for j, choice in self.space.choices.items():
            options = pd.Series(choice.options, dtype=object)
            columns[self.space.names[j]] = options.reindex(positions[:, j]).to_numpy()
        return self._filled(torch.tensor(self.reader.matrix(pd.DataFrame(columns))))[None]

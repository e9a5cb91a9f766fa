"""A model that has seen a table: frames go in, and predictions come out."""

from collections.abc import Collection
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from anydim.core.errors import AnydimError
from anydim.core.limits import check_limit
from anydim.core.process import NeuralProcess
from anydim.models.config import SHIPPED, locate
from anydim.models.folders import load
from anydim.tables import notices
from anydim.tables.columns import level_codes
from anydim.tables.conditioning import Conditioner, Request
from anydim.tables.contexts import arrange
from anydim.tables.encoder import encoder_for, group_names
from anydim.tables.level_effects import LevelEffects, crowded
from anydim.tables.outputs import Targets, known_cells
from anydim.tables.prediction import Prediction
from anydim.tables.wide import MOST_UNNARROWED, Narrowing


class FittedTable:
    """Rows with no target are left out. With `separate`, each group is a context of its own."""

    def __init__(
        self,
        model: NeuralProcess,
        frame: pd.DataFrame,
        targets: Targets,
        groups: Any = None,
        categorical: Collection[str] = (),
        separate: bool = False,
        seed: int = 0,
    ) -> None:
        if len(frame) != len(targets.values):
            raise AnydimError(f"X has {len(frame)} rows and y has {len(targets.values)}")
        labelled = ~np.isnan(targets.values.to_numpy()).all(1)
        check_limit("labelled rows", int(labelled.sum()))
        check_limit("inputs", frame.shape[1])
        check_limit("labelled cells", int(labelled.sum()) * frame.shape[1])
        labels = None if groups is None else group_names(groups, len(frame))[labelled]
        if not labelled.all():
            frame, targets = frame[labelled], targets.rows(labelled)

        self.model, self.seed, self.flat = model, seed, targets.flat
        self.classes = targets.labels
        self.inputs, self.outputs = list(frame.columns), list(targets.values.columns)
        self.groups = None if labels is None else tuple(sorted(set(labels)))
        self.encoder = encoder_for(model, frame, targets.values, labels, categorical, separate)
        x, y, flags = self.encoder.labelled, targets.values.to_numpy(), self.encoder.categorical
        self.narrowing: Narrowing | LevelEffects | None = None
        one_large_context = self.can("large") and (labels is None or self.encoder.pooled)
        if frame.shape[1] > MOST_UNNARROWED:
            if not one_large_context:
                raise AnydimError(
                    f"too many inputs: the limit is {MOST_UNNARROWED} for separate groups, and "
                    "for any model but the default"
                )
            self.narrowing = Narrowing(x, y, flags, targets.classes)
        elif one_large_context and len(columns := crowded(x, flags)) > 1:
            self.narrowing = LevelEffects(x, y, flags, targets.classes, columns)
        if self.narrowing is not None:
            x, flags = self.narrowing.labelled, self.narrowing.categorical
        conditioner = Conditioner(
            model,
            x,
            y,
            flags,
            seed,
            targets.noise,
            targets.bounds,
            self.encoder.y_scaling,
            self.encoder.spread,
            targets.classes,
        )
        self.contexts = arrange(conditioner, self._group_codes(labels))
        if not targets.classes:
            self.encoder.remark_on(targets.values, self.contexts.posterior)
        if separate and labels is not None:
            notices.about_groups(targets.values, labels)

    def predict(
        self,
        frame: pd.DataFrame,
        groups: Any = None,
        known: Any = None,
        noise_free: bool = False,
        n_jobs: int | None = None,
    ) -> Prediction:
        check_limit("rows to predict", len(frame))
        x, codes = self.encoded(frame, groups)
        known = known_cells(known, len(frame), self.outputs)
        return self.at(x, codes, frame.index, known, noise_free, n_jobs)

    def probabilities(
        self, frame: pd.DataFrame, groups: Any = None, n_jobs: int | None = None
    ) -> pd.DataFrame:
        return pd.DataFrame(self.predict(frame, groups, n_jobs=n_jobs).mean, columns=self.classes)

    def encoded(self, frame: pd.DataFrame, groups: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows as a matrix like `encoder.labelled`, and the codes of separate groups."""
        if (groups is None) != (self.groups is None):
            raise AnydimError("pass groups= to both fit and predict, or to neither")
        labels = None if groups is None else group_names(groups, len(frame))
        return self.encoder.queries(frame, labels), self._group_codes(labels)

    def at(
        self,
        x: np.ndarray,
        codes: np.ndarray | None,
        index: pd.Index,
        known: np.ndarray | None = None,
        noise_free: bool = False,
        n_jobs: int | None = None,
    ) -> Prediction:
        request = Request(x if self.narrowing is None else self.narrowing(x), known, noise_free)
        parts = partial(self.contexts.parts, request, codes, n_jobs)
        return Prediction(parts, index, self.outputs, self.flat, self.seed)

    def can(self, ability: str) -> bool:
        return ability in self.model.abilities

    def relevance(self) -> np.ndarray:
        """(inputs, outputs). An output's shares sum to 1, or to 0 if no input matters."""
        owners = self.encoder.owners
        if self.narrowing is None:
            effects = self.contexts.effects(owners)
        else:
            narrow = self.contexts.effects(np.arange(len(self.narrowing.categorical)))
            effects = pd.DataFrame(self.narrowing.shared_out(narrow)).groupby(owners).sum().values
        names = [column.name for column in self.encoder.columns][: len(effects)]
        shares = pd.DataFrame(effects, names).reindex(self.inputs, fill_value=0).to_numpy()
        return shares / np.maximum(shares.sum(0), 1e-300)

    def _group_codes(self, labels: pd.Series | None) -> np.ndarray | None:
        if labels is None or self.encoder.pooled:
            return None
        return level_codes(labels, self.groups or ()).astype(int)


def load_for_tables(model: str | Path | NeuralProcess, device: str = "cpu") -> NeuralProcess:
    """In float64, so that a row's prediction is smooth and owes nothing to the other rows."""
    if isinstance(model, NeuralProcess):
        return model
    folder = locate(model)
    # Only shipped weights are kept between calls: any other folder may be written again.
    return (_kept if folder.parent == SHIPPED else _loaded)(folder, device)


def _loaded(folder: Path, device: str) -> NeuralProcess:
    return load(folder, device, torch.float64).requires_grad_(False)


_kept = lru_cache(_loaded)

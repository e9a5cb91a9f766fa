"""Estimators to folders and back."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from anydim.core.errors import ModelFormatError
from anydim.estimators.base import FrameEstimator
from anydim.estimators.classifier import Classifier
from anydim.estimators.imputer import Imputer
from anydim.estimators.regressor import Regressor
from anydim.models.config import ESTIMATOR
from anydim.tables.storage import Saved

_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Regressor, Classifier, Imputer)}


def save_estimator(estimator: FrameEstimator, folder: str | Path, overwrite: bool) -> None:
    check_is_fitted(estimator)
    kind = next(name for name, base in _KINDS.items() if isinstance(estimator, base))
    settings, frames = estimator._fitted_on
    facts = {"named": hasattr(estimator, "feature_names_in_")}
    if isinstance(estimator, Imputer):
        imputation = estimator._imputation
        settings, model, seed = imputation.settings, imputation.model, imputation.seed
    else:
        table = estimator._table
        model, seed, facts["flat"] = table.model, table.seed, table.flat
    Saved(kind, replace(settings, random_state=seed), frames, facts).write(folder, model, overwrite)


def load_estimator(folder: str | Path, device: str) -> Any:
    saved = Saved.read(folder, device)
    if saved.kind not in _KINDS:
        raise ModelFormatError(f"{Path(folder) / ESTIMATOR} is damaged: it names a {saved.kind!r}")
    estimator, frames = _KINDS[saved.kind](), dict(saved.frames)
    estimator.set_params(**{name: getattr(saved.settings, name) for name in estimator.get_params()})
    frames.pop("text", None)
    single = ["groups", *["y"] * (saved.facts.get("flat") or saved.kind == "Classifier")]
    estimator.fit(**{k: frame.iloc[:, 0] if k in single else frame for k, frame in frames.items()})
    if not saved.facts.get("named"):
        del estimator.feature_names_in_
    return estimator

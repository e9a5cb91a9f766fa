"""Finding a model folder and reading its `config.json`, which needs no PyTorch."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from anydim.core.errors import ModelFormatError
from anydim.core.files import current, holds
from anydim.core.names import invalid
from anydim.core.schema import Canvas, Family

FORMAT_VERSION = 2
CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
SHIPPED = Path(__file__).parents[1] / "pretrained"


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: int = FORMAT_VERSION
    arch: str
    options: dict[str, Any]
    family: Family | None = None
    canvas: Canvas | None = None


def shipped_names() -> list[str]:
    return sorted(config.parent.name for config in SHIPPED.glob(f"*/{CONFIG}"))


ESTIMATOR = "estimator.json"


def holds_estimator(model: str | Path) -> bool:
    shipped = isinstance(model, str) and model in shipped_names()
    return not shipped and holds(model, ESTIMATOR)


def locate(model: str | Path) -> Path:
    """A shipped name wins over a folder of that name, which `./name` reaches."""
    if isinstance(model, str) and Path(model).name == model and (SHIPPED / model / CONFIG).exists():
        return SHIPPED / model
    if holds_estimator(model):
        raise ModelFormatError(
            f"{model} holds a fitted estimator; open it with anydim.load, or with anydim predict"
        )
    if not (current(model) / CONFIG).is_file():
        raise ModelFormatError(
            f"{str(model)!r} is neither a shipped model ({', '.join(shipped_names())}) "
            f"nor a folder with a {CONFIG}"
        )
    return current(model)


def read_config(folder: Path) -> Config:
    try:
        return Config.model_validate(read_versioned(folder / CONFIG, FORMAT_VERSION))
    except ValidationError as error:
        raise ModelFormatError(str(invalid(folder / CONFIG, error))) from error


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """A JSON object whose `format_version` this release can read."""
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise ModelFormatError(f"{path} is damaged, or is not anydim's: {error!r}") from error
    if version > newest:
        raise ModelFormatError(
            f"{path} has format {version}, and this release reads up to {newest}; upgrade anydim"
        )
    return content

"""How a table's columns become a model's inputs. A family model stores this in its folder."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Column(_Record):
    name: str
    kind: Literal["number", "category", "time"]
    #: A category's levels, in the order of their codes.
    levels: tuple[str, ...] = ()
    #: The calendar cycles, in days, that a time also enters as a sine and a cosine.
    periods: tuple[float, ...] = ()


class Scaling(_Record):
    """(value − centre) / scale, by column, for the models that do not scale data themselves."""

    centre: tuple[float, ...]
    scale: tuple[float, ...]


class Family(_Record):
    """What a model trained on a table of groups needs in order to read another such table."""

    group: str
    inputs: tuple[Column, ...]
    targets: tuple[str, ...]
    x_scaling: Scaling
    y_scaling: Scaling
    #: For each target, the factor on the predictive's spread that held-out groups called for.
    spread: tuple[float, ...]
    #: The time column of a forecasting model, and the inputs whose future it never sees.
    forecast: str | None = None
    hidden: tuple[str, ...] = ()

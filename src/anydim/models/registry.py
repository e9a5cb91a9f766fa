"""Architectures by name."""

import inspect
import operator
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from pydantic import TypeAdapter, ValidationError

from anydim.core.errors import AnydimError
from anydim.core.names import invalid, resolve, unknown
from anydim.core.process import NeuralProcess
from anydim.models.anp import ANP
from anydim.models.anp_plus_plus import ANPPlusPlus
from anydim.models.banp import BANP
from anydim.models.bnp import BNP
from anydim.models.canp import CANP
from anydim.models.cnp import CNP
from anydim.models.convcnp import ConvCNP
from anydim.models.danp import DANP
from anydim.models.kernel_danp import KernelDANP
from anydim.models.mpanp import MPANP
from anydim.models.ndp import NDP
from anydim.models.np import NP
from anydim.models.series_np import SeriesNP
from anydim.models.te_tnp import EquivariantTNP
from anydim.models.tnp import TNP
from anydim.models.tnp_a import AutoregressiveTNP
from anydim.models.tnp_nd import NonDiagonalTNP

ARCHITECTURES: dict[str, type[NeuralProcess]] = {
    "cnp": CNP,
    "np": NP,
    "canp": CANP,
    "anp": ANP,
    "anp++": ANPPlusPlus,
    "bnp": BNP,
    "banp": BANP,
    "mpanp": MPANP,
    "tnp": TNP,
    "tnp-a": AutoregressiveTNP,
    "tnp-nd": NonDiagonalTNP,
    "te-tnp": EquivariantTNP,
    "convcnp": ConvCNP,
    "ndp": NDP,
    "danp": DANP,
    "kernel-danp": KernelDANP,
    "series-np": SeriesNP,
}

# PyTorch's layers draw their first weights from the one generator that all threads share.
_GLOBAL_GENERATOR = threading.RLock()

Architecture = TypeVar("Architecture", bound=type[NeuralProcess])


def register(name: str) -> Callable[[Architecture], Architecture]:
    """A class decorator that makes a model available to `build`, `load` and recipes.

    Args:
        name: What they call it.

    Examples:
        >>> @anydim.register("my-cnp")
        ... class MyCNP(type(anydim.build("cnp"))): ...
        >>> type(anydim.build("my-cnp")).__name__
        'MyCNP'
    """

    def add(architecture: Architecture) -> Architecture:
        taken = ARCHITECTURES.get(name, architecture)
        # A module, such as a notebook, may give its own name to another class.
        if taken.__module__ != architecture.__module__:
            raise AnydimError(
                f"the name {name!r} belongs to {_import_path(taken)}; choose another, or restart "
                "Python if you have moved that class"
            )
        ARCHITECTURES[name] = architecture
        return architecture

    return add


def build(arch: str, *, seed: int = 0, **options: Any) -> NeuralProcess:
    """A new, untrained model.

    Args:
        arch: A registered name such as "tnp", or `package.module:Class`.
        seed: Seeds the first weights.
        **options: The model's own options, such as `x_dim`, `y_dim` and `min_std`.

    Examples:
        >>> anydim.build("cnp", x_dim=2).x_dim
        2
    """
    architecture = resolve("architecture", arch, ARCHITECTURES)
    if not (isinstance(architecture, type) and issubclass(architecture, NeuralProcess)):
        raise AnydimError(f"{arch} is not a subclass of anydim.NeuralProcess")
    options = _checked_options(arch, architecture, options)
    with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(operator.index(seed))
        try:
            return architecture(**options)
        except (TypeError, RuntimeError) as error:
            raise AnydimError(f"cannot build {arch} with {options}: {error}") from error


def name_of(model: NeuralProcess) -> str:
    """The `arch` that builds a model of this class."""
    names = {architecture: name for name, architecture in ARCHITECTURES.items()}
    # A model made before its class was defined again keeps its name.
    by_path, path = {_import_path(k): name for k, name in names.items()}, _import_path(type(model))
    return names.get(type(model)) or by_path.get(path, path)


def _import_path(architecture: type) -> str:
    return f"{architecture.__module__}:{architecture.__qualname__}"


def _checked_options(arch: str, architecture: type, options: dict[str, Any]) -> dict[str, Any]:
    signature = inspect.signature(inspect.getattr_static(architecture, "__init__"), eval_str=True)
    parameters = {name: p for name, p in signature.parameters.items() if name != "self"}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    checked = dict(options)
    for name, value in options.items():
        if name not in parameters:
            if not takes_any:
                raise unknown(f"option of {arch}", name, parameters)
        elif (annotation := parameters[name].annotation) is not inspect.Parameter.empty:
            try:
                checked[name] = TypeAdapter(annotation).validate_python(value)
            except ValidationError as error:
                raise invalid(f"option {name} of {arch}", error) from error
    return checked

"""Model folders: `config.json`, `model.safetensors` and a model card."""

import sys
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError

from anydim.core.errors import AnydimError, ModelFormatError
from anydim.core.files import holds, write_together
from anydim.core.process import NeuralProcess
from anydim.models.config import CARD, CONFIG, WEIGHTS, Config, locate, read_config
from anydim.models.kernel_danp import KernelDANP, migration
from anydim.models.registry import build, name_of


def save(
    model: NeuralProcess, folder: str | Path, *, card: str = "", overwrite: bool = False
) -> None:
    """Write `model` to `folder`. `card` is Markdown that says what it was trained on."""
    taken = [name for name in (CONFIG, WEIGHTS, CARD) if holds(folder, name)]
    if taken and not overwrite:
        raise AnydimError(f"{folder} already holds {taken[0]}; pass overwrite=True to replace it")
    write_together(Path(folder), contents(model, card))


def contents(model: NeuralProcess, card: str = "") -> dict[str, bytes]:
    """The files of the model's folder, by name."""
    config = Config(
        arch=name_of(model), options=model.options, family=model.family, canvas=model.canvas
    )
    count = sum(parameter.numel() for parameter in model.parameters())
    weights = {name: value.cpu().contiguous() for name, value in model.state_dict().items()}
    return {
        WEIGHTS: safetensors.torch.save(weights),
        CARD: f"# {config.arch}\n\nAn anydim model with {count:,} parameters.\n\n{card}".encode(),
        CONFIG: f"{config.model_dump_json(indent=2)}\n".encode(),
    }


@torch.inference_mode(False)  # the weights may be kept, and used later where gradients are needed
def load(
    model: str | Path, device: torch.device | str = "cpu", dtype: torch.dtype | None = None
) -> NeuralProcess:
    """A shipped model by name, or a saved one by folder. Nothing is downloaded or unpickled."""
    folder = locate(model)
    config = read_config(folder)
    # A folder may come from anyone, so its config must not be able to import code.
    if ":" in config.arch and config.arch.partition(":")[0] not in sys.modules:
        raise ModelFormatError(f"{folder} holds a {config.arch}; import its module before loading")
    network = build(config.arch, **config.options)
    try:
        weights = read_tensors(folder / WEIGHTS)
        if config.format_version == 1 and isinstance(network, KernelDANP):
            weights = migration.from_format_1(weights, network)
        network.load_state_dict(weights, assign=True)
    except RuntimeError as error:
        detail = " ".join(str(error).split())[:300]
        raise ModelFormatError(f"{folder / WEIGHTS} does not match {CONFIG}: {detail}") from error
    for name, parameter in network.named_parameters():
        if parameter.isinf().any():
            raise ModelFormatError(f"{folder / WEIGHTS} is damaged: {name} holds an infinity")
    network.family, network.canvas = config.family, config.canvas
    float64 = dtype == torch.float64 or needs_float64(network)
    return network.to(checked_device(device, float64), dtype).eval()


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    try:
        tensors = safetensors.torch.load(path.read_bytes())
    except (SafetensorError, OSError) as error:
        raise ModelFormatError(f"{path} is missing or damaged: {error}") from error
    for name, tensor in tensors.items():
        if tensor.isnan().any():
            raise ModelFormatError(f"{path} is damaged: {name} holds NaN")
    return tensors


def needs_float64(model: NeuralProcess) -> bool:
    return isinstance(model, KernelDANP) or next(model.parameters()).dtype == torch.float64


def checked_device(device: torch.device | str, float64: bool = False) -> torch.device:
    """The device, if it is present and, for work that is done in `float64`, has that type."""
    try:
        if float64 and torch.device(device).type == "mps":
            raise AnydimError("this needs float64, which the device 'mps' lacks; use 'cpu'")
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0].partition(". ")[0]
        raise AnydimError(f"cannot use the device {str(device)!r}: {cause}") from error

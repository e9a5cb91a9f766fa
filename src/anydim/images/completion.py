"""Filling in a picture's missing pixels, tile by tile."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Generator, Tensor

from anydim.core.errors import AnydimError
from anydim.core.process import NeuralProcess
from anydim.core.progress import progress_bar
from anydim.core.random import seeded
from anydim.core.schema import Canvas
from anydim.models.folders import load
from anydim.tasks.image_files import as_mask, in_bytes, open_picture
from anydim.tasks.images import nearest_first, pixel_positions, pixel_values

MOST_PIXELS, MOST_SAMPLES = 2048**2, 16
_MOST_CONTEXT, _FEWEST_CONTEXT = 320, 4
_LATENT_DRAWS = 8
_GP_CANVAS = Canvas(size=32, extent=2.0)  # for a model that was not trained on pictures


@dataclass(frozen=True)
class Completion:
    """Arrays are shaped like the picture, and hold levels from 0 to 255."""

    #: The known pixels as they were, and the predicted mean elsewhere.
    mean: np.ndarray
    std: np.ndarray
    #: Draws from the predictive, on a new first axis.
    samples: np.ndarray
    #: (height, width): True where the pixel was predicted.
    missing: np.ndarray

    @property
    def image(self) -> Image.Image:
        return Image.fromarray(self.mean)


def complete(
    image: Any,
    mask: Any = None,
    *,
    keep: int | None = None,
    model: NeuralProcess | str | Path = "danp-images",
    samples: int = 0,
    seed: int = 0,
    device: str = "cpu",
) -> Completion:
    """Predict the pixels where `mask` is true or white, or all but `keep` random ones.

    `image` and `mask` are paths, Pillow images or arrays; an array of floats runs from 0 to 1.
    A picture larger than the model's goes through overlapping tiles.
    """
    pixels = _as_pixels(image)
    if not 0 <= samples <= MOST_SAMPLES:
        raise AnydimError(f"samples must be from 0 to {MOST_SAMPLES}, not {samples}")
    missing = _missing_pixels(pixels.shape[:2], mask, keep, seed)
    network = model if isinstance(model, NeuralProcess) else load(model, device)
    layers = torch.tensor(np.atleast_3d(pixels))
    channels = 1 if layers.shape[-1] < 3 else 3  # any further one is transparency, which stays

    values = pixel_values(layers[..., :channels]).masked_fill(
        torch.tensor(missing)[..., None], torch.nan
    )
    mean, variance, *draws = _predict(network, values, samples, seeded(seed))

    def with_known(predicted: Tensor) -> np.ndarray:
        result = layers.clone()
        result[missing, :channels] = (255 * (predicted[missing] + 0.5)).round().clamp(0, 255).byte()
        return result.numpy().reshape(pixels.shape)

    std = torch.zeros(layers.shape)
    std[missing, :channels] = 255 * variance[missing].sqrt()
    drawn = np.array([with_known(draw) for draw in draws], np.uint8).reshape(samples, *pixels.shape)
    return Completion(with_known(mean), std.numpy().reshape(pixels.shape), drawn, missing)


@torch.inference_mode()
def _predict(model: NeuralProcess, values: Tensor, samples: int, generator: Generator) -> Tensor:
    """The mean, the variance and draws, stacked. Tiles are blended, trusting their centres most.

    A tile with too little to go on waits, and then takes its neighbours' means as known.
    """
    canvas = model.canvas or _GP_CANVAS
    height, width = (min(side, canvas.size) for side in values.shape[:2])
    positions = pixel_positions(height, width, canvas.extent)
    window = torch.outer(
        *(torch.bartlett_window(n + 2, periodic=False)[1:-1] for n in (height, width))
    )
    window, missing = window[..., None].square(), values.isnan()
    sums, weights = torch.zeros(2 + samples, *values.shape), torch.zeros(*values.shape[:2], 1)
    spans = (_spans(side, tile) for side, tile in zip(values.shape, (height, width), strict=False))
    waiting = [tile for tile in itertools.product(*spans) if missing[tile].any()]

    with progress_bar(len(waiting) > 8, transient=True) as bar:
        row = bar.add_task("completing", total=len(waiting))
        while waiting:
            ready = [
                t for t in waiting if (~values[t][..., 0].isnan()).sum() >= _FEWEST_CONTEXT
            ] or waiting
            for tile in ready:
                asked = missing[tile][..., 0]
                result = _predict_tile(model, positions, values[tile], asked, samples, generator)
                sums[:, *tile][:, asked] += result * window[asked]
                weights[tile] += window
                bar.advance(row)
            waiting = [tile for tile in waiting if tile not in ready]
            values = torch.where(missing, sums[0] / weights, values)
    return sums / weights


def _predict_tile(
    model: NeuralProcess,
    positions: Tensor,
    values: Tensor,
    asked: Tensor,
    samples: int,
    generator: Generator,
) -> Tensor:
    values = values.flatten(0, 1)
    unknown = values[:, 0].isnan()
    seen = nearest_first(positions, unknown if unknown.any() else asked.flatten(), generator)[
        :_MOST_CONTEXT
    ]
    posterior = model.condition(
        positions[None, seen], values[None, seen], samples=_LATENT_DRAWS, generator=generator
    )
    p = posterior.predict(positions[None, asked.flatten()])
    draws = p.sample(samples, generator)[:, 0] if samples else p.mean[:0]
    return torch.cat([p.mean, p.std.square(), draws]).float().cpu()


def _spans(side: int, tile: int) -> list[slice]:
    """Evenly spread tiles that overlap by at least a third."""
    count = 1 + -(-(side - tile) // max(1, 2 * tile // 3))
    return [
        slice(start, start + tile)
        for start in np.linspace(0, side - tile, count).round().astype(int)
    ]


def _as_pixels(image: Any) -> np.ndarray:
    if isinstance(image, str | Path):
        image = open_picture(Path(image), MOST_PIXELS)
    elif isinstance(image, Image.Image):
        image = in_bytes(image)
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or not pixels.size or np.atleast_3d(pixels).shape[-1] > 4:
        raise AnydimError(
            f"a picture is (height, width) or (height, width, 1 to 4), not {pixels.shape}"
        )
    if pixels.shape[0] * pixels.shape[1] > MOST_PIXELS:
        raise AnydimError(f"the picture has more than {MOST_PIXELS:,} pixels, the limit")
    levels = np.nan_to_num(pixels) * 255 if pixels.dtype.kind in "fb" else pixels
    if levels.min() < 0 or levels.max() > 255:
        raise AnydimError("a picture holds integers from 0 to 255, or floats from 0 to 1")
    return np.round(levels).astype(np.uint8)


def _missing_pixels(shape: tuple[int, ...], mask: Any, keep: int | None, seed: int) -> np.ndarray:
    if (mask is None) == (keep is None):
        raise AnydimError("say what is missing with either a mask (--mask) or a count (--keep)")
    count = shape[0] * shape[1]
    if keep is not None:
        if not 0 <= keep <= count:
            raise AnydimError(f"cannot keep {keep} pixels of {count}")
        return np.random.default_rng(seed).permutation(count).reshape(shape) >= keep
    if isinstance(mask, str | Path):
        mask = open_picture(Path(mask), MOST_PIXELS)
    missing = as_mask(mask) if isinstance(mask, Image.Image) else np.asarray(mask) != 0
    if missing.shape != shape:
        raise AnydimError(f"the mask is shaped {missing.shape}, and the picture {shape}")
    return missing

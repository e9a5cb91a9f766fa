"""The sheet that shows how a picture was completed."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from anydim.images.completion import Completion
from anydim.report.figures import panels

_UNKNOWN = np.array([60, 110, 200], np.uint8)


def completion_sheet(completions: Sequence[Completion]) -> Figure:
    """A row for each: the known pixels, the mean, the deviation and any samples."""
    titles = ["known", "mean", "deviation", *(["sample"] * len(completions[0].samples))]
    figure, axes = panels(len(titles) * len(completions), len(titles), (1.5, 1.5))
    for row, completion in enumerate(completions):
        known = np.where(completion.missing[..., None], _UNKNOWN, _colour(completion.mean))
        deviation = np.atleast_3d(completion.std).max(-1)
        pictures = [known, _colour(completion.mean), deviation, *map(_colour, completion.samples)]
        for panel, title, picture in zip(axes[row * len(titles) :], titles, pictures, strict=False):
            panel.imshow(picture, cmap="magma", vmin=0, vmax=110, interpolation="nearest")
            panel.set_title("" if row else title, fontsize=10)
            panel.set_axis_off()
    return figure


def _colour(pixels: np.ndarray) -> np.ndarray:
    layers = np.atleast_3d(pixels)
    return layers[..., [0, 0, 0]] if layers.shape[-1] < 3 else layers[..., :3]

"""Predictions over two inputs, as maps."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from anydim.answers import Answers
from anydim.core.notices import silenced
from anydim.report.figures import INK, ORANGE, few_ticks, panels, wrapped
from anydim.report.slices import Slices

_MOST_TARGETS, _MOST_CLASSES, _MOST_MARKS = 4, 4, 300


def draw_map(
    panel: Axes, across: pd.Series, up: pd.Series, values: np.ndarray, label: str, **style: Any
) -> None:
    """`values` run along `across` first. A grid of objects holds levels."""
    places = []
    for axis, grid in ((panel.xaxis, across), (panel.yaxis, up)):
        places.append(np.arange(len(grid)) if grid.dtype == object else grid)
        if grid.dtype == object:
            labels = [wrapped(level, 20, 2 if len(grid) > 5 else 3) for level in grid]
            crowded = grid is across and len(grid) * max(map(len, labels)) > 18
            axis.set_ticks(places[-1], labels, fontsize=8, rotation=90 * crowded)
        axis.set_label_text(wrapped(grid.name, 28))
    cells = values.reshape(len(up), len(across))
    mesh = panel.pcolormesh(*places, cells, rasterized=True, **style)
    for axis, grid in ((panel.xaxis, across), (panel.yaxis, up)):
        if grid.dtype != object:
            few_ticks(axis, grid.dtype.kind == "M")
    panel.figure.colorbar(mesh, ax=panel, label=wrapped(label, 30))


def prediction_maps(answers: Answers, pair: list[str], noise_free: bool) -> Figure:
    """The mean and deviation of each number, and the probabilities of the leading classes."""
    problem, asked = answers.problem, answers.queries.X
    slices = Slices(replace(problem, X=pd.concat([problem.X, asked], ignore_index=True)))
    slices.levelled = []
    maps: list[tuple[str, str, np.ndarray, dict[str, Any]]] = []
    with silenced():
        for target in problem.y.columns[:_MOST_TARGETS]:
            table = answers.models[target]
            if table.classes is not None:
                across, up, chances = slices.plane(pair, table.probabilities)
                maps += [
                    (target, f"probability of {name}", chances[name].values, {"vmin": 0, "vmax": 1})
                    for name in chances.mean().nlargest(_MOST_CLASSES).index
                ]
            else:
                across, up, p = slices.plane(pair, partial(table.predict, noise_free=noise_free))
                j = table.outputs.index(target)
                maps.append((target, f"mean of {target}", p.mean[:, j], {}))
                maps.append((target, f"deviation of {target}", p.std[:, j], {"cmap": "magma_r"}))

    figure, axes = panels(len(maps), 2, (4.6, 3.6))
    for panel, (target, label, values, style) in zip(axes, maps, strict=True):
        draw_map(panel, across, up, values, label, **style)
        seen = problem.X[problem.y[target].notna()]
        size = 4 if len(seen) <= _MOST_MARKS else 1.5
        marks: dict[str, Any] = {"mec": "white", "mew": size / 8, "clip_on": False}
        panel.plot(seen[pair[0]], seen[pair[1]], "o", color=INK, ms=size, label="measured", **marks)
        if len(asked) <= _MOST_MARKS // 5:
            places = asked[pair[0]], asked[pair[1]]
            panel.plot(*places, "D", color=ORANGE, ms=5, label="predicted", **marks)
    handles = axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=2, frameon=False)
    return figure

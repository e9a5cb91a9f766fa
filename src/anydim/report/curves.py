"""Curves of several methods, each a mean over runs with its standard error."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from anydim.report.figures import literal, panels


class Band(NamedTuple):
    mean: np.ndarray
    error: np.ndarray

    @classmethod
    def of(cls, runs: np.ndarray) -> "Band":
        """From (runs, steps)."""
        return cls(runs.mean(0), runs.std(0) / max(len(runs) - 1, 1) ** 0.5)


def curve_figure(
    curves: Mapping[str, Mapping[str, np.ndarray | Band]],
    x_label: str,
    y_label: str,
    log: bool = True,
    steps: np.ndarray | None = None,
) -> Figure:
    """A panel for each title in `curves`, and in it a line for each method's runs or band."""
    figure, axes = panels(len(curves), 4 if len(curves) != 6 else 3, (3.1, 2.4))
    methods = list(dict.fromkeys(method for lines in curves.values() for method in lines))
    handles = {}
    for panel, (title, lines) in zip(axes, curves.items(), strict=True):
        bands = [line if isinstance(line, Band) else Band.of(line) for line in lines.values()]
        for method, (mean, error) in zip(lines, bands, strict=True):
            colour = f"C{methods.index(method)}"
            x = np.arange(len(mean)) if steps is None else steps
            (handles[literal(method)],) = panel.plot(x, mean, color=colour, lw=1.4)
            lower = np.maximum(mean - error, mean / 3) if log else mean - error
            panel.fill_between(x, lower, mean + error, color=colour, alpha=0.15, lw=0)
        if log and any(band.mean.max() > 0 for band in bands):
            panel.set_yscale("log", nonpositive="clip")  # a line that reaches 0 leaves the panel
        panel.set_title(literal(title), fontsize=10)
    figure.supxlabel(x_label, fontsize=10)
    figure.supylabel(y_label, fontsize=10)
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=6, frameon=False)
    return figure

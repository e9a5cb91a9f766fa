"""Curves of several methods, each a mean over runs with its standard error."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from anydim.report.figures import literal, panels


def curve_figure(
    curves: Mapping[str, Mapping[str, np.ndarray]],
    x_label: str,
    y_label: str,
    log: bool = True,
    steps: np.ndarray | None = None,
) -> Figure:
    """A panel for each title in `curves`, and in it a line for each method's (runs, steps)."""
    figure, axes = panels(len(curves), 4 if len(curves) != 6 else 3, (3.1, 2.4))
    methods = list(dict.fromkeys(method for lines in curves.values() for method in lines))
    handles = {}
    for panel, (title, lines) in zip(axes, curves.items(), strict=True):
        for method, runs in lines.items():
            mean, colour = runs.mean(0), f"C{methods.index(method)}"
            error = runs.std(0) / max(len(runs) - 1, 1) ** 0.5
            x = np.arange(len(mean)) if steps is None else steps
            (handles[literal(method)],) = panel.plot(x, mean, color=colour, lw=1.4)
            lower = np.maximum(mean - error, mean / 3) if log else mean - error
            panel.fill_between(x, lower, mean + error, color=colour, alpha=0.15, lw=0)
        if log and any(runs.max() > 0 for runs in lines.values()):
            panel.set_yscale("log", nonpositive="clip")  # a line that reaches 0 leaves the panel
        panel.set_title(literal(title), fontsize=10)
    figure.supxlabel(x_label, fontsize=10)
    figure.supylabel(y_label, fontsize=10)
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=6, frameon=False)
    return figure

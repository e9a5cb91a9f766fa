"""The page that `anydim explain --report` writes."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from anydim.core.notices import silenced
from anydim.explaining.attribution import BASELINE
from anydim.explaining.explanations import Explanation
from anydim.files.problem import Problem
from anydim.report import classes, diagnostics
from anydim.report.figures import BLUE, INK, ORANGE, SMALL, literal, panels
from anydim.report.maps import draw_map
from anydim.report.pages import write_page
from anydim.report.slices import Slices

_MOST_BARS, _MOST_CURVES, _MOST_ROWS, _BARS_IN_A_ROW = 14, 12, 6, 6


def write_explanation(
    path: Path, problem: Problem, found: Sequence[Explanation], level: float
) -> None:
    with silenced():
        sections = [(each, _pictures(problem, each, level)) for each in found]
    name, summary = Path(problem.table.name).name, problem.summary(name_ignored=False)
    write_page(path, "explanation.html", name=name, summary=summary, sections=sections, level=level)


def _pictures(problem: Problem, found: Explanation, level: float) -> dict[str, Any]:
    table, target, slices = found.table, found.target, Slices(problem)
    leading = found.effects[found.effects.index.isin(problem.X.columns)].head(_MOST_CURVES)
    maps, planes = {}, {}
    if table.classes is None:
        function = partial(table.predict, noise_free=table.can("noise_free"))
        curves = slices.curves(leading, function)
        effects = diagnostics.effects(curves, 0, target, level) if curves else {}
        for pair in found.pairs.index:
            across, up, prediction = slices.plane(pair, function)
            planes[pair] = across, up, prediction.mean[:, 0], target
    else:
        order = problem.y[target].value_counts().index
        effects = classes.effects(slices.curves(leading, table.probabilities), order)
        for pair in found.pairs.index:
            across, up, chances = slices.plane(pair, table.probabilities)
            name = chances.std().idxmax()
            planes[pair] = across, up, chances[name].to_numpy(), f"probability of {name}"
    for pair, plane in planes.items():
        maps[pair], (panel,) = panels(1, 1, SMALL)
        draw_map(panel, *plane)
    ordered = found.rows.sum(axis=1).sort_values().index
    lines = ordered[np.linspace(0, len(ordered) - 1, min(len(ordered), _MOST_ROWS)).astype(int)]
    rows = {line: _row(found, line) for line in lines}
    return {"ranking": _ranking(found), "effects": effects, "maps": maps, "rows": rows}


def _ranking(found: Explanation) -> Figure:
    shown = found.effects.head(_MOST_BARS)[::-1]
    figure, (panel,) = panels(1, 1, (SMALL[0], 0.9 + 0.22 * len(shown)))
    panel.barh(range(len(shown)), shown, color=BLUE, height=0.6)
    panel.set_yticks(range(len(shown)), [literal(name, 18) for name in shown.index])
    moved = literal(found.target, 14) if found.table.classes is None else "probability"
    panel.set_xlabel(f"typical change in {moved}")
    return figure


def _row(found: Explanation, line: int) -> Figure:
    values = found.rows.loc[line].drop(BASELINE)
    shown = values[values.abs().nlargest(_BARS_IN_A_ROW).index]
    cells = found.source.table.text.loc[line]
    labels = [
        f"{literal(name, 14)} = {literal(cells[column].strip() or 'blank', 10)}"
        if (column := found.source.table.find(name))
        else literal(name, 24)
        for name in shown.index
    ]
    sizes = shown.tolist()
    if len(values) > len(shown):
        labels, sizes = [*labels, "all others"], [*sizes, values.sum() - shown.sum()]
    figure, (panel,) = panels(1, 1, (SMALL[0], 0.5 + 0.24 * len(sizes)))
    colours = [BLUE if size > 0 else ORANGE for size in sizes]
    panel.barh(-np.arange(len(sizes)), sizes, color=colours, height=0.6)
    panel.set_yticks(-np.arange(len(sizes)), labels, fontsize=9)
    panel.axvline(0, color=INK, lw=0.8)
    panel.locator_params(axis="x", nbins=4)
    return figure

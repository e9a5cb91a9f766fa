"""The picture that `anydim suggest --plot` draws."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from anydim.files.problem import Problem
from anydim.optimize.files.outlook import Outlook
from anydim.report.figures import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    concise_dates,
    literal,
    panels,
)
from anydim.report.maps import draw_map
from anydim.report.slices import Slices

_SUGGESTED: dict[str, Any] = {"color": ORANGE, "mec": "white", "clip_on": False, "zorder": 5}


def campaign_figure(outlook: Outlook, queries: Problem, level: float) -> Figure:
    """A row for each objective: its progress, and the model's view around the first suggestion.

    Several objectives add the front of the first two.
    """
    objectives, p = outlook.campaign.goals.objectives, outlook(queries.X)
    expected = np.stack([p.mean, *p.interval(level)])
    figure, axes = panels(2 * len(objectives) + (len(objectives) > 1), 2, (4.8, 3.4))
    for j in range(len(objectives)):
        _progress(axes[2 * j], outlook, j, expected[..., j], level)
        _surroundings(axes[2 * j + 1], outlook, j, queries, level)
    if len(objectives) > 1:
        _front(axes[-1], outlook, p.mean)
    handles = axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=5, frameon=False, fontsize=9)
    return figure


def _progress(panel: Axes, outlook: Outlook, j: int, expected: np.ndarray, level: float) -> None:
    history, goals = outlook.campaign.history, outlook.campaign.goals
    y, kept = outlook.results, outlook.optimizer.eligible
    values, runs = y.iloc[:, j].to_numpy(), np.arange(1, len(y) + 1)
    panel.plot(runs[kept], values[kept], "o", color=INK, ms=4, label="measured")
    if (~kept & ~np.isnan(values)).any():
        panel.plot(runs[~kept], values[~kept], "o", mec=GREY, mfc="none", label="out of bounds")
    if (failed := history.failed[history.finished].to_numpy()).any():
        floor: dict[str, Any] = {"transform": panel.get_xaxis_transform(), "label": "failed"}
        panel.plot(runs[failed], 0.02 + 0 * runs[failed], "x", color=GREY, **floor)
    costs = pd.Series(outlook.sizes(y)[:, j]).where(kept)
    best = pd.Series(values).where(costs == costs.cummin()).ffill()
    panel.step(runs, best, where="post", color=BLUE, label="best so far")
    if not isinstance(target := goals.directions[j][1], str):
        panel.axhline(target, color=GREY, ls=":")
    ahead = len(y) + 1 + np.arange(expected.shape[1])
    panel.vlines(ahead, *expected[1:], color=ORANGE, lw=1.2)
    panel.plot(ahead, expected[0], "D", label=f"suggested, {level:.0%} interval", **_SUGGESTED)
    panel.set(xlabel="experiment", ylabel=literal(y.columns[j]))
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))


def _surroundings(panel: Axes, outlook: Outlook, j: int, queries: Problem, level: float) -> None:
    """Over the two settings that change the prediction most there, numbers first."""
    problem = outlook.campaign.history.problem
    every = replace(problem, X=pd.concat([problem.X, queries.X], ignore_index=True))
    slices, target = Slices(every, queries.X.iloc[0].to_dict()), problem.y.columns[j]
    curves = slices.curves(every.X.nunique().astype(float), outlook)
    ranked = sorted(curves, key=lambda n: (n in slices.levelled, -np.ptp(curves[n][1].mean[:, j])))
    pair = [name for name in ranked if every.X[name].nunique() > 1][:2] or ranked[:1]
    if len(pair) == 2:
        across, up, p = slices.plane(pair, outlook)
        draw_map(panel, across, up, p.mean[:, j], f"mean of {target}")
        grids = [across, up]
        if (outside := ~outlook.within_limits(p.mean)).any():
            _hatch(panel, grids, outside)
    else:
        grid, p = curves[pair[0]]
        _draw_curve(panel, grid, *np.stack([p.mean, *p.interval(level)])[..., j])
        panel.set(xlabel=literal(pair[0]), ylabel=literal(target))
        grids = [grid]

    def places(X: pd.DataFrame, heights: Any) -> list[Any]:
        columns = [
            X[g.name].map({v: n for n, v in enumerate(g)}) if g.dtype == object else X[g.name]
            for g in grids
        ]
        return [*columns, heights][:2]

    measured, failed = problem.y[target].dropna(), outlook.campaign.history.failed
    dots = places(problem.X.loc[measured.index], measured)
    panel.plot(*dots, "o", color=INK, mec="white", mew=0.5, ms=4)
    panel.plot(*places(problem.X[failed], problem.y[target][failed]), "x", color=GREY)
    panel.plot(*places(queries.X, outlook(queries.X).mean[:, j]), "D", **_SUGGESTED)
    if problem.X.shape[1] > len(pair):
        title = f"{panel.get_title()}\nother settings as in the first suggestion"
        panel.set_title(title.strip(), fontsize=9)


def _hatch(panel: Axes, grids: list[pd.Series], where: np.ndarray) -> None:
    across, up = (np.arange(len(grid)) if grid.dtype == object else grid for grid in grids)
    cells = np.ma.masked_equal(where.reshape(len(up), len(across)), False)
    panel.pcolor(across, up, cells, hatch="//", facecolor="none", edgecolor="white", lw=0)
    panel.set_title("hatched: expected to break a limit", fontsize=9)


def _front(panel: Axes, outlook: Outlook, means: np.ndarray) -> None:
    y = outlook.results
    a, b = y.columns[:2]
    front = y[outlook.optimizer.front].sort_values(a)
    panel.plot(y[a], y[b], "o", color=GREY, ms=4)
    panel.plot(front[a], front[b], "o-", color=BLUE, lw=0.8, ms=5)
    panel.plot(means[:, 0], means[:, 1], "D", **_SUGGESTED)
    panel.set(xlabel=literal(a), ylabel=literal(b))
    panel.set_title("the Pareto rows, in blue", fontsize=9)


def _draw_curve(
    panel: Axes, values: pd.Series, mean: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> None:
    if values.dtype.kind in "fM":
        panel.fill_between(values, lower, upper, color=BLUE, alpha=0.2, lw=0)
        panel.plot(values, mean, color=BLUE)
        concise_dates(panel, values)
        return
    places = np.arange(len(values))
    panel.vlines(places, lower, upper, color=BLUE, alpha=0.3, lw=8)
    panel.plot(places, mean, "o", color=BLUE)
    rotation, side = (40, "right") if len(values) > 3 else (0, "center")
    panel.set_xticks(places, [literal(value, 12) for value in values], rotation=rotation, ha=side)
    panel.set_xlim(-0.6, len(values) - 0.4)

"""What all figures share. They use no pyplot, so a caller's own figures and backend are safe."""

import textwrap
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from anydim.core.errors import AnydimError
from anydim.core.files import atomic

BLUE, ORANGE, INK, GREY = "#2166ac", "#d95f02", "#222222", "#999999"
#: The inches of a picture on a page.
SMALL = (3.9, 3.1)


def panels(count: int, columns: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """A grid of `count` plain axes, each of `size` inches."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows + 0.3), layout="constrained")
    axes = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def literal(text: object, longest: int = 40) -> str:
    """A user's text as a label: Matplotlib would read what lies between dollars as maths."""
    label = str(text)
    return (label if len(label) <= longest else label[: longest - 1] + "…").replace("$", r"\$")


def wrapped(text: object, width: int, lines: int = 3) -> str:
    """A label on several lines. If that is too few it loses its middle, as ends differ most."""
    parts = textwrap.wrap(str(text), width) or [""]
    if len(parts) > lines:
        parts = [*parts[: lines - 1], "…" + " ".join(str(text).split())[1 - width :]]
    return "\n".join(literal(part, width) for part in parts)


def few_ticks(axis: Axis, dates: bool = False) -> None:
    """As many as a narrow picture has room for, whatever the size of the numbers."""
    if dates:
        axis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5))
        axis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(formatter := ScalarFormatter())
        formatter.set_powerlimits((-3, 5))


def level_rows(levels: Iterable[object]) -> tuple[Figure, Axes, list[float]]:
    """A picture with a row for each level under its name, and the height of each row."""
    labels, places, depth = [wrapped(level, 46) for level in levels], [], 0.0
    for label in labels:
        depth -= 1.2 + 0.8 * (label.count("\n") + 1)
        places.append(depth)
    figure, (panel,) = panels(1, 1, (SMALL[0], 0.3 - 0.19 * depth))
    for label, place in zip(labels, places, strict=True):
        where = panel.get_yaxis_transform()
        panel.text(0, place + 0.45, label, transform=where, fontsize=9, va="bottom")
    panel.set(yticks=[], ylim=(depth - 0.8, -0.3))
    panel.spines["left"].set_visible(False)
    return figure, panel, places


def concise_dates(panel: Axes, positions: pd.Series) -> None:
    if positions.dtype.kind == "M":
        panel.xaxis.set_major_formatter(ConciseDateFormatter(panel.xaxis.get_major_locator()))


def check_picture_format(path: Path) -> None:
    formats = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
    if path.suffix.lower() not in formats:
        raise AnydimError(f"cannot write {path}: end its name in {', '.join(formats)}")


def save_figure(figure: Figure, path: Path) -> None:
    check_picture_format(path)
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=130)

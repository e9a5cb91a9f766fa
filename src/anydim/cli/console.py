"""Data goes to standard output, and everything else to standard error."""

import sys
from collections.abc import Iterable, Sequence

import typer


def say(message: str) -> None:
    typer.echo(message, err=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], fit: bool = False) -> None:
    """Aligned columns. With `fit`, leading columns give way if the terminal is too narrow."""
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    lines = [list(header), *map(list, rows)]
    widths = [max(map(cell_len, column)) + 2 for column in zip(*lines, strict=True)]
    hidden = 0
    while (
        fit
        and sum(widths) - sum(widths[1 : 1 + hidden]) > Console().width
        and hidden < len(widths) - 5
    ):
        hidden += 1
    if hidden:
        lines = [[line[0], "…", *line[1 + hidden :]] for line in lines]

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for position, name in enumerate(lines[0]):
        table.add_column(Text(name), justify="right" if position else "left")
    for line in lines[1:]:
        table.add_row(*map(Text, line))
    Console(file=sys.stdout, width=sum(widths) + 4).print(table)

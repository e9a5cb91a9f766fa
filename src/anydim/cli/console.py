"""Data goes to standard output, and everything else to standard error."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    import pandas as pd

    from anydim.files.table import Table

_MOST_ROWS_SHOWN = 200


def say(message: str) -> None:
    typer.echo(message, err=True)


def for_a_person(out: Path | None, rows: int) -> bool:
    return out is None and sys.stdout.isatty() and rows <= _MOST_ROWS_SHOWN


def show_rows(
    table: "Table",
    results: "pd.DataFrame",
    out: Path | None,
    readable: bool,
    fit: bool = True,
    whole: "Table | None" = None,
    all_rows: bool = False,
) -> None:
    """A table's rows with results beside them: to a file, aligned for a person, or as CSV.

    The rows of `whole`, the input, come along with `all_rows`, and when `out` is its own file.
    """
    from anydim.files import writing
    from anydim.files.results import with_all_rows

    count = len(results)
    is_query_file = whole and table.source is not whole.source and writing.is_source(table, out)
    if whole and (writing.is_source(whole, out) or (all_rows and not is_query_file)):
        table, results = with_all_rows(whole, table, results)
    if out:
        in_place = writing.is_source(table, out)
        writing.write_table(out, table, results)
        if in_place:
            say(f"added results for {count} rows to {out}")
        else:
            say(f"wrote {len(results)} rows to {out}")
    elif readable:
        table = writing.without_stale_results(table, results)
        rows = zip(table.text.to_numpy(), results.to_numpy(), strict=True)
        print_table([*table.text, *results], ([*a, *b] for a, b in rows), fit)
    else:
        sys.stdout.buffer.write(writing.as_text(table, results).encode())
        sys.stdout.flush()


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], fit: bool = False, err: bool = False
) -> None:
    """Aligned columns. With `fit`, leading columns give way if the terminal is too narrow."""
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    encoding = Console(stderr=err).encoding
    lines = [
        [cell.encode(encoding, "backslashreplace").decode(encoding) for cell in line]
        for line in (header, *rows)
    ]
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

    table = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for position, name in enumerate(lines[0]):
        table.add_column(Text(name), justify="right" if position else "left")
    for line in lines[1:]:
        table.add_row(*map(Text, line))
    Console(stderr=err, width=sum(widths) + 4).print(table)

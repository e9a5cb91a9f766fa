"""What must change in a table's file for it to hold the new cells and the results."""

import pandas as pd

from anydim.files.cells import Edits
from anydim.files.results import outdated
from anydim.files.table import Source, Table


def edits_for(table: Table, source: Source, results: pd.DataFrame, copy: bool = False) -> Edits:
    """The cells in which the table and its results differ from the file.

    A row that gets new results loses its outdated ones. A `copy` loses those columns altogether.
    """
    layout, stale = source.layout, outdated(table, results)
    old = dict(zip(source.cells.lines, source.cells.rows, strict=True))
    dropped = {layout.positions[name] for name in stale if name in layout.positions}
    positions = {name: j for name, j in layout.positions.items() if not (copy and j in dropped)}
    text = table.text.drop(columns=stale)
    added = [name for name in [*text, *results] if name not in positions]
    positions |= {name: j for j, name in enumerate(added, max(layout.positions.values()) + 1)}
    emptied = [name for name in stale if name in positions and name not in results]
    results = results.assign(**dict.fromkeys(emptied, "")).set_axis(text.index)

    cells: dict[int, dict[int, str]] = {}
    if added and source.cells.format == "text":  # a row that is shorter than the header is an error
        last, top = positions[added[-1]], layout.header_lines[0]
        cells = {n: {last: ""} for n, row in old.items() if n > top and 1 < len(row) <= last}
    for line in layout.header_lines if added else ():
        cells[line] = {positions[name] - layout.lag: name for name in added}
    for frame in (text, results[results.ne("").any(axis=1)]):
        columns = [positions[name] for name in frame]
        for line, row in zip(frame.index, frame.to_numpy().tolist(), strict=True):
            before = old.get(line)
            for j, cell in zip(columns, row, strict=True):
                if before is None or cell != "".join(before[j : j + 1]):
                    cells.setdefault(line, {})[j] = cell

    def is_empty(j: int) -> bool:
        lines = (old.keys() | cells.keys()) - {*layout.header_lines}
        return not any(cells.get(n, {}).get(j, "".join(old.get(n, [])[j : j + 1])) for n in lines)

    return Edits(cells, dropped if copy else set(filter(is_empty, dropped)), layout, table.dates)

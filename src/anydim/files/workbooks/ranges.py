"""The ranges of a sheet that act as one: Tables and filters grow, and the others are kept clear."""

from bisect import bisect_left, insort
from collections import defaultdict
from typing import Any

from anydim.core.errors import AnydimError
from anydim.files.cells import Edits
from anydim.files.workbooks.package import Package, new_element
from anydim.files.workbooks.parts import Box, cell_name


class CellSet:
    """Cells of one sheet, among which those in a range are quick to find."""

    def __init__(self) -> None:
        self._lines: dict[int, list[int]] = defaultdict(list)

    def add(self, box: Box) -> None:
        for column in range(box.left, box.right + 1):
            for line in range(box.top, box.bottom + 1):
                insort(self._lines[column], line)

    def first_in(self, box: Box) -> str | None:
        for column, lines in self._lines.items():
            if box.left <= column <= box.right:
                place = bisect_left(lines, box.top)
                if place < len(lines) and lines[place] <= box.bottom:
                    return cell_name(column, lines[place])
        return None


def refusal(fault: str) -> AnydimError:
    return AnydimError(f"the workbook is left as it is: {fault}; write to another file")


def check_clear(package: Package, title: str, written: CellSet) -> None:
    """A value in one of these ranges would be hidden, or be replaced when the sheet is opened."""
    sheet = package.sheet(title)
    formulas = sheet.iterfind("{*}sheetData/{*}row/{*}c/{*}f[@ref]")
    ranges = {
        "merged cells": sheet.iterfind("{*}mergeCells/{*}mergeCell"),
        "array formula": (formula for formula in formulas if formula.get("t") != "shared"),
        "pivot table": (p.find("{*}location") for p in package.attached(title, "pivotTable")),
    }
    for what, elements in ranges.items():
        for element in elements:
            if cell := written.first_in(Box.of(element.get("ref"))):
                raise refusal(f"{cell} lies in the {what} {element.get('ref')}")


def grow(package: Package, title: str, edits: Edits) -> None:
    """Take new rows and columns into a Table or filter, or sorting would leave them behind."""
    for table in package.attached(title, "table"):
        _grow_table(table, edits)
    for element in package.sheet(title).findall("{*}autoFilter"):
        old = Box.of(element.get("ref"))
        if (new := _grown(old, edits, "filter")) != old:
            _resize(element, old, new)
            _move_filter_name(package, title, new)


def _new_columns(edits: Edits) -> dict[int, str]:
    header = edits.cells.get(edits.layout.header_lines[0], {})
    return {j + 1: name for j, name in sorted(header.items())}


def _new_lines(edits: Edits) -> list[int]:
    return sorted(line for line in edits.cells if line > edits.layout.last_line)


def _grown(box: Box, edits: Edits, what: str) -> Box:
    layout, lines = edits.layout, _new_lines(edits)
    if box.top > layout.last_line or box.bottom < layout.header_lines[0]:
        return box
    if lines and lines[0] > max(layout.last_line, box.bottom) + 1:
        raise refusal(f"new rows would go below the totals or notes, outside the {what}")
    return box._replace(
        right=max([box.right, *_new_columns(edits)]), bottom=max([box.bottom, *lines])
    )


def _grow_table(table: Any, edits: Edits) -> None:
    what, old = f"Excel table {table.get('displayName')!r}", Box.of(table.get("ref"))
    if (new := _grown(old, edits, what)) == old:
        return
    names, columns = _new_columns(edits), table.find("{*}tableColumns")
    if table.get("tableType", "worksheet") != "worksheet":
        raise refusal(f"the {what} is filled by a query, which would not keep the results")
    if new.bottom > old.bottom and int(table.get("totalsRowCount", 0)):
        raise refusal(f"new rows would go below the totals of the {what}")
    if old.top != edits.layout.header_lines[0] or table.get("headerRowCount") == "0":
        raise refusal(f"the {what} does not start at the header, so it cannot grow")
    if names and min(names) != old.right + 1:
        raise refusal(f"other cells stand between the {what} and the place for the results")
    taken = {column.get("name").casefold() for column in columns}
    for number, name in enumerate(names.values(), max(int(c.get("id")) for c in columns) + 1):
        if name.casefold() in taken:
            raise refusal(f"the {what} cannot have two columns named {name!r}, in any letter case")
        taken.add(name.casefold())
        columns.append(new_element(columns, "tableColumn", id=str(number), name=name))
    columns.set("count", str(len(columns)))
    _resize(table, old, new)


def _resize(element: Any, old: Box, new: Box) -> None:
    """The element's own range, and those of the filter and the sort order inside it."""
    for inner in element.iter("{*}table", "{*}autoFilter", "{*}sortState"):
        box = Box.of(inner.get("ref"))
        bottom = box.bottom + new.bottom - old.bottom
        inner.set("ref", str(box._replace(right=new.right, bottom=bottom)))


def _move_filter_name(package: Package, title: str, box: Box) -> None:
    """Excel keeps a filter's range a second time, as a hidden name."""
    from openpyxl.utils import absolute_coordinate, quote_sheetname

    wanted = "_xlnm._FilterDatabase", str(package.titles.index(title))
    for name in package.defined_names():
        if (name.get("name"), name.get("localSheetId")) == wanted:
            name.text = f"{quote_sheetname(title)}!{absolute_coordinate(str(box))}"

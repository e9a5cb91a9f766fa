"""Reading a sheet. openpyxl gives the values; what it leaves out comes from the sheet's XML."""

import io
import re
import warnings
from collections.abc import Set
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

from anydim.core.errors import AnydimError
from anydim.core.limits import check_limit
from anydim.core.names import unknown
from anydim.core.notices import notify
from anydim.files.cells import PLAIN_NUMBER, UNCALCULATED, Cells, as_cell, require_extra
from anydim.files.labels import fold
from anydim.files.workbooks.capacity import unescaped
from anydim.files.workbooks.parts import Box, book_part, sheet_parts

_ROWS_SEARCHED = 100
_XML_OVERHEAD = 4  # a cell takes about this many times the bytes that it does in a CSV


def read(content: bytes, sheet: str | None, expected: Set[str]) -> Cells:
    """`expected` holds the folded names of columns that should be there."""
    require_extra("openpyxl", "Excel")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            return _read(content, sheet, expected)
    except (AnydimError, MemoryError):
        raise
    except Exception as error:  # damage surfaces as whichever error openpyxl first runs into
        raise AnydimError(f"not an Excel workbook, or a damaged one: {error}") from error


def _read(content: bytes, sheet: str | None, expected: Set[str]) -> Cells:
    import openpyxl

    archive = ZipFile(io.BytesIO(content))
    unpacked = sum(item.file_size for item in archive.infolist())
    check_limit("bytes in a file", unpacked // _XML_OVERHEAD)
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    page = _choose_sheet(book, sheet, expected)
    xml = archive.read(sheet_parts(archive)[page.title])
    check_limit("cells in a file", xml.count(b"<c "))
    page.reset_dimensions()  # some programs write a wrong size
    rows, width = [], 0
    for row in page.iter_rows(values_only=True):
        rows.append([unescaped(as_cell(value)) for value in row])
        width = max(width, len(row))
        check_limit("lines in a file", len(rows))
        check_limit("cells in a file", len(rows) * width)
    rows = [row + [""] * (width - len(row)) for row in rows]
    if re.search(rb"<(\w+:)?(f|mergeCell)[ >/]", xml):
        # Programs that cannot calculate leave a zero, and ask for calculation on opening.
        unsure = re.search(rb'fullCalcOnLoad="(1|true)"', archive.read(book_part(archive)))
        _restore(rows, xml, placeholders=("", "0") if unsure else ("",))
    return Cells("workbook", content, rows, list(range(1, len(rows) + 1)), sheet=page.title)


def _choose_sheet(book: Any, name: str | None, expected: Set[str]) -> Any:
    pages = {page.title: page for page in book.worksheets}
    if name in pages:
        return pages[name]
    if not pages:
        raise AnydimError("the workbook has no sheet of cells")
    if name in book.sheetnames:
        raise AnydimError(f"the sheet {name!r} is a chart; choose from {', '.join(pages)}")
    if name is not None:
        raise unknown("sheet", name, pages)
    shown = [title for title, page in pages.items() if page.sheet_state == "visible"] or [*pages]
    if len(pages) == 1:
        return pages[shown[0]]
    chosen = next((title for title in shown if _holds_table(pages[title], expected)), shown[0])
    notify(f"reading the sheet {chosen!r}; choose another with --sheet")
    return pages[chosen]


def _holds_table(page: Any, expected: Set[str]) -> bool:
    """Whether one of its first rows could be the header, which no row of a cover sheet could."""
    page.reset_dimensions()
    rows = page.iter_rows(max_row=_ROWS_SEARCHED, values_only=True)
    names = ({fold(as_cell(value)) for value in row} - {""} for row in rows)
    return any(row & expected if expected else len(row) > 1 for row in names)


def _restore(rows: list[list[str]], xml: bytes, placeholders: tuple[str, ...]) -> None:
    """Give a merged cell's value to the rows it spans, and mark formulas that have no result."""
    formulas = {}
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if element.tag.endswith("}row"):
            for cell in element.iterfind("{*}c[@r]"):
                if (formula := cell.find("{*}f")) is not None:
                    result = cell.findtext("{*}v", "")
                    is_text = cell.get("t") == "str" and cell.find("{*}v") is not None
                    name = formula.get("ref") if formula.get("t") == "array" else None
                    formulas[name or cell.attrib["r"]] = is_text or result not in placeholders
            element.clear()
        elif element.tag.endswith("}mergeCell"):
            left, top, right, bottom = Box.of(element.attrib["ref"])
            spanned = [row for row in rows[top - 1 : bottom] if len(row) >= left]
            value = spanned[0][left - 1] if spanned else ""
            # Text across columns is a title or a heading, which must not pass for a full row.
            end = min(right, len(rows[0])) if PLAIN_NUMBER.fullmatch(value) else left
            for row in spanned:
                row[left - 1 : end] = [value] * (end - left + 1)
    some_calculated = any(formulas.values())  # then a zero is a real result
    for name, calculated in formulas.items():
        left, top, right, bottom = Box.of(name)
        if not calculated and not (some_calculated and rows[top - 1][left - 1]):
            for row in rows[top - 1 : bottom]:
                row[left - 1 : right] = [UNCALCULATED] * len(row[left - 1 : right])

"""Excel workbooks. openpyxl gives the values; what it leaves out comes from the sheet's XML."""

import io
import posixpath
import re
import warnings
from collections.abc import Iterator, Set
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.limits import check_limit
from anydim.core.names import unknown
from anydim.core.notices import notify
from anydim.files.cells import (
    ISO_DATE,
    PLAIN_NUMBER,
    UNCALCULATED,
    Cells,
    Edits,
    as_cell,
    require_extra,
)
from anydim.files.labels import fold

_MOST_ROWS, _MOST_COLUMNS = 1_048_576, 16_384
_ROWS_SEARCHED = 100
_XML_OVERHEAD = 4  # a cell takes about this many times the bytes that it does in a CSV
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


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


def written(frame: pd.DataFrame) -> bytes:
    """A new workbook of one sheet."""
    import openpyxl
    from openpyxl.cell.cell import WriteOnlyCell

    _check_size(len(frame) + 1, frame.shape[1])
    book = openpyxl.Workbook(write_only=True)
    page = book.create_sheet("predictions")

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(page, _NOT_IN_XML.sub(" ", value))
        text.data_type = "s"  # or a leading "=" would make it a formula
        return text

    for row in [frame.columns, *frame.itertuples(index=False)]:
        page.append([cell(value) for value in row])
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def amended(cells: Cells, edits: Edits) -> bytes:
    """Only the sheet's XML changes: saved by openpyxl, every formula would lose its result."""
    from lxml import etree
    from openpyxl.utils import get_column_letter

    height = max([len(cells.rows), *edits])
    width = max([len(cells.rows[0]), *(j + 1 for row in edits.values() for j in row)])
    _check_size(height, width)
    source = ZipFile(io.BytesIO(cells.content))
    part = _sheet_part(source, cells.sheet)
    root = etree.fromstring(source.read(part))
    space, data = root.tag.removesuffix("worksheet"), root.find("{*}sheetData")
    for dimension in root.findall("{*}dimension"):
        dimension.set("ref", f"A1:{get_column_letter(width)}{height}")

    rows = dict(_numbered(data, "row", int))
    models = _typed_cells(cells, rows)
    for line, changes in edits.items():
        row = rows.setdefault(line, etree.Element(f"{space}row"))
        row.attrib.pop("spans", None)
        slots = _slots(row)
        for j, text in changes.items():
            if text:
                _fill(
                    slots.setdefault(j + 1, etree.Element(f"{space}c")), text, space, models.get(j)
                )
        for column, cell in slots.items():
            cell.set("r", f"{get_column_letter(column)}{line}")
        row[:] = [*(slots[column] for column in sorted(slots)), *row.findall("{*}extLst")]
    for line, row in rows.items():
        row.set("r", str(line))
    data[:] = [rows[line] for line in sorted(rows)]

    xml = etree.tostring(root, xml_declaration=True, encoding="UTF-8", standalone=True)
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for item in source.infolist():
            archive.writestr(item, xml if item.filename == part else source.read(item))
    return buffer.getvalue()


def _read(content: bytes, sheet: str | None, expected: Set[str]) -> Cells:
    import openpyxl

    archive = ZipFile(io.BytesIO(content))
    unpacked = sum(item.file_size for item in archive.infolist())
    check_limit("bytes in a file", unpacked // _XML_OVERHEAD)
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    page = _choose_sheet(book, sheet, expected)
    xml = archive.read(_sheet_part(archive, page.title))
    check_limit("cells in a file", xml.count(b"<c "))
    page.reset_dimensions()  # some programs write a wrong size
    rows, width = [], 0
    for row in page.iter_rows(values_only=True):
        rows.append(list(map(as_cell, row)))
        width = max(width, len(row))
        check_limit("lines in a file", len(rows))
        check_limit("cells in a file", len(rows) * width)
    rows = [row + [""] * (width - len(row)) for row in rows]
    if re.search(rb"<(\w+:)?(f|mergeCell)[ >/]", xml):
        # Programs that cannot calculate leave a zero, and ask for calculation on opening.
        unsure = re.search(rb'fullCalcOnLoad="(1|true)"', archive.read(_book_part(archive)))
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
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    formulas = {}
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if element.tag.endswith("}row"):
            for cell in element.iterfind("{*}c[@r]"):
                if cell.find("{*}f") is not None:
                    result = cell.findtext("{*}v", "")
                    is_text = cell.get("t") == "str" and cell.find("{*}v") is not None
                    formulas[cell.attrib["r"]] = is_text or result not in placeholders
            element.clear()
        elif element.tag.endswith("}mergeCell"):
            left, top, right, bottom = range_boundaries(element.attrib["ref"])
            spanned = [row for row in rows[top - 1 : bottom] if len(row) >= left]
            value = spanned[0][left - 1] if spanned else ""
            # Text across columns is a title or a heading, which must not pass for a full row.
            end = min(right, len(rows[0])) if PLAIN_NUMBER.fullmatch(value) else left
            for row in spanned:
                row[left - 1 : end] = [value] * (end - left + 1)
    some_calculated = any(formulas.values())  # then a zero is a real result
    for name, calculated in formulas.items():
        line, column = coordinate_to_tuple(name)
        if not calculated and not (some_calculated and rows[line - 1][column - 1]):
            rows[line - 1][column - 1] = UNCALCULATED


def _book_part(archive: ZipFile) -> str:
    links = _links(archive, "").values()
    return next(part for kind, part in links if kind.endswith("/officeDocument"))


def _sheet_part(archive: ZipFile, title: str) -> str:
    book = _book_part(archive)
    sheets = ElementTree.fromstring(archive.read(book)).iterfind("{*}sheets/{*}sheet")
    sheet = next(sheet for sheet in sheets if sheet.get("name") == title)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    return _links(archive, book)[link][1]


def _links(archive: ZipFile, part: str) -> dict[str, tuple[str, str]]:
    """The type and path of each part that `part` points to, by id."""
    folder, name = posixpath.split(part)
    links = ElementTree.fromstring(archive.read(posixpath.join(folder, "_rels", f"{name}.rels")))
    return {
        link["Id"]: (
            link["Type"],
            posixpath.normpath(posixpath.join(folder, link["Target"])).lstrip("/"),
        )
        for link in (element.attrib for element in links)
    }


def _numbered(parent: Any, tag: str, number_of: Any) -> Iterator[tuple[int, Any]]:
    """Rows or cells with their numbers. One that states none follows the one before."""
    number = 0
    for child in parent.findall(f"{{*}}{tag}"):
        number = number_of(child.get("r")) if child.get("r") else number + 1
        yield number, child


def _slots(row: Any) -> dict[int, Any]:
    from openpyxl.utils import coordinate_to_tuple

    return dict(_numbered(row, "c", lambda name: coordinate_to_tuple(name)[1]))


def _typed_cells(cells: Cells, rows: dict[int, Any]) -> dict[int, tuple[str, Any]]:
    """By column, a cell that holds a real date or truth value, with its text."""
    found = {}
    for line, texts in zip(cells.lines[:_ROWS_SEARCHED], cells.rows, strict=False):
        for column, cell in _slots(rows[line]).items() if line in rows else ():
            text = texts[column - 1] if column <= len(texts) else ""
            if cell.get("t") == "b" or (cell.get("t", "n") == "n" and ISO_DATE.fullmatch(text)):
                found[column - 1] = text, cell
    return found


def _fill(cell: Any, text: str, space: str, model: tuple[str, Any] | None) -> None:
    from lxml.etree import SubElement

    if cell.find("{*}f") is not None:
        raise AnydimError(f"the formula in {cell.get('r')} is in the way; write to another file")
    cell[:] = []
    if PLAIN_NUMBER.fullmatch(text):
        cell.set("t", "n")
        SubElement(cell, f"{space}v").text = text
    elif model and model[1].get("t") == "b" and text in ("True", "False"):
        cell.set("t", "b")
        SubElement(cell, f"{space}v").text = str(int(text == "True"))
    elif model and ISO_DATE.fullmatch(model[0]) and ISO_DATE.fullmatch(text):
        days = (pd.Timestamp(text) - pd.Timestamp(model[0])) / pd.Timedelta(days=1)
        cell.attrib.update({"t": "n", "s": model[1].get("s", "0")})
        SubElement(cell, f"{space}v").text = repr(float(model[1].findtext("{*}v")) + days)
    else:
        cell.set("t", "inlineStr")
        SubElement(SubElement(cell, f"{space}is"), f"{space}t").text = _NOT_IN_XML.sub(" ", text)


def _check_size(rows: int, columns: int) -> None:
    if rows > _MOST_ROWS or columns > _MOST_COLUMNS:
        raise AnydimError("the result is too large for a workbook; write .csv or .parquet")

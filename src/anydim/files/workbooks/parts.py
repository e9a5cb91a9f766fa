"""A workbook as the XML files in its archive, and the cells and ranges that they speak of."""

import posixpath
from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

MOST_ROWS, MOST_COLUMNS = 1_048_576, 16_384


class Box(NamedTuple):
    """A range of cells, counted from 1, with both ends included."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def of(cls, name: str) -> "Box":
        """From a name such as B2, B2:C9, B:C or 2:9."""
        from openpyxl.utils import range_boundaries

        left, top, right, bottom = range_boundaries(name)
        return cls(left or 1, top or 1, right or MOST_COLUMNS, bottom or MOST_ROWS)

    def __str__(self) -> str:
        return f"{cell_name(self.left, self.top)}:{cell_name(self.right, self.bottom)}"


def cell_name(column: int, line: int) -> str:
    from openpyxl.utils import get_column_letter

    return f"{get_column_letter(column)}{line}"


def book_part(archive: ZipFile) -> str:
    return linked(archive, "", "officeDocument")[0]


def sheet_parts(archive: ZipFile) -> dict[str, str]:
    """Each sheet's path by its title, in the workbook's order."""
    book = book_part(archive)
    links = _links(archive, book)
    sheets = ElementTree.fromstring(archive.read(book)).iterfind("{*}sheets/{*}sheet")
    return {
        sheet.attrib["name"]: links[link][1]
        for sheet in sheets
        for key, link in sheet.items()
        if key.endswith("}id") and link in links
    }


def linked(archive: ZipFile, part: str, kind: str) -> list[str]:
    """The paths of the parts of that kind that `part` points to."""
    return [path for found, path in _links(archive, part).values() if found.endswith(f"/{kind}")]


def rows_of(sheet: Any) -> dict[int, Any]:
    return dict(_numbered(sheet.findall("{*}sheetData/{*}row"), int))


def cells_of(row: Any) -> dict[int, Any]:
    from openpyxl.utils import coordinate_to_tuple

    return dict(_numbered(row.findall("{*}c"), lambda name: coordinate_to_tuple(name)[1]))


def _numbered(elements: list[Any], number_of: Any) -> Iterator[tuple[int, Any]]:
    """Rows or cells with their numbers. One that states none follows the one before."""
    number = 0
    for element in elements:
        number = number_of(element.get("r")) if element.get("r") else number + 1
        yield number, element


def _links(archive: ZipFile, part: str) -> dict[str, tuple[str, str]]:
    """The type and path of each part that `part` points to, by id."""
    folder, name = posixpath.split(part)
    if (path := posixpath.join(folder, "_rels", f"{name}.rels")) not in archive.namelist():
        return {}
    return {
        link["Id"]: (
            link["Type"],
            posixpath.normpath(posixpath.join(folder, link["Target"])).lstrip("/"),
        )
        for link in (element.attrib for element in ElementTree.fromstring(archive.read(path)))
    }

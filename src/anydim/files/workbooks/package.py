"""A workbook that is open for changes. A part that is not changed keeps its very bytes."""

import io
from typing import Any
from zipfile import ZipFile

from anydim.files.workbooks.parts import book_part, linked, sheet_parts


class Package:
    def __init__(self, content: bytes) -> None:
        self._archive = ZipFile(io.BytesIO(content))
        self._roots: dict[str, Any] = {}
        self._as_read: dict[str, bytes] = {}
        self._sheets = sheet_parts(self._archive)
        self.titles = list(self._sheets)
        self.book = self._root(book_part(self._archive))

    def sheet(self, title: str) -> Any:
        return self._root(self._sheets[title])

    def attached(self, title: str, kind: str) -> list[Any]:
        """The sheet's parts of a kind, such as `table` or `pivotTable`."""
        return [self._root(path) for path in linked(self._archive, self._sheets[title], kind)]

    def defined_names(self) -> list[Any]:
        return self.book.findall("{*}definedNames/{*}definedName")

    def saved(self) -> bytes:
        new = {path: _serialised(root) for path, root in self._roots.items()}
        changed = {path: xml for path, xml in new.items() if xml != self._as_read[path]}
        with ZipFile(buffer := io.BytesIO(), "w") as archive:
            for item in self._archive.infolist():
                archive.writestr(item, changed.get(item.filename) or self._archive.read(item))
        return buffer.getvalue()

    def _root(self, path: str) -> Any:
        from lxml import etree

        if path not in self._roots:
            parser = etree.XMLParser(resolve_entities=False)
            self._roots[path] = etree.fromstring(self._archive.read(path), parser)
            self._as_read[path] = _serialised(self._roots[path])
        return self._roots[path]


def new_element(beside: Any, tag: str, **attributes: str) -> Any:
    """An element in the namespace of another."""
    from lxml import etree

    return etree.Element(etree.QName(etree.QName(beside).namespace, tag), attributes)


def _serialised(root: Any) -> bytes:
    from lxml import etree

    return etree.tostring(root, xml_declaration=True, encoding="UTF-8", standalone=True)

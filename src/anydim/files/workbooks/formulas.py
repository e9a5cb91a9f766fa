"""The formulas whose stored results a change outdates. Only a spreadsheet can calculate them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from anydim.core.names import first_few
from anydim.core.notices import notify
from anydim.files.workbooks.package import Package, new_element
from anydim.files.workbooks.parts import Box, cell_name, cells_of, rows_of
from anydim.files.workbooks.ranges import CellSet

#: A sheet's title, and a range on it.
Reference = tuple[str, Box]

_COMPUTED_RANGE = re.compile(r"INDIRECT|OFFSET|ANCHORARRAY|:", re.IGNORECASE)
_AFTER_CALCULATION = (
    "oleSize|customWorkbookViews|pivotCaches|smartTagPr|smartTagTypes|webPublishing"
    "|fileRecoveryPr|webPublishObjects|extLst"
)


class _Formula(NamedTuple):
    title: str
    #: The cells that hold its results, which are several for an array formula.
    box: Box
    #: What it reads, with None for a range that only a calculation could tell.
    reads: list[Reference | None]


def clear_outdated(package: Package, title: str, written: CellSet, data: Box) -> None:
    """Remove the results that depend on `written`, and have the workbook calculated on opening.

    A formula that computes its range is taken to read the `data` that was there before.
    """
    changed: dict[str, CellSet] = defaultdict(CellSet, {title: written})
    waiting, outdated = list(_formulas(package)), []
    unsure = any(None in formula.reads for formula in waiting)
    while True:
        rest = []
        for formula in waiting:
            reads = (reference or (title, data) for reference in formula.reads)
            if any(changed[sheet].first_in(box) for sheet, box in reads):
                changed[formula.title].add(formula.box)
                outdated.append(formula)
            else:
                rest.append(formula)
        if len(rest) == len(waiting):
            break
        waiting = rest[::-1]  # a chain of formulas may run up the sheet as well as down

    rows = {sheet: rows_of(package.sheet(sheet)) for sheet in {f.title for f in outdated}}
    for sheet, box, _ in outdated:
        for line in filter(rows[sheet].__contains__, range(box.top, box.bottom + 1)):
            for column, cell in cells_of(rows[sheet][line]).items():
                if box.left <= column <= box.right:
                    cell[:] = cell.findall("{*}f")
                    cell.attrib.pop("t", None)
    if outdated:
        names = (f"{f.title}!{cell_name(f.box.left, f.box.top)}" for f in outdated)
        notify(
            "these formulas depend on the new cells, and have no result until the workbook is "
            f"opened in a spreadsheet and saved: {first_few(names, 5)}"
        )
    if outdated or unsure:
        _calculate_on_opening(package.book)


def _formulas(package: Package) -> Iterator[_Formula]:
    from openpyxl.formula.translate import Translator

    names = _Names(package)
    for title in package.titles:
        shared: dict[str, Translator] = {}
        for line, row in rows_of(package.sheet(title)).items():
            for column, cell in cells_of(row).items() if row.find("*/{*}f") is not None else ():
                if (formula := cell.find("{*}f")) is None:
                    continue
                text, box = f"={formula.text or ''}", Box(column, line, column, line)
                if formula.get("t") != "shared":
                    box = Box.of(formula.get("ref")) if formula.get("ref") else box
                try:
                    if formula.get("t") == "shared" and formula.text:
                        shared[formula.get("si")] = Translator(text, cell_name(column, line))
                    elif formula.get("t") == "shared":
                        text = shared[formula.get("si")].translate_formula(cell_name(column, line))
                    reads = list(names.read_by(text, title, box))
                except Exception:  # openpyxl has no one error for a formula that it cannot parse
                    reads = [None]
                yield _Formula(title, box, reads)


class _Names:
    """What a formula may refer to: sheets, defined names and Tables, all in any letter case."""

    def __init__(self, package: Package) -> None:
        self.titles = {title.casefold(): title for title in package.titles}
        self.defined: dict[str, list[str]] = defaultdict(list)
        for name in package.defined_names():
            self.defined[name.get("name").casefold()].append(f"={name.text}")
        self.tables = {
            table.get("displayName").casefold(): (title, table)
            for title in package.titles
            for table in package.attached(title, "table")
        }

    def read_by(self, formula: str, title: str, own: Box) -> Iterator[Reference | None]:
        from openpyxl.formula import Tokenizer

        if formula == "=":  # a what-if table has no text
            yield None
        for token in Tokenizer(formula).items:
            if token.type == token.FUNC and _COMPUTED_RANGE.search(token.value):
                yield None
            elif token.type == token.OPERAND and token.subtype == token.RANGE:
                yield from self._resolved(token.value.casefold(), title, own)

    def _resolved(self, operand: str, title: str, own: Box) -> Iterator[Reference | None]:
        table, _, columns = operand.partition("[")
        sheets, _, name = operand.rpartition("!")
        if table in self.tables:
            yield from self._in_table(table, f"[{columns}", own)
        elif name in self.defined:
            for formula in self.defined[name]:
                # A name with a relative range means other cells wherever it is used.
                relative = re.search(r"[!:](\$?[A-Z]+\d|[A-Z])", formula)
                yield from [None] if relative else self.read_by(formula, title, own)
        elif not re.match(r"'?\[\d+\]", operand):  # that is another workbook
            ends = sheets.strip("'").replace("''", "'").split(":") if sheets else [title.casefold()]
            order = list(self.titles)
            try:
                box = Box.of(name.upper())
                spanned = order[order.index(ends[0]) : order.index(ends[-1]) + 1]
            except ValueError:
                yield None
            else:
                yield from ((self.titles[sheet], box) for sheet in spanned)

    def _in_table(self, name: str, selection: str, own: Box) -> Iterator[Reference]:
        title, table = self.tables[name]
        box, plain = Box.of(table.get("ref")), re.sub("'(.)", r"\1", selection)
        named = [
            place
            for place, column in enumerate(table.find("{*}tableColumns"), box.left)
            if f"[{column.get('name').casefold()}]" in plain
        ]
        if named:
            box = box._replace(left=min(named), right=max(named))
        if "[#this row]" in plain:
            box = box._replace(top=own.top, bottom=own.bottom)
        yield title, box


def _calculate_on_opening(book: Any) -> None:
    if (settings := book.find("{*}calcPr")) is None:
        settings = new_element(book, "calcPr")
        later = [part for part in book if re.search(f"}}({_AFTER_CALCULATION})$", str(part.tag))]
        book.insert(book.index(later[0]) if later else len(book), settings)
    settings.set("fullCalcOnLoad", "1")

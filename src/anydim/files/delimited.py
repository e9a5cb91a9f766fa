"""Text with commas, semicolons, tabs or bars between its cells."""

import codecs
import csv
import io
import re

import clevercsv
from bs4.dammit import UnicodeDammit

from anydim.core.errors import AnydimError
from anydim.core.limits import check_limit
from anydim.core.notices import notify
from anydim.files.cells import Cells, Edits

BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_SEPARATORS = [",", ";", "\t", "|"]


def read(content: bytes, encoding: str | None) -> Cells:
    text, used = _decode(content, encoding)
    if not encoding and not used.startswith("utf"):
        example = re.search(r"\w{0,15}[^\0-\x7f]\w{0,15}|$", text)
        notify(
            f"the file is not UTF-8, so it is read as {used}, which gives "
            f"{example and example[0]!r}; if that is garbled, name the right one with --encoding"
        )
    check_limit("lines in a file", max(text.count("\n"), text.count("\r")))
    sample = "\n".join(text[:20_000].splitlines()[:60])
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=_SEPARATORS) if sample.strip() else None
    separator = (dialect and dialect.delimiter) or ","
    check_limit("cells in a file", text.count(separator))

    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows, lines = [], [1]
    try:
        for row in reader:
            rows.append(row)
            lines.append(reader.line_num + 1)
    except csv.Error as error:
        raise AnydimError(f"line {lines[-1]} cannot be read ({error}); check its quotes") from error
    return Cells("text", content, rows, lines[:-1], separator, used)


def amended(cells: Cells, edits: Edits) -> bytes:
    """The file in its own encoding and line ends. Every other cell keeps its very bytes."""
    text, separator = _decode(cells.content, cells.encoding)[0], cells.separator or ","
    pieces = io.StringIO(text, newline="").readlines()
    newline = pieces[0][len(pieces[0].rstrip("\r\n")) :] or "\n"
    if not text.endswith(("\r", "\n")):
        pieces[-1] += newline
    ends = [*cells.lines[1:], len(pieces) + 1]
    records = {
        line: "".join(pieces[line - 1 : end - 1])
        for line, end in zip(cells.lines, ends, strict=True)
    }

    def quoted(cell: str) -> str:
        special = cell.startswith(" ") or any(mark in cell for mark in f'"\r\n{separator}')
        return '"' + cell.replace('"', '""') + '"' if special else cell

    field = re.compile(rf'( *"(?:[^"]|"")*+"|[^{separator}]*)[{separator}]')
    for line in sorted({*edits.cells, *(records if edits.dropped else ())}):
        record, changes = records.get(line, newline), edits.cells.get(line, {})
        kept = record.rstrip("\r\n")
        fields = field.findall(kept + separator)
        fields += [""] * (max(changes, default=0) + 1 - len(fields))
        lag = edits.layout.lag * (line in edits.layout.header_lines)
        row = (
            quoted(changes[j]) if j in changes else typed
            for j, typed in enumerate(fields)
            if j + lag not in edits.dropped
        )
        records[line] = separator.join(row) + record[len(kept) :]
    try:
        content = "".join(records.values()).encode(cells.encoding)
    except UnicodeError as error:
        raise AnydimError(f"the new cells do not fit the file's encoding: {error}") from error
    if cells.content.startswith(BYTE_ORDER_MARKS) and not content.startswith(BYTE_ORDER_MARKS):
        return "\ufeff".encode(cells.encoding) + content
    return content


def _decode(content: bytes, encoding: str | None) -> tuple[str, str]:
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff"), encoding
        except (LookupError, UnicodeError) as error:
            raise AnydimError(f"cannot read it as {encoding}: {error}") from error
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    if "\0" in text or decoded.contains_replacement_characters:
        raise AnydimError("not a text table; if it is one, name its encoding with --encoding")
    return text, decoded.original_encoding or "utf-8"

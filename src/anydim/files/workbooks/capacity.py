"""What a sheet can hold. Whatever it cannot is escaped or refused, and never cut."""

import re

from anydim.core.errors import AnydimError
from anydim.files.workbooks.parts import MOST_COLUMNS, MOST_ROWS, cell_name

_MOST_CHARACTERS = 32_767
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_ESCAPED = re.compile("_x(00[01][0-9A-F]|FFF[EF])_")


def check_size(rows: int, columns: int) -> None:
    if rows > MOST_ROWS or columns > MOST_COLUMNS:
        raise AnydimError("the result is too large for a workbook; write .csv or .parquet")


def escaped(text: str, column: int, line: int) -> str:
    """The text for that cell, with control characters in Excel's own notation."""
    text = _NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    if (length := len(text.encode("utf-16-le")) // 2) > _MOST_CHARACTERS:
        raise AnydimError(
            f"cell {cell_name(column, line)} would have {length:,} characters, and a workbook "
            f"holds {_MOST_CHARACTERS:,} at most; write .csv or .parquet"
        )
    return text


def unescaped(text: str) -> str:
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text) if "_x" in text else text

"""Parquet files. Their cells are read as text, and written again from the original columns."""

import io
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.limits import check_limit
from anydim.files.cells import PLAIN_NUMBER, Cells, Edits, as_cell, require_extra

_UNNAMED_INDEX = "__index_level_"


def read(content: bytes) -> Cells:
    require_extra("pyarrow", "Parquet")
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        check_limit("lines in a file", file.metadata.num_rows)
        check_limit("cells in a file", file.metadata.num_rows * file.metadata.num_columns)
        table = file.read()
        order = _index_first(table.column_names)
        columns = [map(as_cell, table[j].to_pylist()) for j in order]
        rows = list(map(list, zip(*columns, strict=True)))
    except AnydimError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise AnydimError(f"not a Parquet file, or a damaged one: {error}") from error
    names = [table.field(j).name for j in order]
    header = ["" if name.startswith(_UNNAMED_INDEX) else name for name in names]
    return Cells("parquet", content, [header, *rows], list(range(len(rows) + 1)))


def amended(cells: Cells, edits: Edits, lines: Sequence[int] | None = None) -> bytes:
    """The file's rows, or only `lines`, with their types and with pandas' index."""
    import pyarrow.parquet

    source = pyarrow.parquet.ParquetFile(io.BytesIO(cells.content)).read()
    order = _index_first(source.column_names)
    lines = sorted({*cells.lines, *edits} - {0}) if lines is None else lines
    rows = np.array(lines, dtype=np.int64) - 1
    table = source.take(pyarrow.array(rows, mask=rows >= len(source)))
    for j in sorted({j for changes in edits.values() for j in changes}):
        texts = [edits.get(line, {}).get(j) or None for line in lines]
        if j < len(order):
            column = _overlaid(table[order[j]], texts, cells.rows[0][j])
            table = table.set_column(order[j], table.field(order[j]).with_type(column.type), column)
        else:
            numeric = all(PLAIN_NUMBER.fullmatch(text) for text in texts if text)
            column = pyarrow.array(texts, "string").cast("float64" if numeric else "string")
            table = table.append_column(edits[0][j], column)
    fields = [
        field.with_nullable(field.nullable or column.null_count > 0)
        for field, column in zip(table.schema, table.columns, strict=True)
    ]
    table = pyarrow.table(table.columns, schema=pyarrow.schema(fields, _metadata(source, table)))
    pyarrow.parquet.write_table(_with_index(table, rows), buffer := io.BytesIO())
    return buffer.getvalue()


def taken(cells: Cells, lines: Sequence[int]) -> Cells:
    """A file of those lines, which may repeat."""
    import pyarrow.parquet

    source = pyarrow.parquet.ParquetFile(io.BytesIO(cells.content)).read()
    pyarrow.parquet.write_table(source.take(np.array(lines) - 1), buffer := io.BytesIO())
    return read(buffer.getvalue())


def _metadata(source: Any, table: Any) -> Any:
    """pandas would cast a column that now holds fractions back to the type that it recorded."""
    if not (about := source.schema.pandas_metadata):
        return source.schema.metadata
    widened = [
        a.name for a, b in zip(source.schema, table.schema, strict=False) if a.type != b.type
    ]
    for column in about["columns"]:
        if column.get("field_name") in widened:
            column |= {"pandas_type": "float64", "numpy_type": "float64"}
    return source.schema.metadata | {b"pandas": json.dumps(about)}


def _index_first(names: list[str]) -> list[int]:
    return sorted(range(len(names)), key=lambda j: not names[j].startswith(_UNNAMED_INDEX))


def _overlaid(column: Any, texts: list[str | None], name: str) -> Any:
    """The column with `texts` in its own type. Whole numbers make room for fractions."""
    import pyarrow

    if pyarrow.types.is_integer(column.type) and any("." in text for text in texts if text):
        column = column.cast("float64", safe=False)
    try:
        new = pyarrow.array(texts, "string")
        if pyarrow.types.is_duration(column.type):
            new = pyarrow.array(pd.to_timedelta(texts))
        new = new.cast(column.type)
    except (pyarrow.ArrowException, ValueError) as error:
        raise AnydimError(f"the column {name!r} cannot hold the new cells: {error}") from error
    rows = [row + len(texts) * (text is not None) for row, text in enumerate(texts)]
    return pyarrow.chunked_array([*column.chunks, new]).take(rows)


def _with_index(table: Any, rows: np.ndarray) -> Any:
    """pandas stores an evenly spaced index as its ends, which other rows no longer fit."""
    import pyarrow

    about = table.schema.pandas_metadata or {}
    index = next(iter(about.get("index_columns", ())), None)
    if not isinstance(index, dict):
        return table
    if np.array_equal(rows, np.arange(len(rows))):
        index["stop"] = index["start"] + index["step"] * len(rows)
    else:
        name = index["name"]
        field = str(name) if name and name not in table.column_names else f"{_UNNAMED_INDEX}0__"
        table = table.append_column(field, pyarrow.array(index["start"] + index["step"] * rows))
        types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
        about["columns"].append({"name": name, "field_name": field, **types})
        about["index_columns"] = [field]
    return table.replace_schema_metadata(table.schema.metadata | {b"pandas": json.dumps(about)})

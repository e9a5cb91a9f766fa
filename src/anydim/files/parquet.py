"""Parquet files. Their cells are read as text, and written again from the original columns."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from anydim.core.errors import AnydimError
from anydim.core.limits import check_limit
from anydim.files.cells import PLAIN_NUMBER, Cells, Edits, require_extra

_UNNAMED_INDEX = "__index_level_"


def read(content: bytes) -> Cells:
    require_extra("pyarrow", "Parquet")
    import pyarrow

    from anydim.files import arrow

    try:
        about = _opened(content).metadata
        check_limit("lines in a file", about.num_rows)
        check_limit("cells in a file", about.num_rows * about.num_columns)
        table = _table(content)
        order = _index_first(table.column_names)
        rows = list(map(list, zip(*(arrow.as_texts(table[j]) for j in order), strict=True)))
    except AnydimError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise AnydimError(f"not a Parquet file, or a damaged one: {error}") from error
    names = [table.field(j).name for j in order]
    header = ["" if name.startswith(_UNNAMED_INDEX) else name for name in names]
    return Cells("parquet", content, [header, *rows], list(range(len(rows) + 1)))


def written(frame: pd.DataFrame, text: pd.DataFrame, like: Cells | None) -> bytes:
    """A new file. Its columns of `text` take their types from the file that they continue."""
    import pyarrow

    from anydim.files import arrow

    table = pyarrow.Table.from_pandas(frame, preserve_index=False)
    if like and like.format == "parquet":
        schema, table = _table(like.content).schema, table.replace_schema_metadata()
        for j, name in enumerate(table.column_names):
            if name in text and name in schema.names:
                empty = pyarrow.chunked_array([pyarrow.nulls(len(text), schema.field(name).type)])
                with suppress(ValueError):  # cells that do not fit keep a type of their own
                    column = arrow.overlaid(empty, dict(enumerate(text[name])), None)
                    table = table.set_column(j, name, column)
    return _as_bytes(table)


def amended(cells: Cells, edits: Edits, lines: Sequence[int] | None = None) -> bytes:
    """The file's rows, or a copy of only `lines`, with their types and with pandas' index."""
    import pyarrow

    from anydim.files import arrow

    source, in_place = _table(cells.content, exactly=True), lines is None
    order = _index_first(source.column_names)
    lines = sorted({*cells.lines, *edits.cells} - {0}) if lines is None else lines
    rows = np.array(lines, dtype=np.int64) - 1
    changes: dict[int, dict[int, str]] = {}
    for row, line in enumerate(lines):
        for j, text in edits.cells.get(line, {}).items():
            changes.setdefault(j, {})[row] = text

    fields, columns = [], []
    for field, column, j in zip(source.schema, source.columns, np.argsort(order), strict=True):
        if j not in edits.dropped:
            column = arrow.taken(column, rows)
            if j in changes:
                column = _overlaid(column, changes[j], field.name, edits, in_place)
            nullable = field.nullable or column.null_count > 0
            fields.append(field.with_type(column.type).with_nullable(nullable))
            columns.append(column)
    for j, name in sorted(edits.cells.get(0, {}).items()):
        columns.append(_inferred(changes.get(j, {}), len(rows)))
        fields.append(pyarrow.field(name, columns[-1].type))
    table = pyarrow.table(columns, schema=pyarrow.schema(fields, _metadata(source, fields)))
    return _as_bytes(_with_index(table, rows), like=cells.content)


def taken(cells: Cells, lines: Sequence[int]) -> Cells:
    """A file of those lines, which may repeat."""
    import pyarrow

    from anydim.files import arrow

    source = _table(cells.content, exactly=True)
    columns = [arrow.taken(column, np.array(lines) - 1) for column in source.columns]
    return read(_as_bytes(pyarrow.table(columns, schema=source.schema), like=cells.content))


def _opened(content: bytes, **options: Any) -> Any:
    """Arrow gets a copy of its own, since its threads may be the last to let go of what it reads.

    To let go of a Python object they need the interpreter. If that is exiting by then, it ends the
    thread inside a C++ destructor, and the process aborts.
    """
    import pyarrow.parquet

    copy = pyarrow.BufferOutputStream()
    copy.write(content)
    return pyarrow.parquet.ParquetFile(pyarrow.BufferReader(copy.getvalue()), **options)


def _has_int96(file: Any) -> bool:
    return any(column.physical_type == "INT96" for column in file.schema)


def _table(content: bytes, exactly: bool = False) -> Any:
    """Arrow reads INT96 times as nanoseconds, which wrap around outside the years 1677 to 2262."""
    import pyarrow

    file = _opened(content)
    table = file.read()
    if not _has_int96(file):
        return table
    coarse = _opened(content, coerce_int96_timestamp_unit="us").read()
    for j, (field, column) in enumerate(zip(coarse.schema, coarse.columns, strict=True)):
        try:
            column.cast(table[j].type)
        except pyarrow.ArrowInvalid:
            if exactly and not column.cast(table[j].type, safe=False).equals(table[j]):
                raise AnydimError(
                    f"the INT96 times in {field.name!r} have both nanoseconds and distant years, "
                    "and cannot be written again exactly; write the results to a .csv"
                ) from None
            table = table.set_column(j, field, column)
    return table


def _as_bytes(table: Any, like: bytes | None = None) -> bytes:
    """With the compression and the kind of timestamps of the file that it is `like`."""
    import pyarrow.parquet

    options: dict[str, Any] = {}
    if like:
        file = _opened(like)
        # Arrow writes all times as INT96 or none, and INT96 has no zone or unit of its own.
        others = any(column.logical_type.type == "TIMESTAMP" for column in file.schema)
        options["use_deprecated_int96_timestamps"] = _has_int96(file) and not others
        if file.num_row_groups:
            codec = file.metadata.row_group(0).column(0).compression
            options["compression"] = codec if codec in ("ZSTD", "GZIP", "BROTLI") else "snappy"
    pyarrow.parquet.write_table(table, sink := pyarrow.BufferOutputStream(), **options)
    return sink.getvalue().to_pybytes()


def _index_first(names: list[str]) -> list[int]:
    return sorted(range(len(names)), key=lambda j: not names[j].startswith(_UNNAMED_INDEX))


def _inferred(texts: dict[int, str], length: int) -> Any:
    """A column of numbers if all these texts are, and else one of text."""
    import pyarrow

    numeric = all(PLAIN_NUMBER.fullmatch(text) for text in texts.values() if text)
    column = pyarrow.array([texts.get(row) or None for row in range(length)], "string")
    return column.cast("float64" if numeric else "string")


def _overlaid(column: Any, texts: dict[int, str], name: str, edits: Edits, in_place: bool) -> Any:
    """In a copy, whole numbers make room for fractions. The user's own file keeps its types."""
    import pyarrow

    from anydim.files import arrow

    if pyarrow.types.is_null(column.type) and any(texts.values()):
        return _inferred(texts, len(column))
    try:
        fractions = any("." in text for text in texts.values())
        if pyarrow.types.is_integer(column.type) and fractions and not in_place:
            column = column.cast("float64")
        return arrow.overlaid(column, texts, edits.dates)
    except ValueError as error:
        raise AnydimError(
            f"the column {name!r} holds {column.type}, which the new cells do not fit ({error}); "
            f"write to {'another file' if in_place else 'a .csv'}"
        ) from error


def _metadata(source: Any, fields: list[Any]) -> Any:
    """pandas would cast a column whose type has changed back to the type that it recorded."""
    if not (about := source.schema.pandas_metadata):
        return source.schema.metadata
    old = {field.name: field.type for field in source.schema}
    changed = {f.name: str(f.type) for f in fields if f.type != old.get(f.name, f.type)}
    gone = old.keys() - {field.name for field in fields}
    about["columns"] = [c for c in about["columns"] if c.get("field_name") not in gone]
    for column in about["columns"]:
        if kind := changed.get(column.get("field_name")):
            kinds = ("float64", "float64") if kind == "double" else ("unicode", "object")
            column["pandas_type"], column["numpy_type"] = kinds
    return source.schema.metadata | {b"pandas": json.dumps(about)}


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

"""A file's format, which its name tells, and its bytes."""

import gzip
import sys
import zlib
from collections.abc import Set
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

from anydim.core.errors import AnydimError
from anydim.core.limits import LIMITS, check_limit
from anydim.files import delimited, parquet
from anydim.files.cells import Cells
from anydim.files.workbooks import reading

STANDARD_INPUT = Path("-")
WORKBOOKS, PARQUET, JSON = (".xlsx", ".xlsm"), ".parquet", ".json"
#: Names that promise something other than delimited text. Any unknown name is taken for text.
FOREIGN = {
    *(".xls", ".xlsb", ".ods", ".numbers", ".jsonl", ".xml", ".html", ".md", ".toml", ".yaml"),
    *(".feather", ".arrow", ".h5", ".pkl", ".rds", ".sav", ".dta", ".zip", ".bz2", ".xz", ".zst"),
    *(".pdf", ".docx", ".png", ".jpg", ".svg"),
}


def suffix_of(path: Path) -> str:
    """The extension that tells the format: .csv for a.CSV.gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def same_file(source: Path, path: Path) -> bool:
    """Whether reading `source` reads `path`, by whatever link, redirection or pipe."""
    if not path.is_file():
        return False
    if source == STANDARD_INPUT:
        return _came_from(sys.stdin, path.resolve())
    return source.exists() and source.samefile(path)


def read_cells(
    path: Path,
    sheet: str | None = None,
    encoding: str | None = None,
    expected: Set[str] = frozenset(),
) -> Cells:
    suffix = suffix_of(path)
    if suffix in (".xls", ".xlsb", ".ods", ".numbers", JSON, ".jsonl"):
        raise AnydimError(f"{suffix} files cannot be read; save it as .xlsx or CSV")
    if sheet is not None and suffix not in WORKBOOKS:
        raise AnydimError("--sheet is for Excel workbooks, and this is not one")
    content = read_bytes(path)
    if suffix in WORKBOOKS:
        return reading.read(content, sheet, expected)
    if suffix == PARQUET:
        return parquet.read(content)
    return delimited.read(content, encoding)


def read_bytes(path: Path) -> bytes:
    if path == STANDARD_INPUT:
        content = _streamed(sys.stdin)
    else:
        try:
            with gzip.open(path) if is_gzipped(path) else path.open("rb") as file:
                content = _up_to_limit(file)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise AnydimError(f"not a whole gzip file: {error}") from error
    check_limit("bytes in a file", len(content))
    if not content:
        raise AnydimError("the file is empty")
    return content


def _up_to_limit(file: Any) -> bytes:
    return file.read(LIMITS["bytes in a file"] + 1)


@lru_cache(1)
def _streamed(stream: TextIO) -> bytes:
    """A stream can be read only once."""
    return _up_to_limit(stream.buffer)


@lru_cache(4)
def _came_from(stream: TextIO, path: Path) -> bool:
    """A pipe does not name its file, so only the bytes can tell.

    The first answer stands, so that a file that changes during the run is still known as the input.
    """
    try:
        return read_bytes(path) == _streamed(stream)
    except (AnydimError, OSError):
        return False

"""A file's format, which its name tells, and its bytes."""

import gzip
import os
import sys
import zlib
from collections.abc import Set
from pathlib import Path

from anydim.core.errors import AnydimError
from anydim.core.limits import LIMITS, check_limit
from anydim.files import delimited, parquet, workbooks
from anydim.files.cells import Cells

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
    """Whether reading `source` reads `path`, by whatever link or redirection."""
    try:
        read = os.fstat(0) if source == STANDARD_INPUT else source.stat()
    except OSError:
        return False
    return path.is_file() and os.path.samestat(read, path.stat())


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
        return workbooks.read(content, sheet, expected)
    if suffix == PARQUET:
        return parquet.read(content)
    return delimited.read(content, encoding)


def read_bytes(path: Path) -> bytes:
    most = LIMITS["bytes in a file"] + 1
    if path == STANDARD_INPUT:
        content = sys.stdin.buffer.read(most)
    else:
        try:
            with gzip.open(path) if is_gzipped(path) else path.open("rb") as file:
                content = file.read(most)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise AnydimError(f"not a whole gzip file: {error}") from error
    check_limit("bytes in a file", len(content))
    if not content:
        raise AnydimError("the file is empty")
    return content

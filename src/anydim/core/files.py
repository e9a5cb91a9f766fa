"""Writing files so that a crash leaves the old content or the new, never a mixture."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, and move it to `path` on success."""
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        yield path
        return
    destination = path.resolve()
    scratch = destination.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        scratch.replace(destination)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        if scratch.exists():
            scratch.unlink()

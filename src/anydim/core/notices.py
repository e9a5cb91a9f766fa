"""Telling the user how a result came about."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from anydim.core.errors import Notice

# All threads share the filters of `warnings`, so one thread could silence the rest for good.
_SILENT = ContextVar("silent", default=False)


def notify(message: str) -> None:
    if not _SILENT.get():
        warnings.warn(message, Notice, stacklevel=4)


@contextmanager
def silenced() -> Iterator[None]:
    """For fits and predictions that the user did not ask for. It holds in this thread alone."""
    token = _SILENT.set(True)
    try:
        yield
    finally:
        _SILENT.reset(token)

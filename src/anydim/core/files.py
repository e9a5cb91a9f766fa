"""Reading TOML, and writing so that a crash leaves the old content or the new, never a mixture."""

import os
import secrets
import shutil
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from anydim.core.errors import AnydimError

#: The start of the name of whatever a write leaves behind if its process is killed.
SCRATCH = ".anydim-"
_STAGED, _COMMITTED, _LOCK = (SCRATCH + name for name in ("staged", "committed", "save.lock"))


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, and move it to `path` on success.

    A file that is replaced hands on its permissions.
    """
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        yield path
        return
    destination = path.resolve()
    scratch = destination.with_name(f"{SCRATCH}{secrets.token_hex(8)}{path.suffix}")
    try:
        scratch.touch(0o600 if destination.exists() else 0o666)
        yield scratch
        _seal(scratch, like=destination)
        scratch.replace(destination)
        _sync_folder(destination.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        if scratch.exists():
            scratch.unlink()


def write_together(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write these files of `folder` as one step, for a reader who goes through `current`.

    The files are first written to a folder inside it, and one rename commits that. Only then do
    they replace the old ones. The folder itself stays, with its permissions and its other files.
    """
    created = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    staged = folder / _STAGED
    try:
        with locked(folder / _LOCK):
            shutil.rmtree(staged, ignore_errors=True)
            _publish(folder)  # an earlier write may have been stopped after its commit
            try:
                _stage(folder, contents)
                staged.rename(folder / _COMMITTED)
            finally:
                shutil.rmtree(staged, ignore_errors=True)
            _sync_folder(folder)
            _publish(folder)
    finally:
        if created and not any(folder.iterdir()):
            folder.rmdir()
    _sync_folder(folder.parent)


def current(folder: str | Path) -> Path:
    """Where the files of the last `write_together` are whole, even if it was stopped midway."""
    committed = Path(folder, _COMMITTED)
    return committed if committed.is_dir() else Path(folder)


def holds(folder: str | Path, name: str) -> bool:
    """Whether the folder has that file, in its place or committed and on its way there."""
    return Path(folder, name).exists() or (current(folder) / name).exists()


@contextmanager
def locked(path: Path, blocking: bool = True) -> Iterator[None]:
    """Hold a lock that dies with its process, and leave no file behind."""
    with FileLock(path).acquire(blocking=blocking):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows keeps an open file, and filelock removes it there
                path.unlink()


def read_toml(path: str | Path) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise AnydimError(f"{path} is not valid TOML: {error}") from error


def _stage(folder: Path, contents: Mapping[str, bytes]) -> None:
    staged = folder / _STAGED
    staged.mkdir(0o700)
    for name, content in contents.items():
        (staged / name).parent.mkdir(parents=True, exist_ok=True)
        (staged / name).write_bytes(content)
        _seal(staged / name, like=folder / name)
    for inner in {(staged / name).parent for name in contents}:
        _copy_permissions(folder / inner.relative_to(staged), inner)
        _sync_folder(inner)


def _publish(folder: Path) -> None:
    """The files are copied, so that the committed set stays whole until all are in place."""
    committed = folder / _COMMITTED
    if not committed.is_dir():
        return
    for source in sorted(filter(Path.is_file, committed.rglob("*"))):
        destination = folder / source.relative_to(committed)
        destination.parent.mkdir(parents=True, exist_ok=True)
        with atomic(destination) as scratch:
            shutil.copyfile(source, scratch)
    _sync_folder(folder)
    retired = committed.rename(folder / _STAGED)
    _sync_folder(folder)
    shutil.rmtree(retired)


def _seal(path: Path, like: Path) -> None:
    """Give a file the permissions of the one that it will replace, and wait for the disk."""
    with path.open("r+b") as file:
        _copy_permissions(like, path)
        os.fsync(file.fileno())


def _copy_permissions(source: Path, destination: Path) -> None:
    if source.exists():
        shutil.copymode(source, destination)
        with suppress(AttributeError, OSError):  # Windows has no owners, and few may set one
            os.chown(destination, -1, source.stat().st_gid)
            os.chown(destination, source.stat().st_uid, -1)


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network drives cannot sync a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

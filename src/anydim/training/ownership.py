"""Sharing a folder with its user: one training at a time, and nothing replaced unasked."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import Timeout

from anydim.core.errors import AnydimError
from anydim.core.files import holds, locked

LOCK = ".anydim.lock"


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Make `folder`, and keep other trainings out of it. The lock dies with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(locked(folder / LOCK, blocking=False))
        except Timeout:
            raise AnydimError(
                f"another training is still running in {folder}; stop it, or choose another folder"
            ) from None
        yield


def refuse_to_replace(folder: Path, names: Iterable[str], resumable: bool) -> None:
    """Name every file at stake, since some of them may be the user's own."""
    if taken := [name for name in names if holds(folder, name)]:
        resume = "continue the run with --resume, " if resumable else ""
        raise AnydimError(
            f"{folder} already holds {', '.join(taken)}; {resume}replace "
            f"{'them' if taken[1:] else 'it'} with --force (overwrite=True), "
            "or choose another folder"
        )


def remove_if_empty(folder: Path) -> None:
    if folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir()):
        folder.rmdir()

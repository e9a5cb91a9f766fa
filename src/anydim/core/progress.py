"""Progress bars on standard error."""

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)


def progress_bar(show: bool = True, transient: bool = False) -> Progress:
    """A bar that is drawn only for a person: in a terminal or a notebook."""
    console = Console(stderr=True)
    console.quiet = not (show and (console.is_terminal or console.is_jupyter))
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=transient,
        disable=console.quiet,
    )

"""The entry point, and the one place where errors become messages."""

import gc
import io
import sys
import warnings
from typing import Annotated, Any

import typer

import anydim
from anydim.cli.complete import complete
from anydim.cli.console import say
from anydim.cli.evaluate import evaluate
from anydim.cli.explain import explain
from anydim.cli.forecast import forecast
from anydim.cli.imports import Imports, import_code
from anydim.cli.impute import impute
from anydim.cli.predict import predict
from anydim.cli.score import score
from anydim.cli.suggest import suggest
from anydim.cli.train import train
from anydim.core.errors import AnydimError, Notice

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (predict, forecast, impute, explain, evaluate, suggest, train, complete, score):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _top(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    imports: Imports = None,
) -> None:
    """Predictions with honest uncertainty from a few observations."""
    if version or context.invoked_subcommand is None:
        typer.echo(f"anydim {anydim.__version__}" if version else context.get_help())
        raise typer.Exit
    for name in imports or ():
        import_code(name)


def run(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status: 2, after one line, for a user's mistake."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # The console's encoding may lack a character.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("default", Notice)
        warnings.showwarning = _show_warning
        try:
            return app(arguments, prog_name="anydim", standalone_mode=False) or 0
        except typer.Abort:
            return 130
        except typer.TyperException as error:
            message = error.format_message()
        except AnydimError as error:
            message = str(error)
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        except MemoryError:
            message = "there is not enough memory; use fewer rows or columns"
    say(f"error: {' '.join(message.split())}")
    return 2


def main() -> None:
    # Importing PyTorch makes a great many objects that never die. Searching them for cycles, as
    # they are made and again on exit, would take a quarter of a short command's time.
    gc.set_threshold(50_000)
    status = run()
    gc.freeze()
    sys.exit(status)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"note: {message}")

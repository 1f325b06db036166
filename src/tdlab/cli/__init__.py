"""The command line: argument handling only. Commands import the library inside their bodies."""

import gc
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import typer

from tdlab.cli.act import act
from tdlab.cli.audit import audit
from tdlab.cli.compare import compare
from tdlab.cli.diagnose import diagnose
from tdlab.cli.explore import explore
from tdlab.cli.learn_from_log import learn_from_log
from tdlab.cli.messages import silence, tell
from tdlab.cli.option_groups import Command, with_groups
from tdlab.cli.show_export import export, show
from tdlab.cli.solve_evaluate import evaluate, problems, solve
from tdlab.cli.train import resume, train
from tdlab.errors import InputError, printable
from tdlab.formats.python_objects import USER_MODULE
from tdlab.views.render.spelling import spell_out_what_streams_cannot_encode

BAD_INPUT, CLOSED_PIPE = 2, 141

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _register(command: Callable[..., None]) -> None:
    """In help, the part of a docstring from "Examples:" on comes last, with its lines as they are."""
    about, _, examples = (inspect.getdoc(command) or "").partition("\nExamples:")
    epilog = f"\b\nExamples:{examples}" if examples else None
    summary = about.partition("\n")[0]  # given outright, it is wrapped instead of cut short
    app.command(cls=Command, help=about, short_help=summary, epilog=epilog)(with_groups(command))


for _command in (
    *(problems, train, resume, compare, solve, evaluate, diagnose),
    *(show, export, act, learn_from_log, audit, explore),
):
    _register(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tdlab {version('tdlab')}")
        raise typer.Exit


@app.callback(
    epilog="""\b
Examples:
  tdlab train cliff-walking --plot cliff.png
  tdlab solve FrozenLake-v1
  tdlab compare cliff-walking --alpha 0.5 --epsilon 0.1 --episodes 500
  tdlab train --help"""
)
def _tdlab(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, help="Show the version and exit."
    ),
) -> None:
    """Temporal-difference control you can check."""


def run(arguments: Sequence[str]) -> int:
    """Run a command and give its exit status. Bad input gets one line."""
    try:
        status = app(list(arguments) or ["--help"], prog_name="tdlab", standalone_mode=False)
        return int(status or 0)
    except InputError as error:
        message = "\ntdlab: ".join(map(str, [*_files_that_failed(error), error]))
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        message = f"{error.format_message()} (see `{context.command_path if context else 'tdlab'} --help`)"
    except RuntimeError as error:
        if "can't start new thread" not in str(error):
            raise
        message = "the limit on memory or processes leaves no room for another thread; use fewer --threads."
    except SystemExit as stop:
        # Typer answers a closed pipe with status 1, which here means that an audit found errors.
        if isinstance(stop.__context__, BrokenPipeError):
            raise stop.__context__ from None
        raise
    except MemoryError:
        message = "there is not enough memory; use fewer runs, or a smaller problem."
    tell(f"tdlab: {printable(message)}")
    return BAD_INPUT


def _files_that_failed(error: BaseException) -> Iterator[InputError]:
    """When one output fails the others are still tried, and a later failure must not hide the first."""
    earlier = error.__cause__ if error.__suppress_context__ else error.__context__
    if earlier:
        yield from _files_that_failed(earlier)
    if isinstance(earlier, InputError) and isinstance(earlier.__cause__, OSError):
        yield earlier


def main() -> None:
    # Python makes a closed stream None, and then prints messages among the results.
    streams = sys.stdout, sys.stderr
    sys.stdout, sys.stderr = (stream or Path(os.devnull).open("w") for stream in streams)  # noqa: SIM115
    spell_out_what_streams_cannot_encode()
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except OSError as error:
        silence(sys.stdout)
        status = CLOSED_PIPE if isinstance(error, BrokenPipeError) else BAD_INPUT
        if status == BAD_INPUT:
            tell(f"tdlab: {error}")
    # On its way out Python would walk Numba's objects several times, which takes longer than a small job.
    # Users' code and environments may rely on that to flush their files.
    if not any(name.startswith((USER_MODULE, "gymnasium")) for name in sys.modules):
        gc.freeze()
    sys.exit(status)

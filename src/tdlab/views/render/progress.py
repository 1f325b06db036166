"""A progress bar on standard error or in a notebook, which appears only once work has gone on for a while."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

QUIET_SECONDS = 1.0


@contextmanager
def progress_bar(label: str, shown: bool | None = None) -> Iterator[Callable[[float], None] | None]:
    """Gives a function to call with the share done. By default, only terminals and notebooks get a bar."""
    if not ((sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules if shown is None else shown):
        yield None
        return
    began = time.monotonic()
    update: Callable[[float], None] | None = None

    def show(share: float) -> None:
        nonlocal update
        if update is None and time.monotonic() - began > QUIET_SECONDS:
            from rich.console import Console

            console = Console(stderr=True)
            update = stack.enter_context(
                _in_notebook(label) if console.is_jupyter else _in_terminal(label, console)
            )
        if update is not None:
            update(share)

    with ExitStack() as stack:
        yield show


@contextmanager
def _in_terminal(label: str, console: "Console") -> Iterator[Callable[[float], None]]:
    from rich import markup
    from rich.progress import Progress

    with Progress(console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(markup.escape(label), total=1)
        yield lambda share: bar.update(task, completed=share)


@contextmanager
def _in_notebook(label: str) -> Iterator[Callable[[float], None]]:
    """Rich's own bar would need ipywidgets here."""
    from IPython.display import display

    output = display({"text/plain": ""}, raw=True, display_id=True)
    last = ""

    def update(share: float) -> None:
        nonlocal last
        bar = f'{escape(label)} <progress value="{share:.2f}"></progress> {share:.0%}'
        if bar != last:
            output.update({"text/html": bar, "text/plain": f"{label} {share:.0%}"}, raw=True)
            last = bar

    try:
        yield update
    finally:
        output.update({"text/plain": ""}, raw=True)

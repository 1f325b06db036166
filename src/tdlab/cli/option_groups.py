"""What lets commands share groups of options."""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from typer.core import TyperCommand

from tdlab.cli.parsing import ANSWERS
from tdlab.errors import InputError
from tdlab.views.render.spelling import spelled_for

YES_OR_NO = "[yes|no]"
"""As an option's metavar, it lets the option stand alone and mean yes."""
AGENT_PANEL = "Agent"


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """For Typer, replace each parameter whose type is a dataclass by that dataclass's fields."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [p for name in own for p in (fields[name].values() if name in groups else [own[name]])]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        made = {name: groups[name](**{field: given.pop(field) for field in fields[name]}) for name in groups}
        command(**given, **made)

    run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in flat}
    return run


class Command(TyperCommand):
    """Plain help, which starts faster than Rich's and suits any terminal, with the options under headings."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        optional = {name for param in self.params if param.metavar == YES_OR_NO for name in param.opts}
        filled = [
            f"{word}=yes" if word in optional and following.lower().split(",")[0] not in ANSWERS else word
            for word, following in zip(args, [*args[1:], ""], strict=False)
        ]
        if self.name == "compare":
            self._refuse_repeats([word.partition("=")[0] for word in filled])
        return super().parse_args(ctx, filled)

    def _refuse_repeats(self, names: list[str]) -> None:
        """Click would keep only the last value, where the user meant a sweep."""
        for param in self.params:
            takes_list = getattr(param, "rich_help_panel", None) == AGENT_PANEL and not param.multiple
            if takes_list and names.count(name := param.opts[0]) > 1:
                raise InputError(f"{name} is given twice; give it once, with commas between several values.")

    def get_help(self, ctx: Any) -> str:
        # Typer takes an ASCII stream for a mistake, and would write UTF-8 to it.
        return spelled_for(sys.stdout.encoding or "utf-8", super().get_help(ctx))

    def format_options(self, ctx: Any, formatter: Any) -> None:
        panels: dict[str, list[tuple[str, str]]] = {}
        for param in self.get_params(ctx):
            if record := param.get_help_record(ctx):
                usual = "Arguments" if param.param_type_name == "argument" else "Options"
                panels.setdefault(getattr(param, "rich_help_panel", None) or usual, []).append(record)
        for heading, records in panels.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=24)

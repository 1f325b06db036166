"""What a view is made of: words, an equation, controls, and a function from their values to an answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from tdlab.views.render.document import Section

SEED = 0
"""The same on every page, so that a class sees the teacher's numbers."""
MAX_BYTES = 5_000_000
"""Of an upload."""


class Slider(NamedTuple):
    label: str
    default: float
    stops: Sequence[float]


class Switch(NamedTuple):
    label: str
    default: bool = False
    overrides: Sequence[str] = ()
    """The controls that have no effect while it is on."""


class Choice(NamedTuple):
    label: str
    default: str
    options: Sequence[str]


class Text(NamedTuple):
    label: str
    default: str = ""
    lines: int = 1


class File(NamedTuple):
    name: str
    contents: bytes


class Upload(NamedTuple):
    label: str
    suffixes: Sequence[str]
    default: File | None = None


Control = Slider | Switch | Choice | Text | Upload


def evenly(first: float, last: float, step: float) -> list[float]:
    """A slider's stops, free of rounding noise."""
    return [round(first + index * step, 9) for index in range(round((last - first) / step) + 1)]


class Answer(NamedTuple):
    sections: Sequence[Section]
    figure: Figure | None = None
    sentence: str = ""
    command: str = ""
    """A shell command that gives the same numbers."""
    downloads: Mapping[str, Callable[[], str]] = {}
    """What writes each file, by its name. The figure can always be downloaded."""


@dataclass(frozen=True)
class Scene:
    """One screen of a view. `compute` takes each control's value under its name."""

    title: str
    words: str
    """Markdown."""
    equations: Sequence[str]
    """LaTeX, a line each."""
    controls: Mapping[str, Control]
    compute: Callable[..., Answer]
    also_warm: Sequence[Mapping[str, Any]] = ()
    """Settings that need compiled code which the defaults do not."""

    def answer(self, **changed: Any) -> Answer:
        """With the controls that are not named at their defaults."""
        return self.compute(**{name: control.default for name, control in self.controls.items()} | changed)

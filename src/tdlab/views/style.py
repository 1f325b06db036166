"""What all figures share. Nothing here changes Matplotlib's global settings."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from tdlab.errors import InputError
from tdlab.support.files import PathLike, check_writable, write_atomically
from tdlab.views.render.document import text_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's colours, which stay apart under the common kinds of colour blindness."""
METHOD_COLOURS = {"sarsa": PALETTE[0], "q-learning": PALETTE[1], "expected-sarsa": PALETTE[2]}
INK, FAINT = "#333333", "#E6E6E6"
FORMATS = ("png", "svg", "pdf")
_DASHES = ("-", (0, (5, 1.5)), (0, (1, 1)), (0, (5, 1.5, 1, 1.5)))


class Stroke(NamedTuple):
    colour: Any = PALETTE[0]
    dashes: Any = "-"


def strokes(methods: Sequence[str]) -> list[Stroke]:
    """A stroke for each line. A method keeps its colour, and its several lines go from light to dark.

    Where there is only one method, colour is free to tell its lines apart.
    """
    from matplotlib.colors import to_rgb

    totals, seen, found = Counter(methods), Counter[str](), []
    if len(totals) == 1 < len(methods) <= len(PALETTE):
        return [Stroke(colour) for colour in PALETTE[: len(methods)]]
    spare = cycle(colour for colour in PALETTE if colour not in METHOD_COLOURS.values())
    colours = {method: METHOD_COLOURS.get(method) or next(spare) for method in totals}
    for method in methods:
        index, total = seen[method], totals[method]
        seen[method] += 1
        shade = 0 if total == 1 else 0.95 * index / (total - 1) - 0.45
        colour = [c * (1 - abs(shade)) + max(-shade, 0) for c in to_rgb(colours[method])]
        found.append(Stroke(tuple(colour), _DASHES[index % len(_DASHES)]))
    return found


def colour_of(method: str) -> Any:
    """That of the method's line when it is drawn alone."""
    return strokes([method])[0].colour


def literal(text: object) -> str:
    """Text that Matplotlib shows as it is: not as mathtext, and not hidden from a legend."""
    shown = text_of(text).replace("$", r"\$")
    return " " + shown if shown.startswith("_") else shown


def new_figure(width: float = 6.4, height: float = 4.0, pyplot: bool = False) -> "Figure":
    """A figure that needs no display. With `pyplot`, `plt.show()` and notebooks show it."""
    if pyplot:
        import matplotlib.pyplot as plt

        figure = plt.figure(figsize=(width, height), layout="constrained")
        if "inline" in plt.get_backend():
            vars(figure)["_repr_mimebundle_"] = partial(_leave_pyplot, figure)
        return figure
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def _leave_pyplot(figure: "Figure", **_: object) -> None:
    """Called as a notebook shows a cell's value. Pyplot would show the figure again when the cell ends."""
    import matplotlib.pyplot as plt

    plt.close(figure)


def axes_or_new(ax: "Axes | None", width: float = 6.4, height: float = 4.0) -> "Axes":
    return new_figure(width, height, pyplot=True).add_subplot() if ax is None else ax


def set_title(ax: "Axes", title: str) -> None:
    ax.set_title(literal(title), loc="left", fontsize=10.5)


def tidy(ax: "Axes", xlabel: str, ylabel: str) -> None:
    """Label a chart, and leave it two spines and a faint grid."""
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel), axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color=FAINT, linewidth=0.6)


def check_figure_path(path: PathLike, overwrite: bool) -> str:
    """The format that the name asks for."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise InputError(f"{path} does not say which format to draw; end the name with .png, .svg or .pdf.")
    check_writable(path, overwrite)
    return kind


def save_figure(drawing: "Figure | Axes", path: PathLike, overwrite: bool = False) -> None:
    """Write a figure, or the one that holds the axes, as PNG, SVG or PDF."""
    kind, figure = check_figure_path(path, overwrite), drawing.get_figure(root=True)
    assert figure is not None
    with write_atomically(path, overwrite) as file:
        write_figure(figure, file, kind)


def shown_or_saved(draw: Callable[[bool], "Figure"], path: PathLike | None, overwrite: bool) -> "Figure":
    """Without a path the figure is pyplot's, so that a notebook or `plt.show()` shows it."""
    if path is None:
        return draw(True)
    check_figure_path(path, overwrite)
    figure = draw(False)
    save_figure(figure, path, overwrite)
    return figure


def write_figure(figure: "Figure", file: BinaryIO, kind: str, for_browser: bool = False) -> None:
    """A browser gets the text as text, since it has fonts for scripts that Matplotlib lacks."""
    from matplotlib import rc_context

    # Journals refuse Type 3 fonts. With no date and fixed ids, the same figure gives the same bytes.
    undated = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}[kind]
    settings: Any = {"pdf.fonttype": 42, "svg.hashsalt": "tdlab"}
    settings |= {"svg.fonttype": "none"} if for_browser else {}
    with rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(file, format=kind, dpi=150, metadata=undated)

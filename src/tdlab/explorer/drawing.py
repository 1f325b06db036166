"""The page's figures. Their panels have fixed places: that is twice as quick, and nothing jumps about."""

from io import BytesIO
from textwrap import fill

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from tdlab.views.style import set_title, write_figure

WIDTH, HEIGHT, NARROW_WIDTH = 9.0, 4.2, 4.6
Place = tuple[float, float, float, float]
"""Left, bottom, width and height, in inches."""
LEFT: Place = (0.95, 0.55, 3.55, 3.3)
RIGHT: Place = (5.3, 0.55, 3.5, 3.3)
RIGHT_MAP: Place = (4.85, 0.55, 3.35, 3.3)
"""It leaves room for a colour bar."""
_AXIS, _TITLE, _LEGEND_LINE = 0.55, 0.35, 0.19
"""The inches that each takes."""


def panels(*places: Place) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(WIDTH, HEIGHT))
    figure.set_layout_engine("none")
    return figure, [
        figure.add_axes((left / WIDTH, bottom / HEIGHT, width / WIDTH, height / HEIGHT))
        for left, bottom, width, height in places
    ]


def entitle(ax: Axes, title: str) -> None:
    set_title(ax, title)
    # With a height given, Matplotlib does not measure every label to find one.
    ax.set_title("", y=1)


def legend_below(ax: Axes, columns: int = 1) -> None:
    """Under the chart, which shrinks to make room, a legend covers no curve."""
    handles, labels = ax.get_legend_handles_labels()
    below = ax.transAxes + ScaledTranslation(-0.5, -0.45, ax.figure.dpi_scale_trans)
    look = {"fontsize": 8.5, "frameon": False, "borderaxespad": 0, "labelspacing": 0.35, "columnspacing": 1}
    labels = [fill(label, 58) for label in labels]
    ax.legend(
        handles, labels, loc="upper left", bbox_to_anchor=(0, 0), bbox_transform=below, ncols=columns, **look
    )
    lines = -(-sum(label.count("\n") + 1 for label in labels) // columns)
    vars(ax)["legend_inches"] = room = _LEGEND_LINE * lines
    left, bottom, width, height = ax.get_position(original=True).bounds
    ax.set_position((left, bottom + room / HEIGHT, width, height - room / HEIGHT))


def ring(ax: Axes, cell: tuple[int, int], label: str = "") -> None:
    """Point out a (row, column) of a map."""
    row, column = cell
    look = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": "black"}
    ax.text(column, row, label or "  ", ha="center", va="center", size=10, bbox=look, zorder=5)


def as_svg(figure: Figure, narrow: bool = False) -> bytes:
    """For a narrow window, the figure's panels are moved into one column."""
    if narrow:
        _stack(figure)
    file = BytesIO()
    write_figure(figure, file, "svg", for_browser=True)
    return file.getvalue()


def _stack(figure: Figure) -> None:
    places, top = [], 0.0
    for ax in figure.axes:
        height = ax.get_position(original=True).height * HEIGHT
        if ax.images:  # a map keeps its shape, and may have a colour bar and a key
            rows, columns = ax.images[0].get_size()
            left, width = 0.1, NARROW_WIDTH - 1
            height = min(max(height, 2), width * rows / columns) if ax.get_aspect() == 1 else height
            under = 0.1 + 0.22 * len(legend.get_texts() if (legend := ax.get_legend()) else ())
        else:
            left = 1.5 if ax.yaxis_inverted() else 0.95  # its rows have names
            width, height = NARROW_WIDTH - left - 0.2, min(height, 2.5)
            under = _AXIS + vars(ax).get("legend_inches", 0)
        places.append((left, top + _TITLE + height, width, height))
        top += _TITLE + height + under
    figure.set_size_inches(NARROW_WIDTH, top)
    for ax, (left, depth, width, height) in zip(figure.axes, places, strict=True):
        ax.set_position((left / NARROW_WIDTH, 1 - depth / top, width / NARROW_WIDTH, height / top))

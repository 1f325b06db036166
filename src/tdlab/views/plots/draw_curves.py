"""Curves with bands, and exact levels beside them, from plain arrays."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tdlab.support.arrays import Floats
from tdlab.views.render.document import number
from tdlab.views.style import INK, Stroke, axes_or_new, literal, tidy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

EARLY = 0.15
"""The share of a curve in which disasters may fall off the axis."""


class Curve(NamedTuple):
    x: ArrayLike
    y: ArrayLike
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    label: str = ""
    stroke: Stroke = Stroke()


class Level(NamedTuple):
    """An exact answer, drawn as a horizontal line if it is finite."""

    value: float
    label: str
    colour: object = INK


def draw_curves(
    curves: Sequence[Curve],
    levels: Sequence[Level] = (),
    *,
    xlabel: str = "",
    ylabel: str = "",
    clip: bool = True,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the curves and levels, with a legend. `clip` keeps early disasters from flattening the rest."""
    from matplotlib.ticker import EngFormatter, MaxNLocator

    ax = axes_or_new(ax)
    for curve in curves:
        x, y = np.asarray(curve.x), _finite(curve.y)
        # A point between two gaps would be invisible without a marker.
        alone = ~np.isnan(y) & np.isnan(np.append(y[1:], np.nan)) & np.isnan(np.append(np.nan, y[:-1]))
        ax.update_datalim(np.column_stack([x, x]), updatey=False)
        colour, dashes = curve.stroke
        marks = {"marker": "o", "markersize": 3, "markevery": alone.tolist()} if alone.any() else {}
        ax.plot(x, y, color=colour, linestyle=dashes, linewidth=1.5, label=literal(curve.label), **marks)
    levels = [level for level in levels if np.isfinite(level.value)]
    for index, (value, label, colour) in enumerate(levels):
        dashes = ("--", ":", "-.")[index % 3]
        name = literal(f"{label}: {number(value)}")
        ax.plot([0, 1], [value] * 2, dashes, c=colour, lw=1, label=name, transform=ax.get_yaxis_transform())
    tidy(ax, xlabel, ylabel)
    ax.margins(x=0)
    ax.ticklabel_format(axis="y", useOffset=False)
    if all(np.asarray(curve.x).dtype.kind in "iu" for curve in curves):
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    banded = [curve for curve in curves if curve.low is not None and curve.high is not None]
    bands = [(curve, np.array([curve.low, curve.high], np.float64)) for curve in banded]
    for curve, edges in bands:
        ax.update_datalim(np.column_stack([np.tile(curve.x, 2), _finite(edges).ravel()]))
    ax.autoscale_view()
    if clip and curves:
        _clip(ax, [_finite(curve.y) for curve in curves], [level.value for level in levels])
    bottom, top = ax.get_ylim()
    for curve, edges in bands:
        # An infinite edge runs off the axis.
        drawn = np.nan_to_num(edges, nan=np.nan, neginf=bottom, posinf=top)
        ax.fill_between(curve.x, *drawn, color=curve.stroke.colour, alpha=0.2, linewidth=0)
        if np.isinf(edges).any():
            ax.set_ylim(bottom, top)
    if n_labels := len(ax.get_legend_handles_labels()[1]):
        ax.legend(fontsize=8.5, framealpha=0.85, edgecolor="none", ncols=1 + n_labels // 10)
    return ax


def _finite(values: ArrayLike) -> Floats:
    array = np.asarray(values, np.float64)
    return np.where(np.isfinite(array), array, np.nan)


def _clip(ax: "Axes", curves: Sequence[Floats], levels: Sequence[float]) -> None:
    later = np.concatenate([y[int(EARLY * len(y)) :] for y in curves])
    if np.isnan(later).all():
        return
    later, whole = np.append(later, levels), np.concatenate([*curves, levels])
    low, high, lowest, highest = np.nanmin(later), np.nanmax(later), np.nanmin(whole), np.nanmax(whole)
    room = 1.5 * max(high - low, 0.1 * abs(high))
    if not room:
        return
    bottom = low - room if lowest < low - 2 * room else lowest
    top = high + room if highest > high + 2 * room else highest
    margin = 0.06 * (top - bottom)
    if (bottom, top) == (lowest, highest):
        # The band of a disaster can be far wider than the curve's own range.
        drawn, most = ax.get_ylim(), 0.5 * (top - bottom) + room
        ax.set_ylim(max(drawn[0], bottom - most), min(drawn[1], top + most))
        return
    ax.set_ylim(bottom - margin, top + margin)
    beyond = lowest if bottom > lowest else highest
    ax.set_ylabel(f"{ax.get_ylabel()}\n(axis cut: early values reach {number(beyond, 3)})")

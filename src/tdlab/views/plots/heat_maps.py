"""Pictures of a grid: a heat map of anything, with arrows or a route over it."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError
from tdlab.problems import Problem
from tdlab.problems.grids.geometry import Grid
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.views.plots.routes import grid_of, route_of
from tdlab.views.style import INK, axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_MARKED = 2_500
"""On a grid of more cells, letters and arrows would be too small to see."""
_BLANK, _WALL, _HAZARD = "#F4F4F4", "#3A3A3A", "#B8B8B8"


def heat_map(
    problem: Problem,
    values: ArrayLike | None = None,
    *,
    label: str = "",
    colours: str = "viridis",
    limits: tuple[float, float] | None = None,
    log: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """Colour each cell of a grid by one number for each state. NaN and infinity stay blank.

    The cell in row r and column c is centred on x = c, y = r. With a `label` there is a colour bar.
    """
    from matplotlib.colors import ListedColormap, LogNorm, Normalize

    model, grid = grid_of(problem)
    by_state = np.full(model.n_states, np.nan) if values is None else np.asarray(values, np.float64)
    if by_state.shape != (model.n_states,):
        raise InputError(f"values has shape {by_state.shape}; give one for each of {model.n_states} states.")
    height, width = grid.states.shape
    ax = axes_or_new(ax, 6.4, map_height(grid, 5.4) + 0.6)
    kinds = np.select([grid.states < 0, grid.hazards], [1, 2], 0)
    aspect: Any = "equal" if 1 / 12 <= height / width <= 12 else "auto"
    look = {"interpolation": "nearest", "aspect": aspect}
    ax.imshow(kinds, cmap=ListedColormap([_BLANK, _WALL, _HAZARD]), vmin=0, vmax=2, **look)
    cells = by_state[grid.states]
    cells = np.ma.masked_where((kinds > 0) | grid.goals | ~np.isfinite(cells) | (log & (cells <= 0)), cells)
    if cells.count():
        norm = (LogNorm if log else Normalize)(*(limits or (None, None)))
        image = ax.imshow(cells, cmap=colours, norm=norm, alpha=0.8, **look)
        if label:
            bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.025, 0, 0.03, 1)))
            bar.set_label(literal(label), size=9)
            bar.ax.tick_params(labelsize=8)
            bar.outline.set_linewidth(0.4)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set(color="0.6", linewidth=0.6)
    if grid.states.size <= MAX_MARKED:
        ax.hlines(np.arange(height - 1) + 0.5, -0.5, width - 0.5, "white", linewidth=0.4, alpha=0.5)
        ax.vlines(np.arange(width - 1) + 0.5, -0.5, height - 0.5, "white", linewidth=0.4, alpha=0.5)
        _mark(ax, grid, grid.hazards, "x", 0.3, color="0.45", linewidths=1)
    _mark(ax, grid, grid.goals, "*", 0.7, facecolor="white", edgecolor=INK, linewidths=0.8)
    return ax


def map_height(grid: Grid, width: float) -> float:
    """The inches that a map of this width needs."""
    return float(np.clip(width * grid.states.shape[0] / grid.states.shape[1], 0.9, 0.8 * width))


def draw_route(ax: "Axes", problem: Problem, policy: Policy | Ints, colour: Any = INK) -> "Axes":
    """Over a `heat_map`: one line if chance plays no part, or else arrows wherever the policy can get."""
    from matplotlib.patheffects import withStroke

    model, grid = grid_of(problem)
    route = route_of(model, policy)
    if route.path is None or not route.ends:
        draw_arrows(ax, grid, route.taken, colour)
    if route.path is not None:
        row, column = _places(grid)[route.path].T
        outline = [withStroke(linewidth=4.2, foreground="white")]
        ax.plot(column, row, color=colour, linewidth=2.2, path_effects=outline, solid_capstyle="round")
    if np.count_nonzero(model.start) == 1:
        starts = (model.start[grid.states] > 0) & (grid.states >= 0)
        if route.path is None:
            _mark(ax, grid, starts, "o", 0.8, facecolor="none", edgecolor="white", linewidths=1.2)
        else:
            _mark(ax, grid, starts, "o", 0.35, facecolor=colour, edgecolor="white", linewidths=1.2)
    return ax


def draw_arrows(ax: "Axes", grid: Grid, chosen: Bools, colour: Any = INK) -> None:
    """An arrow for each (state, action) that is chosen. Several in one cell point outward from its centre."""
    if grid.states.size > MAX_MARKED:
        return
    places, n_chosen = _places(grid), chosen.sum(axis=1, keepdims=True)
    open_ground = ~(grid.goals | grid.hazards)[tuple(places.T)][:, None]
    directions = grid.moves / np.maximum(np.hypot(*grid.moves.T), 1)[:, None]
    head: Any = {"headwidth": 3.2, "headlength": 2.8, "headaxislength": 2.6, "linewidth": 0.5, "zorder": 3}
    units: Any = {"angles": "xy", "scale_units": "xy", "units": "xy", "scale": 1}
    for these, pivot, length, width in [
        (n_chosen == 1, "mid", 0.55, 0.075),
        (n_chosen > 1, "tail", 0.42, 0.045),
    ]:
        state, action = np.nonzero(chosen & these & open_ground)
        (y, x), (down, right) = places[state].T, length * directions[action].T
        if len(state):
            ax.quiver(x, y, right, down, color=colour, ec="white", pivot=pivot, width=width, **units, **head)


def value_limits(problem: Problem, *tables: Floats) -> tuple[float, float] | None:
    """One colour scale for several maps, over the cells that they colour."""
    _, grid = grid_of(problem)
    values = np.array(tables)[:, grid.states[(grid.states >= 0) & ~grid.goals & ~grid.hazards]]
    values = values[np.isfinite(values)]
    return (values.min(), values.max()) if len(values) else None


def _places(grid: Grid) -> Ints:
    """(states, 2): each state's row and column."""
    cells = np.argwhere(grid.states >= 0)
    places = np.zeros((grid.states.max() + 1, 2), np.int64)
    places[grid.states[tuple(cells.T)]] = cells
    return places


def _mark(ax: "Axes", grid: Grid, cells: Bools, marker: str, size: float, **look: Any) -> None:
    cell_points = np.clip(280 / max(grid.states.shape), 9, 26)
    row, column = np.nonzero(cells)
    ax.scatter(column, row, (size * cell_points) ** 2, marker=marker, zorder=4, **look)

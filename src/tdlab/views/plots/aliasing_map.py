"""A picture of the cells of a grid that look alike."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch

from tdlab.exact.pomdp.diagnose import Diagnosis
from tdlab.exact.pomdp.histories import histories
from tdlab.problems.model import Model
from tdlab.support.arrays import Ints
from tdlab.views.plots.heat_maps import draw_arrows, heat_map, map_height
from tdlab.views.plots.routes import grid_of
from tdlab.views.render.document import number
from tdlab.views.style import INK, PALETTE, axes_or_new, literal, set_title

_COLOURS = [to_rgba(colour, 0.7) for colour in reversed(PALETTE[:-1])]
_NO_CONFLICT = to_rgba("0.84")
_LONGEST_NUMBERED = 30
"""On a grid with a longer side, numbers would be too small to read."""


def figure_size(diagnosis: Diagnosis) -> tuple[float, float]:
    legend_lines = min(len(diagnosis.conflicts), len(_COLOURS)) + 1
    return 6.4, map_height(grid_of(diagnosis.model)[1], 6) + 0.6 + 0.25 * legend_lines


def plot_lookalikes(diagnosis: Diagnosis, ax: Axes | None = None) -> Axes:
    """Cells that look alike share a number. Those in conflict share a colour, and show the move they want.

    With noisy sensors, a cell goes by its likeliest observation.
    """
    model, grid = grid_of(diagnosis.model)
    ax = heat_map(model, ax=axes_or_new(ax, *figure_size(diagnosis)))
    rows = histories(model).rows
    seen = np.append(_likeliest_observations(model), -1)[grid.states]
    seen[(grid.goals | grid.hazards) & ~model.reachable[grid.states]] = -1
    alike = (seen >= 0) & (np.bincount(seen.ravel() + 1)[seen + 1] > 1)
    picture = np.where(alike[..., None], _NO_CONFLICT, 0.0)

    wanted, legend = np.zeros(model.legal.shape, np.bool_), []
    placed = [conflict for conflict in diagnosis.conflicts if conflict.observation is not None]
    for conflict, colour in zip(placed, _COLOURS, strict=False):
        observation = rows.number_of_observation(conflict.observation)
        picture[seen == observation] = colour
        shown = np.isin(conflict.states, grid.states[seen == observation])
        wanted[conflict.states[shown], conflict.wanted[shown]] = True
        cost = "" if conflict.cost is None else f": costs {number(conflict.cost, 3)}"
        legend.append(Patch(facecolor=colour, label=literal(rows.texts[observation] + cost)))
    if (picture == _NO_CONFLICT).all(axis=2).any():
        rest = "others that look alike" if len(placed) > len(_COLOURS) else "look alike, with no conflict"
        legend.append(Patch(facecolor=_NO_CONFLICT, label=rest))

    ax.imshow(picture, interpolation="nearest", aspect=ax.get_aspect())
    draw_arrows(ax, grid, wanted)
    if max(seen.shape) <= _LONGEST_NUMBERED:
        groups, size = np.unique(seen[alike], return_inverse=True)[1], min(9, 130 / max(seen.shape))
        for (row, column), group in zip(np.argwhere(alike), groups, strict=True):
            ax.text(column - 0.44, row - 0.42, str(group + 1), fontsize=size, color=INK, va="top")
    set_title(ax, f"Look-alike cells in {model.name}")
    if legend:
        ax.legend(handles=legend, loc="upper left", bbox_to_anchor=(0, 0), frameon=False, fontsize=9)
    return ax


def _likeliest_observations(model: Model) -> Ints:
    """(states,): what is most often seen on arriving in each state, or -1 if nothing ever is."""
    table, starts = model.outcomes, model.starts
    seen = starts.observation < model.n_observations
    state = np.append(table.next_state, starts.state[seen])
    observation = np.append(table.observation, starts.observation[seen])
    pairs, which = np.unique(state * model.n_observations + observation, return_inverse=True)
    probabilities = np.bincount(which, np.append(table.probability, starts.probability[seen]))
    state, observation = np.divmod(
        pairs[np.lexsort((-probabilities, pairs // model.n_observations))], model.n_observations
    )
    states, first = np.unique(state, return_index=True)
    likeliest = np.full(model.n_states, -1)
    likeliest[states] = observation[first]
    return likeliest

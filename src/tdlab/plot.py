"""Figures. Each function draws on `ax`, or on new axes, and returns them."""

from tdlab.views.plots.draw_curves import Curve, Level, draw_curves
from tdlab.views.plots.heat_maps import heat_map
from tdlab.views.plots.learning_curves import error_curves, greedy_value_curves, learning_curves
from tdlab.views.plots.policy_plots import policy_map, routes, value_map, value_surface, visit_map
from tdlab.views.style import METHOD_COLOURS, PALETTE, save_figure, strokes

__all__ = [
    "METHOD_COLOURS",
    "PALETTE",
    "Curve",
    "Level",
    "draw_curves",
    "error_curves",
    "greedy_value_curves",
    "heat_map",
    "learning_curves",
    "policy_map",
    "routes",
    "save_figure",
    "strokes",
    "value_map",
    "value_surface",
    "visit_map",
]

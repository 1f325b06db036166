"""View 9: train on a map or a data file of one's own. Nothing typed or uploaded is ever run as code."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tdlab.agents.policies.tabular_policy import Policy
from tdlab.api import train
from tdlab.errors import InputError
from tdlab.explorer import uploads
from tdlab.explorer.drawing import LEFT, RIGHT_MAP, entitle, legend_below, panels
from tdlab.explorer.scenes import SEED, Answer, Choice, Control, File, Scene, Slider, Switch, Text, evenly
from tdlab.explorer.single_update import METHODS
from tdlab.learning.scoring.scorecard import Scorecard
from tdlab.problems.grids.text_maps import from_map
from tdlab.problems.model import Model
from tdlab.support.labels import as_text
from tdlab.support.shell_quoting import command_line
from tdlab.views.plots.heat_maps import heat_map
from tdlab.views.plots.learning_curves import draw_learning
from tdlab.views.plots.policy_plots import draw_routes, draw_values, subject_of
from tdlab.views.render.document import Block, Facts, Section, Table, text_of
from tdlab.views.reports.answers import has_unreachable_goal, sentence
from tdlab.views.reports.policy_section import policy_section
from tdlab.views.reports.settings_section import training_settings
from tdlab.views.units import Units

RUNS, MAX_CELLS, MAX_LISTED = 20, 2_500, 1_000
_GIVEN = ("Problem", "Method", "Budget", "Seed", "To repeat")
EXAMPLE = "........\n.##..#..\n.....#..\nS.CC...G"


def from_text(text: str, slip: float, gamma: float, **settings: Any) -> Answer:
    rows = ["".join(line.split()).upper() for line in text.splitlines() if line.strip()]
    if (cells := sum(map(len, rows))) > MAX_CELLS:
        raise InputError(
            f"the map has {cells:,} cells, and the page takes {MAX_CELLS:,}; {uploads.TOO_LARGE}"
        )
    model = from_map(text, gamma, slip=slip)
    if len(rows) == 1 and "S" not in rows[0]:
        # The command would take it for a name.
        raise InputError("a map of one row needs a start; mark one with S.")
    return _trained(model, ["\n".join(rows), "-o", f"slip={slip:g}", f"--gamma={gamma:g}"], **settings)


def from_file(
    file: File | None, discount: str, start: str, columns: str, decimal: str, tune_file: bool, **settings: Any
) -> Answer:
    if file is None:
        kinds = "a table of outcomes (.csv, .tsv), a model (.pomdp, .mdp) or a map (.map, .txt)"
        return Answer([Section("No file yet", [f"Choose {kinds}."])])
    return _trained(
        *uploads.read(file, discount, start.strip(), columns, decimal), tune=tune_file, **settings
    )


def _trained(model: Model, source: list[str], method: str, steps: int, tune: bool, **rates: Any) -> Answer:
    if has_unreachable_goal(model):
        figure, (ax,) = panels((0.3, 0.3, 8.4, 3.5))
        entitle(heat_map(model, np.where(model.reachable, 1, np.nan), ax=ax), "The cells that can be reached")
        return Answer([], figure, "The goal cannot be reached from the start; open a way to it.")
    rates = {} if tune else rates
    budget: dict[str, Any] = {"steps": steps, "runs": RUNS, "seed": SEED}
    agent = METHODS[method](**rates)
    card = Scorecard(train(model, agent, **budget, progress=False))
    options = [f"--{name}={value}" for name, value in {"method": agent.method, **rates, **budget}.items()]
    (answer, scores), policy = policy_section(card), card.result.policy(card.ranking[0])
    assert isinstance(policy, Policy)
    if card.optimum and card.optimum.value == -np.inf and not model.continuing:
        answer = "the end cannot be reached from every start, so at γ = 1 every policy may lose without limit"
    notes = [*map(uploads.in_the_pages_terms, card.result.notes)]
    sections = [Section(scores.heading, [*map(_narrow, scores.blocks), *notes])]
    if tune:
        chosen = {name: fact for name, fact in training_settings(card.result).items() if name not in _GIVEN}
        sections.insert(0, Section("What tdlab chose", [Facts(chosen)]))
    if not model.grid:
        sections.insert(0, Section("What the best run does", _actions(model, policy)))
    return Answer(
        sections,
        _draw(model, card),
        sentence(model, answer),
        command_line("tdlab", "train", *source, *options),
        {"policy.json": policy.to_json, "table.csv": policy.to_csv},
    )


def _actions(model: Model, policy: Policy) -> list[Block]:
    rows, unvisited, tied = [], policy.unvisited, policy.likeliest
    for row, (text, action) in enumerate(zip(policy.rows.texts[:MAX_LISTED], policy.actions, strict=False)):
        drawn = [action] if action >= 0 else np.flatnonzero(tied[row])
        names = " or ".join(as_text(model.actions[int(number)]) for number in drawn)
        rows.append([text, "(never acted here)" if unvisited[row] else names])
    rest = [f"These are the first {MAX_LISTED:,}; the downloads have all."]
    table = Table(["observation" if model.hidden else "state", "action"], rows)
    return [table, *rest] if len(policy.rows) > MAX_LISTED else [table]


def _narrow(block: Block) -> Block:
    """A wide table is turned on its side, to fit beside the picture."""
    if not isinstance(block, Table) or len(block.columns) <= len(block.rows) + 1:
        return block
    head, *rows = zip(block.columns, *block.rows, strict=True)
    return Table([*map(text_of, head)], rows)


def _draw(model: Model, card: Scorecard) -> Figure:
    """The run that is drawn is the one that is listed and downloaded."""
    figure, (curves, learned) = panels(LEFT, RIGHT_MAP if model.grid else (6.1, 0.55, 2.7, 3.3))
    draw_learning({card.result.agent.name: card.result}, [card], ax=curves)
    legend_below(curves)
    entitle(curves, f"While learning ({RUNS} runs, 95% band)")
    (draw_routes if model.grid else draw_values)(subject_of(card.result, card.ranking[0]), None, learned)
    entitle(learned, f"{'Greedy route' if model.grid else Units.of(model).words('Values')} of the best run")
    return figure


_TRAINING: dict[str, Control] = {
    "alpha": Slider("Step size α", 0.1, (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1)),
    "epsilon": Slider("Exploration ε", 0.1, (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)),
    "lam": Slider("Trace decay λ", 0, evenly(0, 1, 0.1)),
    "steps": Slider("Steps", 50_000, (2_000, 5_000, 10_000, 20_000, 50_000, 100_000, 200_000, 500_000)),
}
_METHOD = Choice("Method", "SARSA", list(METHODS))
_TUNE = Switch("Let tdlab choose α, ε, λ", False, ("alpha", "epsilon", "lam"))
_VALUE = [r"\text{value} = \mathbb{E}[R_1 + \gamma R_2 + \gamma^2 R_3 + \dots]"]
_COMPILING = "A new kind of problem or method takes a few seconds, once, to compile."
MAP = Scene(
    "Draw a map",
    "Edit the map: `S` start, `G` goal, `.` open, `#` wall, `C` cliff (−100, and back to the start), "
    f"`H` hole (−100, and the end). Any other step costs 1. {_COMPILING}",
    _VALUE,
    {
        "text": Text("Map", EXAMPLE, lines=5),
        "method": _METHOD,
        "tune": _TUNE,
        **_TRAINING,
        "slip": Slider("Chance of a slip", 0, evenly(0, 0.5, 0.05)),
        "gamma": Slider("Discount γ", 1, (0.8, 0.9, 0.95, 0.99, 1)),
    },
    from_text,
    also_warm=[
        {"lam": 0.5},
        {"slip": 0.1},
        {"method": "Expected SARSA"},
        {"method": "Q-learning"},
        {"tune": True},
    ],
)
FILE = Scene(
    "Load a file",
    "A table has the columns `state`, `action`, `next_state`, `probability`, `reward` (or `cost`) and "
    f"`terminated`. The file stays on this machine; run the command in its folder. {_COMPILING}",
    _VALUE,
    {**uploads.CONTROLS, "method": _METHOD, "tune_file": _TUNE._replace(default=True), **_TRAINING},
    from_file,
)

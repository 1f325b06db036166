"""View 2: SARSA looks at the action that comes next, and Q-learning at the best one."""

from matplotlib.figure import Figure

from tdlab.agents.methods.q_learning import QLearning
from tdlab.agents.methods.sarsa import Sarsa
from tdlab.exact.solving import solve
from tdlab.explorer.cliff_world import ACTIONS, CLIFF, GRID, cell_of, move
from tdlab.explorer.drawing import entitle, panels, ring
from tdlab.explorer.scenes import Answer, Choice, Scene, Slider, evenly
from tdlab.explorer.single_update import STEP_LABELS, Step, updated
from tdlab.views.plots.heat_maps import heat_map
from tdlab.views.render.document import Facts, Section, Table, number
from tdlab.views.style import METHOD_COLOURS, tidy

STATE, ACTION = int(GRID.states[2, 3]), ACTIONS.index("right")


def compute(next_action: str, alpha: float) -> Answer:
    q, chosen = solve(CLIFF).q, ACTIONS.index(next_action)
    reward, next_state, _ = move(STATE, ACTION)
    next_values = q[next_state].tolist()
    sampled, best = (
        updated(kind(alpha=alpha, gamma=CLIFF.gamma), q[STATE, ACTION], reward, next_values, chosen)
        for kind in (Sarsa, QLearning)
    )
    table = Table(["", Sarsa.title, QLearning.title], list(zip(STEP_LABELS, sampled, best, strict=True)))
    gap = best.target - sampled.target
    verdict = f"A′ is not the best action: SARSA's target is lower by {number(gap)}."
    step = Facts({"Reward R": reward, "Discount γ": CLIFF.gamma})
    sections = [
        Section(
            "The update of Q(S, right)",
            [step, table, verdict if gap else "A′ is the best action: they agree."],
        ),
        Section("Q(S′, ·)", [Facts(dict(zip(ACTIONS, next_values, strict=True)))]),
    ]
    return Answer(sections, _draw(next_state, next_values, chosen, sampled, best))


def _draw(next_state: int, next_values: list[float], chosen: int, sampled: Step, best: Step) -> Figure:
    figure, (where, bars) = panels((1.6, 1.85, 6.4, 2.05), (1.6, 0.5, 6.4, 1.15))
    heat_map(CLIFF, solve(CLIFF).v, label="Exact value", ax=where)
    row, column = cell_of(next_state)
    for action, kind, width in [(next_values.index(max(next_values)), QLearning, 9), (chosen, Sarsa, 4)]:
        down, right = 1.25 * GRID.moves[action]
        colour = METHOD_COLOURS[kind.method]
        arrow = {"fc": colour, "ec": "white", "width": width, "headwidth": 7 + 1.5 * width}
        where.annotate("", (column + right, row + down), (column, row), arrowprops=arrow, zorder=4.5)
    ring(where, cell_of(STATE), "S")
    ring(where, (row, column), "S'")
    entitle(where, "From S the agent went right, to S′")

    names = [f"SARSA\nA′ = {ACTIONS[chosen]}", "Q-learning\nthe best action"]
    colours = [METHOD_COLOURS[kind.method] for kind in (Sarsa, QLearning)]
    bars.bar_label(bars.barh(names, [sampled.target, best.target], 0.6, color=colours), padding=4)
    bars.set(xlim=(1.2 * min(next_values), 0), ylim=(1.6, -0.6))
    tidy(bars, "Target", "")
    return figure


SCENE = Scene(
    "Sampled or best next action",
    "The table holds the optimal values, and the agent walks along a cliff. Choose its next action A′. "
    "**SARSA** learns from the action really taken, blunders included. "
    "**Q-learning** learns from the best one, whatever the agent goes on to do.",
    [
        r"\text{SARSA:}\quad R + \gamma\, Q(S', A')",
        r"\text{Q-learning:}\quad R + \gamma\, {\max}_a\, Q(S', a)",
    ],
    {
        "next_action": Choice("Next action A′", "down", ACTIONS),
        "alpha": Slider("Step size α", 0.1, evenly(0, 1, 0.05)),
    },
    compute,
)

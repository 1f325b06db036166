"""Programs with a known fault, or with none: every recipe written out in every shape of code."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import indent

FAIR = "random.choice([a for a in range(4) if values[a] == max(values)])"
EXPECTATION = "(1 - EPSILON) * max({row}) + EPSILON * sum({row}) / 4"
BAD_ON_TIES = "sum(x * (EPSILON / 4 + (1 - EPSILON) * (x == max({row}))) for x in {row})"


@dataclass(frozen=True)
class Recipe:
    """A method, as the pieces in which methods differ, and what an audit should say of it."""

    rule: str | None = "sarsa"
    finds: dict[str, str] = field(default_factory=dict)
    expect: str = "sarsa"
    greedy: str = FAIR
    future: str = "{next}"
    zeroed: str = "terminated"
    error: str = "reward + GAMMA * future - {cell}"
    step: str = "ALPHA"
    start: float = 0.0
    redraws: bool = False
    traces: str | None = None
    evaluates: bool = False


RECIPES = {
    "sarsa": Recipe(),
    "expected-sarsa": Recipe("expected-sarsa", expect="expected-sarsa", future=EXPECTATION),
    "q-learning": Recipe("q-learning", expect="q-learning", future="max({row})"),
    "traces": Recipe(traces="right"),
    "greedy-target": Recipe("q-learning", {"greedy-target": "error"}, future="max({row})"),
    "redrawn-action": Recipe(finds={"redrawn-action": "error"}, redraws=True),
    "no-mask": Recipe(finds={"terminal-bootstrap": "warning"}, zeroed="False"),
    "no-mask-optimistic": Recipe(finds={"terminal-bootstrap": "error"}, zeroed="False", start=2.5),
    "truncation": Recipe(finds={"truncation-as-terminal": "warning"}, zeroed="terminated or truncated"),
    "tie-bias": Recipe(finds={"tie-bias": "warning"}, greedy="values.index(max(values))"),
    "tie-expectation": Recipe(
        "expected-sarsa", {"tie-expectation": "error"}, "expected-sarsa", future=BAD_ON_TIES
    ),
    "greedy-evaluation": Recipe(finds={"greedy-evaluation": "warning"}, evaluates=True),
    "traces-kept": Recipe(finds={"traces-kept": "error"}, traces="kept"),
    "wrong-rule": Recipe("expected-sarsa", {"wrong-rule": "error"}, future=EXPECTATION),
    "lambda-for-alpha": Recipe(finds={"wrong-step-size": "error"}, traces="right", step="LAMBDA"),
    "early-decay": Recipe(finds={"wrong-step-size": "error"}, traces="early"),
    "unexplained": Recipe(
        None, {"unexplained-update": "error"}, error="reward + GAMMA * future - 0.5 * {cell}"
    ),
}

# For each way to hold a table: how to make it, one entry, and one row as a list.
TABLES = {
    "array": ("np.full((48, 4), {start})", "{q}[{s}, {a}]", "list({q}[{s}])"),
    "rows": ("defaultdict(lambda: np.full(4, {start}))", "{q}[{s}][{a}]", "list({q}[{s}])"),
    "pairs": ("defaultdict(lambda: {start})", "{q}[{s}, {a}]", "[{q}[{s}, a] for a in range(4)]"),
    "lists": ("[[{start}] * 4 for _ in range(48)]", "{q}[{s}][{a}]", "{q}[{s}]"),
}

HEADER = """\
import random
from collections import defaultdict
import numpy as np
ALPHA, GAMMA, EPSILON = 0.4, 0.9, 0.2
{lam}
def choose(values, explore=EPSILON):
    if random.random() < explore:
        return random.randrange(4)
    return {greedy}
"""

GRID = """
def move(state, action):
    row, column = divmod(state, 4)
    row = min(3, max(0, row + (action == 2) - (action == 0)))
    column = min(3, max(0, column + (action == 1) - (action == 3)))
    return 4 * row + column, -1.0, 4 * row + column == 15
"""

STEPS = {
    "five": ("state, _ = env.reset()", "next_state, reward, terminated, truncated, _ = env.step(action)"),
    "four": (
        "state = env.reset()",
        "next_state, reward, done, info = env.step(action)\n"
        "truncated = info.get('TimeLimit.truncated', False)\nterminated = done and not truncated",
    ),
    "function": ("state = 0", "next_state, reward, terminated = move(state, action)\ntruncated = t == 19"),
    "dict": ("state = 0", "next_state, reward, terminated = MOVES[state, action]\ntruncated = t == 19"),
}


class Writer:
    def __init__(self, recipe, table, q):
        self.recipe, self.q = recipe, q
        make, self._cell, self._row = TABLES[table]
        self.make = f"{q} = {make.format(start=recipe.start)}"
        self.e = q.replace("Q", "E")
        self.clear = f"{self.e} = defaultdict(float)"
        self.setup = self.make + (f"\n{self.clear}" if recipe.traces else "")

    def cell(self, state, action):
        return self._cell.format(q=self.q, s=state, a=action)

    def row(self, state):
        return self._row.format(q=self.q, s=state)

    def update(self):
        recipe, cell, e = self.recipe, self.cell("state", "action"), self.e
        future = recipe.future.format(next=self.cell("next_state", "next_action"), row=self.row("next_state"))
        lines = [
            f"future = 0.0 if {recipe.zeroed} else {future}",
            f"delta = {recipe.error.format(cell=cell)}",
        ]
        if not recipe.traces:
            return "\n".join([*lines, f"{cell} += {recipe.step} * delta"])
        sweep = [
            f"    {self.cell('s', 'a')} += {recipe.step} * delta * {e}[s, a]",
            f"    {e}[s, a] *= GAMMA * LAMBDA",
        ]
        lines += [
            f"{e}[state, action] += 1",
            f"for s, a in {e}:",
            *sweep[:: -1 if recipe.traces == "early" else 1],
        ]
        if recipe.traces != "kept":
            lines += ["if terminated or truncated:", f"    {self.clear}"]
        return "\n".join(lines)

    def loop(self, steps, episodes):
        reset, step = STEPS[steps]
        carried = f"choose({self.row('next_state')})" if self.recipe.redraws else "next_action"
        leave = "if terminated or truncated:\n    break"
        body = [step, f"next_action = choose({self.row('next_state')})", self.update()]
        body += [f"state, action = next_state, {carried}", leave]
        episode = f"{reset}\naction = choose({self.row('state')})\n" + block("for t in range(100):", *body)
        loop = block(f"for episode in range({episodes}):", episode)
        if not self.recipe.evaluates:
            return loop
        play = block(
            "for t in range(100):",
            f"action = choose({self.row('state')}, 0)",
            step,
            "state = next_state",
            leave,
        )
        return loop + "\n" + block("for episode in range(10):", reset, play)


def block(opening, *body):
    return opening + "\n" + indent("\n".join(body), "    ")


def function(recipe):
    w = Writer(recipe, "array", "Q")
    return [block("def train(env, episodes=300):", w.setup, w.loop("five", "episodes"), "return Q")]


def old_function(recipe):
    w = Writer(recipe, "rows", "Q")
    return [block("def learn(env, num_episodes):", w.setup, w.loop("four", "num_episodes"), "return Q")]


def holder(recipe):
    w = Writer(recipe, "pairs", "self.Q")
    setup = block("def __init__(self, env):", "self.env = env", w.setup)
    return [
        block(
            "class Trainer:",
            setup,
            block("def fit(self, episodes):", "env = self.env", w.loop("five", "episodes")),
        )
    ]


def agent(recipe):
    w = Writer(recipe, "lists", "self.Q")
    act = block("def act(self, state):", f"return choose({w.row('state')})")
    given = "" if recipe.redraws else "next_action, "
    drawn = ["next_action = self.act(next_state)"] if recipe.redraws else []
    signature = f"def update(self, state, action, reward, next_state, {given}terminated, truncated):"
    return [
        block(
            "class Agent:", block("def __init__(self):", w.setup), act, block(signature, *drawn, w.update())
        )
    ]


def script(recipe):
    w = Writer(recipe, "array", "Q")
    main = block("def main():", "env = gym.make('CliffWalking-v1')", w.setup, w.loop("five", 150))
    return ["import gymnasium as gym", main, "if __name__ == '__main__':\n    main()"]


def notebook(recipe):
    w = Writer(recipe, "rows", "Q")
    imports = "!pip install gym\n%matplotlib inline\nimport gym\nimport matplotlib.pyplot as plt"
    return [
        imports,
        "env = gym.make('FrozenLake-v0')",
        w.setup,
        "%%time\n" + w.loop("four", 150),
        "plt.show()",
    ]


def inline_function(recipe):
    w = Writer(recipe, "array", "Q")
    return [GRID, w.setup, w.loop("function", 150)]


def inline_dict(recipe):
    w = Writer(recipe, "pairs", "Q")
    return [
        GRID,
        "MOVES = {(s, a): move(s, a) for s in range(16) for a in range(4)}",
        w.setup,
        w.loop("dict", 150),
    ]


SHAPES = {
    shape.__name__: shape
    for shape in (function, old_function, holder, agent, script, notebook, inline_function, inline_dict)
}

# What a shape cannot show, and so must be listed as undecided.
UNDECIDED = {("agent", "greedy-evaluation"): "greedy-evaluation"}


def write(folder, shape, recipe):
    """Write one program of the corpus, and give its path."""
    pieces = RECIPES[recipe] if isinstance(recipe, str) else recipe
    header = HEADER.format(greedy=pieces.greedy, lam="LAMBDA = 0.7" if pieces.traces else "")
    cells = [header, *SHAPES[shape](pieces)]
    if shape == "notebook":
        path = Path(folder, "solution.ipynb")
        path.write_text(
            json.dumps({"cells": [{"cell_type": "code", "source": c.splitlines(True)} for c in cells]})
        )
    else:
        path = Path(folder, "solution.py")
        path.write_text("\n".join(cells) + "\n")
    return path

"""The form in which probed and traced code both reach the verdict: one step for each update."""

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from tdlab.auditor.inference.update_log import Pair, Replay, Row, Update, UpdateLog, Values
from tdlab.auditor.recording.frame_variables import Variables
from tdlab.auditor.recording.observations import Site
from tdlab.auditor.recording.q_snapshots import atoms

Ending = Literal["terminated", "truncated", "unknown"]


@dataclass(eq=False)
class Step:
    """One update and the transition behind it. What could not be seen is None or empty."""

    number: int
    row: Row
    action: Hashable
    old: float
    new: float
    others: dict[Pair, tuple[float, float]]  # the other entries that changed with it
    variables: Variables
    site: Site | None
    values: Values  # its own row, before
    episode: int
    first: bool
    sure: bool = True  # False where the value of an entry that did not exist had to be guessed
    assumed: bool = False  # its own old value is such a guess
    ending: Ending | None = None
    reward: float | None = None
    next_row: Row | None = None
    next_values: Values = field(default_factory=dict)
    next_action: Hashable | None = None  # the one executed
    transitions: int = 0  # how many the probes had made by then
    order: int = 0  # among the writes to all tables
    loop: int = 0  # which run of the innermost loop made it
    is_lifted: bool = False  # the audit set the table's zeros to another value
    is_held: bool = False  # the audit undid it
    visit: int = 0  # how often the pair has been updated, this time included
    trace: float = 1.0  # the pair's own trace; NaN if unknown

    @property
    def pair(self) -> Pair:
        return self.row, self.action

    @property
    def change(self) -> float:
        """The change, as it would have been without traces."""
        return (self.new - self.old) / self.trace

    def __str__(self) -> str:
        parts = [f"update {self.number:,}: S = {show(self.row)}, A = {show((self.action,))}"]
        parts += [f"R = {self.reward:.6g}"] if self.reward is not None else []
        parts += [f"S′ = {show(self.next_row)}"] if self.next_row is not None else []
        parts += [f"A′ = {show((self.next_action,))}"] if self.next_action is not None else []
        parts += [self.ending] if self.ending in ("terminated", "truncated") else []
        known = f"Q(S, A) = {self.old:.6g}"
        known += f", Q(S′, ·) = {show_values(self.next_values)}" if self.next_values else ""
        return f"{', '.join(parts)}; {known}"


def moves_its_row(step: Step) -> bool:
    """Whether the update added one amount to every action of its state, and did nothing else."""
    same = (math.isclose(new - old, step.new - step.old, rel_tol=1e-4) for old, new in step.others.values())
    return (
        {row for row, _ in step.others} == {step.row}
        and len(step.others) + 1 == len(step.values)
        and all(same)
    )


def show(row: Row) -> str:
    parts = atoms(row)  # NumPy's numbers show their type
    return repr(parts[0] if len(parts) == 1 else parts)


def show_values(values: Values) -> str:
    numbered = list(values) == list(range(len(values)))
    shown = [f"{x:.6g}" if numbered else f"{show((action,))}: {x:.6g}" for action, x in values.items()]
    return f"({', '.join(shown[:12])}{', …' * (len(shown) > 12)})"


@dataclass(frozen=True)
class Choice:
    """An action and the row that it was chosen from."""

    number: int
    row: Row
    values: Values
    action: Hashable
    learning: bool = True  # whether its episode changed a table

    @property
    def best(self) -> list[Hashable]:
        return best_actions(self.values)


def best_actions(values: Values) -> list[Hashable]:
    top = max(values.values())
    return [action for action, value in values.items() if value == top]


@dataclass
class Reading:
    """All that was seen of one table."""

    log: UpdateLog
    method: Literal["probe", "trace"]
    zeroes_rows: bool
    steps: list[Step] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    strays: list[Step] = field(default_factory=list)  # updates that answer no transition
    skipped: list[str] = field(default_factory=list)  # terminations that no update answered
    stale: list[Step] = field(default_factory=list)  # updates of the state before a step that was thrown away
    mapping: Any = None
    action_first: bool = False

    def add(self, step: Step) -> None:
        if all(math.isfinite(value) for value in (step.old, step.new, *step.values.values())):
            self.steps.append(step)

    def finish(self) -> "Reading":
        visits: Counter[Pair] = Counter()
        for step in self.steps:
            visits[step.pair] += 1
            step.visit = visits[step.pair]
        return self

    @property
    def is_stuck(self) -> bool:
        """Whether each episode's updates all went to one row, though a probe moved at every step."""
        inner = [step for step in self.steps if not step.ending]
        probed = bool(self.log.table.writes[-1].transitions) and len({step.row for step in inner}) > 2
        return probed and len(inner) > 50 and all(step.next_row == step.row for step in inner)

    @property
    def precision(self) -> tuple[float, float]:
        """The relative and the absolute error that storing a value brings."""
        relative = 2e-3 if getattr(self.log.table.initial, "dtype", None) == np.float16 else 4e-7
        values = {step.new for step in self.steps}
        digits = next((d for d in range(7) if all(round(value, d) == value for value in values)), 0)
        return relative, 10.0**-digits if digits > 1 and len(values) > 20 else 0.0


def step_of(update: Update, pair: Pair, replay: Replay, number: int, episode: int, first: bool) -> Step:
    """Begin the step for an update that `replay` has not applied yet."""
    replay.store(update.created)
    changes = {replay.pair(path): change for path, change in update.changes.items()}
    values = replay.row(pair[0])
    old, new = changes.pop(pair, (values.get(pair[1], 0.0),) * 2)
    write = update.write
    step = Step(number, *pair, old, new, changes, write.variables or {}, write.site, values, episode, first)
    step.sure, step.assumed, step.is_held = not update.assumed, update.assumed, write.is_held
    step.transitions, step.order, step.loop = write.transitions, write.order, write.loop
    return step


def observe_next(step: Step, row: Row | None, replay: Replay) -> None:
    """Give the step its next state."""
    step.next_row, step.next_values = row, replay.row(row)
    step.sure &= row is None or replay.is_complete(row)

"""From a model to a file that gives every policy the same value."""

import re
import unicodedata
import warnings
from collections.abc import Iterator
from itertools import islice

import numpy as np

from tdlab.errors import InputError
from tdlab.formats.pomdp.lexer import is_name
from tdlab.formats.pomdp.probability_table import ProbabilityTable
from tdlab.problems.build_model import absorbing_states
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.files import PathLike, write_atomically
from tdlab.support.labels import Labels, as_text, quoted


def write_pomdp(model: Model, path: PathLike, overwrite: bool = False) -> None:
    """Write `model` in the .pomdp or .mdp format, or refuse if that would change a policy's value.

    Comments at the top of the file say what had to be put another way. Whatever other solvers will read
    differently is also a warning. tdlab reads the file back to the same values.
    """
    if not isinstance(model, Model):
        name = getattr(model, "name", model)
        raise InputError(
            f"{name} is not a model; give one that tdlab.load has made from a table of outcomes."
        )
    if not model.legal.all():
        raise _cannot_write(model, f"{model.describe_pair(int(model.legal.argmin()))} is illegal")
    contents = _File(model)
    lines = contents.lines()
    with write_atomically(path, overwrite) as file:
        while batch := list(islice(lines, 100_000)):
            file.write("\n".join([*batch, ""]).encode())
    for difference in contents.differences():
        warnings.warn(f"{path}: {difference}", stacklevel=2)


def _cannot_write(model: Model, cause: str) -> InputError:
    return InputError(
        f"{model.name} cannot be written as .pomdp: {cause}, which that format cannot express. "
        "A saved result holds any model."
    )


class _File:
    """A model in the format's terms. Endings become transitions to a state that absorbs and pays nothing."""

    def __init__(self, model: Model) -> None:
        self.model = model
        table = model.outcomes
        state, action = np.divmod(table.pair, model.n_actions)
        self.absorbing = absorbing_states(model.n_states, state, table.next_state, table.reward)
        needs_end = table.terminated & ~self.absorbing[table.next_state]
        self.n_states = model.n_states + int(needs_end.any())
        next_state = np.where(needs_end, model.n_states, table.next_state)
        row = action * self.n_states + state

        # What is seen as an episode ends changes no value, so it need not fit the format.
        self.goes_on = ~table.terminated
        self.arrival = action * self.n_states + next_state
        self.transitions, self.transition, self.transition_probability = _grouped(
            row * self.n_states + next_state, table.probability
        )
        self.mean_reward, self.one_reward = _mean_reward(self.transition, table.probability, table.reward)
        self.emissions = self._emissions() if model.hidden else None
        starts = np.flatnonzero(model.start)
        self.uniform_start = len(starts) == self.n_states and np.ptp(model.start) == 0
        # An .mdp file cannot spread its start, but a .pomdp file that shows the state can.
        self.is_pomdp = model.hidden or (len(starts) > 1 and not self.uniform_start)
        self.observes_start = self.is_pomdp and not model.starts_unseen

    def differences(self) -> Iterator[str]:
        """What other solvers will read differently."""
        model, starts = self.model, self.model.starts
        marginal = np.bincount(starts.observation, starts.probability)[starts.observation]
        informative = not np.allclose(starts.probability, model.start[starts.state] * marginal, 1e-12, 0)
        if self.observes_start and informative:
            yield (
                "The agent observes the start state, which this format cannot say. Other solvers observe "
                "nothing before the first action, so their optimum may be lower."
            )
        if model.time_limit is not None:
            yield f"Other solvers will not see the time limit of {model.time_limit} steps."
        emitted = () if self.emissions is None else self.emissions.probability
        if np.append(self.transition_probability, emitted).min() < 1e-10:
            yield "Some probabilities are below 1e-10, and pomdp-solve takes those as 0."

    def lines(self) -> Iterator[str]:
        model, added = self.model, self.n_states > self.model.n_states
        states = _names(model.states, "s", "end" if added else None)
        actions = _names(model.actions, "a")
        observations = _names(model.observations, "o") if model.hidden else states

        yield from (f"# {remark}" for remark in self._remarks(states[-1] if added else None))
        yield f"discount: {model.gamma!r}"
        yield "values: reward"
        yield f"states: {_declared(states)}"
        yield f"actions: {_declared(actions)}"
        if self.is_pomdp:
            yield f"observations: {_declared(observations)}"
            yield "start: " + " ".join(map(repr, np.minimum(model.start, 1).tolist() + [0.0] * added))
        elif not self.uniform_start:
            yield f"start: {states[model.start.argmax()]}"

        row, next_state = np.divmod(self.transitions, self.n_states)
        transitions = self._cells(row, next_state, actions, states, states)
        yield from _assignments("T", transitions, np.minimum(self.transition_probability, 1))
        if added:
            yield f"T: * : {states[-1]} : {states[-1]} 1.0"
        if self.emissions is not None:
            row, column, probability = self.emissions.cells
            shown = slice(None) if self.emissions.depends_on_action else row < self.n_states
            names = actions if self.emissions.depends_on_action else ["*"]
            cells = self._cells(row[shown], column[shown], names, states, observations)
            yield from _assignments("O", cells, np.minimum(probability[shown], 1))
        elif self.is_pomdp:
            yield from (f"O: * : {state} : {state} 1.0" for state in states)
        yield from _assignments(
            "R",
            [f"{transition} : *" for transition in transitions] if self.is_pomdp else transitions,
            self.mean_reward,
        )
        if model.hidden:
            yield from self._rewards_by_observation(transitions, observations)

    def _cells(
        self, row: Ints, column: Ints, actions: list[str], states: list[str], names: list[str]
    ) -> list[str]:
        action, state = np.divmod(row, self.n_states)
        cells = zip(action.tolist(), state.tolist(), column.tolist(), strict=True)
        return [f"{actions[a]} : {states[s]} : {names[c]}" for a, s, c in cells]

    def _rewards_by_observation(self, transitions: list[str], observations: list[str]) -> Iterator[str]:
        table, n_observations = self.model.outcomes, self.model.n_observations
        ending = np.bincount(self.transition, ~self.goes_on) > 0
        varies = (~self.one_reward & ~ending)[self.transition]
        keys = self.transition[varies] * n_observations + table.observation[varies]
        cells, cell, _ = _grouped(keys, table.probability[varies])
        rewards, _ = _mean_reward(cell, table.probability[varies], table.reward[varies])
        for key, reward in zip(cells.tolist(), rewards.tolist(), strict=True):
            yield f"R: {transitions[key // n_observations]} : {observations[key % n_observations]} {reward!r}"

    def _remarks(self, end: str | None) -> Iterator[str]:
        model = self.model
        yield f"{model.name!a}, written by tdlab."
        if end is not None:
            yield f"State {end} was added: entering it ends the episode."
        if model.outcomes.noise.any() or not self.one_reward.all():
            yield "Where a reward is random in a way that the format cannot hold, its mean is given."
        if self.uniform_start and not self.is_pomdp:
            yield "Every state is an equally likely start."
        yield from self.differences()
        if self.observes_start:
            yield "tdlab: first_observation=True"
        if model.time_limit is not None:
            yield f"tdlab: time_limit={model.time_limit}"

    def _emissions(self) -> ProbabilityTable:
        """O, if what is seen depends on no more than the action and the state arrived in."""
        model, table, n_states = self.model, self.model.outcomes, self.n_states
        shape = (model.n_actions, n_states, model.n_observations)
        rows = np.arange(model.n_actions * n_states)
        free = np.append(self.absorbing, True)[self.arrival % n_states]
        seen = table.observation, table.probability, self.transition, free
        unseen = model.starts.observation == model.n_observations
        if unseen.all():
            return _conditional(model, shape, self.arrival, *seen)
        if unseen.any():
            raise _cannot_write(model, "only some episodes begin with an observation")
        # O can serve for the first observation only if it does not depend on the action.
        starts = model.starts
        first = (
            starts.observation,
            starts.probability,
            len(self.transitions) + starts.state,
            self.absorbing[starts.state],
        )
        common = _conditional(
            model,
            (1, *shape[1:]),
            np.concatenate([self.arrival % n_states, starts.state]),
            *(np.concatenate(parts) for parts in zip(seen, first, strict=True)),
        )
        return ProbabilityTable(shape, *common.of_rows(rows % n_states))


def _conditional(model: Model, shape: tuple[int, ...], row: Ints, *ways_in: np.ndarray) -> ProbabilityTable:
    """The distribution of observations in each row, which must be the same for every way into that row.

    A row that nothing leads to shows observation 0.
    """
    observation, probability, way, free = ways_in
    n_actions, n_states, n_observations = shape
    share = probability / np.bincount(way, probability)[way]
    _, alike, own = _grouped(way * n_observations + observation, share)
    first_way = np.zeros(n_actions * n_states, np.int64)
    first_way[row[::-1]] = way[::-1]
    chosen = way == first_way[row]
    empty = np.flatnonzero(np.bincount(row, minlength=n_actions * n_states) == 0)
    keys = row * n_observations + observation
    cells, _, emitted = _grouped(
        np.concatenate([keys[chosen], empty * n_observations]),
        np.concatenate([share[chosen], np.ones(len(empty))]),
    )
    cell = np.searchsorted(cells, keys).clip(max=len(cells) - 1)
    differs = (np.abs(np.where(cells[cell] == keys, emitted[cell], 0) - own[alike]) > 1e-12) & ~free
    if differs.any():
        state = quoted(model.states[row[differs.argmax()] % n_states])
        raise _cannot_write(model, f"what is seen in state {state} depends on how it was reached")
    return ProbabilityTable(shape, *np.divmod(cells, n_observations), emitted)


def _grouped(keys: Ints, weights: Floats) -> tuple[Ints, Ints, Floats]:
    """The distinct keys, the group of each entry, and each group's total weight."""
    distinct, group = np.unique(keys, return_inverse=True)
    return distinct, group, np.bincount(group, weights).astype(np.float64)


def _mean_reward(group: Ints, probability: Floats, reward: Floats) -> tuple[Floats, Bools]:
    """Each group's mean reward, and whether it is the only one there (and so kept to the last digit)."""
    mean = np.bincount(group, probability * reward) / np.bincount(group, probability)
    example = np.zeros(len(mean))
    example[group] = reward
    alone = np.bincount(group, reward != example[group]) == 0
    return np.where(alone, example, mean), alone


def _assignments(table: str, cells: list[str], values: Floats) -> Iterator[str]:
    return (f"{table}: {cell} {value!r}" for cell, value in zip(cells, values.tolist(), strict=True) if value)


def _names(labels: Labels, prefix: str, added: str | None = None) -> list[str]:
    """Distinct names that every reader of the format takes, or numerals where the labels only count."""
    texts = [as_text(label) for label in labels]
    if texts == list(map(str, range(len(labels)))):
        return texts + [str(len(labels))] * (added is not None)
    names = []
    for text in texts if added is None else [*texts, added]:
        plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
        name = "_".join(re.findall(r"[\w-]+", plain))
        names.append(name if is_name(name) else prefix + name)
    distinct = len(set(names)) == len(names)
    return names if distinct else [f"{name}-{number}" for number, name in enumerate(names)]


def _declared(names: list[str]) -> str:
    return str(len(names)) if names[0] == "0" else " ".join(names)

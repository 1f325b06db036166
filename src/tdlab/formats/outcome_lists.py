"""Models from lists of (probability, next state, reward, terminated): in a dict, or from a function."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import islice
from numbers import Real
from reprlib import repr as brief
from typing import Any

import numpy as np

from tdlab.errors import InputError, check_count, failure
from tdlab.problems.build_model import build_model, check_model_fits
from tdlab.problems.labelled_outcomes import as_floats, named_starts, required_gamma, start_probabilities
from tdlab.problems.model import Model
from tdlab.support.arrays import Ints
from tdlab.support.labels import Labels, quoted

MAX_STATES = 1_000_000
MAX_OUTCOMES_PER_PAIR = 1_000_000
_OUTCOMES_ASKED_TWICE = 1_000
_FORM = "(probability, next_state, reward) or (probability, next_state, reward, terminated)"
# The concrete types come first, since an abstract class is slow to test for.
_NUMBER = (float, int, Real, np.bool_)


class OutcomeColumns:
    """Gathers lists of outcomes into columns, checking the form of each."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.state: list[Hashable] = []
        self.action: list[Hashable] = []
        self.probability: list[Any] = []
        self.next_state: list[Hashable] = []
        self.reward: list[Any] = []
        self.terminated: list[bool] = []

    def add(self, state: Hashable, action: Hashable, outcomes: Any) -> None:
        if not isinstance(outcomes, list | tuple):
            raise self._refusal(
                state, action, f"the outcomes are {brief(outcomes)}; give a list, empty for an illegal action"
            )
        for outcome in outcomes:
            if not isinstance(outcome, tuple | list) or len(outcome) not in (3, 4):
                raise self._refusal(state, action, f"an outcome is {brief(outcome)}; give a list of {_FORM}")
            probability, next_state, reward = outcome[:3]
            terminated = len(outcome) == 4 and outcome[3]
            if not (
                isinstance(probability, _NUMBER)
                and isinstance(reward, _NUMBER)
                and isinstance(terminated, _NUMBER)
                and terminated in (0, 1)
            ):
                raise self._refusal(state, action, f"an outcome is {brief(outcome)}; give {_FORM}")
            if not _hashable(next_state):
                raise self._refusal(
                    state, action, f"a next state is {brief(next_state)}; give a number, a string or a tuple"
                )
            self.state.append(state)
            self.action.append(action)
            self.probability.append(probability)
            self.next_state.append(next_state)
            self.reward.append(reward)
            self.terminated.append(bool(terminated))

    def add_table(self, table: Mapping[Any, Any]) -> list[Hashable]:
        """Add `table[state][action]` or `table[state, action]`, and return the states in their order."""
        states = []
        for key, value in table.items():
            if isinstance(value, Mapping):
                states.append(key)
                for action, outcomes in value.items():
                    self.add(key, action, outcomes)
            elif isinstance(key, tuple) and len(key) == 2:
                states.append(key[0])
                self.add(*key, value)
            else:
                raise InputError(
                    f"{self.name}: the key {quoted(key)} holds {brief(value)}; "
                    "give {state: {action: outcomes}} or {(state, action): outcomes}."
                )
        return states

    def model(self, gamma: float | None, start: object, states: Iterable[Hashable]) -> Model:
        """A state in `states` that has no outcomes is terminal, and entering it ends the episode.

        Names are numbered as they first appear, and the default start is the first state.
        """
        states = list(states)
        terminal = set(states).difference(self.state)
        labels, (listed, state, next_state) = _numbered(states, self.state, self.next_state)
        actions, (action,) = _numbered(self.action)
        if len(state) == 0:
            raise InputError(f"{self.name} has no outcomes; give at least one.")
        return build_model(
            name=self.name,
            gamma=required_gamma(self.name, gamma),
            states=labels,
            actions=actions,
            state=state,
            action=action,
            next_state=next_state,
            probability=as_floats(f"{self.name}: the probabilities", self.probability),
            reward=as_floats(f"{self.name}: the rewards", self.reward),
            terminated=np.logical_or(self.terminated, [name in terminal for name in self.next_state]),
            start=int(listed[0]) if start is None else start_probabilities(self.name, labels, start),
        )

    def _refusal(self, state: Hashable, action: Hashable, fault: str) -> InputError:
        return InputError(f"{self.name}, state {quoted(state)}, action {quoted(action)}: {fault}.")


def from_dict(
    table: Mapping[Any, Any], gamma: float | None = None, *, start: object = None, name: str = "dict"
) -> Model:
    """The model of `table[state][action]` or `table[state, action]`, each a list of outcomes.

    An outcome is (probability, next_state, reward), with `terminated` as an optional fourth item. A missing
    pair is illegal, and a state listed with no actions is terminal. The default start is the first state.
    """
    columns = OutcomeColumns(name)
    return columns.model(gamma, start, columns.add_table(table))


def from_function(
    outcomes: Callable[[Any, Any], Iterable[Any]],
    gamma: float | None = None,
    *,
    start: object = None,
    actions: int | Iterable[Hashable] | Callable[[Any], Iterable[Hashable]] | None = None,
    max_states: int = MAX_STATES,
    name: str | None = None,
) -> Model:
    """The model of every state that can be reached from `start` by calling `outcomes(state, action)`.

    The function returns or yields outcomes as in `from_dict`, and none for an illegal action. `actions` is
    their number, a list of them, or a function from a state to its actions.
    """
    name = name or getattr(outcomes, "__name__", "function")
    if start is None or actions is None:
        raise InputError(
            f"{name} is a function, so it needs a start and its actions, as in start=0, actions=['a', 'b']."
        )
    gamma, max_states = required_gamma(name, gamma), check_count("max_states", max_states)
    actions_in = _action_source(name, actions)
    starts = named_starts(start)
    found = dict.fromkeys(starts)
    waiting = deque(found)
    columns = OutcomeColumns(name)
    next_memory_check = 0
    while waiting:
        state, first = waiting.popleft(), len(columns.state)
        for action, listed in _ask(name, outcomes, state, actions_in):
            columns.add(state, action, listed)
            if first < _OUTCOMES_ASKED_TWICE:
                _check_repeatable(name, outcomes, state, action, listed)
        for entry in range(first, len(columns.state)):
            next_state = columns.next_state[entry]
            if next_state not in found and columns.probability[entry] > 0 and not columns.terminated[entry]:
                found[next_state] = None
                waiting.append(next_state)
        if len(found) > max_states:
            raise InputError(
                f"{name} reaches more than {max_states:,} states, such as {quoted(waiting[-1])}; "
                "bound the states, or raise max_states."
            )
        if first > next_memory_check:
            check_model_fits(name, first, "use fewer states or outcomes")
            next_memory_check += MAX_OUTCOMES_PER_PAIR
    return columns.model(gamma, starts, found)


def _action_source(name: str, actions: Any) -> Callable[[Any], Iterable[Hashable]]:
    if isinstance(actions, Real):
        actions = range(check_count("actions", actions, high=MAX_OUTCOMES_PER_PAIR))
    if isinstance(actions, Iterable) and not isinstance(actions, str):
        listed = sorted(actions, key=repr) if isinstance(actions, set) else list(actions)
        return lambda state: listed
    if callable(actions):
        return actions  # type: ignore[no-any-return]
    raise InputError(f"{name}: actions is {actions!r}; give their number, a list or a function of the state.")


def _ask(
    name: str, outcomes: Callable[[Any, Any], Any], state: Hashable, actions_in: Callable[[Any], Any]
) -> Iterator[tuple[Hashable, Any]]:
    """Each action of a state with what the user's function says of it."""
    try:
        actions = dict.fromkeys(actions_in(state))
    except Exception as error:
        raise failure(f"{name}, listing the actions of state {quoted(state)},", error) from error
    for action in actions:
        try:
            listed = outcomes(state, action)
            if not isinstance(listed, list) and isinstance(listed, Iterable):
                listed = list(islice(listed, MAX_OUTCOMES_PER_PAIR + 1))
        except Exception as error:
            raise failure(f"{name}({quoted(state)}, {quoted(action)})", error) from error
        if isinstance(listed, list) and len(listed) > MAX_OUTCOMES_PER_PAIR:
            raise InputError(
                f"{name}({quoted(state)}, {quoted(action)}) gives more than {MAX_OUTCOMES_PER_PAIR:,} "
                "outcomes; join the unlikely ones."
            )
        yield action, listed


def _check_repeatable(
    name: str, outcomes: Callable[[Any, Any], Any], state: Hashable, action: Hashable, listed: Any
) -> None:
    """Catch a simulator, whose one random draw would otherwise be taken for the whole truth."""
    ((_, again),) = _ask(name, outcomes, state, lambda state: [action])
    if again != listed and repr(again) != repr(listed):  # a NaN differs from itself, and has its own message
        raise InputError(
            f"{name}({quoted(state)}, {quoted(action)}) gave {brief(listed)} and then {brief(again)}; "
            "list every outcome with its probability, or make the simulator a Gymnasium environment."
        )


def _hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _numbered(*columns: Iterable[Hashable]) -> tuple[Labels, list[Ints]]:
    """The names in the columns, and each column as numbers. The numbers from 0 up keep their order."""
    known: dict[Hashable, int] = {}
    numbered = [
        np.array([known.setdefault(name, len(known)) for name in names], np.int64) for names in columns
    ]
    labels = tuple(known)
    if all(isinstance(label, int | np.integer) and not isinstance(label, bool) for label in labels):
        in_order = range(len(labels))
        if all(int(label) in in_order for label in labels):  # type: ignore[call-overload]
            values = np.array(labels, np.int64)
            return in_order, [values[numbers] for numbers in numbered]
    return labels, numbered

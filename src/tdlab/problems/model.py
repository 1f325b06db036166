"""A problem whose every outcome is known: one sparse table, read by the sampler and the solvers alike."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import numpy as np

from tdlab.problems.grids.geometry import Grid
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.labels import Labels, quoted

if TYPE_CHECKING:
    from scipy.sparse import csr_array

DEFAULT_MAX_STEPS = 10_000

Array = TypeVar("Array", bound=np.ndarray[Any, Any])


class Outcomes(NamedTuple):
    """One entry for each thing that can follow an action, sorted by pair. None has probability 0."""

    pair: Ints
    """state · n_actions + action"""
    probability: Floats
    next_state: Ints
    observation: Ints
    """What the agent sees on arriving. Where nothing is hidden, this is `next_state`."""
    reward: Floats
    noise: Floats
    """The standard deviation of Gaussian noise on the reward."""
    terminated: Bools


class Starts(NamedTuple):
    """The ways an episode can begin. The observation `n_observations` means that nothing is seen yet."""

    probability: Floats
    state: Ints
    observation: Ints


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A finite MDP or POMDP. Make one with `build_model`, which checks it.

    A pair with no outcomes is illegal, and every state has a legal action. In a terminal state every
    action ends the episode and pays nothing.

    Its arrays are read-only, because answers are cached. `dataclasses.replace` makes a changed copy.
    """

    name: str
    gamma: float
    states: Labels
    actions: Labels
    observations: Labels
    """Where nothing is hidden, these are the states."""
    hidden: bool
    outcomes: Outcomes
    starts: Starts
    time_limit: int | None = None
    """Training cuts episodes here. `solve` ignores it."""
    grid: Grid | None = None
    notes: tuple[str, ...] = ()
    """Sentences for the report, such as where the table came from."""
    costs: bool = False
    """Whether the user gave costs, of which the rewards are the negatives."""

    def __post_init__(self) -> None:
        own = vars(self)
        own["outcomes"] = Outcomes._make(map(_frozen, self.outcomes))
        own["starts"] = Starts._make(map(_frozen, self.starts))
        if self.grid is not None:
            vars(self.grid).update({name: _frozen(array) for name, array in vars(self.grid).items()})
        for name in "states", "actions", "observations":
            if isinstance(own[name], list | np.ndarray):
                own[name] = tuple(own[name])

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling and copying would give back arrays that can be written to."""
        return Model, tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        seen = f", {self.n_observations:,} observations" if self.hidden else ""
        return (
            f"<{self.name}: {self.n_states:,} states{seen}, {self.n_actions:,} actions, γ = {self.gamma:g}>"
        )

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @property
    def n_observations(self) -> int:
        return len(self.observations)

    @cached_property
    def offsets(self) -> Ints:
        """The outcomes of a pair are those from `offsets[pair]` up to `offsets[pair + 1]`."""
        counts = np.bincount(self.outcomes.pair, minlength=self.n_states * self.n_actions)
        return _frozen(np.concatenate([[0], np.cumsum(counts)]))

    @cached_property
    def legal(self) -> Bools:
        """(states, actions)"""
        return _frozen(np.diff(self.offsets).reshape(self.n_states, self.n_actions) > 0)

    @cached_property
    def start(self) -> Floats:
        """The probability of starting in each state."""
        return _frozen(
            np.bincount(self.starts.state, self.starts.probability, self.n_states).astype(np.float64)
        )

    @property
    def starts_unseen(self) -> bool:
        """Whether an episode can begin with nothing seen."""
        return bool((self.starts.observation == self.n_observations).any())

    @cached_property
    def reachable(self) -> Bools:
        """The states in which an agent may have to act. A state entered only at an episode's end is not."""
        from scipy.sparse.csgraph import dijkstra

        steps = dijkstra(self._successors, indices=np.flatnonzero(self.start), unweighted=True, min_only=True)
        return _frozen(np.isfinite(steps))

    @cached_property
    def continuing(self) -> bool:
        """Whether no episode can end."""
        ends_from = self.outcomes.pair[self.outcomes.terminated] // self.n_actions
        return not self.reachable[ends_from].any()

    @cached_property
    def max_steps(self) -> int | None:
        """Where training cuts an episode by default: never, if play goes on and can always come round."""
        from scipy.sparse.csgraph import connected_components

        if self.time_limit is not None:
            return self.time_limit
        if self.continuing:
            _, component = connected_components(self._successors, connection="strong")
            if np.ptp(component[self.reachable]) == 0:
                return None
        return DEFAULT_MAX_STEPS

    def fully_observed(self) -> "Model":
        """The same problem for an agent that sees the state."""
        if not self.hidden:
            return self
        states = np.flatnonzero(self.start)
        return replace(
            self,
            observations=self.states,
            hidden=False,
            outcomes=_merge_alike(self.outcomes._replace(observation=self.outcomes.next_state)),
            starts=Starts(self.start[states], states, states),
        )

    def describe_pair(self, pair: int) -> str:
        state, action = divmod(int(pair), self.n_actions)
        return f"state {quoted(self.states[state])}, action {quoted(self.actions[action])}"

    @cached_property
    def _successors(self) -> "csr_array[np.float64]":
        """Which state can follow which, within an episode."""
        from scipy.sparse import csr_array

        goes_on = ~self.outcomes.terminated
        edges = self.outcomes.pair[goes_on] // self.n_actions, self.outcomes.next_state[goes_on]
        return csr_array((np.ones(len(edges[0])), edges), shape=(self.n_states, self.n_states))


def _frozen(array: Array) -> Array:
    """The same numbers in immutable memory. A read-only flag would leave the caller's own view writable."""
    if isinstance(array.base, bytes) and not array.flags.writeable:
        return array
    return cast(Array, np.ndarray(array.shape, array.dtype, array.tobytes()))


def _merge_alike(outcomes: Outcomes) -> Outcomes:
    """Join the outcomes that differ in nothing but their probability."""
    keys = (outcomes.noise, outcomes.reward, outcomes.terminated, outcomes.next_state, outcomes.pair)
    order = np.lexsort(keys)
    differs = np.any([key[order[1:]] != key[order[:-1]] for key in keys], axis=0)
    heads = np.flatnonzero(np.concatenate([[True], differs]))
    merged = Outcomes._make(column[order[heads]] for column in outcomes)
    return merged._replace(probability=np.add.reduceat(outcomes.probability[order], heads))

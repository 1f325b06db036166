"""The remedies for aliasing, each measured by the best policy that a search finds with it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError
from tdlab.exact.pomdp.belief.optimum import BeliefOptimum
from tdlab.exact.pomdp.branch_and_bound import size
from tdlab.exact.pomdp.histories import histories
from tdlab.exact.pomdp.policy_search import BestPolicy, best_deterministic
from tdlab.exact.pomdp.state_memory_graph import state_memory_graph
from tdlab.exact.pomdp.stochastic_search import best_stochastic
from tdlab.exact.solving import Solution
from tdlab.jit.clock import Clock
from tdlab.problems.memory_bits import with_memory_bits
from tdlab.problems.model import Model

_FEW_LINKS = 50_000
"""A search over so few is set up in no time."""


@dataclass(frozen=True)
class Remedy:
    """Options of `solve`. All but `stochastic` are an agent's settings too."""

    memory: int = 1
    remember_actions: bool = False
    memory_bits: int = 0
    stochastic: bool = False

    @property
    def name(self) -> str:
        if self.stochastic or self.memory_bits:
            return "a coin" if self.stochastic else "one bit"
        if self.memory == 1:
            return "the last action" if self.remember_actions else "none"
        return f"memory {self.memory}{' with actions' * self.remember_actions}"

    @property
    def options(self) -> str:
        return ", ".join(
            f"{name}={value}" for name, value in vars(self).items() if value != getattr(Remedy, name)
        )

    def includes(self, other: "Remedy") -> bool:
        """Whether every policy of `other` is one of this."""
        return all(value >= getattr(other, name) for name, value in vars(self).items())


def simplest_first(longest: int, remember_actions: bool) -> Iterator[Remedy]:
    yield Remedy(stochastic=True)
    for memory in range(1, longest + 1):
        if memory > 1 and not remember_actions:
            yield Remedy(memory)
        if memory == min(2, longest):
            yield Remedy(memory_bits=1)
        yield Remedy(memory, remember_actions=True)


class RemedySearch:
    """Searches within one clock, and leaves out what it could not even set up in time."""

    def __init__(self, model: Model, full_state: Solution, clock: Clock) -> None:
        self._model = model
        self._full_state = full_state
        self._clock = clock
        began = clock.spent
        self.found = {Remedy(): best_deterministic(model, seconds=0, full_state=full_state)}
        graph = state_memory_graph(model, histories(model))
        self._size, self._transitions_per_state = size(graph), len(graph.transition_node) / len(graph.state)
        self._seconds_per_link = (clock.spent - began) / (self._size + _FEW_LINKS)
        self.left_out: list[str] = []

    def has_time_for(self, multiple: float) -> bool:
        """For so many times the work of setting up and scoring one memoryless policy."""
        links = multiple * self._size
        return links < _FEW_LINKS or 2 * self._seconds_per_link * links < self._clock.left

    def add(self, remedy: Remedy, seconds: float, belief: BeliefOptimum | None) -> None:
        try:
            if remedy != Remedy() and not self._fits(remedy):
                self.left_out.append(remedy.name)
                return
            found = self._search(remedy, seconds, belief)
        except InputError:
            self.left_out.append(f"{remedy.name} (too many histories)")
            return
        self.found[remedy] = replace(found, model=self._model)
        for other, best in self.found.items():
            bound = min(best.upper_bound, found.upper_bound if remedy.includes(other) else np.inf)
            self.found[other] = replace(
                best, upper_bound=min(bound, belief.upper_bound if belief else np.inf)
            )

    def _fits(self, remedy: Remedy) -> bool:
        if remedy.stochastic or remedy.memory_bits:
            return self.has_time_for(4)
        # Listing the histories takes time too, so a window is tried only after the one a step shorter.
        shorter = replace(remedy, memory=remedy.memory - 1) if remedy.memory > 1 else Remedy()
        in_time = (self.has_time_for(self._growth(one)) for one in (shorter, remedy))
        return shorter in self.found and all(in_time)

    def _growth(self, remedy: Remedy) -> float:
        """About how many times larger its graph is than the memoryless one."""
        model = self._model
        pairs = [model.n_states] * 2 + [*histories(model, remedy.memory, remedy.remember_actions).n_pairs]
        return (pairs[-2] * self._transitions_per_state + pairs[-1] * model.n_actions) / self._size

    def _search(self, remedy: Remedy, seconds: float, belief: BeliefOptimum | None) -> BestPolicy:
        model = with_memory_bits(self._model, remedy.memory_bits)
        first = max(
            (best for other, best in self.found.items() if remedy.includes(other)),
            key=lambda best: best.score,
        )
        if remedy.stochastic:
            return best_stochastic(model, first, belief or self._full_state, seconds)
        if remedy.memory_bits:  # to begin with, the bit is ignored
            rows, plain = histories(model).rows, first.policy
            seen = np.where(
                rows.histories[:, 0] == rows.empty, plain.rows.empty, rows.histories[:, 0] % plain.rows.empty
            )
            first = replace(
                first,
                policy=Policy(rows, np.pad(plain.probabilities[seen], ((0, 0), (0, self._model.n_actions)))),
            )
        return best_deterministic(
            model, remedy.memory, remedy.remember_actions, seconds, first, self._full_state
        )

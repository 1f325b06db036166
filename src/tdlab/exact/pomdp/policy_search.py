"""The best deterministic policy for a given memory.

Finding it is NP-hard, so the search has a time budget and can be stopped at any point. It goes round four
steps, with twice the work each time: anneal new policies, search exactly near the best one, try to prove
that nothing beats it, and failing that, prove a lower ceiling.
"""

import math
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import check_number
from tdlab.exact.judging import start_values
from tdlab.exact.linalg.csr import TIED
from tdlab.exact.pomdp.annealing import SWEEPS_PER_ROUND, anneal
from tdlab.exact.pomdp.branch_and_bound import CALL_COST, Tree, size, sweeps_per_call
from tdlab.exact.pomdp.histories import histories
from tdlab.exact.pomdp.search_kernels import track
from tdlab.exact.pomdp.state_memory_graph import state_memory_graph
from tdlab.exact.solving import solve
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Floats, Ints

DEFAULT_SECONDS = 10.0
_FEWEST_ROUNDS, _MOST_ROUNDS = 60, 2_000


@dataclass(frozen=True, eq=False)
class BestDeterministic:
    """The best deterministic policy found for one memory. A stochastic policy may do better."""

    value: float
    """The policy's exact value at the start."""
    policy: Policy
    proved: bool
    """Whether no deterministic policy with this memory is better."""
    upper_bound: float
    """No deterministic policy with this memory is worth more. It equals `value` once that is proved."""

    def __repr__(self) -> str:
        status = "proved" if self.proved else f"the best found; none exceeds {self.upper_bound:.6g}"
        return f"<best deterministic policy with memory {self.memory}: value {self.value:.6g}, {status}>"

    @property
    def memory(self) -> int:
        return self.policy.rows.memory


def best_deterministic(
    model: Model,
    memory: int = 1,
    remember_actions: bool = False,
    seconds: float = DEFAULT_SECONDS,
    shorter: BestDeterministic | None = None,
) -> BestDeterministic:
    """Search for about `seconds`, or until the best is proved. Setting up and compiling are not counted.

    `shorter` is a result for the same model with less memory, which this one will at least equal.
    """
    seconds = check_number("seconds", seconds, 0)
    search = _Search(model, memory, remember_actions)
    if shorter is not None:
        search.offer(_lengthened(shorter.policy, search.rows))
    search.run(seconds)
    policy = Policy(search.rows, search.only(search.choice).astype(np.float64))
    bound = search.value if search.proved else search.upper_bound
    return BestDeterministic(search.value, policy, search.proved, bound)


def _lengthened(policy: Policy, rows: Rows) -> Ints:
    """The actions that `policy` takes in the rows of a longer memory."""
    recent = rows.histories[:, -policy.rows.memory :].tolist()
    shorter_rows = [policy.rows.number_of_history[tuple(history)] for history in recent]
    choice: Ints = policy.probabilities[shorter_rows].argmax(axis=1)
    return choice


class _Search:
    def __init__(self, model: Model, memory: int, remember_actions: bool) -> None:
        table = histories(model, memory, remember_actions)
        self.rows, self._legal, self._gamma = table.rows, table.rows.legal, float(model.gamma)
        self._graph = graph = state_memory_graph(model, table)
        self._model = model
        full_state = solve(model.fully_observed()).v[graph.state[graph.observation_target]]
        # Beside +inf, which bounds anything, -inf would make the sums undefined.
        if np.isposinf(full_state).any():
            full_state = np.where(np.isfinite(full_state), full_state, np.inf)
        self._ceiling = np.add.reduceat(
            graph.observation_probability * full_state, graph.observation_indptr[:-1]
        )
        self._weights = np.ones(len(self.rows))
        self._random = np.random.default_rng(0)
        self._deadline = math.inf
        self._offered: set[int] = set()
        self._neighbourhood, self._ambition = 2.0, 0.5
        self.choice, self.value = self._legal.argmax(axis=1), -math.inf
        self.upper_bound = float(self._ceiling[0])

    @property
    def floor(self) -> float:
        """What a policy must exceed to be better than the best so far."""
        if not math.isfinite(self.value):
            return self.value
        sizes = [abs(value) for value in (self.value, float(self._ceiling[0])) if math.isfinite(value)]
        return self.value + TIED * max(sizes)

    @property
    def proved(self) -> bool:
        return self.upper_bound <= self.floor

    @property
    def _over(self) -> bool:
        return self.proved or perf_counter() > self._deadline

    def only(self, choice: Ints) -> Bools:
        """(rows, actions): the action that each row takes."""
        return np.equal.outer(choice, np.arange(self._legal.shape[1]))

    def offer(self, choice: Ints) -> None:
        key = hash(choice.tobytes())
        if key not in self._offered:
            value = float(start_values(self._model, self.rows, self.only(choice)[None].astype(np.float64))[0])
            if value > self.value or not self._offered:
                self.choice, self.value = choice, value
            self._offered.add(key)

    def run(self, seconds: float) -> None:
        # These two compile the kernels before the clock starts.
        self._row_visits(sweeps=0)
        self._tree(self._legal)
        self._deadline = perf_counter() + seconds
        work = _FEWEST_ROUNDS * self._round_cost
        self._anneal(work)
        while not self._over:
            self._lower_the_bound(2 * work, target=-math.inf)
            work *= 2
            self._anneal(work)
            self._search_nearby(work)
            gap = self.upper_bound - self.value
            if math.isfinite(gap):
                reached = self._lower_the_bound(work, target=self.upper_bound - self._ambition * gap)
                self._ambition = min(self._ambition * (1.2 if reached else 0.6), 0.5)

    @property
    def _round_cost(self) -> int:
        return 2 * SWEEPS_PER_ROUND * size(self._graph) + 5 * CALL_COST

    def _anneal(self, work: int) -> None:
        """Anneal from a random policy, or from a blurred copy of the best, until the work is spent."""
        affordable = work // self._round_cost
        while affordable >= _FEWEST_ROUNDS:
            longest = min(affordable, _MOST_ROUNDS)
            rounds = round(_FEWEST_ROUNDS * (longest / _FEWEST_ROUNDS) ** self._random.random())
            policy = self._legal * (0.1 + self._random.exponential(size=self._legal.shape))
            if self._offered and self._random.random() < 0.5:
                policy[np.arange(len(policy)), self.choice] += self._legal.shape[1]
            policy /= policy.sum(axis=1, keepdims=True)
            for _ in anneal(self._graph, self._gamma, self._legal, policy, rounds):
                if self._over:
                    affordable = 0
                    break
            if affordable or not self._offered:
                self.offer(policy.argmax(axis=1))
            affordable -= rounds

    def _search_nearby(self, work: int) -> None:
        """Search a few rows exactly, the rest being as in the best policy, and more while that is quick."""
        allowance = 2_000 * size(self._graph) + 100 * CALL_COST
        while work > 0 and not self._over:
            value, interest = self.value, np.sqrt(self._row_visits(sweeps_per_call(self._graph, 100)))
            interest += 0.1 * interest.mean()
            while work > 0 and not self._over and self.value == value:
                count = min(round(self._neighbourhood), len(interest))
                opened = self._random.choice(len(interest), count, replace=False, p=interest / interest.sum())
                allowed = self.only(self.choice)
                allowed[opened] = self._legal[opened]
                tree = self._tree(allowed)
                work -= self._explore(tree, min(allowance, work), -math.inf) + 10 * CALL_COST
                if work > 0:
                    self._neighbourhood = max(1.0, (count + 1) * 1.1 if tree.finished else count * 0.8)

    def _lower_the_bound(self, work: int, target: float) -> bool:
        """Try to rule out every policy worth more than both `target` and the best so far."""
        tree = self._tree(self._legal)
        self._explore(tree, work, target)
        self.upper_bound = min(self.upper_bound, max(tree.bound, target, self.value))
        return tree.finished

    def _explore(self, tree: Tree, work: int, target: float) -> int:
        done = 0
        while done < work and not tree.finished and not self._over:
            done += tree.advance(max(self.floor, target))
        return done

    def _tree(self, allowed: Bools) -> Tree:
        def offer(leaf: Bools) -> None:
            self.offer(np.where(leaf.sum(axis=1) == 1, leaf.argmax(axis=1), self.choice))

        return Tree(self._graph, self._gamma, allowed, self._ceiling, self._weights, offer)

    def _row_visits(self, sweeps: int) -> Floats:
        policy = self.only(self.choice).astype(np.float64)
        values, visits = np.zeros((2, len(self._ceiling)))
        visits[0] = 1
        row_visits = np.zeros(len(policy))
        track(self._graph, self._gamma, policy, values, visits, np.zeros_like(policy), row_visits, sweeps)
        return row_visits

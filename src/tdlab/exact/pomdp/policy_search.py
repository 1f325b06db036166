"""The best deterministic policy for a given memory.

Finding it is NP-hard, so the search has a time budget and can be stopped at any point. It goes round four
steps, with twice the work each time: anneal new policies, search exactly near the best one, try to prove
that nothing beats it, and failing that, prove a lower ceiling.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.exact.linalg.rounding import TIED
from tdlab.exact.pomdp.annealing import SWEEPS_PER_ROUND, anneal
from tdlab.exact.pomdp.branch_and_bound import CALL_COST, Relaxation, Tree, size, sweeps_per_call
from tdlab.exact.pomdp.histories import histories
from tdlab.exact.pomdp.score import Score, negligible
from tdlab.exact.pomdp.search_kernels import sweep_policy
from tdlab.exact.pomdp.state_memory_graph import state_memory_graph
from tdlab.exact.solving import Solution, solve
from tdlab.jit.clock import Clock
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from tdlab.views.render.document import Report

DEFAULT_SECONDS = 10.0
_MIN_ROUNDS, _MAX_ROUNDS = 60, 2_000


@dataclass(frozen=True, eq=False)
class BestPolicy:
    """The best policy that a search found among those of one kind, and a bound on all of them."""

    model: Model
    policy: Policy
    score: Score
    proved: bool
    """Whether no policy of this kind is better, to nine digits."""
    upper_bound: float
    """No policy of this kind is worth more."""
    reward_per_step_bound: float | None = None
    """Where `value` is infinite: no policy that goes on for ever earns more than this a step."""
    stochastic: bool = False

    def __repr__(self) -> str:
        per_step = math.isinf(self.value) and (self.model.continuing or self.upper_bound == self.value)
        bound = self.reward_per_step_bound if per_step else self.upper_bound
        status = "proved" if self.proved else f"the best found; none exceeds {bound:.6g}"
        measure = f"reward per step {self.score.gain:.6g}" if per_step else f"value {self.value:.6g}"
        kind = "stochastic" if self.stochastic else "deterministic"
        return f"<{kind} policy with {self.remembering}: {measure}, {status}>"

    def report(self) -> "Report":
        """What `tdlab solve` prints."""
        from tdlab.views.reports.exact_report import search_report

        return search_report(self)

    @property
    def notes(self) -> tuple[str, ...]:
        other = "A stochastic policy may do better: solve with stochastic=True (--stochastic)."
        return (*self.model.notes, *[other] * (not self.stochastic))

    @property
    def value(self) -> float:
        """The policy's exact value at the start."""
        return self.score.value

    @property
    def reward_per_step(self) -> float | None:
        """What ranks the policies where `value` is infinite."""
        return None if math.isfinite(self.value) else self.score.gain

    @property
    def memory(self) -> int:
        return self.policy.rows.memory

    @property
    def remembering(self) -> str:
        """Such as "memory 2 and actions"."""
        rows = self.policy.rows
        bits = f" and {rows.bits} bit{'s' * (rows.bits > 1)}" if rows.bits else ""
        return f"memory {rows.memory}{' and actions' * rows.remember_actions}{bits}"


def best_deterministic(
    model: Model,
    memory: int = 1,
    remember_actions: bool = False,
    seconds: float = DEFAULT_SECONDS,
    shorter: BestPolicy | None = None,
    full_state: Solution | None = None,
) -> BestPolicy:
    """Search for `seconds`, or until the best is proved. One policy is scored, however long that takes.

    `shorter` is a result for the same model with less memory, which this one will at least equal.
    """
    search = _Search(model, memory, remember_actions, Clock(seconds), full_state)
    if shorter is not None:
        search.choice, search.best = _lengthened(shorter.policy, search.rows), shorter.score
    search.run()
    return search.result()


def _lengthened(policy: Policy, rows: Rows) -> Ints:
    """The actions that `policy` takes in the rows of a longer memory."""
    recent = rows.histories[:, -policy.rows.memory :]
    if not policy.rows.remember_actions:
        recent = recent % (rows.empty + 1)
    shorter_rows = [policy.rows.number_of_history[tuple(history)] for history in recent.tolist()]
    choice: Ints = policy.probabilities[shorter_rows].argmax(axis=1)
    return choice


_NO_POLICY = Score(-math.inf, -math.inf, 0.0)


class _Search:
    """Bounds are on the value until that is known to be infinite, and then on the gain."""

    def __init__(
        self, model: Model, memory: int, remember_actions: bool, clock: Clock, full_state: Solution | None
    ) -> None:
        table = histories(model, memory, remember_actions)
        self._model = model
        self._clock = clock
        self.rows = table.rows
        self._legal = table.rows.legal
        self._graph = state_memory_graph(model, table)
        self._full_state = full_state or solve(model.fully_observed())
        self._relaxations: dict[bool, Relaxation] = {}
        self._bounds = {False: self._relaxation(by_gain=False).first_bound, True: math.inf}
        self._negligible = negligible(model)
        self._weights, self._random = np.ones(len(self.rows)), np.random.default_rng(0)
        self._scores: dict[int, Score] = {}
        self._neighbourhood, self._ambition, self._exhausted = 2.0, 0.5, set[bool]()
        self._scoring_seconds = clock.left / 3
        """Kept in hand for the last evaluation: a guess, and then the time that one took."""
        self.choice, self.best = self._legal.argmax(axis=1), _NO_POLICY

    def run(self) -> None:
        work = _MIN_ROUNDS * self._round_cost
        self._anneal(work)
        while not self._over:
            self._lower_the_bound(2 * work, target=-math.inf)
            work *= 2
            self._anneal(work)
            self._search_nearby(work)
            bound = self._bounds[self._by_gain]
            if math.isfinite(gap := bound - self._floor):
                reached = self._lower_the_bound(work, target=bound - self._ambition * gap)
                self._ambition = min(self._ambition * (1.2 if reached else 0.6), 0.5)

    def result(self) -> BestPolicy:
        best, bound, gain_bound = self.best, self._bounds[False], None
        if math.isinf(best.value):
            gain_bound = max(min(self._bounds[True], self._relaxation(by_gain=True).first_bound), best.gain)
            bound = -math.inf if self._model.continuing and gain_bound < 0 else bound
        proved = self._bounds[self._by_gain] <= self._proving and self._by_gain == math.isinf(best.value)
        return BestPolicy(
            self._model, self._policy(self.choice), best, proved, max(bound, best.value), gain_bound
        )

    @property
    def _by_gain(self) -> bool:
        value = self.best.value
        return math.isinf(value) and (self._model.continuing or self._bounds[False] <= value)

    @property
    def _proving(self) -> float:
        """A bound this low proves the best so far. Rewards that cancel may hide a negligible difference."""
        best = self.best
        if math.isinf(best.value) and not self._by_gain:
            return best.value
        slack = max(TIED * abs(best.measure), min(100 * best.error, self._negligible))
        return best.measure - best.error + slack

    @property
    def _floor(self) -> float:
        """What a branch must exceed to be searched."""
        return max(self._proving, self.best.gain if self._by_gain else self.best.value)

    @property
    def _over(self) -> bool:
        done = self._bounds[self._by_gain] <= self._floor or self._by_gain in self._exhausted
        return self._clock.left <= self._scoring_seconds or (done and self.best is not _NO_POLICY)

    @property
    def _round_cost(self) -> int:
        return 2 * SWEEPS_PER_ROUND * size(self._graph) + 5 * CALL_COST

    def _relaxation(self, by_gain: bool) -> Relaxation:
        if by_gain not in self._relaxations:
            self._relaxations[by_gain] = Relaxation(self._model, self._graph, self._full_state, by_gain)
        return self._relaxations[by_gain]

    def _only(self, choice: Ints) -> Bools:
        """(rows, actions): the action that each row takes."""
        return np.equal.outer(choice, np.arange(self._legal.shape[1]))

    def _policy(self, choice: Ints) -> Policy:
        return Policy(self.rows, self._only(choice).astype(np.float64))

    def _offer(self, choice: Ints) -> Score:
        if (key := hash(choice.tobytes())) not in self._scores:
            began = Clock.now()
            self._scores[key] = score = Score.of(self._model, self._policy(choice))
            self._scoring_seconds = Clock.now() - began
            if score[:2] > self.best[:2]:
                self.choice, self.best = choice, score
        return self._scores[key]

    def _anneal(self, work: int) -> None:
        """Anneal from a random policy, or from a blurred copy of the best, until the work is spent."""
        affordable = work // self._round_cost
        while affordable >= _MIN_ROUNDS and (self.best is _NO_POLICY or not self._over):
            longest = min(affordable, _MAX_ROUNDS)
            rounds = round(_MIN_ROUNDS * (longest / _MIN_ROUNDS) ** self._random.random())
            policy = self._legal * (0.1 + self._random.exponential(size=self._legal.shape))
            if self.best is not _NO_POLICY and self._random.random() < 0.5:
                policy[np.arange(len(policy)), self.choice] += self._legal.shape[1]
            policy /= policy.sum(axis=1, keepdims=True)
            steps = anneal(self._graph, float(self._model.gamma), self._legal, policy, rounds)
            if not any(self._over for _ in steps) or self.best is _NO_POLICY:
                self._offer(policy.argmax(axis=1))
            affordable -= rounds

    def _search_nearby(self, work: int) -> None:
        """Search a few rows exactly, the rest being as in the best policy, and more while that is quick."""
        allowance = 2_000 * size(self._graph) + 100 * CALL_COST
        while work > 0 and not self._over:
            best, interest = self.best, np.sqrt(self._row_visits())
            interest += 0.1 * interest.mean()
            while work > 0 and not self._over and self.best is best:
                count = min(round(self._neighbourhood), len(interest))
                opened = self._random.choice(len(interest), count, replace=False, p=interest / interest.sum())
                allowed = self._only(self.choice)
                allowed[opened] = self._legal[opened]
                tree, done = self._explore(allowed, min(allowance, work), -math.inf)
                work -= done + 10 * CALL_COST
                if work > 0:
                    self._neighbourhood = max(1.0, (count + 1) * 1.1 if tree.finished else count * 0.8)

    def _lower_the_bound(self, work: int, target: float) -> bool:
        """Try to rule out every policy that scores above both `target` and the best so far."""
        by_gain = self._by_gain
        tree, _ = self._explore(self._legal, work, target)
        self._bounds[by_gain] = min(self._bounds[by_gain], tree.bound)
        if tree.finished and target == -math.inf:
            self._exhausted.add(by_gain)
        return tree.finished

    def _explore(self, allowed: Bools, work: int, target: float) -> tuple[Tree, int]:
        by_gain, done = self._by_gain, 0

        def bound_of(leaf: Bools) -> float:
            score = self._offer(np.where(leaf.sum(axis=1) == 1, leaf.argmax(axis=1), self.choice))
            if math.isfinite(score.value):
                return 0.0 if by_gain else score.value + score.error
            return score.gain + score.error if by_gain else score.value

        tree = Tree(self._relaxation(by_gain), allowed, self._weights, bound_of)
        while done < work and not tree.finished and not self._over and by_gain == self._by_gain:
            done += tree.advance(max(self._floor, target))
        return tree, done

    def _row_visits(self) -> Floats:
        graph, policy = self._graph, self._only(self.choice).astype(np.float64)
        values, visits = np.zeros((2, len(graph.observation_indptr) - 1))
        visits[0], row_visits, gamma = 1, np.zeros(len(policy)), float(self._model.gamma)
        sweep_policy(
            graph, gamma, policy, values, visits, np.zeros_like(policy), row_visits, sweeps_per_call(graph)
        )
        return row_visits

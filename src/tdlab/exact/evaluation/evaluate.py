"""The exact scores of a policy on the true model."""

import math
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.plan import Plan
from tdlab.exact.evaluation.align_policy import PolicyLike, match_policy
from tdlab.exact.evaluation.finite_horizon import MAX_HORIZON
from tdlab.exact.evaluation.induced_chain import InducedChain
from tdlab.exact.evaluation.markov_reward_process import GAIN_PRECISION, Values
from tdlab.exact.evaluation.product_mdp import as_model
from tdlab.exact.linalg.csr import Matrix, from_parts, sums_by
from tdlab.exact.linalg.solve_chain import System
from tdlab.exact.mdp.high_precision import is_small, refine
from tdlab.problems.memory_bits import model_with
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats, Ints

OCCUPANCY_GAMMA = 1 - 1e-6
"""The largest discount on visits, which keeps those of a policy that never ends finite."""
NO_BOUND = (
    "Rounding leaves it open whether some loop gains reward, loses it or breaks even, so there is no error "
    "bound and a value may be infinite. A gamma below 1 would settle it."
)


class Evaluation:
    """The exact scores of one policy. All but `value` are worked out when first asked for.

    Where state is hidden or rows hold memory, `v` and `q` average over the states behind each row, by how
    often the policy visits them (discounted), and are NaN in a row that it never visits.
    """

    def __init__(self, model: Model, policy: PolicyLike, horizon: int | None = None) -> None:
        product, probabilities = match_policy(model, policy)
        self._score(model, probabilities, InducedChain(product, probabilities[None], horizon))

    def _score(self, model: Model, probabilities: Floats, chain: InducedChain) -> None:
        self.model, self.probabilities, self.horizon = model, probabilities, chain.horizon
        self._product, self._chain = chain.product, chain
        self.by_node = chain.values(model.gamma, self.horizon)
        self._start = chain.at_start(self.by_node)
        # Rewards of one sign cannot cancel, and then elimination loses no digit.
        if self.horizon is None and self._product.mdp.mixed_signs:
            self._refine()
        self.value = float(self._start.total[0])
        """The expected discounted return from the start, within the horizon if there is one."""

    def __repr__(self) -> str:
        figures = f"value {self.value:.10g}"
        if self.model.continuing and np.isinf(self.value):
            figures = f"reward per step {self.reward_per_step:.10g}"
        elif self.limit_matters:
            figures = (
                f"value within the time limit {self.value_within_limit:.10g}, "
                f"value without it {self.value:.10g}"
            )
        within = "" if self.horizon is None else f" within {self.horizon:,} steps"
        return f"<Evaluation on {self.model.name}: {figures}{within}, γ = {self.model.gamma:g}>"

    @cached_property
    def value_within_limit(self) -> float:
        """`value` with episodes cut at the problem's time limit, as its environment cuts them."""
        limit = self.model.time_limit and min(self.model.time_limit, MAX_HORIZON)
        if limit is None or (self.horizon is not None and self.horizon <= limit):
            return self.value
        chain = self._chain
        return float(chain.at_start(chain.values(self.model.gamma, limit)).total[0])

    @property
    def value_without_limit(self) -> float:
        return self.value

    @property
    def limit_matters(self) -> bool:
        """Whether the time limit changes the value by more than rounding."""
        return not math.isclose(self.value_within_limit, self.value, rel_tol=1e-9)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the numbers should know."""
        notes = list(self.model.notes)
        if self.limit_matters:
            notes.append(
                f"Episodes are cut at {self.model.time_limit:,} steps. All figures but the value within the "
                f"limit ignore that; horizon={self.model.time_limit} (--horizon) applies it to them all."
            )
        if self.model.continuing and np.isinf(self.value):
            notes.append("No episode ends, so at γ = 1 the value is infinite; go by the reward per step.")
        if self.model.gamma == 1 and (self.by_node if self._product.plain else self._start).in_doubt:
            notes.append(NO_BOUND)
        return tuple(notes)

    @property
    def rows(self) -> Rows:
        """What the rows of `v`, `q` and `probabilities` stand for."""
        return self._product.rows

    @cached_property
    def v(self) -> Floats:
        """(rows,)"""
        if self._product.plain:
            return self.by_node.total
        return self._mean_over(self._product.observation_row, len(self.rows))

    @cached_property
    def state_values(self) -> Floats:
        """(states,): the same as `v` where rows are states, otherwise averaged by state instead of by row."""
        return self._by_state("total")

    @cached_property
    def relative_state_values(self) -> Floats:
        """(states,): the bias, which tells states apart where their values are infinite."""
        return self._by_state("bias")

    @cached_property
    def occupancy(self) -> Matrix:
        """(rows, states), sparse: the discounted visits to each state in each row, whatever the horizon."""
        product = self._product
        places = product.observation_row, product.state[product.observation_target]
        return csr_array((self._observation_visits, places), shape=(len(self.rows), self.model.n_states))

    @cached_property
    def q(self) -> Floats:
        """(rows, actions): the value of taking an action and then following the policy. NaN if illegal."""
        product, shape = self._product, self.rows.legal.shape
        if product.plain:
            return np.where(self.rows.legal, self._choice_values.total.reshape(shape), np.nan)
        weights = self._weights(product.observation_row, len(self.rows))
        target, q = product.observation_target[weights.indices], np.empty(shape)
        for action in range(shape[1]):
            choices = from_parts(
                weights.indptr, target * shape[1] + action, weights.data, product.transitions.shape[0]
            )
            q[:, action] = self._choice_values.averaged(choices).total
        return np.where(self.rows.legal & (np.diff(weights.indptr) > 0)[:, None], q, np.nan)

    @cached_property
    def error_bound(self) -> float:
        """No finite `value` is further than this from the truth, nor any of `v` where rows are states."""
        return max(self._start.error_bound, self.by_node.error_bound if self._product.plain else 0)

    @cached_property
    def expected_return(self) -> float:
        """The expected plain sum of rewards, as a learning curve shows it."""
        return self.value if self.model.gamma == 1 else float(self._chain.value(1)[0])

    @cached_property
    def reward_per_step(self) -> float:
        """The long-run mean reward, starting afresh after each ending and at the horizon."""
        if self.model.gamma == 1 and self.horizon is None and self.model.continuing:
            return float(self._start.gain[0])
        if np.isinf(self.value):
            return float(self._start.gain[0] / self._chain.endless_probability()[0])
        return float(self._chain.reward_per_step()[0])

    @property
    def reward_per_step_error(self) -> float:
        """A bound on the error of `reward_per_step`, where `value` is infinite."""
        error = self._start.gain_errors[0] / self._chain.endless_probability()[0]
        return float(error + GAIN_PRECISION * abs(self.reward_per_step))

    @cached_property
    def ending_chance(self) -> float:
        """The probability that an episode ends, within the horizon if there is one."""
        return float(self._chain.ending_chance()[0])

    @cached_property
    def expected_steps(self) -> float:
        """The mean length of an episode, cut at the horizon: inf if it may never end."""
        return float(self._chain.expected_steps()[0])

    def _refine(self) -> None:
        """Work out again, with more digits, whatever `error_bound` covers, if floats lost theirs."""
        model = model_with(self.model, self.rows.actions)
        product = self._product
        policy = self.probabilities
        if not is_small(model, product.state) or (
            self._start.accurate and (not product.plain or self.by_node.accurate)
        ):
            return
        if not product.plain:
            if not is_small(model, product.state_row_pairs // len(product.rows)):
                return
            model, row = as_model(model, product)
            policy = policy[row]
        if refined := refine(model, policy, 1, policy.argmax(axis=1)):
            self.by_node, self._start = refined.values if product.plain else self.by_node, refined.start

    @cached_property
    def _choice_values(self) -> Values:
        product, gamma, later = self._product, self.model.gamma, self.by_node
        rewards = product.mdp.rewards[product.state].ravel()
        if self.horizon == 0:
            return later.averaged(product.transitions, 0.0, 0.0)
        if self.horizon is not None:
            later = self._chain.values(gamma, self.horizon - 1)
        return later.averaged(product.transitions, rewards, gamma)

    @cached_property
    def _observation_visits(self) -> Floats:
        product = self._product
        system = System(self._chain.transitions, min(self.model.gamma, OCCUPANCY_GAMMA))
        return product.edge_visits(np.abs(system.solve(product.start, transposed=True)))

    def _weights(self, group: Ints, n_groups: int) -> Matrix:
        """(groups, observation edges): each edge's share of the visits to its group."""
        edges = np.flatnonzero(self._observation_visits)
        edges = edges[np.argsort(group[edges], kind="stable")]
        visits, owner = self._observation_visits[edges], group[edges]
        indptr = np.searchsorted(owner, np.arange(n_groups + 1))
        return from_parts(indptr, edges, visits / sums_by(owner, visits)[owner], len(group))

    def _by_state(self, part: str) -> Floats:
        if self._product.plain:
            return np.asarray(getattr(self.by_node, part))
        return self._mean_over(
            self._product.state[self._product.observation_target], self.model.n_states, part
        )

    def _mean_over(self, group: Ints, n_groups: int, part: str = "total") -> Floats:
        weights = self._weights(group, n_groups)
        product, n_actions = self._product, len(self.rows.actions)
        acting = from_parts(
            np.arange(len(group) + 1) * n_actions,
            product.observation_choices,
            self.probabilities[product.observation_row].ravel(),
            product.transitions.shape[0],
        )
        means = getattr(self._choice_values.averaged(weights @ acting), part)
        return np.where(np.diff(weights.indptr) > 0, means, np.nan)


def evaluate(model: Model, policy: PolicyLike | Plan, horizon: int | None = None) -> Evaluation:
    """The exact value of a policy at the model's discount, within `horizon` steps if that is given.

    `policy` is a Policy, a (rows, actions) array of probabilities, an array of one action number for each
    row, or a function or dict from an observation's label to an action's label or to probabilities.
    """
    if isinstance(policy, Plan):
        from tdlab.exact.evaluation.evaluate_plan import PlanEvaluation

        return PlanEvaluation(model, policy, horizon)
    return Evaluation(model, policy, horizon)

"""The exact scores of a few policies. Their chains are set side by side and solved as one."""

import numpy as np

from tdlab.errors import check_count
from tdlab.exact.evaluation.finite_horizon import MAX_HORIZON, values_within
from tdlab.exact.evaluation.markov_reward_process import Chain, Values
from tdlab.exact.evaluation.product_mdp import ProductMDP
from tdlab.exact.linalg.csr import from_parts
from tdlab.support.arrays import Floats, Ints
from tdlab.support.caching import lazy


class InducedChain:
    """The chains of a stack of policies, and the scores that each earns from the start."""

    def __init__(
        self, product: ProductMDP, probabilities: Floats, horizon: int | None, order: Ints | None = None
    ) -> None:
        self.product = product
        self.choices = product.choices(probabilities)
        self.transitions = product.policy_transitions(self.choices, order)
        self.horizon = None if horizon is None else check_count("horizon", horizon, 0, MAX_HORIZON)
        self._copies = len(probabilities)
        self._chains: dict[float, Chain] = {}

    def totals(
        self, rewards: Floats, gamma: float, horizon: int | None, errors: Floats | None = None
    ) -> Values:
        """The value at each node of a reward given for each node."""
        if horizon is not None:
            return values_within(self.transitions, rewards, errors, gamma, horizon, self._copies)
        return self._chains.setdefault(gamma, Chain(self.transitions, gamma)).values(rewards, errors)

    def values(self, gamma: float, horizon: int | None) -> Values:
        """The same for the model's own rewards."""
        return self.totals(self._rewards, gamma, horizon, self._reward_errors)

    def counts(self, of_pairs: Floats) -> Values:
        """The undiscounted total, within the horizon, of a number given for each pair."""
        return self.totals(self.product.expected(self.choices, of_pairs), 1, self.horizon)

    def at_start(self, values: Values) -> Values:
        nodes, n = np.flatnonzero(self.product.start), self.product.n_nodes
        copies = np.arange(self._copies)
        indptr, columns = np.arange(self._copies + 1) * len(nodes), (copies[:, None] * n + nodes).ravel()
        probabilities = np.tile(self.product.start[nodes], self._copies)
        return values.averaged(from_parts(indptr, columns, probabilities, self._copies * n))

    @lazy
    def _rewards(self) -> Floats:
        return self.product.expected(self.choices, self.product.mdp.rewards)

    @lazy
    def _reward_errors(self) -> Floats:
        return self.product.reward_errors(self.choices, self._rewards)

    def value(self, gamma: float) -> Floats:
        return self.at_start(self.values(gamma, self.horizon)).total

    def ending_chance(self) -> Floats:
        if self.horizon is None and (self._steps.gain == 0).all():
            return np.ones(self._copies)
        probability = np.clip(self.at_start(self.counts(self.product.mdp.ends)).total, 0, 1)
        return np.where(self._steps.gain == 0, 1.0, probability) if self.horizon is None else probability

    def endless_probability(self) -> Floats:
        return self._steps.gain

    def expected_steps(self) -> Floats:
        return self._steps.total

    def reward_per_step(self) -> Floats:
        """Over episode after episode. If one of them can last for ever, sooner or later one does."""
        steps, earned = self._steps, self.at_start(self.values(1, self.horizon))
        if steps.gain.all():
            return earned.gain / steps.gain
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.where(steps.gain == 0, earned.bias / steps.bias, earned.gain / steps.gain)

    @lazy
    def _steps(self) -> Values:
        return self.at_start(self.counts(np.ones_like(self.product.mdp.ends)))

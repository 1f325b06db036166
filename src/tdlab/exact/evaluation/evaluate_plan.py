"""The exact scores of a policy that goes by the steps left, worked out backwards from its last step."""

from functools import cached_property

import numpy as np

from tdlab.agents.policies.plan import Plan
from tdlab.errors import InputError
from tdlab.exact.evaluation.align_policy import match_stack
from tdlab.exact.evaluation.evaluate import Evaluation
from tdlab.exact.evaluation.induced_chain import InducedChain
from tdlab.exact.evaluation.markov_reward_process import Values
from tdlab.exact.evaluation.product_mdp import ProductMDP
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats


class PlanEvaluation(Evaluation):
    """`v`, `q` and `probabilities` are those of the first step."""

    _chain: "_PlannedChain"

    def __init__(self, model: Model, plan: Plan, horizon: int | None = None) -> None:
        if model.hidden:
            raise InputError(
                f"{model.name} has hidden state, and a plan goes by the state; "
                "give its fully_observed() form (--fully-observed)."
            )
        product, translate = match_stack(model, plan.rows)
        steps = translate(plan.probabilities)
        self._score(model, steps[0], _PlannedChain(product, steps, plan.steps_to_score(horizon)))

    @cached_property
    def _choice_values(self) -> Values:
        mdp, gamma = self._product.mdp, self.model.gamma
        if not self.horizon:
            return super()._choice_values
        later = self._chain.backwards(mdp.rewards, gamma, self.horizon, first=1)
        return Values.finite(later, lambda: later * 0).averaged(mdp.transitions, mdp.rewards.ravel(), gamma)


class _PlannedChain(InducedChain):
    def __init__(self, product: ProductMDP, steps: Floats, horizon: int) -> None:
        super().__init__(product, steps[:1], horizon)
        self._policies = steps

    def backwards(self, rewards: Floats, gamma: float, horizon: int | None, first: int = 0) -> Floats:
        """The value in each state, at step `first`, of a reward given for each pair."""
        v = np.zeros(len(rewards))
        for policy in self._policies[first:horizon][::-1]:
            v = np.einsum("ij,ij->i", policy, rewards + gamma * self.product.mdp.expect(v))
        return v

    def values(self, gamma: float, horizon: int | None) -> Values:
        mdp = self.product.mdp
        each_step = 2 * mdp.rounding * len(self._policies) * np.abs(mdp.rewards) + 2 * mdp.reward_errors
        return Values.finite(
            self.backwards(mdp.rewards, gamma, horizon), lambda: self.backwards(each_step, gamma, horizon)
        )

    def counts(self, of_pairs: Floats) -> Values:
        total = self.backwards(of_pairs, 1, self.horizon)
        return Values.finite(total, lambda: 2 * self.product.mdp.rounding * len(self._policies) * total)

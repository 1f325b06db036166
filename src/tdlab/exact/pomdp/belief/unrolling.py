"""A belief policy on a model: as a finite-state controller, if it meets few enough beliefs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tdlab.agents.policies.belief_filter import BeliefFilter
from tdlab.agents.policies.belief_policy import BeliefPolicy
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError
from tdlab.exact.pomdp.histories import ControllerRows, histories
from tdlab.problems.model import Model
from tdlab.support.arrays import Ints
from tdlab.support.labels import Numbering, quoted

MAX_BELIEFS = 2_000


class TooManyBeliefsError(InputError):
    pass


def filter_of(model: Model) -> BeliefFilter:
    outcomes, starts = model.outcomes, model.starts
    goes_on = ~outcomes.terminated
    state, action = np.divmod(outcomes.pair[goes_on], model.n_actions)
    return BeliefFilter(
        model.n_states,
        np.append(action, np.full_like(starts.state, -1)),
        np.append(outcomes.observation[goes_on], starts.observation),
        np.append(state, np.zeros_like(starts.state)),
        np.append(outcomes.next_state[goes_on], starts.state),
        np.append(outcomes.probability[goes_on], starts.probability),
    )


class Alignment(NamedTuple):
    """A policy may be evaluated on another model than its own, with the same names."""

    observation: Ints
    """The policy's number for each of the model's rows."""
    action: Ints
    """The model's number for each of the policy's actions."""

    @classmethod
    def of(cls, model: Model, policy: BeliefPolicy) -> "Alignment":
        rows, number_of_action = policy.rows, Numbering("action", model.actions)
        try:
            observation = [rows.number_of_observation(label) for label in model.observations]
            action = [number_of_action(label) for label in rows.actions]
        except InputError as error:
            raise InputError(f"the policy does not fit {model.name}: {error}") from None
        return cls(np.array([*observation, rows.empty]), np.array(action))


def unroll(model: Model, policy: BeliefPolicy) -> Policy:
    """The same policy, with a row for each belief that it meets.

    Beliefs that agree to twelve decimals, and hold the same states, count as one. Actions that the policy
    never takes lead to the memoryless rows, which come first.
    """
    plain, aligned, truth = histories(model).rows, Alignment.of(model, policy), filter_of(model)
    alphabet = replace(plain, remember_actions=True)
    width = alphabet.symbol(plain.empty, model.n_actions - 1) + 1
    elsewhere = np.minimum(np.arange(width) % (plain.empty + 1), len(plain) - 1)
    waiting = [(policy.filter.before_start, truth.before_start, -1)]
    numbers: dict[bytes, int] = {}
    symbols, actions, successors = [], [], [elsewhere]
    for belief, possible, own_action in waiting:
        action = -1 if own_action < 0 else int(aligned.action[own_action])
        successors.append(elsewhere.copy())
        for seen in np.unique(
            truth.observation[(truth.action == action) & (possible[truth.state, 0] > 0)]
        ).tolist():
            now_possible = np.sign(truth.joint(possible, action, seen))
            now = policy.filter.update(belief, own_action, int(aligned.observation[seen]))
            key = np.concatenate([now.round(12), np.sign(now), now_possible]).tobytes()
            if key not in numbers:
                if len(numbers) == min(MAX_BELIEFS, 20_000_000 // max(len(key) // 8, width)):
                    raise TooManyBeliefsError(
                        f"the policy meets more than {len(numbers):,} beliefs on {model.name}, too many to "
                        "evaluate exactly; leave out exact, for an estimate."
                    )
                allowed = plain.legal[seen, aligned.action]
                if not allowed.any():
                    raise InputError(f"the policy has no legal action for {quoted(plain.labels[seen])}.")
                chosen = int(policy.choose(now, allowed[:, None])[0])
                numbers[key] = len(plain) + len(numbers)
                waiting.append((now, now_possible, chosen))
                symbols.append(alphabet.symbol(seen, action))
                actions.append(aligned.action[chosen])
            successors[-1][alphabet.symbol(seen, action)] = numbers[key]
    legal = np.concatenate([plain.legal, np.eye(model.n_actions, dtype=np.bool_)[actions]])
    offsets = width * np.concatenate([np.zeros(len(plain)), 2 + np.arange(len(numbers)), [1]])
    rows = ControllerRows(
        plain.observations,
        plain.actions,
        np.append(plain.histories, symbols)[:, None],
        legal,
        remember_actions=True,
        offsets=offsets.astype(np.uint32),
        successors=np.concatenate(successors).astype(np.uint32),
    )
    return Policy(rows, rows.uniform)

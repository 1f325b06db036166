"""Training many runs of an agent, and carrying on from where training stopped."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.agent_archive import with_code
from tdlab.agents.methods.sarsa import Sarsa
from tdlab.agents.schedules import Linear
from tdlab.errors import InputError, check_count
from tdlab.learning.budget import Budget, budget_for, with_defaults
from tdlab.learning.engine.batch import Batch, seed_or_new
from tdlab.learning.engine.batch_state import restore, state_arrays
from tdlab.learning.engine.choose_features import check_can_follow, followed_policy, layout_for
from tdlab.learning.engine.compiled_runner import threads_or_all
from tdlab.learning.engine.run_batch import Checkpoints, Progress, run_batch
from tdlab.learning.result import Result
from tdlab.learning.tuning.tune import Tuning
from tdlab.problems import Problem
from tdlab.problems.identity import differences
from tdlab.problems.live_environment import Live, Sampled
from tdlab.problems.model import Model

EARLIER = 0.75
"""Without a model, Q is kept when this share of the budget is used."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during training. `result` holds the work done, and `resume` takes it further."""

    def __init__(self, result: Result) -> None:
        super().__init__("the work done is in this exception's `result` (at a prompt: sys.last_value.result)")
        self.result = result


def untrained(
    problem: Problem,
    agent: Agent,
    budget: Budget,
    runs: int,
    seed: int | None,
    policy: Any = None,
    checkpoints: int | Sequence[int] | None = None,
    tuning: Tuning | None = None,
) -> Result:
    """The runs before their first step."""
    if policy is not None:
        check_can_follow(agent)
    agent = with_defaults(agent, problem, budget)
    layout = layout_for(problem, agent)
    run_numbers = range(check_count("runs", runs))
    followed = followed_policy(problem, layout, policy)
    if policy is not None:
        agent = replace(agent, epsilon=0.0)
    batch = Batch(problem, [agent], layout, budget, seed_or_new(seed), run_numbers, followed)
    planned = Checkpoints.planned(batch, checkpoints)
    return Result(batch, planned, tuning, (), _earlier(batch, planned))


def _earlier(batch: Batch, checkpoints: Checkpoints) -> Checkpoints | None:
    time = int(EARLIER * batch.budget.size)
    wanted = not (isinstance(batch.problem, Model) or len(checkpoints.times)) and batch.followed is None
    return Checkpoints.planned(batch, [time]) if wanted and time else None


def finish(result: Result, threads: int | None = None, progress: Progress | None = None) -> Result:
    """Use up the budget of a result that nobody else holds yet."""
    try:
        run_batch(result.batch, threads_or_all(threads), result.earlier or result.checkpoints, progress)
    except KeyboardInterrupt:
        raise Interrupted(result) from None
    except InputError as error:
        if isinstance(result.problem, Live):
            error.result = result
        raise
    return result


def resume(
    result: Result,
    episodes: int | None = None,
    steps: int | None = None,
    problem: Problem | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    allow_changes: bool = False,
    agent: Agent | type[Agent] | None = None,
    compiled: bool = True,
) -> Result:
    """A new result that carries `result` on to its own budget, or to a larger total."""
    problem = result.problem if problem is None else _same_problem(result.problem, problem, allow_changes)
    old = result.budget
    new = old if episodes is None and steps is None else budget_for(problem, episodes, steps, old.max_steps)
    stretches = new != old and has_default_rates(result)
    if new != old:
        _check_extension(result.agent, old, new, stretches)
    coded = result.agent if agent is None else with_code(result.agent, agent, allow_changes)
    coded = replace(coded, compiled=compiled and getattr(agent, "compiled", True))
    finished = finish(_copy(result, coded, problem, old), threads, progress)
    if stretches:
        finished = replace(finished, extended_from=(*finished.extended_from, old.size))
        rates = {name: getattr(coded, name) for name in ("alpha", "epsilon")}
        linear: dict[str, Any] = {name: Linear(r.start) for name, r in rates.items() if isinstance(r, Linear)}
        coded = with_defaults(replace(coded, **linear), problem, new)
    return finished if new == old else finish(_copy(finished, coded, problem, new), threads, progress)


def has_default_rates(result: Result) -> bool:
    if result.tuning:
        return "alpha" in result.tuning.chosen
    agent, fixed = result.agent, with_defaults(Sarsa(), result.problem, result.budget)
    return agent.alpha == fixed.alpha and (agent.epsilon == fixed.epsilon or result.followed is not None)


def _same_problem(old: Problem, new: Problem, allow_changes: bool) -> Problem:
    if isinstance(old, Model):
        if allow_changes and isinstance(new, Model) and _fits_the_same_table(old, new):
            return new
        raise InputError(
            f"this result holds its own model of {old.name}; leave out the problem, or give one with the "
            "same states, legal actions and γ, none of it hidden, and allow_changes=True (--allow-changes)."
        )
    if isinstance(new, Model) or _outline(old) != _outline(new):
        raise InputError(
            f"this result was learned by stepping {old.name}; give that problem, loaded as before."
        )
    if not allow_changes and (parts := differences(old.identity, new.identity)):
        raise InputError(
            f"{new.name} differs from the problem that this result was learned on, in: "
            f"{', '.join(parts[:5])}; give it with the same options, or carry on in this one with "
            "allow_changes=True (--allow-changes)."
        )
    return replace(new, gamma=old.gamma)


def _fits_the_same_table(old: Model, new: Model) -> bool:
    one, other = ((tuple(model.states), tuple(model.actions), model.gamma) for model in (old, new))
    return one == other and not (old.hidden or new.hidden) and np.array_equal(old.legal, new.legal)


def _outline(problem: Sampled) -> tuple[Any, ...]:
    return problem.n_actions, problem.n_observations or problem.observations, problem.simulation_size


def _check_extension(agent: Agent, old: Budget, new: Budget, stretches: bool) -> None:
    if new.unit != old.unit or new.size < old.size:
        raise InputError(f"this result has a budget of {old}; give a larger total of {old.unit}.")
    alpha = None if stretches else agent.alpha
    if isinstance(alpha, Linear) and bool(alpha.episodes) == bool(old.episodes) and alpha(old.size) == 0:
        raise InputError(
            f"alpha ({alpha}) has fallen to 0, so more {old.unit} would learn nothing; train again with the "
            "larger budget, or start from this table with initial_q."
        )


def _copy(result: Result, agent: Agent, problem: Problem, budget: Budget) -> Result:
    old = result.batch
    layout = layout_for(problem, result.agent)
    batch = Batch(problem, [agent], layout, budget, old.seed, old.run_numbers, old.followed)
    arrays = state_arrays(old)
    if budget != old.budget:
        arrays["curves"] = _stretched(old, budget)
    restore(batch, arrays)
    earlier = result.earlier if budget == old.budget else None
    return replace(
        result,
        batch=batch,
        checkpoints=deepcopy(result.checkpoints),
        earlier=deepcopy(earlier) or _earlier(batch, result.checkpoints),
    )


def _stretched(batch: Batch, budget: Budget) -> Any:
    """The curves in the bins of a larger budget. A bin of steps that straddles two new ones is shared out."""
    if budget.episodes:
        return np.pad(batch.curves, [(0, 0), (0, 0), (0, budget.bins - batch.budget.bins)])
    old, new = np.append(0, batch.budget.bin_ends)[:, None], np.append(0, budget.bin_ends)
    overlap = np.minimum(old[1:], new[1:]) - np.maximum(old[:-1], new[:-1])
    return batch.curves @ (overlap.clip(0) / (old[1:] - old[:-1]))

"""The public verbs. Each loads its source and picks the exact or the sampled route.

They import what they need when called, so that using one does not pay for the others.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tdlab.errors import InputError, check_count, check_flag, check_number
from tdlab.formats.loading import load, load_again
from tdlab.problems.model import Model
from tdlab.support.files import PathLike
from tdlab.views.render.progress import progress_bar

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tdlab.agents.agent import Agent
    from tdlab.exact.evaluation.evaluate import Evaluation
    from tdlab.exact.linear_td import FixedPoint
    from tdlab.exact.pomdp.belief.optimum import BeliefOptimum
    from tdlab.exact.pomdp.diagnose import Diagnosis
    from tdlab.exact.pomdp.policy_search import BestPolicy
    from tdlab.exact.solving import Solution
    from tdlab.experiments.comparison import Comparison
    from tdlab.learning.result import Result
    from tdlab.learning.scoring.monte_carlo import Rollouts


def train(
    problem: Any,
    agent: "Agent | type[Agent] | str" = "sarsa",
    *,
    episodes: int | None = None,
    steps: int | None = None,
    runs: int = 1,
    seed: int | None = None,
    max_steps: int | None = None,
    threads: int | None = None,
    checkpoints: int | Sequence[int] | None = None,
    policy: Any = None,
    progress: bool | None = None,
    compiled: bool = True,
) -> "Result":
    """Train `runs` independent copies of `agent`, each for `episodes` or `steps`.

    Run i depends on (seed, i) and the settings alone. Left out, the budget suits the problem, the seed is
    drawn, episodes are cut at the problem's limit or else 10,000 steps, and all cores are used.
    An agent with neither α nor ε is first tuned by pilots, and `result.agent` has what they chose.
    `checkpoints` keeps Q at that many even times, or at the times listed. Given a `policy`, the agent follows
    it instead of exploring. Ctrl-C raises `Interrupted`, which holds the work done.
    `compiled=False` runs the same method in plain Python, for a debugger.
    """
    from tdlab.agents.methods.registry import as_agent
    from tdlab.learning.budget import budget_for, with_restarts
    from tdlab.learning.engine.batch import seed_or_new
    from tdlab.learning.engine.choose_features import with_matched_target
    from tdlab.learning.engine.compiled_runner import threads_or_all
    from tdlab.learning.train import finish, untrained
    from tdlab.learning.tuning.tune import Tuner

    problem = load(problem)
    agent = with_matched_target(problem, as_agent(agent))
    agent = agent if compiled is True else replace(agent, compiled=compiled)
    seed, runs = seed_or_new(seed), check_count("runs", runs)
    budget, tuning = budget_for(problem, episodes, steps, max_steps, [agent]), None
    if agent.needs_tuning and (policy is None or agent.memory == "auto"):
        if policy is not None:
            raise InputError(
                "an agent that follows a policy has that policy's memory; leave out memory='auto'."
            )
        with progress_bar(f"Tuning {agent.name} on {problem.name}", progress) as show:
            tuner = Tuner(problem, seed, threads_or_all(threads), max_steps is None, show)
            if episodes is None and steps is None:
                budget = tuner.default_budget([agent], max_steps)
            agent, tuning = tuner.tune(agent, budget)
    if max_steps is None:
        budget = with_restarts(budget, problem, agent)
    result = untrained(problem, agent, budget, runs, seed, _policy(policy, problem), checkpoints, tuning)
    with progress_bar(f"{agent.name} on {problem.name}", progress) as show:
        return finish(result, threads, show)


def resume(
    result: "Result | PathLike",
    *,
    episodes: int | None = None,
    steps: int | None = None,
    problem: Any = None,
    agent: "Agent | type[Agent] | None" = None,
    allow_changes: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
    compiled: bool = True,
) -> "Result":
    """Carry a result, or a saved one, on to the end of its budget, or to a larger total.

    On a model or a simulator the tables equal those of an unbroken training bit for bit. A saved file holds
    no code, so a live environment or a simulator must be given again as `problem`. One with other options
    or code is refused, unless you `allow_changes`. So too a method or a schedule of your own is given again
    as `agent`, unless its class is defined in this process.
    """
    from tdlab.learning.result import Result
    from tdlab.learning.train import resume

    result = result if isinstance(result, Result) else Result.load(result)
    problem = None if problem is None else load_again(result.problem, problem)
    with progress_bar(f"{result.agent.name} on {result.problem.name}", progress) as show:
        return resume(result, episodes, steps, problem, threads, show, allow_changes, agent, compiled)


def compare(
    problem: Any,
    agents: Any = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    runs: int | None = None,
    seed: int | None = None,
    max_steps: int | None = None,
    measure: str | None = None,
    checkpoints: int | Sequence[int] | None = None,
    pick_by: str | None = "final",
    policy: Any = None,
    output: PathLike | None = None,
    threads: int | None = None,
    executor: "Executor | None" = None,
    progress: bool | None = None,
    **settings: Any,
) -> "Comparison":
    """Train many runs of each agent, and keep each run's scores and each agent's mean curve.

    `agents` is a list or dict of agents or method names, and by default the three methods. Any agent setting
    can follow as a keyword: one value goes to every agent, and a list is swept, as in `alpha=[0.1, 0.5]`.
    There are 30 `runs` by default, or 5 in a live environment, and run i of each setting is run i of `train`
    with the same seed. After a sweep, each agent's best setting by the score `pick_by` is measured again.

    Given a `policy`, the agents follow it and predict, and on a model they are ranked by the score "error".

    `measure` is "return", "discounted_return" or "reward_per_step". Finished work is kept in the folder
    `output`, so that the same call does only what is missing. `executor` takes the place of the threads.
    """
    from tdlab.experiments import compare as comparing
    from tdlab.experiments.run_experiment import Resources
    from tdlab.experiments.shard_store import Folder
    from tdlab.experiments.shards import Conditions
    from tdlab.experiments.sweep import sweep_of
    from tdlab.learning.budget import budget_for
    from tdlab.learning.engine.batch import seed_or_new
    from tdlab.learning.engine.choose_features import with_matched_target
    from tdlab.learning.engine.compiled_runner import threads_or_all
    from tdlab.learning.tuning.tune import Tuner

    source = problem if isinstance(problem, str) else None
    problem, sweep = load(problem), sweep_of(agents, settings)
    sweep = replace(sweep, agents=[with_matched_target(problem, agent) for agent in sweep.agents])
    folder = None if output is None else Folder(output)
    seed = seed_or_new(folder.seed if folder and seed is None else seed)
    budget = budget_for(problem, episodes, steps, max_steps, sweep.agents)
    runs, measure = comparing.runs_for(problem, runs), comparing.measure_for(problem, measure)
    comparing.check_executor(executor)
    first_release = folder is not None and folder.from_first_release
    restarts, tuned = max_steps is None and not first_release, {}
    to_tune = [agent for agent in sweep.agents if agent.needs_tuning]
    if to_tune and policy is None and not first_release:
        with progress_bar(f"Tuning on {problem.name}", progress) as show:
            tuner = Tuner(problem, seed, threads_or_all(threads), restarts, show)
            if episodes is None and steps is None:
                budget = tuner.default_budget(sweep.agents, max_steps)
            tuned = {agent: tuner.tune(agent, budget) for agent in to_tune}
    predicts = policy is not None and isinstance(problem, Model)
    if predicts and pick_by == "final":
        pick_by = "error"  # one policy earns the same whoever follows it
    if checkpoints is None and (predicts or pick_by == "error"):
        checkpoints = 1
    times = comparing.checkpoints_for(problem, budget, checkpoints)
    if policy is not None:
        policy = comparing.policy_to_follow(problem, sweep.agents, _policy(policy, problem))
    conditions = Conditions(problem, budget, seed, measure, times, restarts, tuned, policy)
    with progress_bar(f"Comparing on {problem.name}", progress) as show:
        resources = Resources(threads_or_all(threads), executor, folder, show)
        comparison = comparing.run_comparison(conditions, sweep, runs, pick_by, resources)
    comparison.source = source
    return comparison


def solve(
    problem: Any,
    epsilon: float = 0,
    gamma: float | None = None,
    memory: int | str = 1,
    *,
    remember_actions: bool = False,
    memory_bits: int = 0,
    stochastic: bool = False,
    horizon: int | None = None,
    seconds: float = 10,
    tolerance: float = 0,
) -> "Solution | BestPolicy | BeliefOptimum":
    """The optimum, or with `epsilon` the best that an ε-greedy agent can do.

    Where state is hidden, it is the best deterministic policy for `memory`, or the best `stochastic` one,
    searched for up to `seconds`. `memory="belief"` bounds the best of all policies. Where nothing is hidden,
    the answer is right to rounding or, sooner, to a `tolerance` that you give. With a `horizon`, it is the
    best plan for that many steps, whose policy goes by the steps left.
    """
    model = _model(problem, gamma, "solved")
    epsilon, stochastic = check_number("epsilon", epsilon, 0, 1), check_flag("stochastic", stochastic)
    if not isinstance(memory, str):
        memory = check_count("memory", memory)
    elif memory != "belief":
        raise InputError(f"memory is {memory!r}; give a number of observations, or 'belief'.")
    elif stochastic or remember_actions or memory_bits:
        raise InputError("no policy beats the belief optimum; leave out stochastic and other memory.")
    if horizon is not None:
        from tdlab.exact.backward_induction import best_plan

        return best_plan(model, horizon, epsilon)
    if not model.hidden:
        from tdlab.exact.solving import solve

        return solve(model, epsilon, tolerance)
    if epsilon:
        raise InputError(
            f"{model.name} has hidden state, where no best ε-greedy policy is known; leave out epsilon, "
            "or solve its fully_observed() form."
        )
    from tdlab.exact.pomdp.solve_hidden import solve_hidden

    return solve_hidden(model, memory, remember_actions, memory_bits, stochastic, seconds, tolerance)


def evaluate(
    problem: Any,
    policy: Any,
    gamma: float | None = None,
    horizon: int | None = None,
    *,
    exact: bool | None = None,
    episodes: int | None = None,
    seed: int | None = None,
) -> "Evaluation | Rollouts":
    """Score a policy, a (rows, actions) array of probabilities, or a function of the observation.

    A function returns an action, or probabilities as a dict or a list. A file or a DataFrame is read as a
    policy. On a model the answer is exact. Otherwise, or with `exact=False`, it is estimated from `episodes`
    fresh rollouts, which also suits a function that draws at random or keeps state, and a belief policy
    that meets too many beliefs. By default there are 1,000, or 30 if none of those ends within 10,000 steps.
    """
    problem = _model(problem, gamma, "evaluated exactly") if exact else load(problem, gamma)
    policy = _policy(policy, problem)
    if isinstance(problem, Model) and hasattr(policy, "vector_actions"):
        from tdlab.learning.scoring.belief_rollouts import score_beliefs

        return score_beliefs(problem, policy, horizon, exact, episodes, seed)
    if isinstance(problem, Model) and exact is not False:
        from tdlab.exact.evaluation.evaluate import evaluate

        return evaluate(problem, policy, horizon)
    from tdlab.learning.scoring.monte_carlo import roll_out

    return roll_out(problem, policy, episodes, horizon, seed)


def fixed_point(
    problem: Any, features: Any, policy: Any = None, target_policy: Any = None, *, lam: float = 0
) -> "FixedPoint":
    """Where TD(λ) settles with linear `features` on a model, and whether its expected update diverges.

    `policy` acts, and is uniform by default. The values learned are its own, or those of `target_policy`.
    """
    from tdlab.exact.linear_td import fixed_point

    model = _model(problem, None, "solved")
    return fixed_point(model, features, _policy(policy, model), _policy(target_policy, model), lam)


def diagnose(
    problem: Any, policy: Any = None, memory: int = 3, *, remember_actions: bool = False, seconds: float = 10
) -> "Diagnosis":
    """Find out what states that look alike cost, how much of that can be recovered, and by what."""
    from tdlab.exact.pomdp.diagnose import diagnose

    model = _model(problem, None, "diagnosed")
    return diagnose(model, _policy(policy, model), memory, remember_actions, seconds)


def read_policy(
    source: Any,
    problem: Any,
    *,
    columns: Any = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Any:
    """A policy for `problem` from a saved or exported file, or from a table of states and actions."""
    from tdlab.formats.policy_files import read_policy

    return read_policy(source, load(problem), columns, encoding=encoding, decimal=decimal, sheet=sheet)


def to_gymnasium(problem: Any) -> Any:
    """Any problem as a Gymnasium environment."""
    from tdlab.formats.gym.to_gymnasium import to_gymnasium

    return to_gymnasium(load(problem))


def _policy(policy: Any, problem: Any) -> Any:
    from tdlab.agents.policies.base import BasePolicy
    from tdlab.agents.policies.linear_policy import TilePolicy

    if isinstance(policy, str | os.PathLike) or hasattr(policy, "columns"):
        policy = read_policy(policy, problem)
    if isinstance(policy, BasePolicy) and isinstance(policy, TilePolicy) != (problem.n_observations is None):
        raise InputError(
            f"of the policy and {problem.name}, only one has continuous observations; "
            "give the problem that the policy was learned on."
        )
    return policy


def _model(source: Any, gamma: float | None, done: str) -> Model:
    problem = load(source, gamma)
    if not isinstance(problem, Model):
        why = "".join(f" {note}" for note in problem.notes)
        raise InputError(
            f"{problem.name} has no model, so it cannot be {done}; train or evaluate it instead.{why}"
        )
    return problem

"""The scores of the policies that a batch has learned."""

import numpy as np

from tdlab.agents.exploration import epsilon_greedy
from tdlab.agents.features.tabular import Rows
from tdlab.exact.evaluation.product_mdp import product_mdp
from tdlab.exact.mdp.matrices import mdp_matrices
from tdlab.kernels import state
from tdlab.learning.engine.batch import Batch
from tdlab.learning.engine.run_batch import Checkpoints
from tdlab.learning.learned_policies import exploring_policies, last_epsilons
from tdlab.learning.result import Result
from tdlab.learning.scoring.reachable_policy import Graph, mark_greedy_choices
from tdlab.learning.scoring.reference_values import limiting_table
from tdlab.learning.scoring.score_runs import ROLLOUT_EPISODES, exact_scores, rollouts
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats, Ints

EXPLORING_RUNS = 1_000
"""Of each setting, so many runs have their exploring policy judged. No two such policies are alike, and
judging one takes about as long as a short run does."""

Columns = dict[str, Floats]
"""Numbers by name, with the runs along the first axis."""


def judge(batch: Batch, checkpoints: Checkpoints, threads: int, first_run: int) -> Columns:
    """Exactly on a model, and otherwise by fresh episodes. `first_run` is the experiment's."""
    model = batch.problem
    if not isinstance(model, Model):
        means = rollouts(batch, threads, ROLLOUT_EPISODES, exploring=False).curves.mean(axis=2)
        return {"greedy": means[:, state.DISCOUNTED_RETURNS], "greedy_return": means[:, state.RETURNS]}

    greedy = _GreedyPolicies(batch, model, batch.values(), threads)
    columns = {"greedy": greedy.scores("value")}
    if model.continuing:
        columns["greedy_reward_per_step"] = greedy.scores("reward_per_step")
    else:
        # Where every step costs, the value already says whether an episode may go on for ever.
        all_cost = model.gamma == 1 and mdp_matrices(model).going_on_costs
        endless = np.isneginf(columns["greedy"]) if all_cost else greedy.scores("ending_chance") < 1
        columns["never_ends"] = (endless & (batch.records["diverged"] == 0)).astype(np.float64)
    columns |= _exploring(batch, columns["greedy"], threads, first_run)
    if len(checkpoints.times):
        columns |= _over_time(batch, model, checkpoints, threads)
    return columns


class _GreedyPolicies:
    """Tables differ from run to run, but their greedy routes often agree, and each route is judged once."""

    def __init__(self, batch: Batch, model: Model, values: Floats, threads: int) -> None:
        rows = batch.layout.rows
        assert isinstance(rows, Rows)
        own = product_mdp(model, rows.memory, rows.remember_actions)
        arrays = (
            own.observation_indptr,
            own.observation_row,
            own.observation_target,
            own.transitions.indptr,
            own.transitions.indices,
        )
        graph = Graph(np.flatnonzero(own.start), *(array.astype(np.int64) for array in arrays))
        chosen = np.zeros(values.shape, np.bool_)
        mark_greedy_choices(graph, values, chosen)
        bits = np.packbits(chosen.reshape(len(chosen), -1), axis=1)
        _, firsts, self._which = np.unique(bits.view(f"V{bits.shape[1]}")[:, 0], True, True)
        # A row that is never reached may hold any legal action. One alone keeps the chain sparse.
        self._first_legal = rows.legal.argmax(axis=1)[:, None] == np.arange(len(rows.actions))
        self._batch, self._distinct, self._threads = batch, chosen[firsts], threads

    def scores(self, measure: str) -> Floats:
        def policies(some: Ints) -> Floats:
            return epsilon_greedy(np.where(self._distinct[some], 2.0, self._first_legal))

        return exact_scores(self._batch, policies, len(self._distinct), self._threads, measure)[self._which]


def _exploring(batch: Batch, greedy: Floats, threads: int, first_run: int) -> Columns:
    """The value of each policy with exploration as training left it, and that ε if it is one number."""
    epsilons, sound = last_epsilons(batch), batch.records["diverged"] == 0
    wanted = np.tile(np.asarray(batch.run_numbers) - first_run, len(batch.agents)) < EXPLORING_RUNS
    values = np.where(wanted, np.where(sound, greedy, -np.inf), np.nan)
    judged = np.flatnonzero((epsilons != 0) & sound & wanted)
    policies = exploring_policies(batch)
    values[judged] = exact_scores(batch, lambda some: policies(judged[some]), len(judged), threads)
    return {"exploring": values, "last_epsilon": np.where(sound, epsilons, np.nan)}


def _over_time(batch: Batch, model: Model, checkpoints: Checkpoints, threads: int) -> Columns:
    tables = checkpoints.values
    greedy = _GreedyPolicies(batch, model, tables.reshape(-1, *tables.shape[2:]), threads).scores("value")
    reached = ~np.isnan(tables).all(axis=(2, 3))
    exact = limiting_table(model, batch.agents[0])
    errors = np.full(reached.shape, np.nan)
    if exact is not None:
        with np.errstate(over="ignore", invalid="ignore"):
            errors = np.where(reached, Result(batch, checkpoints).errors(exact, "rms", True), np.inf)
    return {
        "greedy_over_time": np.where(reached, greedy.reshape(reached.shape), -np.inf),
        "error_over_time": errors,
    }

"""A result as one file, and back. All that the kernels will index with is checked on the way in."""

from dataclasses import asdict
from typing import Any

import numpy as np

from tdlab.agents.agent import SETTINGS
from tdlab.agents.agent_archive import pack_agent, unpack_agent
from tdlab.agents.features.coder import Coder
from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.policy_archive import pack_coder
from tdlab.errors import check_count, check_seed
from tdlab.formats.problem_archive import pack_problem, unpack_problem
from tdlab.learning.budget import Budget
from tdlab.learning.engine.batch import Batch
from tdlab.learning.engine.batch_state import from_format_1, restore, state_arrays
from tdlab.learning.engine.choose_features import layout_for
from tdlab.learning.engine.run_batch import Checkpoints
from tdlab.learning.learned_policies import own_behaviour
from tdlab.learning.result import Result
from tdlab.learning.tuning.tune import Tuning
from tdlab.support.archive import Content, checked_array, expect, read_archive, write_archive
from tdlab.support.files import PathLike


def save_result(result: Result, path: PathLike, overwrite: bool = False) -> None:
    batch = result.batch
    content = {
        "problem": pack_problem(batch.problem),
        **pack_agent(batch.layout.to_save(result.agent)),
        "budget": asdict(batch.budget),
        "seed": batch.seed,
        "first_run": batch.run_numbers.start,
        "rows": _pack_rows(result.rows),
        "followed": batch.followed,
        "state": state_arrays(batch),
        "behaviour": own_behaviour(batch, np.arange(result.runs)) if batch.behaviour_needs_code else None,
        "checkpoints": {"times": result.checkpoints.times, "values": result.checkpoints.values},
        "tuning": result.tuning and result.tuning._asdict(),
        "extended_from": result.extended_from,
    }
    write_archive(path, "result", content, overwrite)


def load_result(path: PathLike) -> Result:
    """A problem that was stepped comes back as a description, since no file holds code."""
    with read_archive(path, "result") as content:
        problem, agent = unpack_problem(content["problem"]), unpack_agent(content)
        expect(agent.with_defaults(0.0, 0.0, steps=1) is agent, "its agent is incomplete")
        budget, state = _unpack_budget(content["budget"]), content["state"]
        # The sizes are held against arrays that are really there, before anything is made that large.
        table = checked_array(
            state["table"], np.float64, None, None, None, problem.n_actions << agent.memory_bits
        )
        runs, n_rows = table.shape[:2]
        curves = checked_array(state["curves"], np.float64, runs, None, budget.bins)
        expect(table.size and curves.size, "it has no runs")
        expect(
            agent.remembers or (problem.n_observations or 0) <= n_rows,
            "rows are missing",
        )

        layout = layout_for(problem, agent)
        ours, saved = _pack_rows(layout.rows), content["rows"]
        expect([np.array_equal(ours[name], saved[name]) for name in ours], "its rows do not fit its problem")
        expect(layout.n_rows == n_rows, "its table does not fit its rows")
        first, seed = check_count("the first run", content["first_run"], 0), check_seed(content["seed"])
        followed = checked_policy(content["followed"], layout.rows)
        numbers = range(first, first + runs)
        batch = Batch(problem, [agent], layout, budget, seed, numbers, followed)
        restore(batch, from_format_1(batch, state) if "run.credit" in state else state)
        if content.get("behaviour") is not None:
            batch.saved_behaviour = checked_array(content["behaviour"], np.float64, *batch.offered.shape)
            expect(batch.saved_behaviour >= 0, "its behaviour has a negative probability")
            expect(np.abs(batch.saved_behaviour.sum(axis=2) - 1) < 1e-9, "its behaviour does not add up to 1")
        return Result(
            batch,
            _unpack_checkpoints(content["checkpoints"], batch),
            _unpack_tuning(content["tuning"]) if content.get("tuning") else None,
            tuple(check_count("a budget", size) for size in content.get("extended_from", ())),
        )


def _unpack_tuning(content: Content) -> Tuning:
    expect([name in SETTINGS for name in content["chosen"]], "its pilots chose what is no setting")
    return Tuning(
        tuple(content["chosen"]), *(check_count(name, content[name]) for name in ("pilots", "steps"))
    )


def _unpack_budget(content: Content) -> Budget:
    episodes, steps, max_steps = (
        None if content[name] is None else check_count(name, content[name], high=10**15)
        for name in ("episodes", "steps", "max_steps")
    )
    expect((episodes is None) != (steps is None) and (steps or max_steps), "its budget has no end")
    return Budget(episodes, steps, max_steps)


def _pack_rows(rows: Rows | Coder) -> Content:
    """Rows follow from the problem and the agent. These are kept to show that they still follow the same."""
    if isinstance(rows, Rows):
        return {"histories": rows.histories}
    return {name: value for name, value in pack_coder(rows).items() if name != "actions"}


def checked_policy(followed: Any, rows: Rows | Coder) -> Any:
    if followed is not None:
        expect(isinstance(rows, Rows), "it follows a table over tiles")
        checked_array(followed, np.float64, len(rows), len(rows.actions))
        expect((followed == 0) | ((followed > 0) & rows.legal), "its policy takes an illegal action")  # type: ignore[union-attr]
        expect(np.abs(followed.sum(axis=1) - 1) < 1e-9, "its policy's probabilities do not add up to 1")
    return followed


def _unpack_checkpoints(content: Content, batch: Batch) -> Checkpoints:
    times = checked_array(content["times"], np.int64, None, below=batch.budget.size + 1)
    expect(np.diff(times) > 0, "its checkpoints are out of order")
    shape = len(batch.records), len(times), *batch.ever_legal.shape
    return Checkpoints(times, checked_array(content["values"], np.float64, *shape))

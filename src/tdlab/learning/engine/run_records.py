"""From an agent's settings to what the kernels read: its spec, and the records of its runs."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdlab.agents.agent import TRACES, Agent, Rate
from tdlab.agents.features.coder import Coder
from tdlab.agents.features.tabular import Rows
from tdlab.agents.method_state import Table
from tdlab.agents.schedules import Numbers, as_schedule
from tdlab.jit.rng import GOLDEN_GAMMA, mix
from tdlab.kernels import run_state
from tdlab.kernels.run_state import RUN, KernelSpec
from tdlab.kernels.schedule_values import power_table
from tdlab.learning.engine.choose_features import Layout, check_fit
from tdlab.support.arrays import Floats, Ints

Records = NDArray[Any]


@functools.lru_cache(maxsize=4096)
def _numbers(rate: Rate) -> Numbers:
    assert rate is not None, "defaults are filled in first"
    return as_schedule(rate).numbers()


def _kind_within_episodes(rate: Rate) -> int:
    numbers = _numbers(rate)
    return run_state.CONSTANT if numbers.by_episodes else numbers.kind


def _kind_of_target(policy: Any) -> int:
    if policy is None:
        return run_state.ON_POLICY
    return run_state.EPSILON_GREEDY if isinstance(policy, float) else run_state.FIXED_POLICY


def spec_of(agent: Agent, layout: Layout, follows_policy: bool) -> KernelSpec:
    check_fit(agent, layout)
    outline, rows = agent.source().outline, layout.rows
    tables = [state for _, state in outline.state if isinstance(state, Table)]
    behaviour = run_state.EPSILON_GREEDY if agent.temperature is None else run_state.SOFTMAX
    return KernelSpec(
        actions=len(rows.actions),
        fields=(4 if outline.traced else 2) + len(tables),
        averaged=sum(table.averaged for table in tables),
        trace=TRACES[agent.trace] if outline.traced else run_state.NO_TRACE,
        features=rows.n_active if isinstance(rows, Coder) else layout.feature_rows.shape[1],
        weighted=layout.weighted,
        continuous=isinstance(rows, Coder),
        masked=isinstance(rows, Rows) and not rows.all_legal,
        remembers=agent.remembers,
        bits=agent.memory_bits,
        behaviour=run_state.FIXED_POLICY if follows_policy else behaviour,
        target=_kind_of_target(agent.target_policy),
        prefers=outline.prefers and not follows_policy,
        exploration_kind=run_state.CONSTANT if follows_policy else _kind_within_episodes(agent.exploration),
        alpha_kind=_kind_within_episodes(agent.alpha),
        by_episodes=_numbers(agent.alpha).by_episodes or _numbers(agent.exploration).by_episodes,
        chooses_after_update=agent.choose_after_update,
        checked=outline.own_code,
        checks_tables=outline.own_tables,
    )


def generator_states(seed: int, run_numbers: Ints) -> NDArray[np.uint64]:
    """The seed picks a SplitMix64 stream, and run i starts from that stream's i-th number."""
    stream = mix(np.array([seed], np.uint64) + GOLDEN_GAMMA)
    states: NDArray[np.uint64] = mix(stream + (run_numbers.astype(np.uint64) + 1) * GOLDEN_GAMMA)
    return states


def new_records(agents: Sequence[Agent], gamma: float, seed: int, run_numbers: Ints) -> Records:
    """One record for each agent and run, agent by agent. `gamma` is the problem's."""
    first = np.zeros(len(agents), RUN)
    first["gamma"] = [gamma if agent.own_gamma is None else agent.own_gamma for agent in agents]
    first["scale"] = [
        np.nanmax(np.abs(q)) if isinstance(q := agent.initial_q, np.ndarray) else abs(q) for agent in agents
    ]
    if agents[0].source().outline.own_code:  # it may add a bonus of its own to rewards of 0
        first["scale"] = first["scale"].clip(1)
    for name in ("alpha", "exploration"):
        schedules = [_numbers(getattr(agent, name)) for agent in agents]
        first[name] = [(numbers.start, *numbers, math.exp(-numbers.rate), 0) for numbers in schedules]
    if isinstance(target := agents[0].target_policy, np.ndarray):
        first["target_start"] = np.arange(len(agents)) * target.size
    elif target is not None:
        first["target_epsilon"] = [agent.target_policy for agent in agents]
    first["score_gamma"] = gamma
    first["discount"] = first["decay_so_far"] = 1.0
    # Copying as plain words is several times faster than copying field by field.
    records = np.repeat(first.view(np.uint64).reshape(len(agents), -1), len(run_numbers), axis=0).view(RUN)[
        :, 0
    ]
    records["rng"] = np.tile(generator_states(seed, run_numbers), len(agents))
    records["number"] = np.arange(len(records))
    return records


def power_tables(records: Records, spec: KernelSpec) -> Floats:
    """The tables that schedules by visits look up, one for each power. Each record is pointed to its own."""
    tables: list[Floats] = []
    for name, kind in (("alpha", spec.alpha_kind), ("exploration", spec.exploration_kind)):
        if kind == run_state.BY_VISITS:
            powers, which = np.unique(records[name]["rate"], return_inverse=True)
            tables += map(power_table, powers)
            records[name]["powers"] = (len(tables) - len(powers) + which) * len(tables[0])
    return np.concatenate([np.zeros(0), *tables])

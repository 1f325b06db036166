"""From an agent's settings to what the kernels read: its variant, and the records of its runs."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdlab.agents.agent import TRACES, Agent, Rate
from tdlab.agents.features.tabular import Rows
from tdlab.agents.features.tile_coder import TileCoder
from tdlab.agents.schedules import Numbers, as_schedule
from tdlab.jit.rng import GOLDEN_GAMMA, mix
from tdlab.kernels import state
from tdlab.kernels.schedules import power_table
from tdlab.kernels.state import RUN, KernelSpec
from tdlab.support.arrays import Floats, Ints

Records = NDArray[Any]


@functools.lru_cache(maxsize=4096)
def _numbers(rate: Rate) -> Numbers:
    assert rate is not None, "defaults are filled in first"
    return as_schedule(rate).numbers()


def _kind_within_episodes(rate: Rate) -> int:
    numbers = _numbers(rate)
    return state.CONSTANT if numbers.by_episodes else numbers.kind


def variant_of(agent: Agent, rows: Rows | TileCoder, follows_policy: bool) -> KernelSpec:
    exploration = state.EPSILON_GREEDY if agent.temperature is None else state.SOFTMAX
    return KernelSpec(
        actions=len(rows.actions),
        rule=agent.rule,
        exploration=state.FIXED_POLICY if follows_policy else exploration,
        trace=TRACES[agent.trace] if agent.lam else state.NO_TRACE,
        alpha_kind=_kind_within_episodes(agent.alpha),
        exploration_kind=state.CONSTANT if follows_policy else _kind_within_episodes(agent.exploration),
        tilings=rows.tilings if isinstance(rows, TileCoder) else 0,
        n_step=agent.n_step > 1,
        double=agent.double,
        masked=isinstance(rows, Rows) and not rows.legal.all(),
        remembers=agent.remembers,
    )


def generator_states(seed: int, run_numbers: Ints) -> NDArray[np.uint64]:
    """The seed picks a SplitMix64 stream, and run i starts from that stream's i-th number."""
    stream = mix(np.array([seed], np.uint64) + GOLDEN_GAMMA)
    states: NDArray[np.uint64] = mix(stream + (run_numbers.astype(np.uint64) + 1) * GOLDEN_GAMMA)
    return states


def new_records(agents: Sequence[Agent], gamma: float, seed: int, run_numbers: Ints) -> Records:
    """One record for each agent and run, agent by agent. `gamma` is the problem's."""
    first = np.zeros(len(agents), RUN)
    first["gamma"] = [gamma if agent.gamma is None else agent.gamma for agent in agents]
    first["trace_decay"] = first["gamma"] * [agent.lam for agent in agents]
    first["n"] = [agent.n_step for agent in agents]
    first["scale"] = [
        np.nanmax(np.abs(q)) if isinstance(q := agent.initial_q, np.ndarray) else abs(q) for agent in agents
    ]
    for name in ("alpha", "exploration"):
        schedules = [_numbers(getattr(agent, name)) for agent in agents]
        first[name] = [(numbers.start, *numbers, math.exp(-numbers.rate), 0) for numbers in schedules]
    first["score_gamma"] = gamma
    first["discount"] = first["decay_so_far"] = 1.0
    # Copying as plain words is several times faster than copying field by field.
    records = np.repeat(first.view(np.uint64).reshape(len(agents), -1), len(run_numbers), axis=0).view(RUN)[
        :, 0
    ]
    records["rng"] = np.tile(generator_states(seed, run_numbers), len(agents))
    records["number"] = np.arange(len(records))
    return records


def power_tables(records: Records, variant: KernelSpec) -> Floats:
    """The tables that schedules by visits look up, one for each power. Each record is pointed to its own."""
    tables: list[Floats] = []
    for name, kind in (("alpha", variant.alpha_kind), ("exploration", variant.exploration_kind)):
        if kind == state.BY_VISITS:
            powers, which = np.unique(records[name]["rate"], return_inverse=True)
            tables += map(power_table, powers)
            records[name]["powers"] = (len(tables) - len(powers) + which) * len(tables[0])
    return np.concatenate([np.zeros(0), *tables])

"""A batch: the whole state of some runs, in the arrays that the kernels work on."""

import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.features.tabular import Rows
from tdlab.agents.features.tile_coder import TileCoder
from tdlab.errors import InputError, check_seed
from tdlab.jit.pointers import Pointer
from tdlab.kernels import state
from tdlab.kernels.state import RECENT_STEP, RUN, Store, Tiling
from tdlab.kernels.table import n_active, n_fields, owed, padded
from tdlab.learning.budget import Budget
from tdlab.learning.engine.choose_features import Layout
from tdlab.learning.engine.run_records import new_records, power_tables, variant_of
from tdlab.problems import Problem
from tdlab.problems.live_environment import Sampled
from tdlab.support.arrays import Bools, Floats, Ints, check_fits

CACHE_LINE = 64
_NO_TILING = Tiling(Pointer(np.zeros(0, state.DIMENSION)), 0, 0, False)


def seed_or_new(seed: int | None) -> int:
    return secrets.randbits(32) if seed is None else check_seed(seed)


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that begin on a cache line and share their last line with nothing else."""
    size = int(np.prod(shape))
    memory = np.zeros(size + CACHE_LINE // 4)
    skip = -memory.ctypes.data % CACHE_LINE // 8
    return memory[skip : skip + size].reshape(shape)


class Batch:
    """The runs `run_numbers` of each of `agents`, agent by agent.

    The agents have their defaults filled in, and share a layout and a variant: only their numbers differ.
    """

    def __init__(
        self,
        problem: Problem,
        agents: Sequence[Agent],
        layout: Layout,
        budget: Budget,
        seed: int,
        run_numbers: range,
        followed: Floats | None = None,
    ) -> None:
        self.problem = problem
        self.agents = agents
        self.layout = layout
        self.budget = budget
        self.seed = seed
        self.run_numbers = run_numbers
        self.followed = followed
        """(rows, actions): the probabilities of the fixed policy, if the runs follow one."""
        self.variant = variant = variant_of(agents[0], layout.rows, followed is not None)

        runs, rows, actions = len(agents) * len(run_numbers), len(layout.rows), variant.actions
        n_curves = 5 if budget.steps else 3
        self.longest_n = max(agent.n_step for agent in agents)
        simulation_size = problem.simulation_size if isinstance(problem, Sampled) else 0
        words = rows * actions * (n_fields(variant) + 2) + n_curves * budget.bins + simulation_size
        words += (4 + variant.tilings) * (self.longest_n + 1)
        check_fits(
            f"{runs:,} runs of {budget} with {rows:,} rows",
            runs * (8 * words + RUN.itemsize),
            "use fewer runs, a budget of steps, or compare, which keeps only summaries",
        )
        self.records = new_records(
            agents, problem.gamma, seed, np.arange(run_numbers.start, run_numbers.stop)
        )
        self.records["table_start"] = self.records["number"] * (rows * n_fields(variant) * actions)
        self.records["action_stride"] = layout.rows.action_stride if isinstance(layout.rows, Rows) else 0
        self.records["max_steps"] = budget.max_steps or state.NEVER
        self.records["step_budget"] = budget.steps or 0
        self.powers = power_tables(self.records, variant)
        self.table = aligned_zeros(runs, rows, n_fields(variant), actions)
        self.curves = np.zeros((runs, n_curves, budget.bins))
        self.live = np.zeros((runs, rows * actions + 1 if variant.trace else 0), np.int64)
        self.recent = np.zeros((runs, self.longest_n if variant.n_step else 0), RECENT_STEP)
        self.active = np.zeros((runs, self.longest_n + 1, variant.tilings), np.int64)
        self.simulation = np.zeros((runs, simulation_size))
        self.offered = np.zeros((runs, rows, actions), np.bool_)
        """The actions that a live environment's masks have allowed each run in each row."""
        for agent, table in zip(
            agents, self.table.reshape(len(agents), -1, *self.table.shape[1:]), strict=True
        ):
            if isinstance(agent.initial_q, np.ndarray) or agent.initial_q:
                for field in self._value_fields:
                    table[:, :, field] = self._initial_table(agent.initial_q) / n_active(variant)

    @property
    def _value_fields(self) -> tuple[int, ...]:
        return (state.VALUE, state.SECOND_VALUE) if self.variant.double else (state.VALUE,)

    def _initial_table(self, initial_q: float | Floats) -> float | Floats:
        if not isinstance(initial_q, np.ndarray):
            return initial_q
        legal = self.ever_legal
        if initial_q.shape != legal.shape:
            raise InputError(f"initial_q has shape {initial_q.shape}; give (rows, actions) = {legal.shape}.")
        missing = np.argwhere(np.isnan(initial_q) & legal)
        if len(missing):
            raise InputError(
                f"initial_q is NaN at {missing[0].tolist()}, which is a legal pair; give a number."
            )
        return np.where(legal, initial_q, 0.0)

    @property
    def ever_legal(self) -> Bools:
        """(rows, actions): what the problem allows, before any mask."""
        rows = self.layout.rows
        return np.ones(self.offered.shape[1:], np.bool_) if isinstance(rows, TileCoder) else rows.legal

    def legal(self, runs: Any = slice(None)) -> Bools:
        """(runs or 1, rows, actions). With masks, an action is illegal in a row only ever seen without it."""
        offered = self.offered[runs]
        if not offered.any():
            return self.ever_legal[None]
        taken = self.table[runs, :, state.VISITS] > 0  # perhaps at a step that had no mask
        legal: Bools = self.ever_legal & (offered | taken | ~offered.any(axis=2, keepdims=True))
        return legal

    def values(self, runs: Any = slice(None)) -> Floats:
        """(runs, rows, actions): Q, or the weights of tiles, with NaN for illegal pairs. A new array."""
        table = self.table[runs]
        # Copying each row as one item is several times faster than copying its few floats.
        row = f"V{8 * self.variant.actions}"
        values: Floats = table.view(row)[:, :, state.VALUE].copy().view(np.float64)
        if self.variant.trace:
            credit = self.records[runs].view(np.recarray)[:, None, None]
            values += owed(credit, table[:, :, state.TRACE], table[:, :, state.SETTLED_AT])
        if self.variant.double:
            values = (values + table[:, :, state.SECOND_VALUE]) / 2
        if not (legal := self.legal(runs)).all():
            np.copyto(values, np.nan, where=~legal)
        return values

    def visits(self, runs: Any = slice(None)) -> Ints:
        counts: Ints = self.table[runs][:, :, state.VISITS].astype(np.int64)
        return counts

    @property
    def spent(self) -> Ints:
        """How much of its budget each run has used."""
        return self.records[self.budget.unit]

    def curve(self, which: int) -> Floats:
        """(runs, bins): one of the curves. It is NaN where there is nothing to show."""
        curve: Floats = self.curves[:, which]
        if self.budget.steps:
            ends = self.budget.bin_ends
            counts = (
                np.diff(ends, prepend=0) if which == state.REWARDS else self.curves[:, state.EPISODES_ENDED]
            )
            with np.errstate(invalid="ignore"):
                curve = curve / counts
        if self.spent.min() < self.budget.size:
            curve = np.where(self.budget.bin_ends <= self.spent[:, None], curve, np.nan)
        return curve

    def stop_at(self, time: int, runs: slice) -> None:
        """Make the runs pause once they have used this much of the budget."""
        self.records["stop_at_step"][runs] = time if self.budget.steps else state.NEVER
        self.records["stop_at_episode"][runs] = state.NEVER if self.budget.steps else time

    def store(self, lanes: int = 1) -> Store:
        """The kernels' view of the arrays. Each thread needs its own."""
        rows, masked = self.layout.rows, self.variant.masked
        return Store(
            table=Pointer(self.table),
            live=Pointer(self.live),
            recent=Pointer(self.recent),
            active=Pointer(self.active),
            curves=Pointer(self.curves),
            working=Pointer(aligned_zeros(lanes, state.WORKING_ROWS, padded(self.variant.actions))),
            legal=Pointer(
                np.where(self.ever_legal, 0.0, state.ILLEGAL) if masked else np.zeros(self.variant.actions)
            ),
            followed=Pointer(np.zeros(0) if self.followed is None else self.followed),
            powers=Pointer(self.powers),
            history_offsets=Pointer(self.layout.offsets),
            history_successors=Pointer(self.layout.successors),
            tiling=rows.tiling if isinstance(rows, TileCoder) else _NO_TILING,
            rows=len(rows),
            legal_stride=self.variant.actions if masked else 0,
            longest_n=self.longest_n,
            n_curves=self.curves.shape[1],
            bins=self.budget.bins,
        )

"""A batch: the whole state of some runs, in the arrays that the kernels work on."""

import secrets
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.features.coder import Coder
from tdlab.agents.features.tabular import Rows
from tdlab.agents.method_code import MethodCode, method_code, own_tables
from tdlab.agents.method_state import Table
from tdlab.agents.schedules import Function
from tdlab.errors import InputError, check_seed
from tdlab.jit.pointers import Pointer
from tdlab.kernels import run_state
from tdlab.kernels.run_state import RUN, Buffers, Method, Tiling
from tdlab.kernels.values.features import n_active
from tdlab.kernels.values.rows import padded
from tdlab.kernels.values.traces import pending_update
from tdlab.learning.budget import Budget
from tdlab.learning.engine.choose_features import Layout
from tdlab.learning.engine.method_buffers import MethodBuffers
from tdlab.learning.engine.run_records import new_records, power_tables, spec_of
from tdlab.problems import Problem
from tdlab.problems.live_environment import Sampled
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Floats, Ints, aligned_zeros, check_fits

_NO_TILING = Tiling(Pointer(np.zeros(0, run_state.DIMENSION)), 0, 0, False)


def seed_or_new(seed: int | None) -> int:
    return secrets.randbits(32) if seed is None else check_seed(seed)


def _discrete_sizes(problem: Problem, layout: Layout) -> dict[str, int]:
    """The counts that a method's arrays may be declared by."""
    states = len(layout.rows)
    pairs = states * len(layout.rows.actions)
    room = max(2**16, 32 * pairs)
    if isinstance(problem, Model):
        room = 2 * len(problem.outcomes.pair) * -(-pairs // problem.legal.size) + room * problem.hidden
    return {"states": states, "transitions": 1 + min(room, pairs * (states + 1))}


class Batch:
    """The runs `run_numbers` of each of `agents`, agent by agent.

    The agents have their defaults filled in, and share a layout and a spec: only their numbers differ.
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
        self.spec = spec = spec_of(agents[0], layout, followed is not None)
        self.saved_behaviour: Floats | None = None
        """(runs, states, actions): what the user's code made of the values, in a result loaded without it."""

        runs, rows, actions = len(agents) * len(run_numbers), layout.n_rows, spec.actions
        n_curves = 5 if budget.steps else 3
        self.longest_n = max(agent.n_step for agent in agents)
        self.ring = 1 << self.longest_n.bit_length()
        listed = (self.ring, spec.features) if spec.continuous else (0, 0)
        simulation_size = problem.simulation_size if isinstance(problem, Sampled) else 0
        words = rows * actions * (spec.fields + 2) + n_curves * budget.bins + simulation_size
        check_fits(
            f"{runs:,} runs of {budget} with {rows:,} rows",
            runs * (8 * (words + listed[0] * listed[1]) + RUN.itemsize),
            "use fewer runs, a budget of steps, or compare, which keeps only summaries",
        )
        self.records = new_records(
            agents, problem.gamma, seed, np.arange(run_numbers.start, run_numbers.stop)
        )
        self.records["table_start"] = self.records["number"] * (rows * spec.fields * actions)
        self.records["action_stride"] = layout.rows.action_stride if isinstance(layout.rows, Rows) else 0
        self.records["max_steps"] = budget.max_steps or run_state.NEVER
        self.records["step_budget"] = budget.steps or 0
        self.powers = power_tables(self.records, spec)
        sizes = {"actions": actions} | ({} if spec.continuous else _discrete_sizes(problem, layout))
        self.method = MethodBuffers(agents, len(run_numbers), sizes)
        self.table = aligned_zeros(runs, rows, spec.fields, actions)
        self.curves = np.zeros((runs, n_curves, budget.bins))
        self.live = np.zeros((runs, rows * actions + 1 if spec.trace else 0), np.int64)
        self.active = np.zeros((runs, *listed), np.float64 if spec.weighted else np.int64)
        """The features of the latest continuous states: their rows or, if weighted, their values."""
        self.simulation = np.zeros((runs, simulation_size))
        self.offered = np.zeros((runs, len(layout.rows), actions), np.bool_)
        """The actions that a live environment's masks have allowed each run in each state."""
        self._fill_tables()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "code"}

    @cached_property
    def code(self) -> MethodCode:
        return method_code(self.agents[0], self.spec.continuous)

    @property
    def behaviour_needs_code(self) -> bool:
        """Whether it takes the user's code to say how the runs explore."""
        rate = self.agents[0].exploration
        own_rate = isinstance(rate, Function) and rate.clock == "visits"
        return self.followed is None and (self.spec.prefers or own_rate)

    @property
    def own_fields(self) -> dict[str, int]:
        """Where in a row each of the method's own tables is."""
        names = own_tables(self.agents[0].source().outline)
        return dict(zip(names, range(self.spec.fields - len(names), self.spec.fields), strict=True))

    @property
    def _value_fields(self) -> tuple[int, ...]:
        return run_state.VALUE, *range(self.spec.fields - self.spec.averaged, self.spec.fields)

    def _fill_tables(self) -> None:
        n_features = self.layout.n_features
        for name, state in self.agents[0].source().outline.state:
            if isinstance(state, Table) and state.initial and not state.averaged:
                self.table[:, :n_features, self.own_fields[name]] = self._weights_for(state.initial)
        tables = self.table.reshape(len(self.agents), -1, *self.table.shape[1:])
        for agent, table in zip(self.agents, tables, strict=True):
            for field in self._value_fields:
                if isinstance(agent.initial_q, np.ndarray):
                    table[:, : len(agent.initial_q), field] = self._initial_table(agent.initial_q)
                elif agent.initial_q:
                    table[:, :n_features, field] = self._weights_for(agent.initial_q)

    def _weights_for(self, value: float) -> Any:
        """Those that give every pair this value, or come nearest to it."""
        if not self.spec.weighted:
            return value / n_active(self.spec)
        if not self.agents[0].has_code:  # then the table is about to be loaded
            return 0.0
        features = self.layout.typical_features
        return np.linalg.lstsq(features, np.full((len(features), 1), value))[0]

    def _initial_table(self, initial_q: Floats) -> Floats:
        legal, rows = self.ever_legal, "features" if self.spec.weighted else "rows"
        if self.spec.weighted:
            legal = np.ones((self.layout.n_features, self.spec.actions), np.bool_)
        if initial_q.shape != legal.shape:
            raise InputError(
                f"initial_q has shape {initial_q.shape}; give ({rows}, actions) = {legal.shape}."
            )
        missing = np.argwhere(np.isnan(initial_q) & legal & ~np.isnan(initial_q).all(axis=1, keepdims=True))
        if len(missing):
            raise InputError(
                f"initial_q is NaN at {missing[0].tolist()}, which is a legal pair; give a number."
            )
        return np.where(legal, np.nan_to_num(initial_q), 0.0)

    @property
    def ever_legal(self) -> Bools:
        """(rows, actions): what the problem allows, before any mask."""
        rows = self.layout.rows
        return np.ones(self.offered.shape[1:], np.bool_) if isinstance(rows, Coder) else rows.legal

    def legal(self, runs: Any = slice(None)) -> Bools:
        """(runs or 1, rows, actions). With masks, an action is illegal in a row only ever seen without it."""
        offered = self.offered[runs]
        if not offered.any():
            return self.ever_legal[None]
        taken = self.visits(runs) > 0  # perhaps at a step that had no mask
        legal: Bools = self.ever_legal & (offered | taken | ~offered.any(axis=2, keepdims=True))
        return legal

    def weights(self, runs: Any = slice(None), field: int | None = None) -> Floats:
        """(runs, rows, actions): those that Q is made of, or those of one field. A new array."""
        table = self.table[runs]
        # Copying each row as one item is several times faster than copying its few floats.
        weights: Floats = table.view(f"V{8 * self.spec.actions}")[:, :, field or 0].copy().view(np.float64)
        if field is None and self.spec.trace:
            weights += self._pending_updates(runs)
        if field is None and self.spec.averaged:
            weights = (weights + table[:, :, -self.spec.averaged :].sum(axis=2)) / (1 + self.spec.averaged)
        return weights

    def values(self, runs: Any = slice(None), field: int | None = None) -> Floats:
        """(runs, states, actions): Q, or the weights of tiles, with NaN for illegal pairs. A new array."""
        values = self.layout.values_from(self.weights(runs, field))
        if not (legal := self.legal(runs)).all():
            np.copyto(values, np.nan, where=~legal)
        return values

    def flushed_table(self) -> Floats:
        """A copy with the pending updates made, and no traces."""
        table = self.table.copy()
        if self.spec.trace:
            table[:, :, run_state.VALUE] += self._pending_updates(slice(None))
            table[:, :, [run_state.TRACE, run_state.SETTLED_AT]] = 0.0
        return table

    def _pending_updates(self, runs: Any) -> Any:
        table, records = self.table[runs], self.records[runs].view(np.recarray)[:, None, None]
        return pending_update(records, table[:, :, run_state.TRACE], table[:, :, run_state.SETTLED_AT])

    def visits(self, runs: Any = slice(None)) -> Ints:
        counts: Ints = self.table[runs][:, : len(self.layout.rows), run_state.VISITS].astype(np.int64)
        return counts

    def set_weights(self, weights: Floats) -> None:
        """Start every run from these, which are (rows, actions)."""
        self.table[:, :, self._value_fields] = weights[:, None]
        self.records["scale"] = self.records["scale"].clip(np.abs(weights).max())

    def features_of(self, state: int) -> Any:
        """A copy of the first run's features of a continuous state."""
        return self.active[0, state % self.ring].copy() if self.spec.continuous else None

    def bring_forward(self, features: Any) -> None:
        """Make those the first run's present state again. A continuous state is known by its time."""
        if self.spec.continuous:
            self.records["state"][0] = state = self.records["steps"][0]
            self.active[0, state % self.ring] = features

    def method_state(self) -> dict[str, Any]:
        """A copy of all that the method has declared, with the run first."""
        tables = {name: self.values(field=field) for name, field in self.own_fields.items()}
        return {name: array.copy() for name, array in self.method.named().items()} | tables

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
                np.diff(ends, prepend=0)
                if which == run_state.REWARDS
                else self.curves[:, run_state.EPISODES_ENDED]
            )
            with np.errstate(invalid="ignore"):
                curve = curve / counts
        if self.spent.min() < self.budget.size:
            curve = np.where(self.budget.bin_ends <= self.spent[:, None], curve, np.nan)
        return curve

    def stop_at(self, time: int, runs: slice) -> None:
        """Make the runs pause once they have used this much of the budget."""
        self.records["stop_at_step"][runs] = time if self.budget.steps else run_state.NEVER
        self.records["stop_at_episode"][runs] = run_state.NEVER if self.budget.steps else time

    def for_kernels(self, lanes: int = 1, masked: bool = False) -> tuple[Buffers, Method]:
        """Each thread needs its own. `masked` makes room for masks that come with the steps."""
        layout, spec = self.layout, self.spec
        by_state = (masked or spec.masked) and not spec.continuous
        listed: tuple[Any, Any] = layout.feature_rows, layout.feature_values
        if spec.continuous:
            listed = (listed[0], self.active) if spec.weighted else (self.active, listed[1])
        tiling = layout.rows.tiling if isinstance(layout.rows, Coder) else _NO_TILING
        fixed_targets = self.agents if spec.target == run_state.FIXED_POLICY else ()
        buffers = Buffers(
            working=Pointer(aligned_zeros(lanes, run_state.WORKING_ROWS, padded(spec.actions))),
            table=Pointer(self.table),
            live=Pointer(self.live),
            feature_rows=Pointer(listed[0]),
            feature_values=Pointer(listed[1]),
            points=Pointer(np.zeros((len(self.records), tiling.n_dimensions * spec.weighted))),
            point_shape=Pointer(np.array([tiling.n_dimensions])),
            curves=Pointer(self.curves),
            legal=Pointer(
                np.where(self.ever_legal, 0.0, run_state.ILLEGAL) if by_state else np.zeros(spec.actions)
            ),
            fixed_policy=Pointer(np.zeros(0) if self.followed is None else self.followed),
            target_policies=Pointer(np.array([agent.target_policy for agent in fixed_targets], np.float64)),
            powers=Pointer(self.powers),
            history_offsets=Pointer(layout.offsets),
            history_successors=Pointer(layout.successors),
            tiling=tiling,
            observations=self.problem.n_observations or 0,
            states=len(layout.rows),
            rows=layout.n_rows,
            legal_stride=spec.actions if by_state else 0,
            ring=self.ring,
            n_curves=self.curves.shape[1],
            bins=self.budget.bins,
        )
        return buffers, self.method.for_kernels(self.code.python)

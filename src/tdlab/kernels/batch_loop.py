"""The many-run loop. Runs take turns in lanes, which hides the time that each waits on its own last step.

A step has four stages: act, observe, weigh, learn. Where a stage keeps the processor waiting, every lane
goes through it before any goes on to the next, so that they all wait at the same time.
"""

import functools
from typing import Any

from tdlab.jit.compiler import Kernel, inline
from tdlab.jit.pointers import Pointer
from tdlab.jit.primitives import rarely
from tdlab.jit.structs import struct
from tdlab.kernels.behaviour.action_selection import behaviour
from tdlab.kernels.episode_statistics import (
    answer_alarm,
    open_bin,
    out_of_time,
    paused,
    record_episode,
    score,
    set_alarm,
    tally_episodes,
)
from tdlab.kernels.model_sampling import fetch_outcomes, fetch_state, transition
from tdlab.kernels.run_state import (
    DRAW,
    EPSILON_GREEDY,
    STOCHASTIC,
    VALUE,
    WORKING_ROWS,
    Buffers,
    Environment,
    KernelSpec,
    Method,
)
from tdlab.kernels.step import agent_of, begin_episode, end_episode, learn, observe
from tdlab.kernels.values.rows import padded
from tdlab.kernels.values.table import Table

LANES = 8
ROWS_IN_CACHE = 64
"""Tables this small stay in the nearest cache."""


@struct
class Lanes:
    """Each lane holds a copy of its run's record, which is quicker to reach."""

    spec: KernelSpec
    runs: Pointer
    buffers: Buffers
    environment: Environment

    @property
    def observe_together(self) -> bool:
        return self.spec.behaviour != EPSILON_GREEDY or self.spec.prefers

    @property
    def act_together(self) -> bool:
        return self.spec.dynamics == STOCHASTIC or self.observe_together

    @property
    def from_main_memory(self) -> bool:
        return self.spec.lines_ahead > 0 or self.spec.fetches_outcomes

    def table(self, lane: int) -> Table:
        """Lanes that observe together need working rows of their own."""
        skipped = lane * WORKING_ROWS * padded(self.spec.actions) if self.observe_together else 0
        buffers = Buffers(self.buffers.working + skipped, *self.buffers[1:])
        return Table(self.spec, self.runs[lane], buffers, VALUE)

    def act(self, busy: int) -> None:
        for lane in range(busy):
            run = self.runs[lane]
            run.reward, run.next_state, run.terminated = transition(self.table(lane), self.environment, False)
            if self.from_main_memory:  # then every moment counts
                self.fetch(lane)
        for lane in range(busy if self.buffers.rows > ROWS_IN_CACHE and not self.from_main_memory else 0):
            self.fetch(lane)

    def fetch(self, lane: int) -> None:
        if not self.spec.continuous:
            self.table(lane).fetch(self.runs[lane].next_state)
            fetch_state(self.spec, self.runs[lane], self.environment)


@inline
def step_lanes(method: Method, lanes: Lanes, busy: int) -> bool:
    """One step in each busy lane. Returns whether any has then come to its stop."""
    if lanes.act_together:
        lanes.act(busy)
    for lane in range(busy if lanes.observe_together else 0):
        q = lanes.table(lane)
        observe(agent_of(method, q), q, q.run.next_state, q.run.terminated)
    for lane in range(busy):
        behaviour(lanes.table(lane)).weigh()
    stopped = False
    for lane in range(busy):
        q = lanes.table(lane)
        agent, run = agent_of(method, q), q.run
        if lanes.act_together:
            reward, next_state, terminated = run.reward, run.next_state, run.terminated
        else:
            reward, next_state, terminated = transition(q, lanes.environment, False)
        if not lanes.observe_together:
            observe(agent, q, next_state, terminated)
        learn(agent, q, reward, next_state, terminated, DRAW)
        score(q.spec, run, reward)
        if rarely(terminated) or rarely(run.steps >= run.alarm):
            stopped |= handle_boundary(agent, q, lanes.environment, terminated)
        if q.spec.fetches_outcomes:
            fetch_outcomes(q.spec, run, lanes.environment)
    return stopped


@inline
def start_episode(agent: Any, q: Table, environment: Environment) -> None:
    _, state, _ = transition(q, environment, True)
    begin_episode(agent, q, state, DRAW)


@inline
def handle_boundary(agent: Any, q: Table, environment: Environment, terminated: bool) -> bool:
    """See to the end of an episode, or to an alarm. Returns whether the run has come to its stop."""
    run = q.run
    ended = terminated or out_of_time(run)
    if ended:
        end_episode(agent, q)
        record_episode(q.spec, run, q.buffers, terminated)
    if rarely(run.steps >= run.alarm) or rarely(run.episodes >= run.stop_at_episode):
        answer_alarm(q.spec, run, q.buffers)
        if paused(run):
            return True
    if ended:
        start_episode(agent, q, environment)
    return False


@inline
def advance(method: Method, runs: Pointer, n_runs: int, lanes: Lanes, rounds: int) -> bool:
    """Give each lane up to `rounds` steps. Returns whether every run has come to its stop."""
    first_number = runs[0].number
    width = -(-n_runs // -(-n_runs // LANES))  # ten runs go as five and five, not as eight and two
    busy = 0
    waiting = 0
    while True:
        while busy < width and waiting < n_runs and rounds > 0:
            if not paused(runs[waiting]):
                lanes.runs[busy] = runs[waiting]
                q = lanes.table(busy)
                open_bin(q.run, q.buffers)
                set_alarm(q.run)
                if not q.run.in_episode:
                    start_episode(agent_of(method, q), q, lanes.environment)
                busy += 1
            waiting += 1
        if busy == 0:
            return rounds > 0
        stopped = False
        while rounds > 0 and not stopped:
            rounds -= 1
            stopped = step_lanes(method, lanes, busy)
        for lane in range(busy - 1, -1, -1):
            if rounds == 0 or paused(lanes.runs[lane]):
                tally_episodes(lanes.runs[lane], lanes.buffers)
                runs[lanes.runs[lane].number - first_number] = lanes.runs[lane]
                busy -= 1
                lanes.runs[lane] = lanes.runs[busy]


@functools.cache
def specialised_loop(spec: KernelSpec) -> Kernel[..., bool]:
    def loop(
        runs: Pointer,
        n_runs: int,
        lanes: Pointer,
        buffers: Buffers,
        method: Method,
        environment: Environment,
        rounds: int,
    ) -> bool:
        return advance(method, runs, n_runs, Lanes(spec, lanes, buffers, environment), rounds)

    # Vectorising takes the roots and divisions of four actions' preferences at once.
    return Kernel(loop, bare=True, constants=spec._asdict(), vectorise=spec.prefers)

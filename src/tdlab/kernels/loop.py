"""The many-run loop. Runs take turns in lanes, which hides the time that each waits on its own last step.

A step has four stages: act, look ahead, weigh, learn. Where a stage keeps the processor waiting, every lane
goes through it before any goes on to the next, so that they all wait at the same time.
"""

import functools

from tdlab.jit.compiler import Kernel, inline
from tdlab.jit.pointers import Pointer, rarely
from tdlab.jit.simd import bit_length
from tdlab.kernels.acting import DRAW, weigh
from tdlab.kernels.scoring import find_bin_end, out_of_time, paused, record, score, set_alarm
from tdlab.kernels.state import EPSILON_GREEDY, STOCHASTIC, WORKING_ROWS, KernelSpec, Run, Store, World
from tdlab.kernels.step import begin_episode, end_episode, learn, look_ahead
from tdlab.kernels.table import fetch_row, padded
from tdlab.kernels.worlds import fetch_state, transition

LANES = 8
ROWS_IN_CACHE = 64
"""Tables this small stay in the nearest cache."""


@inline
def looks_together(variant: KernelSpec) -> bool:
    return variant.exploration != EPSILON_GREEDY


@inline
def acts_together(variant: KernelSpec) -> bool:
    return variant.world == STOCHASTIC or looks_together(variant)


@inline
def lane_store(variant: KernelSpec, store: Store, lane: int) -> Store:
    """Lanes that look ahead together need working rows of their own."""
    skipped = lane * WORKING_ROWS * padded(variant.actions) if looks_together(variant) else 0
    return Store(store.working + skipped, *store[1:])


@inline
def take_turns(variant: KernelSpec, lanes: Pointer, busy: int, store: Store, world: World) -> int:
    """One step in each busy lane. Returns a bit for each lane that then needs attention."""
    for lane in range(busy if acts_together(variant) else 0):
        run = lanes[lane]
        run.reward, run.next_state, run.terminated = transition(variant, run, store, world, False)
    for lane in range(busy if acts_together(variant) and store.rows > ROWS_IN_CACHE else 0):
        fetch_row(variant, lanes[lane], store, lanes[lane].next_state)
        fetch_state(variant, lanes[lane], world)
    for lane in range(busy if looks_together(variant) else 0):
        run = lanes[lane]
        look_ahead(variant, run, lane_store(variant, store, lane), run.next_state, run.terminated)
    for lane in range(busy):
        weigh(variant, lane_store(variant, store, lane))
    due = 0
    for lane in range(busy):
        run, own = lanes[lane], lane_store(variant, store, lane)
        if acts_together(variant):
            reward, next_state, terminated = run.reward, run.next_state, run.terminated
        else:
            reward, next_state, terminated = transition(variant, run, own, world, False)
        if not looks_together(variant):
            look_ahead(variant, run, own, next_state, terminated)
        learn(variant, run, own, reward, next_state, terminated, DRAW)
        score(variant, run, reward)
        if rarely(terminated) or rarely(run.steps >= run.alarm):
            run.terminated = terminated
            due |= 1 << lane
    return due


@inline
def start_episode(variant: KernelSpec, run: Run, store: Store, world: World) -> None:
    _, state, _ = transition(variant, run, store, world, True)
    begin_episode(variant, run, store, state, DRAW)


@inline
def attend(variant: KernelSpec, run: Run, store: Store, world: World) -> bool:
    """See to the end of an episode, or to an alarm. Returns whether the run has come to its stop."""
    ended = run.terminated or out_of_time(run)
    record(variant, run, store, run.terminated, ended)
    if ended:
        end_episode(variant, run, store)
    if rarely(paused(run)):
        return True
    if ended:
        start_episode(variant, run, store, world)
    return False


@inline
def run_lanes(variant: KernelSpec, lanes: Pointer, busy: int, store: Store, world: World, rounds: int) -> int:
    """Go on until a lane comes to its stop. Returns the rounds that are left."""
    stopped = False
    while rounds > 0 and not stopped:
        due = 0
        while rounds > 0 and not due:
            rounds -= 1
            due = take_turns(variant, lanes, busy, store, world)
        while due:
            lane = bit_length(due) - 1
            due ^= 1 << lane
            stopped |= attend(variant, lanes[lane], store, world)
    return rounds


@inline
def advance(
    variant: KernelSpec, runs: Pointer, n_runs: int, lanes: Pointer, store: Store, world: World, rounds: int
) -> bool:
    """Give each lane up to `rounds` steps. Returns whether every run has come to its stop."""
    first_number = runs[0].number  # a lane holds a copy of its run's record, which is quicker to reach
    width = -(-n_runs // -(-n_runs // LANES))  # ten runs go as five and five, not as eight and two
    busy = 0
    waiting = 0
    while True:
        while busy < width and waiting < n_runs and rounds > 0:
            if not paused(runs[waiting]):
                lanes[busy] = runs[waiting]
                find_bin_end(lanes[busy], store)
                set_alarm(lanes[busy])
                if not lanes[busy].in_episode:
                    start_episode(variant, lanes[busy], store, world)
                busy += 1
            waiting += 1
        if busy == 0:
            return rounds > 0
        rounds = run_lanes(variant, lanes, busy, store, world, rounds)
        for lane in range(busy - 1, -1, -1):
            if rounds == 0 or paused(lanes[lane]):
                runs[lanes[lane].number - first_number] = lanes[lane]
                busy -= 1
                lanes[lane] = lanes[busy]


@functools.cache
def specialised_loop(variant: KernelSpec) -> Kernel[[Pointer, int, Pointer, Store, World, int], bool]:
    def loop(runs: Pointer, n_runs: int, lanes: Pointer, store: Store, world: World, rounds: int) -> bool:
        return advance(variant, runs, n_runs, lanes, store, world, rounds)

    return Kernel(loop, bare=True)

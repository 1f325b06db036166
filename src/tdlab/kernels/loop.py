"""The many-run loop. Taking turns among four runs hides the time that each waits on its own last step."""

import functools

from tdlab.kernels.acting import DRAW
from tdlab.kernels.compiler import Kernel, piece
from tdlab.kernels.pointers import Flat, rarely
from tdlab.kernels.scoring import find_bin_end, out_of_time, paused, record, score, set_alarm
from tdlab.kernels.state import STOCHASTIC, Run, Store, Variant, World
from tdlab.kernels.step import begin_episode, end_episode, learn
from tdlab.kernels.table import fetch_row
from tdlab.kernels.worlds import transition

LANES = 4


@piece
def start_episode(variant: Variant, run: Run, store: Store, world: World) -> None:
    _, state, _ = transition(variant, run, store, world, True)
    begin_episode(variant, run, store, state, DRAW)


@piece
def acts_ahead(variant: Variant) -> bool:
    """Whether all lanes act before any learns. Then they wait for memory at the same time."""
    return variant.world == STOCHASTIC


@piece
def take_step(variant: Variant, run: Run, store: Store, world: World) -> bool:
    """One step of one run. Returns whether the run has come to its stop."""
    if acts_ahead(variant):
        reward, next_state, terminated = run.reward, run.next_state, run.terminated != 0
    else:
        reward, next_state, terminated = transition(variant, run, store, world, False)
    learn(variant, run, store, reward, next_state, terminated, DRAW)
    score(run, reward)
    if rarely(terminated) or rarely(run.steps >= run.alarm):
        ended = terminated or out_of_time(run)
        record(run, store, terminated, ended)
        if ended:
            end_episode(variant, run, store)
        if paused(run):
            return True
        if ended:
            start_episode(variant, run, store, world)
    return False


@piece
def take_turns(variant: Variant, lanes: Flat, busy: int, store: Store, world: World, rounds: int) -> int:
    """Step the busy lanes in turn until one comes to its stop. Returns the rounds that are left."""
    left = 0
    while rounds > 0:
        rounds -= 1
        for lane in range(busy if acts_ahead(variant) else 0):
            run = lanes[lane]
            run.reward, run.next_state, run.terminated = transition(variant, run, store, world, False)
            fetch_row(variant, run, store, run.next_state)
        for lane in range(busy):
            if take_step(variant, lanes[lane], store, world):
                if not acts_ahead(variant):
                    return rounds
                left, rounds = max(left, rounds), 0  # the others have acted, and must learn first
    return left


@piece
def advance(
    variant: Variant, runs: Flat, n_runs: int, lanes: Flat, store: Store, world: World, rounds: int
) -> bool:
    """Give each lane up to `rounds` steps. Returns whether every run has come to its stop."""
    first_number = runs[0].number  # a lane holds a copy of its run's record, which is quicker to reach
    busy = 0
    waiting = 0
    while True:
        while busy < LANES and waiting < n_runs and rounds > 0:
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
        rounds = take_turns(variant, lanes, busy, store, world, rounds)
        for lane in range(busy - 1, -1, -1):
            if rounds == 0 or paused(lanes[lane]):
                runs[lanes[lane].number - first_number] = lanes[lane]
                busy -= 1
                lanes[lane] = lanes[busy]


@functools.cache
def specialised_loop(variant: Variant) -> Kernel[[Flat, int, Flat, Store, World, int], bool]:
    def loop(runs: Flat, n_runs: int, lanes: Flat, store: Store, world: World, rounds: int) -> bool:
        return advance(variant, runs, n_runs, lanes, store, world, rounds)

    return Kernel(loop, bare=True)

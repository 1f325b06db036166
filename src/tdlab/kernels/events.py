"""The step driven from outside: by a user's loop, a live environment or a log.

The variant is an ordinary argument here, so that one compilation serves every agent.
"""

from tdlab.jit.compiler import Kernel, inline
from tdlab.jit.pointers import Pointer
from tdlab.kernels.acting import code_tiles, remember, weigh
from tdlab.kernels.scoring import find_bin_end, out_of_time, record, score
from tdlab.kernels.state import BEGINS, ILLEGAL, TERMINATES, TRUNCATES, KernelSpec, Run, Store
from tdlab.kernels.step import begin_episode, end_episode, learn, look_ahead

ENDED, DIVERGED = -1, -2


@inline
def apply_mask(variant: KernelSpec, store: Store, state: int, mask: Pointer, offered: Pointer) -> None:
    """Make the actions outside `mask` illegal for now, and note in `offered` which ones this row has had."""
    for action in range(variant.actions):
        store.legal[action] = 0.0 if mask[action] else ILLEGAL
        if not variant.tilings:
            offered[state * variant.actions + action] |= mask[action]


@inline
def close_episode(variant: KernelSpec, run: Run, store: Store, terminated: bool) -> None:
    record(variant, run, store, terminated, True)
    end_episode(variant, run, store)


def _feed(
    variant: KernelSpec,
    runs: Pointer,
    store: Store,
    events: Pointer,
    count: int,
    point: Pointer,
    mask: Pointer,
    offered: Pointer,
) -> int:
    """Take `count` events in turn. Returns the action chosen after the last, ENDED or DIVERGED.

    `point` holds a continuous observation, and `mask` the legal actions; both are for single events.
    """
    run = runs[0]
    find_bin_end(run, store)
    for index in range(count):
        event = events[index]
        begins, terminated = event.kind == BEGINS, event.kind == TERMINATES
        if begins and run.in_episode:
            close_episode(variant, run, store, False)
        state = 0
        if not terminated:
            if variant.tilings:
                state = code_tiles(variant, run, store, point, run.steps if begins else run.steps + 1)
            else:
                state = remember(variant, run, store, event.observation, begins)
            if variant.masked:
                apply_mask(variant, store, state, mask, offered)
        if begins:
            begin_episode(variant, run, store, state, event.dictated)
            continue
        look_ahead(variant, run, store, state, terminated)
        weigh(variant, store)
        event.target, event.delta = learn(
            variant, run, store, event.reward, state, terminated, event.dictated
        )
        score(variant, run, event.reward)
        if terminated or event.kind == TRUNCATES or out_of_time(run):
            close_episode(variant, run, store, terminated)
        else:
            record(variant, run, store, False, False)
        if run.diverged:
            return DIVERGED
    return int(run.action) if run.in_episode else ENDED


feed = Kernel(_feed, bare=True)

"""The step driven from outside: by a user's loop, a live environment or a log.

Most of the spec is an ordinary argument here, so that one compilation serves most uses of a method.
"""

import functools
from typing import Any

from tdlab.jit.compiler import Kernel, inline
from tdlab.jit.pointers import Boxed, Pointer
from tdlab.kernels.behaviour.action_selection import behaviour
from tdlab.kernels.episode_statistics import (
    answer_alarm,
    open_bin,
    out_of_time,
    record_episode,
    score,
    tally_episodes,
)
from tdlab.kernels.run_state import (
    BEGINS,
    DETERMINISTIC,
    NO_TRACE,
    TERMINATES,
    TRUNCATES,
    VALUE,
    Buffers,
    KernelSpec,
    Method,
)
from tdlab.kernels.step import agent_of, begin_episode, end_episode, learn, observe
from tdlab.kernels.values.features import encode_point, remember
from tdlab.kernels.values.table import Table

ENDED, DIVERGED = -1, -2
_OF_THE_METHOD = KernelSpec._fields[: KernelSpec._fields.index("trace")]
"""These fields of the spec are compiled in."""


@inline
def close_episode(agent: Any, q: Table, terminated: bool) -> None:
    end_episode(agent, q)
    record_episode(q.spec, q.run, q.buffers, terminated)
    tally_episodes(q.run, q.buffers)


@inline
def feed(
    spec: KernelSpec,
    runs: Pointer,
    buffers: Buffers,
    method: Method,
    transitions: Pointer,
    count: int,
    point: Pointer,
    mask: Pointer,
    offered: Pointer,
) -> int:
    """Take `count` transitions in turn. Returns the action chosen after the last, ENDED or DIVERGED.

    `point` holds a continuous observation, and `mask` the legal actions; both are for single transitions.
    """
    run = runs[0]
    q = Table(spec, run, buffers, VALUE)
    agent = agent_of(method, q)
    open_bin(run, buffers)
    for index in range(count):
        given = transitions[index]
        begins, terminated = given.kind == BEGINS, given.kind == TERMINATES
        if begins and run.in_episode:
            close_episode(agent, q, False)
        state = 0
        if not terminated:
            state = (
                encode_point(q, point, begins) if spec.continuous else remember(q, given.observation, begins)
            )
            if given.has_mask:
                q.apply_mask(state, mask, spec.actions, offered)
        if begins:
            begin_episode(agent, q, state, given.forced_action)
            continue
        observe(agent, q, state, terminated)
        behaviour(q).weigh()
        given.target, given.delta = learn(agent, q, given.reward, state, terminated, given.forced_action)
        score(spec, run, given.reward)
        if terminated or given.kind == TRUNCATES or out_of_time(run):
            close_episode(agent, q, terminated)
        answer_alarm(spec, run, buffers)
        if run.diverged:
            return DIVERGED
    return int(run.action) if run.in_episode else ENDED


def online_loop(spec: KernelSpec) -> Kernel[..., int]:
    known = {name: getattr(spec, name) for name in _OF_THE_METHOD}
    return _online_loop(
        **known, **{"trace": NO_TRACE} if spec.trace == NO_TRACE else {}, dynamics=DETERMINISTIC
    )


@functools.cache
def _online_loop(**constants: int) -> Kernel[..., int]:
    def loop(arguments: Boxed, transitions: Pointer, count: int) -> int:
        spec, runs, buffers, method, point, mask, offered = arguments[0]
        return feed(spec, runs, buffers, method, transitions, count, point, mask, offered)

    return Kernel(loop, bare=True, constants=constants, vectorise=bool(constants["prefers"]))


@Kernel
def fill(box: Boxed, value: Any) -> None:
    box[0] = value

"""Taking an action in a model or a compiled simulator."""

from typing import Any

import numpy as np

from tdlab.jit.compiler import Kernel, inline
from tdlab.jit.pointers import Pointer
from tdlab.jit.primitives import call_simulator, either, high_product, prefetch
from tdlab.jit.rng import draw, gaussian
from tdlab.kernels.run_state import (
    DETERMINISTIC,
    SIMULATED,
    SIMULATED_END,
    SIMULATED_FAILURE,
    SIMULATED_OBSERVATION,
    SIMULATED_REWARD,
    STOCHASTIC,
    Environment,
    KernelSpec,
    Run,
)
from tdlab.kernels.values.features import encode_point, remember
from tdlab.kernels.values.table import Table
from tdlab.support.arrays import Floats, Ints

RESET = -1
"""The action that asks a simulator for a new episode."""


@inline
def transition(q: Table, environment: Environment, starting: bool) -> tuple[float, int, bool]:
    """Take the run's action, or start an episode. Returns R, the agent's next state and whether it ended."""
    spec, run = q.spec, q.run
    actions = spec.actions >> spec.bits
    action = run.action % actions if spec.bits else run.action
    if spec.dynamics == SIMULATED:
        simulation = environment.simulation + run.number * environment.simulation_size
        call_simulator(environment.simulator, simulation, run, RESET if starting else action)
        if simulation[SIMULATED_FAILURE]:
            run.stop_at_step = run.stop_at_episode = 0
            return 0.0, 0, True
        reward, terminated = simulation[SIMULATED_REWARD], simulation[SIMULATED_END] != 0
        if spec.continuous:
            point = encode_point(q, simulation + SIMULATED_OBSERVATION, starting)
            take_mask(q, environment, point, terminated)
            return reward, point, terminated
        observation = int(simulation[SIMULATED_OBSERVATION])
    else:
        state = run.hidden_state if spec.tracks_state else run.state
        pair = environment.start if starting else state * actions + action
        index = (
            pair
            if spec.dynamics == DETERMINISTIC and not starting
            else sample_outcome(run, environment, pair, starting)
        )
        outcome = environment.outcomes[index]
        reward, terminated, observation = outcome.reward, (outcome.ahead & 1) != 0, outcome.observation
        if spec.large:
            fetch_outcomes(environment, outcome.ahead >> 1)
        if spec.tracks_state:
            run.hidden_state = outcome.next_state
        if spec.noisy and environment.noise[index] > 0:
            reward += environment.noise[index] * gaussian(run)
    if spec.remembers and terminated:
        return reward, 0, terminated
    next_state = remember(q, observation, starting)
    take_mask(q, environment, next_state, terminated)
    return reward, next_state, terminated


@inline
def take_mask(q: Table, environment: Environment, state: int, terminated: bool) -> None:
    """A simulator with legal actions leaves a flag for each at the end of the run's slots."""
    spec, number = q.spec, q.run.number
    if spec.dynamics == SIMULATED and spec.masked and not terminated:
        size = spec.actions >> spec.bits
        mask = environment.simulation + int((number + 1) * environment.simulation_size - size)
        q.apply_mask(state, mask, size, environment.offered + int(number * q.buffers.states * spec.actions))


@inline
def fetch_outcomes(environment: Environment, first: int) -> None:
    """Start bringing the next state's first outcomes into the cache, while its row comes too."""
    for line in range(5):
        prefetch(environment.outcomes + (first + 2 * line))


@inline
def fetch_state(spec: KernelSpec, run: Run, environment: Environment) -> None:
    """Start bringing into the cache where the outcomes of the state just reached are listed."""
    if spec.dynamics == STOCHASTIC:
        state = run.hidden_state if spec.tracks_state else run.next_state
        prefetch(environment.offsets + state * (spec.actions >> spec.bits))


@inline
def sample_outcome(run: Run, environment: Environment, pair: int, starting: bool) -> int:
    """Walker's alias method: pick one of the pair's outcomes evenly, then keep it or take its alias."""
    first = environment.offsets[pair]
    count = np.uint64(environment.offsets[pair + 1] - first)
    bits = draw(run)
    if starting and count == 1:  # the same for every episode, so the processor can go on without the draw
        return int(first)
    index = first + np.int64(high_product(bits, count))
    outcome = environment.outcomes[index]
    alias: Any = np.int64(outcome.alias)
    chosen: int = either(bits * count < outcome.keep_below, index, alias)
    return chosen


@Kernel
def fill_alias_tables(outcomes: Pointer, offsets: Ints, probability: Floats) -> None:
    """Vose's construction: top up each outcome that has less than an even share from one that has more."""
    share = np.empty(len(probability))
    stack = np.empty(len(probability), np.int64)
    for pair in range(len(offsets) - 1):
        first, stop = offsets[pair], offsets[pair + 1]
        poor, rich = first, stop  # two stacks, growing towards each other
        for index in range(first, stop):
            share[index] = probability[index] * (stop - first)
            outcomes[index].alias = index
            if share[index] < 1:
                stack[poor] = index
                poor += 1
            else:
                rich -= 1
                stack[rich] = index
        while poor > first and rich < stop:
            taker, giver = stack[poor - 1], stack[rich]
            outcomes[taker].alias = giver
            outcomes[taker].keep_below = np.uint64(share[taker] * 2.0**64)
            share[giver] = (share[giver] + share[taker]) - 1
            if share[giver] < 1:
                stack[poor - 1] = giver
                rich += 1
            else:
                poor -= 1

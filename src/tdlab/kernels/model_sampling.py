"""Taking an action in a model or a compiled simulator."""

from typing import Any

import numpy as np

from tdlab.jit.compiler import Kernel, inline
from tdlab.jit.pointers import Pointer
from tdlab.jit.primitives import call_simulator, either, high_product, prefetch, rarely
from tdlab.jit.rng import Bits, draw, gaussian
from tdlab.kernels.run_state import (
    OUTCOMES_IN_LINE,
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
    if spec.dynamics == SIMULATED:
        simulation = environment.simulation + run.number * environment.simulation_size
        call_simulator(environment.simulator, simulation, run, RESET if starting else outer_action(spec, run))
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
        index = pair_of(spec, run)
        if starting:
            index = sample_start(run, environment)
        elif spec.dynamics == STOCHASTIC:
            first, stop = np.int64(environment.offsets[index]), np.int64(environment.offsets[index + 1])
            index = sample_outcome(draw(run), environment, first, stop - first)
        outcome = environment.outcomes[index]
        reward, terminated, observation = outcome.reward, (outcome.ahead & 1) != 0, outcome.observation
        for line in range(spec.lines_ahead):  # the next state's outcomes come while its row does
            prefetch(environment.outcomes + ((outcome.ahead >> 1) + OUTCOMES_IN_LINE * line))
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
def outer_action(spec: KernelSpec, run: Run) -> int:
    """The run's action as the environment knows it, without the setting of the memory bits."""
    return int(run.action % (spec.actions >> spec.bits) if spec.bits else run.action)


@inline
def pair_of(spec: KernelSpec, run: Run) -> int:
    """The number of the model's pair that the run is about to take."""
    state = run.hidden_state if spec.tracks_state else run.state
    return int(state * (spec.actions >> spec.bits) + outer_action(spec, run))


@inline
def take_mask(q: Table, environment: Environment, state: int, terminated: bool) -> None:
    """A simulator with legal actions leaves a flag for each at the end of the run's slots."""
    spec, number = q.spec, q.run.number
    if spec.dynamics == SIMULATED and spec.masked and not terminated:
        size = spec.actions >> spec.bits
        mask = environment.simulation + int((number + 1) * environment.simulation_size - size)
        q.apply_mask(state, mask, size, environment.offered + int(number * q.buffers.states * spec.actions))


@inline
def fetch_state(spec: KernelSpec, run: Run, environment: Environment) -> None:
    """Start bringing into the cache where the outcomes of the state just reached are listed."""
    if spec.dynamics == STOCHASTIC:
        state = run.hidden_state if spec.tracks_state else run.next_state
        prefetch(environment.offsets + state * (spec.actions >> spec.bits))


@inline
def fetch_outcomes(spec: KernelSpec, run: Run, environment: Environment) -> None:
    """Start bringing into the cache the first and the last outcome of the action just chosen."""
    offsets = environment.offsets + pair_of(spec, run)
    prefetch(environment.outcomes + np.int64(offsets[0]))
    prefetch(environment.outcomes + (np.int64(offsets[1]) - 1))


@inline
def sample_start(run: Run, environment: Environment) -> int:
    bits = draw(run)
    if not rarely(environment.n_starts > 1):  # the processor can then go on without the draw
        return environment.first_start
    return sample_outcome(bits, environment, environment.first_start, environment.n_starts)


@inline
def sample_outcome(bits: Bits, environment: Environment, first: Any, n_outcomes: Any) -> int:
    """Walker's alias method: pick one of the outcomes evenly, then keep it or take its alias."""
    count = np.uint64(n_outcomes)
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

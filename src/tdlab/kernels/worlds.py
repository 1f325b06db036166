"""Taking an action in a model or a compiled simulator."""

import numpy as np

from tdlab.jit.compiler import Kernel, inline
from tdlab.jit.pointers import Pointer, call_simulator, either, high_product, prefetch
from tdlab.jit.rng import draw, gaussian
from tdlab.kernels.acting import code_tiles, remember
from tdlab.kernels.state import (
    DETERMINISTIC,
    SIMULATED,
    SIMULATED_END,
    SIMULATED_FAILURE,
    SIMULATED_OBSERVATION,
    SIMULATED_REWARD,
    STOCHASTIC,
    KernelSpec,
    Run,
    Store,
    World,
)
from tdlab.support.arrays import Floats, Ints

RESET = -1
"""The action that asks a simulator for a new episode."""


@inline
def transition(
    variant: KernelSpec, run: Run, store: Store, world: World, starting: bool
) -> tuple[float, int, bool]:
    """Take the run's action, or start an episode. Returns R, the agent's next state and whether it ended."""
    if variant.world == SIMULATED:
        simulation = world.simulation + run.number * world.simulation_size
        call_simulator(world.simulator, simulation, run, RESET if starting else run.action)
        if simulation[SIMULATED_FAILURE]:
            run.stop_at_step = run.stop_at_episode = 0
            return 0.0, 0, True
        reward, terminated = simulation[SIMULATED_REWARD], simulation[SIMULATED_END] != 0
        if variant.tilings:
            time = run.steps if starting else run.steps + 1
            return (
                reward,
                code_tiles(variant, run, store, simulation + SIMULATED_OBSERVATION, time),
                terminated,
            )
        observation = int(simulation[SIMULATED_OBSERVATION])
    else:
        state = run.hidden_state if variant.tracks_state else run.state
        pair = world.start if starting else state * variant.actions + run.action
        index = (
            pair
            if variant.world == DETERMINISTIC and not starting
            else sample_outcome(run, world, pair, starting)
        )
        outcome = world.outcomes[index]
        reward, terminated, observation = outcome.reward, outcome.terminated, outcome.observation
        if variant.tracks_state:
            run.hidden_state = outcome.next_state
        if variant.noisy and world.noise[index] > 0:
            reward += world.noise[index] * gaussian(run)
    if variant.remembers and terminated:
        return reward, 0, terminated
    return reward, remember(variant, run, store, observation, starting), terminated


@inline
def fetch_state(variant: KernelSpec, run: Run, world: World) -> None:
    """Start bringing into the cache where the outcomes of the state just reached are listed."""
    if variant.world == STOCHASTIC:
        prefetch(
            world.offsets + (run.hidden_state if variant.tracks_state else run.next_state) * variant.actions
        )


@inline
def sample_outcome(run: Run, world: World, pair: int, starting: bool) -> int:
    """Walker's alias method: pick one of the pair's outcomes evenly, then keep it or take its alias."""
    first = world.offsets[pair]
    count = np.uint64(world.offsets[pair + 1] - first)
    bits = draw(run)
    if starting and count == 1:  # the same for every episode, so the processor can go on without the draw
        return int(first)
    index = first + np.int64(high_product(bits, count))
    outcome = world.outcomes[index]
    chosen: int = either(bits * count < outcome.keep_below, index, np.int64(outcome.alias))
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

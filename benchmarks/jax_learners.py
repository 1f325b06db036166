"""SARSA in JAX (jit, vmap, scan), in the fastest form found for a CPU.

It is given every advantage that keeps it the same learner: single precision, a 32-bit hash in place of
Threefry, one device for each core, and only a running total where tdlab keeps curves and visit counts.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from tdlab.problems.builtin import mountain_car as car
from tdlab.problems.model import Model

TILINGS = TILES = 8


def uniforms(counter, count: int):
    """The next counter, and `count` numbers in [0, 1)."""
    numbers = []
    for _ in range(count):
        counter = counter + jnp.uint32(0x9E3779B9)
        bits = (counter ^ counter >> 16) * jnp.uint32(0x21F0AAAD)
        bits = (bits ^ bits >> 15) * jnp.uint32(0x735A2D97)
        numbers.append(((bits ^ bits >> 15) >> 8).astype(jnp.float32) * 2.0**-24)
    return counter, numbers


def threefry_uniforms(counter, count: int):
    """The same from `jax.random`, which is what most JAX programs use."""
    return counter + 1, list(jax.random.uniform(jax.random.fold_in(jax.random.key(0), counter), (count,)))


def epsilon_greedy(values, epsilon: float, explore, pick):
    """Ties are split evenly. Written out over the actions, so that XLA fuses it into one loop."""
    values = list(values)
    best = values[0]
    for value in values[1:]:
        best = jnp.maximum(best, value)
    wanted = [((value >= best) | (explore < epsilon)).astype(jnp.float32) for value in values]
    drawn, total, action, chosen = pick * sum(wanted), 0.0, 0, values[0]
    for weight, value in zip(wanted, values[1:], strict=False):
        total += weight
        action, chosen = action + (total <= drawn), jnp.where(total <= drawn, value, chosen)
    return action, chosen


def table_learner(model: Model, alpha: float, epsilon: float, steps: int, uniforms: Callable) -> Callable:
    """One run, from a seed to the mean return of its episodes."""
    n_actions, counts = model.n_actions, np.diff(model.offsets)
    entries = model.offsets[:-1, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)
    totals = jnp.asarray(model.outcomes.probability[entries].cumsum(axis=1)[:, :-1], jnp.float32)
    columns = model.outcomes.next_state, model.outcomes.reward, model.outcomes.terminated
    outcomes = jnp.asarray(np.stack(columns, axis=-1)[entries], jnp.float32)
    starts = jnp.asarray(model.starts.state, jnp.int32)
    assert np.ptp(model.starts.probability) < 1e-12, "starts are drawn evenly"

    def step(carry, _):
        q, counter, state, action, age, total, episodes = carry
        counter, (chance, explore, pick) = uniforms(counter, 3)
        # Starting an episode takes a turn of its own, so that each turn reads only one row.
        starting, pair = age < 0, state * n_actions + action
        next_state, reward, terminated = outcomes[pair, (totals[pair] <= chance).sum()]
        start = starts[(chance * len(starts)).astype(jnp.int32)]
        next_state = jnp.where(starting, start, next_state.astype(jnp.int32))
        next_action, future = epsilon_greedy(q[next_state], epsilon, explore, pick)
        delta = reward + model.gamma * (1 - terminated) * future - q[state, action]
        q = q.at[state, action].add(jnp.where(starting, 0, alpha * delta), mode="promise_in_bounds")
        ended = ~starting & ((terminated > 0) | (age + 1 >= model.max_steps))
        tallies = total + jnp.where(starting, 0, reward), episodes + ended
        return (q, counter, next_state, next_action, jnp.where(ended, -1, age + 1), *tallies), None

    def run(seed):
        first = jnp.zeros((model.n_states, n_actions)), seed, 0, 0, -1, 0.0, 0
        *_, total, episodes = jax.lax.scan(step, first, length=steps)[0]
        return total / episodes

    return run


def car_learner(alpha: float, epsilon: float, lam: float, steps: int) -> Callable:
    """The same for SARSA(λ) on mountain car, with replacing traces and tdlab's tiles."""
    shifts = np.arange(TILINGS)[:, None] * [1, 3] % TILINGS
    n_pairs = 3 * (TILES + 1) ** 2

    def tiles_of(position, velocity):
        shares = (position - car.LEFT) / (car.RIGHT - car.LEFT), (velocity / car.TOP_SPEED + 1) / 2
        fine = [
            jnp.minimum(share * TILES * TILINGS, TILES * TILINGS - 1).astype(jnp.int32) for share in shares
        ]
        return (fine[0] + shifts[:, 0]) // TILINGS + (TILES + 1) * ((fine[1] + shifts[:, 1]) // TILINGS)

    def step(carry, _):
        weights, traces, counter, position, velocity, pairs, action, age, episodes = carry
        counter, (chance, explore, pick) = uniforms(counter, 3)
        starting = age < 0
        velocity += (action - 1) * car.FORCE - jnp.cos(3 * position) * car.GRAVITY
        velocity = jnp.clip(velocity, -car.TOP_SPEED, car.TOP_SPEED)
        position = jnp.where(
            starting, -0.6 + 0.2 * chance, jnp.clip(position + velocity, car.LEFT, car.RIGHT)
        )
        velocity = jnp.where(starting | ((position == car.LEFT) & (velocity < 0)), 0, velocity)
        terminated = (position >= car.GOAL) & (velocity >= 0)
        tiles = tiles_of(position, velocity)
        values = weights.reshape(TILINGS, -1, 3)[np.arange(TILINGS), tiles].sum(axis=0)
        action, future = epsilon_greedy(values, epsilon, explore, pick)
        delta = -1 + jnp.where(terminated, 0, future) - weights[np.arange(TILINGS), pairs].sum()
        traces = jnp.where(starting, 0, jnp.where(np.arange(n_pairs) == pairs[:, None], 1, lam * traces))
        weights += alpha / TILINGS * delta * traces
        ended = terminated | (age + 1 >= 200)
        where = position, velocity, 3 * tiles + action, action, jnp.where(ended, -1, age + 1)
        return (weights, traces, counter, *where, episodes + ended), None

    def run(seed):
        zeros = jnp.zeros((TILINGS, n_pairs))
        first = zeros, zeros, seed, 0.0, 0.0, jnp.zeros(TILINGS, jnp.int32), 0, -1, 0
        return 1 - steps / jax.lax.scan(step, first, length=steps)[0][-1]

    return run


def many_runs(run: Callable, width: int) -> Callable[[], np.ndarray]:
    """`width` runs side by side on each device."""
    seeds = np.random.default_rng(0).integers(2**32, size=(jax.device_count(), width), dtype=np.uint32)
    compiled = jax.pmap(jax.vmap(run))
    return lambda: np.asarray(compiled(seeds))

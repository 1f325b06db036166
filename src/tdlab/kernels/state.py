"""What the kernels work on. A run's whole state is its record and its part of the `Store`.

So a kernel can stop after any step and go on later, which gives progress bars, Ctrl-C and resuming.
"""

from typing import Any, NamedTuple

import numpy as np

from tdlab.jit.pointers import Pointer

SARSA, EXPECTED_SARSA, Q_LEARNING = range(3)
EPSILON_GREEDY, SOFTMAX, FIXED_POLICY = range(3)
NO_TRACE, REPLACING, ACCUMULATING, CLEARING, TRUE_ONLINE = range(5)
CONSTANT, LINEAR, EXPONENTIAL, INVERSE, BY_VISITS = range(5)
DETERMINISTIC, STOCHASTIC, SIMULATED = range(3)


class KernelSpec(NamedTuple):
    """The choices that shape the step. In the many-run loop they are constants, so unused code drops out."""

    actions: int
    rule: int
    exploration: int
    trace: int
    alpha_kind: int
    """How α changes from step to step; CONSTANT if it changes only between episodes."""
    exploration_kind: int
    """The same for ε or the temperature."""
    tilings: int
    """0 for a table."""
    n_step: bool
    double: bool
    masked: bool
    """Whether some actions are illegal."""
    remembers: bool
    """Whether a row is a history rather than one observation."""
    world: int = DETERMINISTIC
    tracks_state: bool = False
    """Whether the model's state is kept apart from the agent's row."""
    noisy: bool = False
    discounted: bool = True
    """False spares the loop a second return where the problem's γ is 1."""


# A row of the table holds, side by side so that they share a cache line, one float for each action of:
VALUE, VISITS, TRACE, SETTLED_AT = range(4)
SECOND_VALUE = 2  # double learning has no traces

# The curves of a run. The last two exist only under a budget of steps.
RETURNS, DISCOUNTED_RETURNS, LENGTHS, EPISODES_ENDED, REWARDS = range(5)

# The working rows, each of them padded to whole blocks.
WORKING_ROWS = 5
ACTING, EXPONENTS, WEIGHTS, CHOOSING, JUDGING = range(WORKING_ROWS)

ILLEGAL = -1e300
"""Added to the value of an illegal action. Unlike −∞, it can be given a weight of 0."""

NEVER = 2**62


def _record(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


# `factor` is an exponential schedule's from one step to the next.
SCHEDULE = _record(
    now=float,
    start=float,
    end=float,
    rate=float,
    kind=np.int64,
    by_episodes=np.int64,
    factor=float,
    powers=np.int64,
)

RUN = _record(
    rng=np.uint64,
    # Where the run is. `state` is the agent's: a row, or where its active tiles are listed.
    state=np.int64,
    action=np.int64,
    hidden_state=np.int64,
    steps=np.int64,
    episodes=np.int64,
    cut_episodes=np.int64,
    in_episode=np.int64,
    diverged=np.int64,
    # What its last action brought, until that is learned from.
    reward=float,
    next_state=np.int64,
    terminated=np.bool_,
    # The agent's settings.
    gamma=float,
    trace_decay=float,
    n=np.int64,
    alpha=SCHEDULE,
    exploration=SCHEDULE,
    action_stride=np.int64,
    # Traces.
    decay_so_far=float,
    credit=float,
    live_count=np.int64,
    old_value=float,
    scale=float,
    # n-step and double learning.
    oldest=np.int64,
    waiting=np.int64,
    bootstrap=float,
    updated_table=np.int64,
    # Scoring.
    score_gamma=float,
    discount=float,
    episode_return=float,
    discounted_return=float,
    episode_began=np.int64,
    already_binned=float,
    bin=np.int64,
    bin_end=np.int64,
    # When to stop.
    alarm=np.int64,
    max_steps=np.int64,
    step_budget=np.int64,
    stop_at_step=np.int64,
    stop_at_episode=np.int64,
    # Where the run's part of each array begins.
    number=np.int64,
    table_start=np.int64,
)
Run = Any
"""One record of type RUN."""

RECENT_STEP = _record(state=np.int64, action=np.int64, reward=float, alpha=float)
DIMENSION = _record(low=float, scale=float, last=float, stride=np.uint64)
OUTCOME = _record(
    reward=float,
    keep_below=np.uint64,
    alias=np.uint32,
    next_state=np.uint32,
    observation=np.uint32,
    terminated=np.bool_,
)

# What comes from outside: an episode begins, or an action has had its result.
BEGINS, GOES_ON, TRUNCATES, TERMINATES = range(4)
EVENT = _record(
    kind=np.int64, observation=np.int64, dictated=np.int64, reward=float, target=float, delta=float
)

# A simulator writes these into its part of `World.simulation`, then the observation, then its own state.
SIMULATED_REWARD, SIMULATED_END, SIMULATED_FAILURE, SIMULATED_OBSERVATION = range(4)


class Tiling(NamedTuple):
    """How continuous observations are cut into tiles."""

    dimensions: Pointer
    n_dimensions: int
    rows_each: int
    """Each tiling has rows of its own, so that two active tiles never collide."""
    hashed: bool


class Store(NamedTuple):
    """The arrays of a batch of runs."""

    working: Pointer
    """(WORKING_ROWS, padded actions) of scratch. The loop has a set for each lane of each thread."""
    table: Pointer
    """(runs, rows, fields, actions)"""
    live: Pointer
    """(runs, pairs + 1): where in the run's table its traces are."""
    recent: Pointer
    """(runs, longest_n): the steps that wait for their n-step return."""
    active: Pointer
    """(runs, longest_n + 1, tilings): the rows that recent observations fell in."""
    curves: Pointer
    """(runs, curves, bins)"""
    legal: Pointer
    """(rows, actions): 0 or ILLEGAL. One row serves all where `legal_stride` is 0."""
    followed: Pointer
    """(rows, actions): the probabilities of a fixed policy."""
    powers: Pointer
    """The `power_table` of each schedule by visits, from where its `powers` says."""
    history_offsets: Pointer
    history_successors: Pointer
    tiling: Tiling
    rows: int
    legal_stride: int
    longest_n: int
    n_curves: int
    bins: int


class World(NamedTuple):
    """A model as alias tables, or a compiled simulator. The pair after the last is the episode's start."""

    outcomes: Pointer
    offsets: Pointer
    noise: Pointer
    start: int
    simulator: int
    """The address of its machine code."""
    simulation: Pointer
    """(runs, simulation_size)"""
    simulation_size: int

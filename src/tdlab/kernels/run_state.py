"""What kernels work on. A run's whole state is its record, its part of the `Buffers`, and its method's.

So a kernel can stop after any step and go on later, which gives progress bars, Ctrl-C and resuming.
"""

from typing import Any, NamedTuple

import numpy as np

from tdlab.jit.constants import known_early
from tdlab.jit.pointers import Pointer

EPSILON_GREEDY, SOFTMAX, FIXED_POLICY = range(3)
ON_POLICY = -1
NO_TRACE, REPLACING, ACCUMULATING, CLEARING, DUTCH = range(5)
CONSTANT, LINEAR, EXPONENTIAL, INVERSE, BY_VISITS, FUNCTION = range(6)
DETERMINISTIC, STOCHASTIC, SIMULATED = range(3)


@known_early
class KernelSpec(NamedTuple):
    """The choices that shape the step. In the many-run loop they are constants, so unused code drops out."""

    # What follows from the method, and from the kind of features.
    fields: int
    """How many floats a row of the table holds for each action."""
    averaged: int
    """How many of the method's own tables Q is the mean with."""
    prefers: bool
    """Whether the method has preferences of its own in place of Q."""
    chooses_after_update: bool
    checked: bool
    """Whether users' code takes part, so that indices and values must be checked."""
    checks_tables: bool
    """Whether that code can reach a table."""
    weighted: bool
    """Whether features have other values than 1."""
    # What follows from the other settings, and from the problem.
    trace: int
    actions: int
    features: int
    """How many are active at once; 0 for a table."""
    continuous: bool
    masked: bool
    """Whether some actions are illegal."""
    remembers: bool
    """Whether a state is a history rather than one observation."""
    bits: int
    """Memory bits. An action's number is then their setting · the environment's actions + its own action."""
    behaviour: int
    target: int
    """The kind of the target policy, which may be ON_POLICY."""
    exploration_kind: int
    """How ε or the temperature changes from step to step; CONSTANT if only between episodes."""
    alpha_kind: int
    by_episodes: bool
    """Whether either of them changes between episodes."""
    learns: bool = True
    dynamics: int = DETERMINISTIC
    tracks_state: bool = False
    """Whether the model's state is kept apart from the agent's row."""
    noisy: bool = False
    lines_ahead: int = 0
    """How many cache lines of a state's outcomes to ask for on reaching it. 0 unless the model is large."""
    fetches_outcomes: bool = False
    """Whether to ask instead for one action's outcomes, on choosing it."""
    discounted: bool = True
    """False spares the loop a second return where the problem's γ is 1."""


# A row of the table holds, side by side so that they share a cache line, one float for each action of:
VALUE, VISITS, TRACE, SETTLED_AT = range(4)
# A method's own tables follow the last of these that is in use.

# The curves of a run. The last two exist only under a budget of steps.
RETURNS, DISCOUNTED_RETURNS, LENGTHS, EPISODES_ENDED, REWARDS = range(5)

# The working rows, each of them padded to whole vectors.
WORKING_ROWS = 5
Q_NEXT, PREFERENCES, EXPONENTS, WEIGHTS, TARGET_WEIGHTS = range(WORKING_ROWS)

ILLEGAL = -1e300
"""Added to the value of an illegal action. Unlike −∞, it can be given a weight of 0."""
LOWEST_LEGAL = ILLEGAL / 2

NEVER = 2**62
TERMINAL = 2**53
"""The state after a termination, as a method sees it. Its values are 0."""
DRAW = -1
"""In place of an action that is yet to be drawn."""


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
    # Where the run is. `state` is the agent's: a row, or when a continuous observation was made.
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
    alpha=SCHEDULE,
    exploration=SCHEDULE,
    action_stride=np.int64,
    # Traces.
    decay_so_far=float,
    cumulative_delta=float,
    live_count=np.int64,
    scale=float,
    # Scoring.
    score_gamma=float,
    discount=float,
    episode_return=float,
    discounted_return=float,
    episode_began=np.int64,
    already_binned=float,
    bin=np.int64,
    bin_end=np.int64,
    tallied_episodes=np.int64,
    tallied_steps=np.int64,
    # When to stop.
    alarm=np.int64,
    max_steps=np.int64,
    step_budget=np.int64,
    stop_at_step=np.int64,
    stop_at_episode=np.int64,
    # Where the run's part of each array begins.
    number=np.int64,
    table_start=np.int64,
    curves_start=np.int64,
    # The target policy: its ε, or where its table begins.
    target_epsilon=float,
    target_start=np.int64,
)
Run = Any
"""One record of type RUN."""

DIMENSION = _record(low=float, scale=float, last=float, stride=np.uint64)
OUTCOME = _record(
    reward=float,
    keep_below=np.uint64,
    alias=np.uint32,
    next_state=np.uint32,
    observation=np.uint32,
    # Twice the place of the next state's first outcome, and 1 more if the episode terminates.
    ahead=np.uint32,
)
OUTCOMES_IN_LINE = 64 // OUTCOME.itemsize

# What comes from outside: an episode begins, or an action has had its result.
BEGINS, GOES_ON, TRUNCATES, TERMINATES = range(4)
TRANSITION = _record(
    kind=np.int64,
    observation=np.int64,
    forced_action=np.int64,
    reward=float,
    has_mask=np.int64,
    target=float,
    delta=float,
)

# A simulator writes these into its part of `simulation`, then the observation, then its own state.
SIMULATED_REWARD, SIMULATED_END, SIMULATED_FAILURE, SIMULATED_OBSERVATION = range(4)


class Tiling(NamedTuple):
    """How continuous observations are cut into tiles, or turned into cosines."""

    dimensions: Pointer
    n_dimensions: int
    rows_each: int
    """Each tiling has rows of its own, so that two active tiles never collide."""
    hashed: bool
    waves: Pointer = Pointer(np.zeros(0))
    """(features, dimensions + 1): the frequencies and the amplitude of each cosine."""


class Buffers(NamedTuple):
    """The arrays of a batch of runs."""

    working: Pointer
    """(WORKING_ROWS, padded actions) of scratch. The loop has a set for each lane of each thread."""
    table: Pointer
    """(runs, rows, fields, actions)"""
    live: Pointer
    """(runs, pairs + 1): where in the run's table its traces are."""
    feature_rows: Pointer
    """(states, features), or if continuous (runs, ring, features): the active features' rows."""
    feature_values: Pointer
    """The same shape, where features are weighted."""
    points: Pointer
    """(runs, dimensions): the continuous observation whose weighted features are to be found next."""
    point_shape: Pointer
    curves: Pointer
    """(runs, curves, bins)"""
    legal: Pointer
    """(states, actions): 0 or ILLEGAL. One row serves all where `legal_stride` is 0."""
    fixed_policy: Pointer
    """(states, actions): the probabilities of a fixed policy."""
    target_policies: Pointer
    """(agents, states, actions): those of fixed target policies."""
    powers: Pointer
    """The `power_table` of each schedule by visits, from where its `powers` says."""
    history_offsets: Pointer
    history_successors: Pointer
    tiling: Tiling
    observations: int
    """The environment's own."""
    states: int
    rows: int
    legal_stride: int
    ring: int
    """The features of this many of the latest continuous states are kept. It is a power of two."""
    n_curves: int
    bins: int


class Environment(NamedTuple):
    """A model as alias tables, or a compiled simulator. The starts of an episode come last in `outcomes`."""

    outcomes: Pointer
    offsets: Pointer
    noise: Pointer
    first_start: int
    n_starts: int
    simulator: int
    """The address of its machine code."""
    simulation: Pointer
    """(runs, simulation_size)"""
    simulation_size: int
    offered: Pointer
    """(runs, states, actions): those that a simulator's masks have allowed."""


class Method(NamedTuple):
    """A method's code, and the settings and state that it has declared, for each run."""

    code: Any
    """The class of its `self`."""
    records: Pointer
    """(runs,): its settings and its numbers."""
    shapes: Pointer
    """(runs, arrays, 4): where each of its arrays begins, and that array's shape."""
    floats: Pointer
    ints: Pointer
    n_arrays: int

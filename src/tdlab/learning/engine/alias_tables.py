"""A model or a simulator in the form that the compiled loop samples from."""

import math
from weakref import WeakKeyDictionary

import numpy as np

from tdlab.jit.pointers import Pointer
from tdlab.kernels import run_state
from tdlab.kernels.model_sampling import fill_alias_tables
from tdlab.kernels.run_state import OUTCOME, Environment, KernelSpec
from tdlab.learning.engine.batch import Batch
from tdlab.problems.model import Model
from tdlab.problems.simulators.simulator import Simulator
from tdlab.support.arrays import aligned_zeros

CACHED_OUTCOMES = 2**18
"""More than this do not stay in the processor's caches."""
MAX_LINES_AHEAD = 8
MANY_RUNS = 4
"""So many runs in one thread ask for more lines than main memory can bring at once."""
_NO_FLOATS = Pointer(np.zeros(0))
_NO_FLAGS = Pointer(np.zeros(0, np.bool_))
_environments: WeakKeyDictionary[Model, tuple[Environment, int, bool]] = WeakKeyDictionary()


def environment_of(batch: Batch, runs_a_thread: int) -> tuple[KernelSpec, Environment]:
    problem = batch.problem
    spec = batch.spec._replace(discounted=problem.gamma < 1)
    if isinstance(problem, Simulator):
        outcomes, offsets = Pointer(np.zeros(0, OUTCOME)), Pointer(np.zeros(0, np.uint32))
        simulation = Pointer(batch.simulation), batch.simulation.shape[1], Pointer(batch.offered)
        environment = Environment(outcomes, offsets, _NO_FLOATS, 0, 0, problem.program.address, *simulation)
        return spec._replace(
            dynamics=run_state.SIMULATED, masked=problem.program.legal is not None
        ), environment
    assert isinstance(problem, Model)
    if problem not in _environments:
        _environments[problem] = _alias_tables(problem)
    environment, kind, noisy = _environments[problem]
    spec = spec._replace(dynamics=kind, tracks_state=problem.hidden or spec.remembers, noisy=noisy)
    return _with_prefetching(spec, problem, runs_a_thread), environment


def _with_prefetching(spec: KernelSpec, model: Model, runs_a_thread: int) -> KernelSpec:
    """Asking for all of a state's outcomes saves a wait, and asking for one action's saves traffic."""
    count = len(model.outcomes.pair)
    if count <= CACHED_OUTCOMES:
        return spec
    lines = math.ceil(count / model.n_states / run_state.OUTCOMES_IN_LINE)
    stochastic = spec.dynamics == run_state.STOCHASTIC
    if lines > MAX_LINES_AHEAD or (stochastic and runs_a_thread >= MANY_RUNS):
        return spec._replace(fetches_outcomes=stochastic)
    return spec._replace(lines_ahead=lines)


def masks_of(batch: Batch) -> Pointer:
    """Each run's mask in each state of a simulator: at first, all that it has been offered there."""
    if batch.spec.continuous:
        return Pointer(np.zeros((len(batch.records), batch.spec.actions)))
    allowed = batch.offered | ~batch.offered.any(axis=2, keepdims=True)
    return Pointer(np.where(allowed, 0.0, run_state.ILLEGAL))


def _alias_tables(model: Model) -> tuple[Environment, int, bool]:
    table, starts = model.outcomes, model.starts
    pairs = model.n_states * model.n_actions
    # Where each pair has one outcome, it is stored at the pair's own number and nothing is drawn.
    certain = len(table.pair) == model.legal.sum()
    size = pairs if certain else len(table.pair)
    places = table.pair if certain and size > len(table.pair) else slice(size)
    offsets = np.append([size] if certain else model.offsets, size + len(starts.state))

    outcomes = aligned_zeros(int(offsets[-1]) * OUTCOME.itemsize // 8).view(OUTCOME)
    probability, noise = np.zeros((2, offsets[-1]))
    for name in ("reward", "next_state", "observation"):
        outcomes[name][places] = getattr(table, name)
    first_pair = table.next_state * model.n_actions
    outcomes["ahead"][places] = 2 * (first_pair if certain else model.offsets[first_pair]) + table.terminated
    outcomes["next_state"][size:] = starts.state
    outcomes["observation"][size:] = starts.observation
    probability[places], probability[size:] = table.probability, starts.probability
    fill_alias_tables(Pointer(outcomes), offsets, probability)

    noisy = bool(table.noise.any())
    if noisy:
        noise[places] = table.noise
    environment = Environment(
        Pointer(outcomes),
        Pointer(offsets.astype(np.uint32)),
        Pointer(noise),
        size,
        len(starts.state),
        0,
        _NO_FLOATS,
        0,
        _NO_FLAGS,
    )
    return environment, run_state.DETERMINISTIC if certain else run_state.STOCHASTIC, noisy

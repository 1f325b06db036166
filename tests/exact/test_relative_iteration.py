import numpy as np
import pytest

from tdlab.exact.mdp.matrices import mdp_matrices
from tdlab.exact.mdp.relative_iteration import _by_gauss_seidel, relative_optimum
from tdlab.exact.mdp.value_iteration import Backup
from tdlab.exact.solving import solve
from tdlab.problems.build_model import build_model
from tests.exact.small_models import tangle

STATES, ACTIONS = 400, 3


def ragged(gamma, next_state):
    """Pairs have up to six outcomes, and some but the first action's have none."""
    random = np.random.default_rng(0)
    counts = random.integers(np.arange(ACTIONS) == 0, 7, (STATES, ACTIONS)).ravel()
    pair = np.repeat(np.arange(STATES * ACTIONS), counts)
    weights = 0.2 + random.random(len(pair))
    return build_model(
        name="ragged",
        gamma=gamma,
        states=range(STATES),
        actions=range(ACTIONS),
        state=pair // ACTIONS,
        action=pair % ACTIONS,
        next_state=next_state(pair // ACTIONS, random.random(len(pair))).astype(int),
        probability=weights / np.bincount(pair, weights)[pair],
        reward=random.normal(3, size=len(pair)),
    )


def anywhere(state, draw):
    return STATES * draw


def downhill(state, draw):
    return state / 2 + 20 * draw


def dense_optimum(model, epsilon):
    table, uniform = model.outcomes, model.legal / model.legal.sum(axis=1, keepdims=True)
    moves = np.zeros((model.legal.size, STATES))
    np.add.at(moves, (table.pair, table.next_state), table.probability)
    moves = moves.reshape(STATES, ACTIONS, STATES)
    rewards = np.bincount(table.pair, table.probability * table.reward, model.legal.size).reshape(-1, ACTIONS)
    v = np.zeros(STATES)
    for _ in range(8):
        best = np.where(model.legal, rewards + model.gamma * moves @ v, -np.inf).argmax(axis=1)
        policy = (1 - epsilon) * np.eye(ACTIONS)[best] + epsilon * uniform
        system = np.eye(STATES) - model.gamma * np.einsum("sa,sat->st", policy, moves)
        v = np.linalg.solve(system, (policy * rewards).sum(axis=1))
    return v


@pytest.mark.parametrize("shape", [anywhere, downhill])
@pytest.mark.parametrize(("gamma", "epsilon"), [(0, 0), (0.9, 0), (0.999, 0), (0.99, 0.2)])
def test_the_residual_and_the_error_are_bounded(shape, gamma, epsilon):
    model = ragged(gamma, shape)
    backup, truth = Backup.of(mdp_matrices(model), gamma, epsilon), dense_optimum(model, epsilon)
    for enough in 0.5, 1e-2, 1e-7:
        v, residual = relative_optimum(backup, np.zeros(STATES, np.int64), enough)
        assert backup.residual(v, np.zeros(STATES, np.int64)) - 1e-11 <= residual <= enough
        solution = solve(model, epsilon, enough)
        assert np.abs(solution.v - truth).max() - 1e-9 <= solution.error_bound <= enough


def test_unstable_sweeps_are_given_up():
    for shape, settles in (anywhere, True), (downhill, False):
        backup = Backup.of(mdp_matrices(ragged(0.99, shape)), 0.99, 0)
        assert (_by_gauss_seidel(backup, np.zeros(STATES, np.int64), 0) is not None) == settles


def test_a_tolerance_leaves_room_for_rounding():
    model = tangle(3_000, 0.9999)
    tolerance = 1.3 * solve(model).error_bound
    assert all(solve(model, e, tolerance).error_bound <= tolerance for e in (0, 0.05, 0.1, 0.2))


def test_states_too_many_for_the_cache():
    model = tangle(41_000, 0.9, actions=2, outcomes=3)
    solution, table = solve(model, tolerance=1e-6), model.outcomes
    q = np.bincount(table.pair, table.probability * (table.reward + 0.9 * solution.v[table.next_state]))
    assert np.abs(q.reshape(-1, 2).max(axis=1) - solution.v).max() <= 0.1 * solution.error_bound <= 1e-7

import numpy as np
import pytest
from scipy.sparse import csr_array

from tdlab.errors import InputError
from tdlab.exact.evaluation.product_mdp import product_mdp
from tdlab.exact.linalg import gth_factors, solve_chain
from tdlab.exact.linalg.gth_factors import Factors, banded_order, dissected_order, is_narrow
from tdlab.exact.linalg.solve_chain import System, Transitions
from tdlab.formats.loading import load
from tests.exact.small_models import corridor, dense_chain, tangle, uniform

MODELS = {
    "grid": lambda: load("cliff-walking", height=25, width=25, slip=0.2),
    "tangle": lambda: tangle(500, 1, ending=0.01),
    "many blocks": lambda: tangle(500, 1, ending=0.3, actions=1, outcomes=2),
    "corridor": lambda: corridor(500),
}


def example(name):
    model = MODELS[name]()
    matrix, rewards = dense_chain(model, uniform(model))
    ends = np.round(1 - matrix.sum(axis=1), 14).clip(0)
    return Transitions((csr_array(matrix),), ends), np.eye(len(matrix)) - 0.999 * matrix, rewards


@pytest.mark.parametrize("order", [banded_order, lambda matrix: dissected_order(matrix)[0]])
@pytest.mark.parametrize("name", MODELS)
def test_elimination_in_any_order_and_in_short_spells(name, order, monkeypatch):
    monkeypatch.setattr(gth_factors, "WORK_BETWEEN_PAUSES", 100_000)
    transitions, dense, b = example(name)
    found = transitions.factors(0.999, order(transitions.matrix))
    assert found.solve(b) == pytest.approx(np.linalg.solve(dense, b), rel=1e-9)
    assert found.solve(b, transposed=True) == pytest.approx(np.linalg.solve(dense.T, b), rel=1e-9, abs=1e-9)


def test_the_preconditioner_is_exact_on_a_corridor():
    transitions, dense, b = example("corridor")
    found = transitions.factors(0.999, transitions.banded_order, fill=False)
    assert found.solve(b) == pytest.approx(np.linalg.solve(dense, b))


@pytest.mark.parametrize("steps", [1, 40])
@pytest.mark.parametrize("name", MODELS)
def test_iteration_where_the_factors_would_not_fit(name, steps, monkeypatch):
    monkeypatch.setattr(solve_chain, "STEPS_PER_ROUND", steps)
    monkeypatch.setattr(solve_chain, "FEW_NODES", 1)
    monkeypatch.setattr(solve_chain, "dissected_order", lambda matrix: None)
    transitions, dense, b = example(name)
    system = System(transitions, 0.999)
    x, truth = system.solve(b), np.linalg.solve(dense, b)
    assert np.abs(x - truth).max() <= system.errors(b, x, 0 * b).max() < 1e-9 * np.abs(truth).max()
    assert system.solve(b, transposed=True) == pytest.approx(np.linalg.solve(dense.T, b), abs=1e-6)


def test_a_large_grid_with_little_discount_agrees_with_elimination_that_never_subtracts():
    grid = load("cliff-walking", 0.99999, height=70, width=70, slip=0.2)
    product = product_mdp(grid)
    transitions = product.policy_transitions(product.choices(uniform(grid)[None]))
    system, b = System(transitions, grid.gamma), product.mdp.rewards.mean(axis=1)
    factors = transitions.factors(grid.gamma, transitions.banded_order)
    x, truth = system.solve(b), factors.solve(b)
    assert not isinstance(system._method, Factors)
    assert (np.abs(x - truth) <= system.errors(b, x, 0 * b)).all()
    assert system.errors(b, x, 0 * b).max() < 1e-8 * np.abs(truth).max()
    assert system.solve(b, transposed=True) == pytest.approx(factors.solve(b, transposed=True), rel=1e-9)
    tangled = csr_array(dense_chain(tangle(900, 1), np.ones((900, 3)))[0])
    assert not is_narrow(tangled, banded_order(tangled))


def test_what_cannot_be_solved_is_refused(monkeypatch):
    monkeypatch.setattr(solve_chain, "FEW_NODES", 1)
    monkeypatch.setattr(solve_chain, "dissected_order", lambda matrix: None)
    model = tangle(500, 1)
    transitions = Transitions((csr_array(dense_chain(model, uniform(model))[0]),), np.full(500, 1e-20))
    with pytest.raises(InputError, match="give a smaller gamma or a horizon"):
        System(transitions, 1).solve(np.ones(500))

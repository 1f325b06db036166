"""`solve` beside QuantEcon's DiscreteDP, `evaluate` beside SuperLU, and scoring beside training."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import splu

import tdlab
from benchmarks.harness import Figure, Yardstick, seconds
from tdlab.agents.exploration import epsilon_greedy
from tdlab.exact.judging import start_values
from tdlab.exact.solving import solve
from tdlab.formats.loading import load
from tdlab.problems.build_model import build_model
from tdlab.problems.model import Model

GAMMA = 0.99
TOLERANCE = 1e-6
PEER_SWEEPS = (3, 5, 10, 20, 40)
"""The choices of k for modified policy iteration."""
FEW_STATES = 1_000
"""Above this, the peer's value and policy iteration take many times longer than its third method."""


def measure(yardstick: Yardstick) -> Iterator[Figure]:
    problems = {
        "slippery 300 × 300 grid": load("cliff-walking", gamma=GAMMA, height=300, width=300, slip=0.2),
        "random 100,000 × 4 × 5": random_model(100_000, 4, 5),
        "Taxi": load("Taxi-v4", gamma=GAMMA),
    }
    yield from (against_quantecon(name, model) for name, model in problems.items())
    yield against_splu()
    yield scoring()


def random_model(n_states: int, n_actions: int, n_outcomes: int, gamma: float = GAMMA) -> Model:
    random, n_pairs = np.random.default_rng(0), n_states * n_actions
    pair = np.repeat(np.arange(n_pairs), n_outcomes)
    return build_model(
        name="random",
        gamma=gamma,
        states=range(n_states),
        actions=range(n_actions),
        state=pair // n_actions,
        action=pair % n_actions,
        next_state=random.integers(n_states, size=len(pair)),
        probability=random.dirichlet(np.ones(n_outcomes), n_pairs).ravel(),
        reward=random.normal(size=n_pairs)[pair],
    )


def against_quantecon(name: str, model: Model) -> Figure:
    """Each side starts from its own form of the model, with nothing kept from an earlier solve."""
    solution = solve(model, tolerance=TOLERANCE)
    if solution.error_bound > TOLERANCE:
        raise RuntimeError(f"{name}: the error bound is {solution.error_bound:g}")
    timings = {}
    for method, run in quantecon_methods(model).items():
        if np.abs(run()[:-1] - solution.v).max() > 2 * TOLERANCE:
            raise RuntimeError(f"{name}: {method} gives other values")
        timings[method] = seconds(run)
    method = min(timings, key=timings.__getitem__)
    own = seconds(lambda: solve(replace(model), tolerance=TOLERANCE).error_bound)
    detail = f"{own * 1e3:.1f} ms; QuantEcon {timings[method] * 1e3:.1f} ms by {method}"
    return Figure(f"solve, speed over QuantEcon: {name}", timings[method] / own, detail, at_least=2)


def quantecon_methods(model: Model) -> dict[str, Callable[[], np.ndarray]]:
    """The peer in its sparse form. One more state, which absorbs, stands for the end of an episode."""
    from quantecon.markov import DiscreteDP

    table, n_states, n_pairs = model.outcomes, model.n_states, model.legal.size
    pair = np.append(table.pair, n_pairs).astype(np.int32)
    target = np.append(np.where(table.terminated, n_states, table.next_state), n_states).astype(np.int32)
    moves = csr_array((np.append(table.probability, 1), (pair, target)))
    rewards = np.bincount(table.pair, table.probability * table.reward, n_pairs + 1)
    state, action = np.divmod(np.arange(n_pairs + 1), model.n_actions)
    if model.continuing:  # the extra state would spoil the peer's stopping rule, so it joins the others
        moves = csr_array((np.append(table.probability, 1), (pair, np.append(target[:-1], 0))), moves.shape)

    def method(name: str, max_iter: int = 10_000, **options: int) -> Callable[[], np.ndarray]:
        peer = DiscreteDP(rewards, moves, model.gamma, state, action)
        # Its ε bounds the policy's loss, and ε / 2 the error of the values.
        return lambda: peer.solve(name, epsilon=2 * TOLERANCE, max_iter=max_iter, **options).v

    methods = {f"modified policy iteration, k = {k}": method("mpi", k=k) for k in PEER_SWEEPS}
    if n_states <= FEW_STATES:
        # Its policy iteration can swap tied actions until it is stopped.
        methods |= {"value iteration": method("vi"), "policy iteration": method("pi", max_iter=30)}
    return methods


def against_splu() -> Figure:
    """The peer is handed its matrix ready made, and gives no bound."""
    grid = load("cliff-walking", gamma=0.99999, height=300, width=300, slip=0.2)
    table, policy = grid.outcomes, np.full(grid.legal.shape, 0.25)
    state, weights = table.pair // 4, table.probability / 4
    moves = csr_array((weights * ~table.terminated, (state, table.next_state)))
    system, rewards = (
        (eye_array(grid.n_states) - grid.gamma * moves).tocsc(),
        np.bincount(state, weights * table.reward),
    )
    found = tdlab.evaluate(grid, policy)
    if np.abs(splu(system).solve(rewards) - found.v).max() > found.error_bound:
        raise RuntimeError("splu gives other values")
    own, peer = (
        seconds(lambda: tdlab.evaluate(replace(grid), policy).error_bound),
        seconds(lambda: splu(system).solve(rewards)),
    )
    detail = f"{own * 1e3:.0f} ms; splu {peer * 1e3:.0f} ms"
    return Figure("evaluate, speed over splu: 300 × 300 grid at γ = 0.99999", peer / own, detail, at_least=1)


def scoring() -> Figure:
    cliff, agent = load("cliff-walking"), tdlab.Sarsa(alpha=0.5, epsilon=0.1)

    def train() -> tdlab.Result:
        return tdlab.train(cliff, agent, episodes=500, runs=1000, seed=0)

    result = train()
    rows = result.policy().rows
    own = seconds(
        lambda: [start_values(cliff, rows, epsilon_greedy(result.q, epsilon)) for epsilon in (0, 0.1)]
    )
    training = seconds(train)
    detail = f"{own * 1e3:.0f} ms, greedy and exploring; training {training * 1e3:.0f} ms"
    return Figure("scoring 1,000 cliff policies, time over training", own / training, detail, at_most=3)

"""The behaviour in every state, as a table, so that it can be scored exactly."""

from tdlab.jit.compiler import Kernel
from tdlab.jit.pointers import Pointer
from tdlab.kernels.behaviour.action_selection import behaviour, load_q
from tdlab.kernels.run_state import VALUE, Buffers, KernelSpec, Method
from tdlab.kernels.step import agent_of
from tdlab.kernels.values.table import Table


@Kernel
def tabulate_behaviour(
    spec: KernelSpec, runs: Pointer, buffers: Buffers, method: Method, out: Pointer
) -> None:
    """Fill `out`, which is (states, actions), for the first of `runs`."""
    q = Table(spec, runs[0], buffers, VALUE)
    for state in range(buffers.states):
        load_q(agent_of(method, q), q, state)
        behaviour(q).weigh()
        for action in range(spec.actions):
            out[state * spec.actions + action] = behaviour(q).at(action)

"""The built-in methods by their names on the command line."""

from dataclasses import MISSING, fields
from typing import Any

from tdlab.agents.agent import Agent
from tdlab.agents.methods.actor_critic import ActorCritic
from tdlab.agents.methods.dyna_q import DynaQ
from tdlab.agents.methods.expected_sarsa import ExpectedSarsa
from tdlab.agents.methods.importance_sampling import ImportanceSampling
from tdlab.agents.methods.monte_carlo import MonteCarlo
from tdlab.agents.methods.q_learning import QLearning
from tdlab.agents.methods.q_sigma import QSigma
from tdlab.agents.methods.reinforce import Reinforce
from tdlab.agents.methods.retrace import Retrace
from tdlab.agents.methods.sarsa import Sarsa
from tdlab.agents.methods.tree_backup import TreeBackup
from tdlab.agents.setting_checks import check_setting_names
from tdlab.errors import InputError

CLASSIC = Sarsa, ExpectedSarsa, QLearning
"""What `compare` runs unless told otherwise."""
_OFF_POLICY = ImportanceSampling, TreeBackup, Retrace, QSigma
METHODS: dict[str, type[Agent]] = {
    kind.method: kind for kind in (*CLASSIC, *_OFF_POLICY, DynaQ, MonteCarlo, Reinforce, ActorCritic)
}


def method_class(method: object) -> type[Agent]:
    """From a class, or a built-in method's name."""
    if isinstance(method, str):
        method = METHODS.get(method.strip().lower().replace("_", "-").replace(" ", "-"), method)
    if not (isinstance(method, type) and issubclass(method, Agent)):
        raise InputError(
            f"{method!r} is not an agent; give one such as Sarsa(), a subclass of tdlab.Agent "
            f"(file.py:Name on the command line), or one of {', '.join(METHODS)}."
        )
    return method


def as_agent(agent: object) -> Agent:
    """An agent from itself, its class or its method's name."""
    return agent if isinstance(agent, Agent) else agent_with(agent, {})


def agent_with(method: object, settings: dict[str, Any]) -> Agent:
    """The same, with these settings changed."""
    kind = type(method) if isinstance(method, Agent) else method_class(method)
    settings = (method.settings() if isinstance(method, Agent) else {}) | settings
    check_setting_names(settings, [kind])
    for field in fields(kind):
        if field.default is MISSING and field.name not in settings:
            raise InputError(f"{kind.title} has no default for {field.name}; give it a value.")
    return kind(**settings)

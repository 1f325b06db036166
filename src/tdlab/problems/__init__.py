"""What an agent acts in: models, compiled simulators and live environments."""

from tdlab.problems.live_environment import Sampled
from tdlab.problems.model import Model

Problem = Model | Sampled


def is_hidden(problem: Problem) -> bool:
    """Whether the agent is known not to see the state, which takes a model."""
    return isinstance(problem, Model) and problem.hidden

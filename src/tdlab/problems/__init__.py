"""What an agent acts in: models, compiled simulators and live environments."""

from tdlab.problems.live_environment import Sampled
from tdlab.problems.model import Model

Problem = Model | Sampled

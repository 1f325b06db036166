"""The options that describe an agent, or a sweep of them."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any

from tdlab.cli.option_groups import AGENT_PANEL, YES_OR_NO
from tdlab.cli.options import Text, under
from tdlab.cli.parsing import parse_setting, split_assignment
from tdlab.errors import InputError
from tdlab.formats.python_objects import NameInFile

if TYPE_CHECKING:
    from tdlab.agents.agent import Agent

_agent = under(AGENT_PANEL)


@dataclass(frozen=True)
class AgentOptions:
    """Each is text, so that it can be a list with commas."""

    method: Annotated[
        Text,
        _agent(
            "NAME",
            "sarsa, expected-sarsa, q-learning, dyna-q, monte-carlo, retrace, tree-backup, q-sigma, "
            "importance-sampling, reinforce, actor-critic, or your own as file.py:Name.",
        ),
    ] = None
    alpha: Annotated[
        Text,
        _agent(
            "RATE",
            "The step size α. A rate is a number, which stays constant, or a schedule: linear:0.2:0, "
            "linear:0.2:0:2e6steps, exp:1:0.99:1episodes, inverse:1:100episodes, 1/n^0.8, file.py:function. "
            "With neither α nor ε, pilots choose both.",
        ),
    ] = None
    epsilon: Annotated[Text, _agent("RATE", "The probability ε of a random action, tuned with α.")] = None
    temperature: Annotated[Text, _agent("RATE", "Explore by softmax instead.")] = None
    ucb: Annotated[Text, _agent("C", "Explore by upper confidence bounds of this width.")] = None
    target_policy: Annotated[
        Text, _agent("X", "Learn about another policy: greedy, an ε, or a table as file.py:name.")
    ] = None
    lam: Annotated[Text, _agent("X", "λ, for eligibility traces.")] = None
    trace: Annotated[Text, _agent("KIND", "replacing (default), accumulating, clearing or true-online.")] = (
        None
    )
    n_step: Annotated[Text, _agent("N", "Learn from N rewards at a time.")] = None
    double: Annotated[Text, _agent(YES_OR_NO, "Double learning, with two tables.")] = None
    average_reward: Annotated[Text, _agent(YES_OR_NO, "Differential learning, where play never ends.")] = None
    gain_rate: Annotated[Text, _agent("X", "Its step size for the reward per step, over α (0.1).")] = None
    memory: Annotated[Text, _agent("K", "Act on the last K observations; auto lets pilots choose.")] = None
    remember_actions: Annotated[Text, _agent(YES_OR_NO, "Remember the actions between them too.")] = None
    memory_bits: Annotated[Text, _agent("N", "Let the agent set N bits of its own with each action.")] = None
    backoff: Annotated[Text, _agent(YES_OR_NO, "Let a long memory start from what shorter ones know.")] = None
    initial_q: Annotated[Text, _agent("X", "The value that Q starts from (0).")] = None
    agent_gamma: Annotated[Text, _agent("X", "Learn with this discount; scores keep the problem's.")] = None
    features: Annotated[
        Text, _agent("X", "Make Q linear in features: fourier:3, or a function or a matrix as file.py:name.")
    ] = None
    tilings: Annotated[Text, _agent("N", "For continuous states: how many grids overlap (8).")] = None
    tiles: Annotated[Text, _agent("N", "The tiles along each dimension (8; fewer beyond four).")] = None
    bounds: Annotated[
        Text, _agent("B", "Clip unbounded dimensions to ±B (3), or give each its own: -2:2/auto/0:1.")
    ] = None
    choose_after_update: Annotated[
        Text, _agent(YES_OR_NO, "Choose the next action after the update, as the book's Q-learning does.")
    ] = None
    compiled: Annotated[Text, _agent(YES_OR_NO, "With no, run in plain Python, for a debugger.")] = None
    own: Annotated[
        list[str] | None,
        _agent("NAME=VALUE", "A method's own setting, such as planning=50. Repeat it for more.", "--set"),
    ] = None

    def lists(self) -> dict[str, list[Any]]:
        """The values of each option that was given, under "method" or the name of the agent's setting."""
        texts = {field.name: getattr(self, field.name) for field in fields(self)}
        for pair in texts.pop("own") or ():
            name, text = split_assignment("--set", pair, "sigma=0.5")
            if texts.get(name) is not None:
                raise InputError(f"{name} is set twice; give it once, with commas between several values.")
            texts[name] = text
        return {
            name.removeprefix("agent_"): [parse_setting(name, item.strip()) for item in text.split(",")]
            for name, text in texts.items()
            if text is not None
        }

    def agent(self) -> "Agent":
        """The one agent that the options describe."""
        from tdlab.agents.methods.registry import agent_with

        lists = self.lists()
        for name, values in lists.items():
            if len(values) > 1:
                raise InputError(
                    f"{name} has {len(values)} values; give one (with a point for decimals), "
                    "or use `tdlab compare` for several."
                )
        settings = {name: values[0] for name, values in lists.items()}
        return agent_with(settings.pop("method", "sarsa"), settings)

    def to_resume(self) -> list[str]:
        """The options that give `tdlab resume` the user's code again, since a saved file holds none."""
        words = []
        for option, text in (("--method", self.method), ("--features", self.features)):
            if text and NameInFile.parse(text):
                words += [option, text]
        return words

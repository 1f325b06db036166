from dataclasses import fields

import pytest

import tdlab
from tdlab.cli.agent_options import AgentOptions
from tdlab.cli.options import ProblemOptions
from tdlab.cli.parsing import parse_count, parse_keywords


def test_every_setting_of_an_agent_has_an_option():
    options = {field.name.removeprefix("agent_") for field in fields(AgentOptions)}
    assert options == {"method", "own", *(field.name for field in fields(tdlab.Agent))}


def test_options_make_the_same_agent_as_python_does():
    options = AgentOptions(
        method="q-learning", alpha="1/n^0.8", double="yes", agent_gamma="0.9", bounds="-1:1/auto"
    )
    expected = tdlab.QLearning(
        alpha=tdlab.ByVisits(power=0.8), double=True, gamma=0.9, bounds=[(-1, 1), None]
    )
    assert options.agent() == expected


def test_commas_make_lists():
    options = AgentOptions(alpha="0.1, linear:0.2:0", memory="1,2", double="no,yes")
    assert options.lists() == {"alpha": [0.1, "linear:0.2:0"], "double": [False, True], "memory": [1, 2]}
    with pytest.raises(tdlab.InputError, match="tdlab compare"):
        options.agent()


def test_keywords_are_literals_or_text():
    pairs = ["is-slippery=false", "map_name=8x8", "slip=0.1", "desc=['SG']", "name=007", "call=exit()"]
    assert list(parse_keywords(pairs).values()) == [False, "8x8", 0.1, ["SG"], "007", "exit()"]
    assert parse_count("steps", "2e6") == parse_count("steps", "2_000_000") == 2_000_000


def test_problem_options_reach_the_problem():
    small = ProblemOptions("cliff-walking", gamma=0.5, keywords=["width=5"], observe="walls").load()
    assert (small.n_states, small.gamma, small.hidden) == (20, 0.5, True)
    assert not ProblemOptions("tiger", fully_observed=True).load().hidden

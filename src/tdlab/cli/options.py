"""The options that commands share, in groups. A command takes a group as one parameter of that type."""

import ast
import csv
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from typer import Argument, Option

from tdlab.cli.option_groups import AGENT_PANEL, ANSWERS, YES_OR_NO
from tdlab.errors import InputError, check_count
from tdlab.support.files import check_writable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tdlab.agents.agent import Agent
    from tdlab.problems import Problem
    from tdlab.views.render.document import Report

Text = str | None


def under(panel: str) -> Callable[..., Any]:
    """Makes the options that help lists under this heading."""

    def option(metavar: str | None, words: str, *names: str) -> Any:
        return Option(*names, help=words, metavar=metavar, rich_help_panel=panel, show_default=False)

    return option


_problem, _agent, _budget, _output = map(under, ("Problem", AGENT_PANEL, "Budget", "Output"))

Overwrite = Annotated[bool, _output(None, "Replace a file that exists.", "--overwrite")]
AsJson = Annotated[bool, _output(None, "Print the report as JSON.", "--json")]
Save = Annotated[Path | None, _output("FILE", "Save the result, for show, export, evaluate and resume.")]
Episodes = Annotated[Text, _budget("N", "Train each run for this many episodes.")]
Steps = Annotated[Text, _budget("N", "Or for this many steps, such as 2e6. By default it suits the problem.")]
Threads = Annotated[int | None, _budget("N", "By default, all cores. The result does not depend on it.")]
Seed = Annotated[int | None, _budget("N", "By default one is drawn, and reported.")]
Exact = Annotated[
    bool | None,
    _output(None, "Score exactly even on a huge model, or by rollouts on any.", "--exact/--sampled"),
]
Run = Annotated[str, Option(metavar="N", help="Which run of a saved result: a number from 0, or best.")]
Gamma = Annotated[float | None, _problem("X", "The discount γ. A table or a log needs one.")]
Start = Annotated[list[str] | None, _problem("STATE", "Where a table's episodes start. Repeat it for more.")]
Keywords = Annotated[
    list[str] | None,
    _problem("NAME=VALUE", "An option of a built-in or an environment, such as slip=0.1.", "--option", "-o"),
]
Column = Annotated[
    list[str] | None,
    _problem(
        "ROLE=TITLE",
        "Which column of a table has a role: time=day, state=stock,age, or terminated= for none.",
        "--column",
    ),
]
Encoding = Annotated[Text, _problem("NAME", "A file's encoding, such as cp1251. By default it is detected.")]
Decimal = Annotated[Text, _problem("MARK", "A table's decimal mark, where its numbers do not show it.")]
SheetName = Annotated[Text, _problem("NAME", "Which sheet of a workbook.")]


@dataclass(frozen=True)
class ProblemOptions:
    source: Annotated[
        str,
        Argument(
            metavar="PROBLEM",
            help="A built-in (see `tdlab problems`), a Gymnasium id, a table (.csv, .xlsx, .parquet), "
            "a .pomdp, .mdp or .map file, or file.py:Name.",
        ),
    ]
    gamma: Gamma = None
    keywords: Keywords = None
    start: Start = None
    column: Column = None
    encoding: Encoding = None
    decimal: Decimal = None
    sheet: SheetName = None
    terminal: Annotated[
        list[str] | None,
        _problem("STATE", "A state of a .pomdp file that ends the episode. Repeat it for more."),
    ] = None
    first_observation: Annotated[
        bool, _problem(None, "Let a .pomdp file's agent observe the start state.", "--first-observation")
    ] = False
    observe: Annotated[Text, _problem("SENSOR", "Hide the state: walls, walls-4 or file.py:function.")] = None
    steps_left: Annotated[
        int | None, _problem("N", "End episodes after N steps, and let the agent see how many are left.")
    ] = None
    fully_observed: Annotated[bool, _problem(None, "Let the agent see the state.", "--fully-observed")] = (
        False
    )
    live: Annotated[bool, _problem(None, "Step an environment even if it has a true table.", "--live")] = (
        False
    )

    def load(self) -> "Problem":
        from tdlab.formats.loading import load
        from tdlab.formats.python_objects import NameInFile

        given: dict[str, Any] = {"start": self.start, "terminal": self.terminal, "live": self.live}
        given["first_observation"] = self.first_observation
        given |= {"columns": parse_columns(self.column), "encoding": self.encoding}
        given |= {"decimal": self.decimal, "sheet": self.sheet}
        if self.observe:
            given["observe"] = named.find() if (named := NameInFile.parse(self.observe)) else self.observe
        options = {name: value for name, value in given.items() if value}
        options["steps_left"] = self.steps_left
        problem = load(self.source, **{"gamma": self.gamma, **options, **parse_keywords(self.keywords)})
        return problem.fully_observed() if self.fully_observed else problem


def parse_columns(pairs: list[str] | None) -> dict[str, list[str]]:
    """Titles are set apart by commas, and quoted as in CSV if they hold one."""
    columns: dict[str, list[str]] = {}
    for pair in pairs or ():
        role, equals, titles = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--column is {pair!r}; give ROLE=TITLE, such as time=day.")
        listed = next(csv.reader([" ".join(titles.splitlines())], skipinitialspace=True))
        columns.setdefault(role.replace("-", "_"), []).extend(listed)
    return columns


def parse_keywords(pairs: list[str] | None) -> dict[str, Any]:
    """A value is a Python literal, true or false, or else the text itself."""
    keywords: dict[str, Any] = {}
    for pair in pairs or ():
        name, equals, text = (part.strip() for part in pair.partition("="))
        name = name.replace("-", "_")
        if not (equals and name.isidentifier()) or name == "source":
            raise InputError(f"--option is {pair!r}; give NAME=VALUE, such as slip=0.1.")
        try:
            keywords[name] = ANSWERS[text.lower()] if text.lower() in ANSWERS else ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            keywords[name] = text
    return keywords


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
            name, equals, text = (part.strip() for part in pair.partition("="))
            if not equals or not (name := name.replace("-", "_")).isidentifier():
                raise InputError(f"--set is {pair!r}; give NAME=VALUE, such as sigma=0.5.")
            if texts.get(name) is not None:
                raise InputError(f"{name} is set twice; give it once, with commas between several values.")
            texts[name] = text
        return {
            name.removeprefix("agent_"): [_setting(name, item.strip()) for item in text.split(",")]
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


def _setting(name: str, text: str) -> Any:
    """Text that is no number goes on as it is, for the agent to read or to refuse."""
    from tdlab.formats.python_objects import NameInFile

    if named := NameInFile.parse(text):
        return named.find()
    if text.lower() in ANSWERS:
        return ANSWERS[text.lower()]
    if name == "bounds" and (":" in text or "/" in text):
        return tuple(None if part == "auto" else tuple(part.split(":")) for part in text.split("/"))
    return _number_or_text(text)


def _number_or_text(text: str) -> int | float | str:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def parse_count(name: str, text: Text) -> int | None:
    """A count may be written as 2e6 or 2_000_000."""
    return None if text is None else check_count(name, _number_or_text(text))


@dataclass(frozen=True)
class BudgetOptions:
    episodes: Episodes = None
    steps: Steps = None
    max_steps: Annotated[Text, _budget("N", "Cut an episode here: by default its own limit, or 10,000.")] = (
        None
    )
    runs: Annotated[Text, _budget("N", "How many independent runs.")] = None
    seed: Seed = None
    threads: Threads = None

    def arguments(self, default_runs: int | None = None) -> dict[str, Any]:
        """As keywords for `train` and `compare`."""
        counts = {name: parse_count(name, getattr(self, name)) for name in ("episodes", "steps", "max_steps")}
        runs = parse_count("runs", self.runs) or default_runs
        return {**counts, "runs": runs, "seed": self.seed, "threads": self.threads}


@dataclass(frozen=True)
class OutputOptions:
    """Making it checks the figure's path, and so that comes before any work."""

    as_json: AsJson = False
    plot: Annotated[Path | None, _output("FILE", "Draw a figure: .png, .svg or .pdf.")] = None
    overwrite: Overwrite = False

    def __post_init__(self) -> None:
        if self.plot:
            from tdlab.views.style import check_figure_path

            check_figure_path(self.plot, self.overwrite)

    def check_data_paths(self, *paths: Path | None) -> None:
        """Refuse, before the work, a file that could not be written after it, or that two options name."""
        taken = {self.plot and self.plot.resolve()}
        for path in filter(None, paths):
            if check_writable(path, self.overwrite).resolve() in taken:
                raise InputError(f"{path} is named for two outputs; give each its own name.")
            taken.add(path.resolve())

    def show(self, report: "Report", draw: "Callable[[], Figure] | None" = None) -> None:
        """Print the report, and draw the figure if one was asked for, even if nobody reads to the end."""
        from tdlab.cli.keeping_work import keep
        from tdlab.views.render.terminal import print_report
        from tdlab.views.style import save_figure

        try:
            print_report(report, self.as_json)
        finally:
            if self.plot and draw:
                keep(self.plot, partial(save_figure, draw()), self.overwrite, "Drew")


def tell(message: str) -> None:
    """Messages go to standard error, so that standard output holds the result alone."""
    try:
        print(message, file=sys.stderr)
    except OSError:  # a message that is lost must not stop the work
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    """After a failed write. Python flushes once more as it exits, and would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

"""The options that commands share, in groups. A command takes a group as one parameter of that type."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tdlab.cli.keeping_work import keep
from tdlab.cli.parsing import parse_columns, parse_count, parse_keywords, parse_name
from tdlab.errors import InputError
from tdlab.support.files import check_writable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tdlab.problems import Problem
    from tdlab.views.render.document import Report

Text = str | None


def under(panel: str) -> Callable[..., Any]:
    """Makes the options that help lists under this heading."""

    def option(metavar: str | None, words: str, *names: str) -> Any:
        return Option(*names, help=words, metavar=metavar, rich_help_panel=panel, show_default=False)

    return option


_problem, _budget, _output = map(under, ("Problem", "Budget", "Output"))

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
Observe = Annotated[Text, _problem("SENSOR", "Hide the state: walls, walls-4 or file.py:function.")]
Live = Annotated[bool, _problem(None, "Step an environment even if it has a true table.", "--live")]
FullyObserved = Annotated[bool, _problem(None, "Let the agent see the state.", "--fully-observed")]
MaxSteps = Annotated[Text, _budget("N", "Cut an episode here: by default its own limit, or 10,000.")]
RememberActions = Annotated[bool, Option("--remember-actions", help="Remember the actions between them too.")]
Saved = Annotated[Path, Argument(metavar="FILE", help="A saved result or policy.")]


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
    observe: Observe = None
    steps_left: Annotated[
        int | None, _problem("N", "End episodes after N steps, and let the agent see how many are left.")
    ] = None
    fully_observed: FullyObserved = False
    live: Live = False

    def load(self) -> "Problem":
        from tdlab.formats.loading import load

        names = "start", "terminal", "live", "first_observation", "encoding", "decimal", "sheet"
        given = {name: getattr(self, name) for name in names}
        given |= {"columns": parse_columns(self.column), "observe": self.observe and parse_name(self.observe)}
        options = {name: value for name, value in given.items() if value} | {"steps_left": self.steps_left}
        problem = load(self.source, **{"gamma": self.gamma, **options, **parse_keywords(self.keywords)})
        return problem.fully_observed() if self.fully_observed else problem

    def to_resume(self) -> list[str]:
        """The options by which `tdlab resume` loads this environment again."""
        words = ["--problem", self.source, *(word for pair in self.keywords or () for word in ("-o", pair))]
        words += ["-o", f"steps_left={self.steps_left}"] if self.steps_left else []
        words += ["--observe", self.observe] if self.observe else []
        return [*words, "--live"] if self.live else words


@dataclass(frozen=True)
class BudgetOptions:
    episodes: Episodes = None
    steps: Steps = None
    max_steps: MaxSteps = None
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
        from tdlab.views.render.terminal import print_report
        from tdlab.views.style import save_figure

        try:
            print_report(report, self.as_json)
        finally:
            if self.plot and draw:
                keep(self.plot, partial(save_figure, draw()), self.overwrite, "Drew")

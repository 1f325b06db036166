"""`tdlab diagnose`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from tdlab.cli.options import OutputOptions, ProblemOptions, Run
from tdlab.cli.policy_arguments import POLICY_HELP, find_policy
from tdlab.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def diagnose(
    problem: ProblemOptions,
    output: OutputOptions,
    memory: Annotated[int, Option(metavar="K", help="The longest memory to try.")] = 3,
    remember_actions: Annotated[
        bool, Option("--remember-actions", help="Weigh only windows with actions.")
    ] = False,
    seconds: Annotated[float, Option(metavar="X", help="The time that all parts share.")] = 10,
    policy: Annotated[
        str | None,
        Option("--policy", metavar="POLICY", help=f"For the λ-discrepancy (uniform). {POLICY_HELP}"),
    ] = None,
    run: Run = "best",
) -> None:
    """Tell what aliasing costs, and which remedy would help.

    Aliasing is when states that need different actions look alike.

    Examples:
      tdlab diagnose four-by-three
      tdlab diagnose t-maze --memory 7
      tdlab diagnose windy-gridworld --observe walls --plot cells.png
    """
    from tdlab import api
    from tdlab.views.reports.diagnosis_report import diagnosis_report

    loaded = problem.load()
    if output.plot and getattr(loaded, "grid", None) is None:
        raise InputError(f"{loaded.name} is not a grid, so it has no cells to draw; leave out --plot.")
    given = None if policy in (None, "uniform") else find_policy(str(policy), loaded, run)
    found = api.diagnose(loaded, given, memory, remember_actions=remember_actions, seconds=seconds)

    def draw() -> "Figure":
        from tdlab.views.plots.aliasing_map import figure_size, plot_lookalikes
        from tdlab.views.style import new_figure

        figure = new_figure(*figure_size(found))
        plot_lookalikes(found, figure.add_subplot())
        return figure

    output.show(diagnosis_report(found), draw)

"""`tdlab compare`."""

import shlex
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Context

from tdlab.cli.options import (
    AgentOptions,
    BudgetOptions,
    OutputOptions,
    ProblemOptions,
    Text,
    parse_count,
    tell,
    under,
)

_NO_PART_IN_RESULTS = (
    "threads",
    "scheduler",
    "folder",
    "overwrite",
    "as_json",
    "plot",
    "csv",
    "runs_csv",
    "report",
)


_experiment, _output = under("Experiment"), under("Output")


@dataclass(frozen=True)
class ExperimentOptions:
    measure: Annotated[
        Text, _experiment("NAME", "return (default), discounted_return or reward_per_step.")
    ] = None
    pick_by: Annotated[
        Text,
        _experiment(
            "SCORE",
            "What picks the winners of a sweep, which are then measured again: early, final (default), "
            "overall, greedy, exploring, or none.",
        ),
    ] = None
    checkpoints: Annotated[
        Text, _experiment("N", "InducedChain Q exactly at N even times, for the page's figures.")
    ] = None
    folder: Annotated[
        Path | None,
        _experiment(
            "FOLDER", "Keep finished work here. The same command then does only what is missing.", "--output"
        ),
    ] = None
    scheduler: Annotated[Text, _experiment("ADDRESS", "Run on the cluster of this Dask scheduler.")] = None


def compare(
    context: Context,
    problem: ProblemOptions,
    agent: AgentOptions,
    budget: BudgetOptions,
    experiment: ExperimentOptions,
    output: OutputOptions,
    csv: Annotated[Path | None, _output("FILE", "Write a row for each setting.")] = None,
    runs_csv: Annotated[Path | None, _output("FILE", "Write a row for each run.")] = None,
    report: Annotated[
        Path | None, _output("FILE", "Write one HTML page with the tables and figures.")
    ] = None,
) -> None:
    """Compare methods, and sweep their settings, over many runs.

    Any option of the agent takes a list with commas, and every combination is run. Without --method, all
    three methods are. There are 30 runs of each by default, or 5 in a live environment.

    Examples:
      tdlab compare cliff-walking --alpha 0.5 --epsilon 0.1 --episodes 500 --runs 1000 --plot cliff.png
      tdlab compare windy-gridworld --method sarsa --alpha 0.1,0.5,1 --lam 0,0.9 --episodes 200
      tdlab compare Taxi-v4 --alpha 0.1,0.3 --steps 1e6 --output taxi-sweep --report taxi.html
    """
    from tdlab import api
    from tdlab.experiments.dataframes import write_csv
    from tdlab.experiments.executors import dask_executor

    output.check_data_paths(csv, runs_csv, report)
    settings, pick_by = agent.lists(), (experiment.pick_by or "final").replace("-", "_")
    methods, loaded = settings.pop("method", None), problem.load()
    keywords: dict[str, Any] = budget.arguments() | settings
    with dask_executor(experiment.scheduler) if experiment.scheduler else nullcontext() as executor:
        comparison = api.compare(
            loaded,
            methods,
            measure=experiment.measure and experiment.measure.replace("-", "_"),
            checkpoints=parse_count("checkpoints", experiment.checkpoints),
            pick_by=None if pick_by == "none" else pick_by,
            output=experiment.folder,
            executor=executor,
            **keywords,
        )

    def draw() -> Any:
        from tdlab.views.plots.comparison_figure import overview

        return overview(comparison)

    try:
        output.show(comparison.report(), draw)
    finally:
        for path, table in ((csv, comparison.table), (runs_csv, comparison.run_table)):
            if path:
                write_csv(table(), path, output.overwrite)
                tell(f"Wrote {path}")
        if report:
            comparison.save_report(report, output.overwrite, _command(context, comparison.seed))
            tell(f"Wrote {report}")


def _command(context: Context, seed: int) -> str:
    """The command that gives the same results."""
    given, options, source = context.params | {"seed": seed}, [], []
    for param in context.command.params:
        value = given.get(param.name or "")
        if param.name in _NO_PART_IN_RESULTS or value is None or value is False:
            continue
        for item in map(str, value if isinstance(value, list | tuple) else [value]):
            if param.param_type_name == "argument":
                source = [f"./{item}" if item.startswith("-") else item]
            else:
                options += [param.opts[0]] if value is True else [param.opts[0], item]
    return shlex.join(["tdlab", "compare", *source, *options])

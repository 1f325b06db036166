"""`tdlab compare`."""

from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Context

from tdlab.cli.agent_options import AgentOptions
from tdlab.cli.keeping_work import ending_like_ctrl_c, keep, unused, write_table
from tdlab.cli.messages import tell
from tdlab.cli.options import BudgetOptions, OutputOptions, ProblemOptions, Text, under
from tdlab.cli.parsing import parse_count
from tdlab.cli.policy_arguments import POLICY_HELP, find_policy
from tdlab.support.shell_quoting import command_line

_OUTPUTS = "overwrite", "as_json", "plot", "csv", "runs_csv", "report"
_NO_PART_IN_RESULTS = "threads", "scheduler", "folder", *_OUTPUTS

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
            "overall, greedy, exploring, error (of Q; the default with --policy), or none.",
        ),
    ] = None
    checkpoints: Annotated[
        Text, _experiment("N", "Score Q exactly at N even times, for the page's figures.")
    ] = None
    policy: Annotated[
        Text,
        _experiment("POLICY", f"Follow this policy, and compare predictions of its values. {POLICY_HELP}"),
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
    from tdlab.experiments.executors import dask_executor
    from tdlab.views.plots.comparison_figure import overview

    output.check_data_paths(csv, runs_csv, report)
    settings, pick_by = agent.lists(), (experiment.pick_by or "final").replace("-", "_")
    methods, loaded = settings.pop("method", None), problem.load()
    keywords: dict[str, Any] = budget.arguments() | settings
    with ending_like_ctrl_c():
        try:
            with dask_executor(experiment.scheduler) if experiment.scheduler else nullcontext() as executor:
                comparison = api.compare(
                    loaded,
                    methods,
                    measure=experiment.measure and experiment.measure.replace("-", "_"),
                    checkpoints=parse_count("checkpoints", experiment.checkpoints),
                    pick_by=None if pick_by == "none" else pick_by,
                    policy=find_policy(experiment.policy, loaded, "best") if experiment.policy else None,
                    output=experiment.folder,
                    executor=executor,
                    **keywords,
                )
        except KeyboardInterrupt as interruption:
            _keep_shards(interruption, experiment.folder)
            raise
        with ExitStack() as outputs:  # each is tried, from the last to the first, even if another fails
            if report:
                save = partial(comparison.save_report, command=_command(context, comparison.seed))
                outputs.callback(keep, report, save, output.overwrite)
            outputs.callback(lambda: output.show(comparison.report(), partial(overview, comparison)))
            for path, table in ((runs_csv, comparison.run_table), (csv, comparison.table)):
                if path:
                    outputs.callback(write_table, table, path, output.overwrite)


def _keep_shards(interruption: KeyboardInterrupt, folder: Path | None) -> None:
    from tdlab.experiments.compare import SweepInterrupted

    if isinstance(interruption, SweepInterrupted) and interruption.shards:
        folder = unused(Path("interrupted-sweep"))
        done = "Interrupted. Saved the finished work in"
        keep(folder, lambda path, _: interruption.save(path), False, done)
    if folder:
        tell(f"Carry on with the same command and: {command_line('--output', str(folder))}")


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
    return command_line("tdlab", "compare", *source, *options)

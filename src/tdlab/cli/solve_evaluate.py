"""`tdlab problems`, `solve` and `evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tdlab.cli.options import AsJson, Exact, OutputOptions, ProblemOptions, RememberActions, Run, under
from tdlab.cli.parsing import parse_count
from tdlab.cli.policy_arguments import POLICY_HELP, check_policy_name, find_policy, write_policy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_output = under("Output")


def problems(as_json: AsJson = False) -> None:
    """List the built-in problems and their options.

    Examples:
      tdlab problems
    """
    from tdlab.views.reports.problem_list import catalogue_report

    OutputOptions(as_json).show(catalogue_report())


def solve(
    problem: ProblemOptions,
    output: OutputOptions,
    epsilon: Annotated[
        float, Option(metavar="X", help="Find the best policy that explores this much.")
    ] = 0.0,
    horizon: Annotated[str | None, Option(metavar="N", help="Find the best plan for N steps.")] = None,
    memory: Annotated[
        str, Option(metavar="K", help="With hidden state: act on the last K observations, or on a belief.")
    ] = "1",
    remember_actions: RememberActions = False,
    memory_bits: Annotated[int, Option(metavar="N", help="Give the policy N bits of its own to set.")] = 0,
    stochastic: Annotated[bool, Option("--stochastic", help="Let the policy draw its actions.")] = False,
    seconds: Annotated[float, Option(metavar="S", help="With hidden state: search for this long.")] = 10.0,
    save: Annotated[Path | None, _output("FILE", "Write the policy: .csv, .json, .tdlab or .alpha.")] = None,
) -> None:
    """Find the exact optimum of a model.

    Where state is hidden, search for the best policy with some memory, or bound the best of all.

    Examples:
      tdlab solve cliff-walking --epsilon 0.1
      tdlab solve FrozenLake-v1 -o map_name=8x8 --plot lake.png
      tdlab solve FrozenLake-v1 --horizon 100 --save plan.csv
      tdlab solve shuttle --memory 2
      tdlab solve tiger --memory belief --save tiger.alpha
      tdlab solve stock.csv --gamma 0.9 --save best.csv
    """
    from tdlab import api
    from tdlab.exact.solving import Solution
    from tdlab.views.plots.exact_figure import scores_figure

    output.check_data_paths(save)
    check_policy_name(save, memory == "belief")
    model, length = problem.load(), int(memory) if memory.lstrip("-").isdecimal() else memory
    options: dict[str, Any] = {"remember_actions": remember_actions, "stochastic": stochastic}
    options["horizon"] = parse_count("horizon", horizon)
    answer = api.solve(model, epsilon, None, length, memory_bits=memory_bits, seconds=seconds, **options)
    if save:
        write_policy(answer.policy, save, output.overwrite)

    def draw() -> "Figure":
        scores = answer if isinstance(answer, Solution) else api.evaluate(model, answer.policy, seed=0)
        return scores_figure(scores)

    output.show(answer.report(), draw)


def evaluate(
    problem: ProblemOptions,
    policy: Annotated[str, Argument(metavar="POLICY", help=POLICY_HELP)],
    output: OutputOptions,
    run: Run = "best",
    horizon: Annotated[str | None, Option(metavar="N", help="Count only the first N steps.")] = None,
    episodes: Annotated[
        str | None, Option(metavar="N", help="Without a model: how many to play (1,000, or 30 if none ends).")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Seeds those episodes.")] = None,
    exact: Exact = None,
) -> None:
    """Score a policy, exactly where there is a model.

    Examples:
      tdlab evaluate stock.csv stock.tdlab --gamma 0.9
      tdlab evaluate stock.csv rule.py:reorder --gamma 0.9
      tdlab evaluate Taxi-v4 uniform --horizon 200
      tdlab evaluate CartPole-v1 pole.tdlab --episodes 100
    """
    from tdlab import api
    from tdlab.exact.evaluation.evaluate import Evaluation
    from tdlab.views.plots.exact_figure import scores_figure
    from tdlab.views.reports.exact_report import evaluation_report, rollouts_report

    loaded, name = problem.load(), Path(policy).name
    counts: dict[str, Any] = {"horizon": parse_count("horizon", horizon)}
    counts["episodes"] = parse_count("episodes", episodes)
    scores = api.evaluate(loaded, find_policy(policy, loaded, run), exact=exact, seed=seed, **counts)
    if isinstance(scores, Evaluation):
        report = evaluation_report(scores, name)
    else:
        report = rollouts_report(scores, name)
    output.show(report, lambda: scores_figure(scores))

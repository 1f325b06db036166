"""`tdlab train` and `resume`."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tdlab.cli.agent_options import AgentOptions
from tdlab.cli.keeping_work import MovedError, ending_like_ctrl_c, keep, unused
from tdlab.cli.messages import tell
from tdlab.cli.option_groups import YES_OR_NO
from tdlab.cli.options import (
    BudgetOptions,
    Episodes,
    Exact,
    Keywords,
    Observe,
    OutputOptions,
    ProblemOptions,
    Run,
    Save,
    Steps,
    Threads,
)
from tdlab.cli.parsing import parse_count, parse_keywords, parse_name, parse_setting
from tdlab.cli.policy_arguments import POLICY_HELP, find_policy
from tdlab.cli.show_export import show_result
from tdlab.errors import InputError
from tdlab.support.shell_quoting import command_line

if TYPE_CHECKING:
    from tdlab.learning.result import Result
    from tdlab.problems import Problem

STEPS_WORTH_KEEPING = 10_000
"""If an environment fails later than this, the work done is saved."""
DEFAULT_RUNS = 8
LIVE_RUNS = 4
"""Fewer, since live runs take turns at the environment's own speed."""


def train(
    problem: ProblemOptions,
    agent: AgentOptions,
    budget: BudgetOptions,
    output: OutputOptions,
    save: Save = None,
    exact: Exact = None,
    checkpoints: Annotated[
        int | None, Option(metavar="N", help="Keep Q at N even times, to plot its value and error over time.")
    ] = None,
    policy: Annotated[
        str | None,
        Option("--policy", metavar="POLICY", help=f"Follow this policy, and learn its values. {POLICY_HELP}"),
    ] = None,
    run: Run = "best",
) -> None:
    """Learn a problem, and report how good the result is.

    By default: 8 runs of SARSA (4 on a live environment), with the settings, the budget and any memory
    chosen by short pilots. Ctrl-C or SIGTERM saves the work done, for `tdlab resume`.

    Examples:
      tdlab train Taxi-v4
      tdlab train cliff-walking -o slip=0.1 --plot cliff.png
      tdlab train sutton-maze --lam 0.9 --memory 2
      tdlab train MountainCar-v0 --lam 0.9
      tdlab train stock.csv --gamma 0.9 --save stock.tdlab
      tdlab train tiny --policy uniform --alpha 1/n^0.8
    """
    from tdlab import api
    from tdlab.learning.scoring.score_runs import product_for
    from tdlab.problems.live_environment import Live
    from tdlab.problems.model import Model

    _check_result_path(save, output)
    settings, loaded = agent.agent(), problem.load()
    untouched = set(agent.lists()) <= {"method"} and settings.needs_tuning and not settings.remembers
    if untouched and policy is None and _may_need_memory(problem, loaded):
        settings = replace(settings, memory="auto")
    arguments = budget.arguments(LIVE_RUNS if isinstance(loaded, Live) else DEFAULT_RUNS)
    if exact and settings.memory != "auto":
        product_for(loaded, settings)
    followed = None if policy is None else find_policy(policy, loaded, run)
    work = partial(api.train, loaded, settings, checkpoints=checkpoints, policy=followed, **arguments)
    to_resume = agent.to_resume() + ([] if isinstance(loaded, Model) else problem.to_resume())
    _learn(work, save, output, exact, to_resume)


def resume(
    file: Annotated[Path, Argument(metavar="FILE", help="A result that train saved.")],
    output: OutputOptions,
    episodes: Episodes = None,
    steps: Steps = None,
    threads: Threads = None,
    source: Annotated[
        str | None,
        Option("--problem", metavar="PROBLEM", help="The environment again, since a file holds no code."),
    ] = None,
    method: Annotated[
        str | None, Option(metavar="FILE:NAME", help="Your own method or agent again, as file.py:Name.")
    ] = None,
    features: Annotated[
        str | None, Option(metavar="FILE:NAME", help="Your function of a continuous observation again.")
    ] = None,
    compiled: Annotated[
        str, Option(metavar=YES_OR_NO, help="With no, run in plain Python, for a debugger.")
    ] = "yes",
    keywords: Keywords = None,
    observe: Observe = None,
    live: Annotated[bool, Option("--live", help="Step the environment, as before.")] = False,
    allow_changes: Annotated[
        bool, Option("--allow-changes", help="Carry on though its options or code have changed.")
    ] = False,
    save: Save = None,
    exact: Exact = None,
) -> None:
    """Carry on a saved training.

    It goes to the end of its budget, or to the larger total in --episodes or --steps. On a model the result
    equals an unbroken training bit for bit. It is saved to --save, or with --overwrite alone to FILE, or else
    to a new file beside FILE.

    Examples:
      tdlab resume interrupted.tdlab --overwrite
      tdlab resume cliff.tdlab --episodes 2000 --save longer.tdlab
      tdlab resume pole.tdlab --problem CartPole-v1
    """
    from tdlab import api
    from tdlab.agents.methods.registry import agent_with
    from tdlab.formats.loading import load_again
    from tdlab.learning.result import Result
    from tdlab.problems.live_environment import Sampled

    result = Result.load(file)
    agent = parse_name(method) if method else None
    if features:
        agent = agent_with(agent or result.agent, {"features": parse_setting("features", features)})
    if source is None and type(result.problem) is Sampled:
        raise InputError(f"{file} holds no code for {result.problem.name}; give it again with --problem.")
    if result.finished and not (episodes or steps):
        raise InputError(
            f"{file} has used its {result.budget}; give a larger total with --{result.budget.unit}."
        )
    save = save or (file if output.overwrite else unused(file.with_stem(f"{file.stem}-resumed")))
    _check_result_path(save, output)
    job: dict[str, Any] = {"episodes": parse_count("episodes", episodes), "threads": threads}
    job |= {
        "steps": parse_count("steps", steps),
        "compiled": AgentOptions(compiled=compiled).agent().compiled,
    }
    to_resume = AgentOptions(method=method, features=features).to_resume()
    if source is not None:
        options = parse_keywords(keywords) | ({"live": True} if live else {})
        options |= {"observe": parse_name(observe)} if observe else {}
        job["problem"] = load_again(result.problem, source, **options)
        to_resume += ProblemOptions(source, keywords=keywords, observe=observe, live=live).to_resume()
    work = partial(api.resume, result, agent=agent, allow_changes=allow_changes, **job)
    _learn(work, save, output, exact, to_resume)


def _may_need_memory(options: ProblemOptions, problem: "Problem") -> bool:
    """A Gymnasium environment is learned on its own observations, whether it has a model or is live."""
    from tdlab.problems.model import Model

    if not (isinstance(problem, Model) and problem.hidden):
        return False
    gymnasium_ids = getattr(sys.modules.get("gymnasium"), "registry", ())
    return bool(options.observe) or options.source not in gymnasium_ids


def _check_result_path(path: Path | None, output: OutputOptions) -> None:
    output.check_data_paths(path)
    if path and path.suffix.lower() in (".csv", ".json"):
        raise InputError(
            f"{path} would hold a result, which is not text; save it as {path.with_suffix('.tdlab')}, "
            "from which `tdlab export` writes the policy."
        )


def _learn(
    work: Callable[[], "Result"],
    save: Path | None,
    output: OutputOptions,
    exact: bool | None,
    to_resume: list[str],
) -> None:
    """A signal never loses the work. `to_resume` is what `tdlab resume` needs beside the file."""
    result = saved = None
    with ending_like_ctrl_c():
        try:
            result = work()
            try:
                if save:
                    keep(save, result.save, output.overwrite, "Saved")
                    saved = save
            finally:
                show_result(result, output, exact)
        except KeyboardInterrupt as interruption:
            result = getattr(interruption, "result", result)
            if result is not None and result.steps.any():
                saved = saved or _keep_interrupted(result, save, output.overwrite)
                verb, options = ("show", []) if result.finished else ("resume", ["--overwrite", *to_resume])
                tell(f"Carry on with: {command_line('tdlab', verb, saved, *options)}")
            raise
        except InputError as error:
            done = error.result if result is None else None
            if done is not None and done.steps.sum() >= STEPS_WORTH_KEEPING:
                _keep_interrupted(done, None, overwrite=False)
            raise


def _keep_interrupted(result: "Result", path: Path | None, overwrite: bool) -> Path:
    share = result.batch.spent.mean() / result.budget.size
    done = "" if result.finished else f"Interrupted with {share:.0%} done. "
    path = path or unused(Path("interrupted.tdlab"))
    try:
        keep(path, result.save, overwrite, f"{done}Saved")
    except MovedError as error:
        return error.path
    return path

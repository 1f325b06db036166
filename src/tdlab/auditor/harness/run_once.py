"""Run the audited code once, in one of the ways that it might be run."""

import pickle
from collections.abc import Mapping
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from tdlab.auditor.harness.bind_arguments import Caller
from tdlab.auditor.harness.drivers import Driver, entry_points, is_environment
from tdlab.auditor.harness.load_source import Stop, run_cells
from tdlab.auditor.harness.probe_env import CONVENTIONS, Convention, Stage
from tdlab.auditor.harness.stubs import stubs
from tdlab.auditor.isolation.job import Job
from tdlab.auditor.recording.watcher import Until, Watcher

BUDGET = 300
_LEARNING = 20  # changes to a table, after which the code is known to have got going


@dataclass(frozen=True)
class Plan:
    """How to run the code. With no `entry`, a file runs as a script."""

    entry: str | None = None
    own_env: str | None = None  # the file's own class of environment, to use in place of a probe
    convention: Convention = CONVENTIONS[0]
    size: tuple[int, int] = (16, 4)
    budget: int = BUDGET
    ties: bool = False
    truncates: bool = True
    until: Until | None = None


@dataclass
class Run:
    """What came of a plan."""

    plan: Plan
    watcher: Watcher
    stage: Stage
    failure: BaseException | None = None
    result: Any = None
    names: list[str] = field(default_factory=list)
    entries: list[str] = field(default_factory=list)
    environments: list[str] = field(default_factory=list)
    broke_training: bool = False
    excuses: dict[str, str] = field(default_factory=dict)

    @property
    def learned(self) -> bool:
        return any(table.changed >= _LEARNING for table in self.watcher.tables)


def run(job: Job, plan: Plan, deadline: float) -> Run:
    """Carry out the plan. Whatever goes wrong in the code is kept as the run's `failure`."""
    watcher = Watcher(plan.budget, deadline, plan.until)
    stretch = plan.budget // BUDGET  # a script's number of episodes is fixed, but their length is not
    stage = Stage(watcher, job.seed, plan.convention, plan.size, plan.ties, plan.truncates, stretch)
    outcome = Run(plan, watcher, stage)
    # Each run has an empty folder, so that none finds what an earlier one saved.
    fresh = TemporaryDirectory(ignore_cleanup_errors=True)
    with fresh as folder, chdir(folder), stubs(stage, job.search_path), watcher:
        try:
            if job.payload:
                _drive(job, outcome, pickle.loads(job.payload), {})
            elif (namespace := _run_file(job, outcome)) and plan.entry:
                watcher.forget()
                outcome.failure, outcome.broke_training = None, False
                _drive(job, outcome, _look_up(plan.entry, namespace), namespace)
        except BaseException as error:
            outcome.failure = error
            outcome.broke_training = watcher.broke_training(error) or bool(watcher.subjects)
    return outcome


def _look_up(name: str, namespace: Mapping[str, Any]) -> Any:
    if name not in namespace:
        raise Stop(f"{name} is not defined when the file is imported")
    return namespace[name]


def _run_file(job: Job, outcome: Run) -> Mapping[str, Any] | None:
    """Run the file, and give its names if there is any point in going on."""
    module = ModuleType("audited" if outcome.plan.entry else "__main__")
    module.__file__ = str(Path(job.cells[0][0]).name) if job.cells else ""
    halted = False

    def go_on(error: BaseException) -> bool:
        nonlocal halted
        if isinstance(error, SystemExit) and not error.code:
            return False
        if outcome.failure is None:
            outcome.failure, outcome.broke_training = error, outcome.watcher.broke_training(error)
        fatal = isinstance(error, ImportError) or (isinstance(error, SyntaxError) and len(job.cells) == 1)
        halted = not isinstance(error, Exception | SystemExit) or (fatal and not outcome.learned)
        if halted:
            outcome.failure = error
        # A failed plot must not hide the next method, nor a failed demonstration the definitions.
        return not halted and (outcome.learned or outcome.plan.entry is not None or len(job.cells) > 1)

    run_cells(job.cells, module, go_on)
    namespace = vars(module)
    outcome.names = list(namespace)
    outcome.entries = entry_points(namespace, job.expect)
    outcome.environments = [name for name, thing in namespace.items() if is_environment(thing)]
    return None if halted else namespace


def _drive(job: Job, outcome: Run, target: Any, namespace: Mapping[str, Any]) -> None:
    classes = (namespace[name] for name in outcome.entries if isinstance(namespace[name], type))
    caller = Caller(outcome.stage, job.settings, namespace, next(classes, None))
    if outcome.plan.own_env:
        caller.own_env = namespace[outcome.plan.own_env]()
    driver = Driver(caller, job.expect)
    outcome.excuses = driver.excuses
    outcome.result = driver.run(target)

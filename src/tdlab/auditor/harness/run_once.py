"""Run the audited code once, in one of the ways that it might be run."""

import importlib
import pickle
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from tdlab.auditor.harness import usage
from tdlab.auditor.harness.bind_arguments import Caller
from tdlab.auditor.harness.drivers import Driver, entry_points, is_environment
from tdlab.auditor.harness.load_source import loaded, statements
from tdlab.auditor.harness.probe_env import CONVENTIONS, Convention, Stage
from tdlab.auditor.harness.stubs import stubs
from tdlab.auditor.harness.working_folder import LEVELS, mirrored, working_folder
from tdlab.auditor.isolation.job import Job
from tdlab.auditor.recording.attention import Attention
from tdlab.auditor.recording.observations import Site, Stalled, Stop
from tdlab.auditor.recording.watcher import Watcher

_LEARNING = 20  # changes to a table, after which the code is known to have got going
_IMPORTING = 1.0  # seconds for a top-level statement, where the file is run only for its definitions


@dataclass(frozen=True)
class RunPlan:
    """How to run the code. With no `entry`, a file runs as a script."""

    entry: str | None = None
    own_env: str | None = None  # the file's own class of environment, to use in place of a probe
    env_id: str | None = None  # whose spaces the probe has, where the code names no environment
    convention: Convention = CONVENTIONS[0]
    size: tuple[int, int] = (16, 4)
    option: int = 0  # which value to give an argument that may pick the rule
    is_real: bool = False
    attention: Attention = field(default_factory=Attention)


@dataclass
class Run:
    """What came of a plan."""

    plan: RunPlan
    watcher: Watcher
    stage: Stage
    failure: BaseException | None = None
    broke_training: bool = False
    failed_after_cut: bool = False
    names: list[str] = field(default_factory=list)  # all that the source mentions
    definitions: list[str] = field(default_factory=list)  # whether or not they were reached
    entries: list[str] = field(default_factory=list)
    environments: list[str] = field(default_factory=list)
    excuses: dict[str, str] = field(default_factory=dict)

    @property
    def learned(self) -> bool:
        return any(table.changed >= _LEARNING for table in self.watcher.tables)

    def fail(self, error: BaseException) -> None:
        """Keep the first failure, unless a later one breaks the training or ends the run."""
        breaks = self.watcher.broke_training(error) or bool(self.watcher.subjects)
        if self.failure is None or (not self.broke_training and (breaks or _ends_run(error))):
            self.failure = error
            self.broke_training = breaks
            self.failed_after_cut = self.watcher.pace.was_cut


def _ends_run(error: BaseException) -> bool:
    return not isinstance(error, Exception | Stalled | SystemExit)


def run_once(job: Job, plan: RunPlan, deadline: float, stalled: dict[Site, Stalled]) -> Run:
    """Carry out the plan. Whatever goes wrong in the code is kept as the run's `failure`.

    `stalled` collects the top-level statements that led nowhere, which no later import waits for.
    """
    watcher, attention = Watcher(plan.attention, deadline, job.expect), plan.attention
    stage = Stage(watcher, job.seed, plan.convention, plan.size, bool(attention.ties), is_real=plan.is_real)
    # A script's number of episodes is fixed, so a longer look makes them longer.
    stage.stretch = attention.budget // Attention.budget
    run = Run(plan, watcher, stage)
    home = job.path.parent if job.path else None
    loaded.clear()
    with working_folder(home), stubs(stage, job.search_path), watcher:
        try:
            if job.payload:
                _drive(job, run, pickle.loads(job.payload), {})
            elif (namespace := _run_file(job, run, stalled)) and plan.entry:
                name, _, method = plan.entry.partition(".")
                if name not in namespace:
                    raise run.failure or Stop(f"{name} is not defined when the file is imported")
                watcher.forget()
                stage.skipped += [run.failure] if run.failure else []
                run.failure, run.broke_training = None, False
                _drive(job, run, namespace[name], namespace, method or None)
        except BaseException as error:
            run.fail(error)
    run.names = usage.names()
    return run


def _package(job: Job, path: Path) -> str:
    """The package that a file with relative imports is part of, imported by its name."""
    if not (levels := max((name.count(".") for name in usage.imports(job.cells)), default=0)):
        return ""
    folders = list(path.parents)
    depth = next(i for i, folder in enumerate(folders) if not (folder / "__init__.py").exists() or i > LEVELS)
    folders = folders[: max(depth, levels)]
    # The top one goes by a name of its own, since its folder's may be taken or may be no name at all.
    top = sys.modules["<package>"] = ModuleType("<package>")
    top.__path__ = [str(folders[-1])]
    package = ".".join([top.__name__, *(folder.name for folder in folders[-2::-1])])
    with suppress(ImportError):
        importlib.import_module(package)
    return package


def _run_file(job: Job, run: Run, stalled: dict[Site, Stalled]) -> Mapping[str, Any] | None:
    """Run the file, and give its names unless the run is over. A failed statement is passed over."""
    assert job.path
    watcher, module = run.watcher, ModuleType("audited" if run.plan.entry else "__main__")
    importing = run.plan.entry is not None
    sys.modules[module.__name__], namespace = module, vars(module)
    module.__file__, module.__package__ = mirrored(job.path), _package(job, job.path)
    for site, statement in statements(job.cells, module):
        watcher.pace.begin_statement(_IMPORTING if importing else job.time_limit / 5, importing)
        try:
            if site in stalled and importing:
                raise stalled[site]
            statement()
        except SystemExit as error:
            if error.code:
                run.fail(error)
            if not importing:
                break
        except BaseException as error:
            run.fail(error)
            stalled |= {site: error} if isinstance(error, Stalled) else {}
            if _ends_run(error):
                break
        for name in job.arguments.keys() & namespace.keys():
            namespace[name] = run.stage.chosen[name] = job.arguments[name]
    run.definitions = usage.definitions(job.cells)
    run.entries = entry_points(namespace, job.expect)
    run.environments = [name for name, thing in namespace.items() if is_environment(thing)]
    return None if run.failure and _ends_run(run.failure) else namespace


def _drive(job: Job, run: Run, target: Any, namespace: Mapping[str, Any], method: str | None = None) -> None:
    classes = (namespace[name] for name in run.entries if isinstance(namespace[name], type))
    caller = Caller(job, run.stage, namespace, run.plan.option, next(classes, None))
    if run.plan.env_id:
        caller.own_env = run.stage.make(run.plan.env_id)
    if run.plan.own_env:
        caller.own_env = caller.call(namespace[run.plan.own_env])
    driver = Driver(caller)
    run.excuses = driver.excuses
    driver.run(target, method)

"""The public functions: audit one piece of code, assert on it, or audit a folder."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from tdlab.auditor.audit_report import RULES, AuditReport
from tdlab.auditor.harness.load_source import read_cells
from tdlab.auditor.isolation.job import Job
from tdlab.auditor.isolation.supervisor import pack, run_child
from tdlab.errors import InputError, check_count, check_number
from tdlab.support.files import PathLike
from tdlab.support.resource_limits import usable_cores

_SUFFIXES = (".py", ".ipynb")


def audit(
    path_or_callable: object,
    expect: str = "sarsa",
    *,
    alpha: float | None = None,
    gamma: float | None = None,
    lam: float | None = None,
    epsilon: float | None = None,
    seed: int = 0,
    time_limit: float = 20.0,
    memory_limit: float = 2.0,
) -> AuditReport:
    """Run the code, name the rule that it follows, and list where it departs from `expect`.

    The code is a file or notebook ("FILE" or "FILE:NAME"), a function that takes an environment, a class that
    holds one, or an agent. It runs in a child process, which is no sandbox: audit only code you would run.

    `alpha`, `gamma`, `lam` and `epsilon` state what the code is meant to use, and are passed to it where it
    takes them. `time_limit` is in seconds and `memory_limit` in gigabytes.
    """
    job = _blank_job(
        expect, {"alpha": alpha, "gamma": gamma, "lam": lam, "epsilon": epsilon}, seed, time_limit
    )
    memory_limit = check_number("memory_limit", memory_limit, 0.1)
    if isinstance(path_or_callable, str | os.PathLike):
        path, name = split_name(os.fspath(path_or_callable))
        if is_folder(path):
            raise InputError(f"{path} is a folder; use audit_folder, or name one file.")
        label = f"{path}:{name}" if name else str(path)
        # Code often imports from one level up.
        folders = [str(folder) for folder in path.resolve().parents[:2]]
        job = replace(job, label=label, cells=read_cells(path), name=name, search_path=folders)
    elif callable(path_or_callable) or type(path_or_callable).__module__ != "builtins":
        named = getattr(path_or_callable, "func", path_or_callable)
        label = getattr(named, "__name__", type(named).__name__)
        folders = [str(Path(folder).resolve()) for folder in sys.path]
        job = replace(job, label=label, payload=pack(path_or_callable), search_path=folders)
    else:
        raise InputError(
            f"{path_or_callable!r} cannot be audited; give a file, a function, a class or an agent."
        )
    return run_child(job, memory_limit)


def assert_rule(
    path_or_callable: object, expect: str = "sarsa", *, strict: bool = False, **options: Any
) -> AuditReport:
    """Fail, with the report as the message, unless the code follows the rule with no errors.

    With `strict`, warnings fail too. The options are those of `audit`.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    report = audit(path_or_callable, expect, **options)
    if not report.ok or (strict and report.findings):
        raise AssertionError(str(report))
    return report


def audit_folder(
    folder: PathLike,
    expect: str = "sarsa",
    *,
    name: str | None = None,
    progress: Callable[[float], None] | None = None,
    **options: Any,
) -> list[AuditReport]:
    """Audit every script and notebook under a folder. One that cannot be read gets a report too.

    `name` is the function or class to audit in each. `progress` is told the share done.
    """
    folder = Path(folder)
    paths = _submissions(folder)
    if not paths:
        raise InputError(f"{folder} holds no .py or .ipynb file; give a folder of submissions.")

    def audit_one(path: Path) -> AuditReport:
        try:
            report = audit(f"{path}:{name}" if name else path, expect, **options)
        except InputError as error:
            if not str(error).startswith(str(path)):
                raise  # a bad option, not a bad submission
            report = AuditReport(expect=_rule(expect), reason=str(error)).close()
        return replace(report, source=path.relative_to(folder).as_posix())

    reports = []
    with ThreadPoolExecutor(min(8, usable_cores())) as pool:
        for report in pool.map(audit_one, paths):
            reports.append(report)
            if progress:
                progress(len(reports) / len(paths))
    return reports


def _submissions(folder: Path) -> list[Path]:
    paths = []
    for root, folders, files in os.walk(folder):
        visible = [name for name in folders if not name.startswith((".", "__"))]
        folders[:] = [name for name in visible if not Path(root, name, "pyvenv.cfg").exists()]
        names = [
            name for name in files if name.lower().endswith(_SUFFIXES) and not name.startswith((".", "__"))
        ]
        paths += [Path(root, name) for name in names]
    return sorted(paths)


def _rule(expect: str) -> str:
    rule = str(expect).lower().replace("_", "-").replace(" ", "-").replace("qlearning", "q-learning")
    if rule not in RULES:
        raise InputError(f"expect is {expect!r}; give one of {', '.join(RULES)}.")
    return rule


def _blank_job(expect: str, settings: dict[str, float | None], seed: int, time_limit: float) -> Job:
    return Job(
        "",
        _rule(expect),
        settings={
            name: check_number(name, value, 0, 1) for name, value in settings.items() if value is not None
        },
        seed=check_count("seed", seed, low=0),
        time_limit=check_number("time_limit", time_limit, 0.1, 86_400),
    )


def split_name(source: str) -> tuple[Path, str | None]:
    """Split "FILE:NAME". A colon that is part of the path stays."""
    path, _, name = source.rpartition(":")
    if path and name.isidentifier() and not os.path.exists(source):  # noqa: PTH110  (never raises, unlike Path's)
        return Path(path).expanduser(), name
    return Path(source).expanduser(), None


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112  (never raises, unlike Path's)

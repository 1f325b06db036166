"""The public functions: audit one piece of code, or assert on it."""

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tdlab.auditor.audit_report import RULES, AuditReport
from tdlab.auditor.harness.load_source import read_cells
from tdlab.auditor.harness.working_folder import LEVELS
from tdlab.auditor.isolation.job import Job
from tdlab.auditor.isolation.supervisor import check_python, pack, run_child
from tdlab.errors import InputError, check_count, check_number
from tdlab.support.files import PathLike

SUFFIXES = (".py", ".ipynb")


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
    arguments: Mapping[str, Any] | None = None,
    python: PathLike | None = None,
) -> AuditReport:
    """Run the code, name the rule that it follows, and list where it departs from `expect`.

    The code is a file or notebook ("FILE", "FILE:NAME" or "FILE:Class.method"), a function that takes an
    environment, a class that holds one, or an agent. It runs in a child process, which is no sandbox: audit
    only code that you would run.

    `alpha`, `gamma`, `lam` and `epsilon` state what the code is meant to use, and are passed to it where it
    takes them. `arguments` gives values for its other parameters and its top-level variables, by name.
    `python` is another interpreter to run it in. `time_limit` is in seconds and `memory_limit` in gigabytes.
    """
    settings = {"alpha": alpha, "gamma": gamma, "lam": lam, "epsilon": epsilon}
    job = Job(
        "",
        parse_rule(expect),
        settings={name: check_number(name, x, 0, 1) for name, x in settings.items() if x is not None},
        seed=check_count("seed", seed, low=0),
        time_limit=check_number("time_limit", time_limit, 0.1, 86_400),
        arguments=_checked(arguments or {}),
    )
    memory_limit = check_number("memory_limit", memory_limit, 0.1)
    if isinstance(path_or_callable, str | os.PathLike):
        path, name = split_name(os.fspath(path_or_callable))
        if is_folder(path):
            raise InputError(f"{path} is a folder; use audit_folder, or name one file.")
        job = for_file(job, path, name)
    elif python:
        raise InputError("python applies to a file only; audit the code as FILE:NAME.")
    elif callable(path_or_callable) or type(path_or_callable).__module__ != "builtins":
        named = getattr(path_or_callable, "func", path_or_callable)
        label = getattr(named, "__name__", type(named).__name__)
        folders = [str(Path(folder).resolve()) for folder in sys.path]
        job = replace(job, label=label, payload=pack(path_or_callable), search_path=folders)
    else:
        raise InputError(
            f"{path_or_callable!r} cannot be audited; give a file, a function, a class or an agent."
        )
    return run_child(job, memory_limit, check_python(os.fspath(python)) if python else sys.executable)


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


def for_file(job: Job, path: Path, name: str | None) -> Job:
    folders = [str(folder) for folder in path.resolve().parents[: LEVELS + 1]]
    label = f"{path}:{name}" if name else str(path)
    return replace(
        job, label=label, path=path.resolve(), cells=read_cells(path), name=name, search_path=folders
    )


def _checked(arguments: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(arguments, Mapping) or not all(str(name).isidentifier() for name in arguments):
        raise InputError(f"arguments is {arguments!r}; give a dict from the code's names to their values.")
    return dict(arguments)


def parse_rule(expect: str) -> str:
    rule = str(expect).lower().replace("_", "-").replace(" ", "-").replace("qlearning", "q-learning")
    if rule not in RULES:
        raise InputError(f"expect is {expect!r}; give one of {', '.join(RULES)}.")
    return rule


def split_name(source: str) -> tuple[Path, str | None]:
    """Split "FILE:NAME". A colon that is part of the path stays."""
    path, _, name = source.rpartition(":")
    is_name = re.fullmatch(r"[^\W\d]\w*(\.\w+)?", name) and not name.lower().endswith(SUFFIXES)
    if path and is_name and not os.path.exists(source):  # noqa: PTH110  (never raises, unlike Path's)
        return Path(path).expanduser(), name
    return Path(source).expanduser(), None


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112  (never raises, unlike Path's)

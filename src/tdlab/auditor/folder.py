"""Audit a class's submissions: one report for each student."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tdlab.auditor.audit_report import AuditReport
from tdlab.auditor.entry_points import SUFFIXES, audit, parse_rule
from tdlab.auditor.harness.load_source import read_cells
from tdlab.auditor.harness.usage import imports, names_in
from tdlab.auditor.variable_names import role_of, rule_named
from tdlab.errors import InputError
from tdlab.support.files import PathLike
from tdlab.support.resource_limits import usable_cores

_MAX_FILES = 6  # that are tried for one student


def audit_folder(
    folder: PathLike,
    expect: str = "sarsa",
    *,
    name: str | None = None,
    progress: Callable[[float], None] | None = None,
    **options: Any,
) -> list[AuditReport]:
    """Audit each subfolder, script and notebook in a folder as one student's work.

    `name` is the function or class to audit in each. `progress` is told the share done.
    """
    folder, expect = Path(folder), parse_rule(expect)
    students = _students(folder)
    if not students:
        raise InputError(f"{folder} holds no .py or .ipynb file; give a folder of submissions.")

    def audit_file(path: Path) -> AuditReport:
        try:
            report = audit(f"{path}:{name}" if name else path, expect, **options)
        except InputError as error:
            if not str(error).startswith(str(path)):
                raise  # a bad option, not a bad submission
            reason = str(error).replace(str(path), path.name).removeprefix(f"{path.name}: ")
            report = AuditReport(expect=expect).without_verdict("code", reason).close()
        return replace(report, source=path.relative_to(folder).as_posix())

    def audit_student(student: str) -> AuditReport:
        paths, reports = students[student], []
        # A main script is run first, since it calls the rest as the student meant.
        for path in sorted(paths, key=lambda path: _promise(path, paths, expect, name))[:_MAX_FILES]:
            reports.append(audit_file(path))
            if _standing(reports[-1])[0]:
                break
        return replace(max(reports, key=_standing), student=student)

    reports = []
    with ThreadPoolExecutor(usable_cores()) as pool:
        for report in pool.map(audit_student, students):
            reports.append(report)
            if progress:
                progress(len(reports) / len(students))
    return reports


def _standing(report: AuditReport) -> tuple[bool, ...]:
    """Whether a report is on the work that was asked for, and then how much it says."""
    named = rule_named(report.entry or "") or rule_named(Path(report.source).name)
    decided = bool(report.rule or report.errors or report.other)
    is_meant = named == report.expect or (report.rule == report.expect and named is None)
    # The verdict on a baseline must not stand for a SARSA that could not be run.
    return decided and is_meant, is_meant, decided and named is None, named is None, decided


def _source(path: Path) -> tuple[list[str], list[str]]:
    """A file's names and its imports."""
    with suppress(InputError):
        cells = read_cells(path)
        return names_in(cells), imports(cells)
    return [], []


def _promise(path: Path, paths: list[Path], expect: str, name: str | None) -> tuple[bool, ...]:
    """Sorts first the file that is likeliest to train the expected method."""
    if len(paths) == 1:
        return ()
    names, named = _source(path)[0], rule_named(path.stem)
    is_helper = any(path.stem in _source(other)[1] for other in paths[:50] if other != path)
    return (
        bool(name) and str(name).partition(".")[0] not in names,
        named not in (None, expect),
        named != expect and expect not in map(rule_named, names),
        is_helper,
        named != expect,
        "q" not in map(role_of, names),
    )


def _students(folder: Path) -> dict[str, list[Path]]:
    """Each student's files. A loose file that another imports is a helper, and no submission."""
    students: dict[str, list[Path]] = {}
    for path in _files(folder):
        students.setdefault(path.relative_to(folder).parts[0], []).append(path)
    loose = {name: paths[0] for name, paths in students.items() if paths[0].parent == folder}
    if len(students) == 1 and not loose:  # as an archive unpacks
        inner = _students(folder / next(iter(students)))
        if not any((folder / top / name).is_file() for top in students for name in inner):
            return inner
    imported = {name for path in loose.values() for name in _source(path)[1] if name != path.stem}
    helpers = {name for name in students if name.removesuffix(".py") in imported}
    return {name: paths for name, paths in students.items() if name not in helpers} or students


def _files(folder: Path) -> list[Path]:
    paths = []
    for root, folders, files in os.walk(folder):
        visible = [name for name in folders if not name.startswith((".", "__"))]
        folders[:] = [name for name in visible if not Path(root, name, "pyvenv.cfg").exists()]
        names = [
            name for name in files if name.lower().endswith(SUFFIXES) and not name.startswith((".", "__"))
        ]
        paths += [Path(root, name) for name in names]
    return sorted(paths)

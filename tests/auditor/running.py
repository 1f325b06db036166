"""Audit in the test's own process, which saves starting an interpreter for each program."""

import contextlib
import io
import os
from pathlib import Path

from tdlab.auditor.harness.choose_driver import examine
from tdlab.auditor.harness.load_source import read_cells
from tdlab.auditor.isolation.job import Job

SEEDS = range(int(os.environ.get("AUDIT_SEEDS", "1")))
"""The whole corpus on 20 seeds: AUDIT_SEEDS=20 pytest tests/auditor"""


def audit_here(path, expect="sarsa", name=None, seed=0, time_limit=60, **settings):
    path = Path(path)
    job = Job(path.name, expect, read_cells(path), name, b"", [str(path.parent)], settings, seed, time_limit)
    with contextlib.redirect_stdout(io.StringIO()):
        return examine(job)


def found(report):
    return {finding.id: finding.severity for finding in report.findings}

"""Audit in the test's own process, which saves starting an interpreter for each program."""

import contextlib
import io
import os
from pathlib import Path

from tdlab.auditor.entry_points import for_file
from tdlab.auditor.harness.choose_driver import examine
from tdlab.auditor.isolation.job import Job

SEEDS = range(int(os.environ.get("AUDIT_SEEDS", "1")))
"""The whole corpus on 20 seeds: AUDIT_SEEDS=20 pytest tests/auditor"""


def audit_here(path, expect="sarsa", name=None, seed=0, time_limit=60, arguments=None, **settings):
    blank = Job("", expect, settings=settings, arguments=arguments or {}, seed=seed, time_limit=time_limit)
    job = for_file(blank, Path(path), name)
    with contextlib.redirect_stdout(io.StringIO()):
        return examine(job)


def found(report):
    return {finding.id: finding.severity for finding in report.findings}

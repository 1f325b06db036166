"""Say what went wrong in a run, and whose fault it was: the code's, a library's or the audit's."""

import re
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from tdlab.auditor.audit_report import Cause
from tdlab.auditor.harness.run_once import Run
from tdlab.auditor.recording.instrument import is_users
from tdlab.auditor.recording.observations import Stop, Table
from tdlab.auditor.variable_names import role_of

_AUDITOR = Path(__file__).parents[1]
_VERSIONS = re.compile(
    r"removed|deprecated|inhomogeneous|0-dimensional|for dtype|Missing parentheses|is not installed"
)
_NETWORKS = ("torch", "tensorflow", "keras", "sklearn", "jax")


def _is_internal(error: BaseException) -> bool:
    """Whether the audit's own observation points raised it."""
    files = [Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__)]
    users = [place for place, file in enumerate(files) if is_users(str(file))]
    since_the_code = files[users[-1] + 1 :] if users else []
    in_recording = any(file.parent == _AUDITOR / "recording" for file in since_the_code)
    return isinstance(error, Exception) and in_recording


def describe(error: BaseException) -> str:
    """What went wrong and on which of the user's lines."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.line and is_users(f.filename)]
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    if _is_internal(error):
        return f"the audit itself failed on this code: {type(error).__name__}: {error}"
    if isinstance(error, ModuleNotFoundError) and error.name:
        return f"it imports {error.name!r}, which is not installed or was not handed in{where}"
    if isinstance(error, SyntaxError):
        file = Path(error.filename or "").name
        return f"it is not valid Python 3: {error.msg} ({file}, line {error.lineno})"
    if isinstance(error, KeyboardInterrupt):
        return f"it reached the time limit{where}"
    if isinstance(error, SystemExit):
        return f"it exited with status {error.code}{where}"
    if isinstance(error, Stop):
        return f"{error}{where}"
    return f"it raised {type(error).__name__}: {str(error)[:300]}{where}"


def blame(error: BaseException, run: Run, runs: Sequence[Run]) -> Cause:
    """The code is blamed only where it would have failed without the audit too."""
    if isinstance(error, Stop | KeyboardInterrupt | SystemExit) or _is_internal(error):
        return "audit"
    owner = getattr(error, "obj", None)  # what lacked an attribute
    is_library = isinstance(owner, ModuleType) and not is_users(getattr(owner, "__file__", None) or "<frozen")
    if isinstance(error, ImportError) or is_library or _VERSIONS.search(str(error)):
        return "library"
    if isinstance(error, NameError | SyntaxError):
        return "library" if run.stage.needed else "code"
    if run.plan.entry or re.search("the audit's environment|_Nothing|_Missing|_Space|Probe", str(error)):
        return "audit"
    unprobed = (run for run in runs if not run.plan.entry and (run.plan.is_real or not run.stage.probes))
    fails_alone = any(describe(run.failure) == describe(error) for run in unprobed if run.failure)
    return "code" if fails_alone else "audit"


def why_no_verdict(runs: Sequence[Run], name: str | None, subject: str) -> tuple[Cause, str]:
    """`subject` is what was meant to be audited, where that is known."""
    failed = [run for run in runs if run.failure and (subject or not run.learned)]
    # The script's own failure says the most; of its attempts, the one that got furthest.
    failed.sort(key=lambda run: (run.plan.entry != name, run.plan.is_real, -len(run.watcher.transitions)))
    needed = [error for run in runs for error in run.stage.needed]
    skipped = [error for run in runs for error in run.stage.skipped if isinstance(error, ImportError)]
    networks = [package for package in _NETWORKS if any(f"import {package}" in run.names for run in runs)]
    if networks and (needed or not skipped):
        return "audit", f"it uses {networks[0]}; the audit cannot check such function approximation"
    mentioned = {role_of(name) for run in runs for name in run.names}
    if {"weights", "features"} <= mentioned and not needed and not any(run.learned for run in runs):
        return "audit", "it has weights and features; the audit cannot check function approximation"
    if needed:
        return "library", f"{subject or 'the code'} could not be audited: {describe(needed[0])}"
    if failed and (failure := failed[0].failure):
        subject = subject or failed[0].plan.entry or "the script"
        return blame(failure, failed[0], runs), f"{subject} could not be audited: {describe(failure)}"
    if subject:
        return "audit", f"{subject} was not seen to learn"
    if idle := [table for run in runs for table in run.watcher.watched if _is_idle(table)]:
        return "code", f"{idle[0].name} was written to but never changed; is a reward ever reached?"
    if any(run.watcher.transitions for run in runs):
        return "audit", "it took steps, but no table of action values was seen to change"
    if skipped:
        return "library", f"the code could not be audited: {describe(skipped[0])}"
    if {"reward", "action"} <= mentioned:
        reason = "it changed no table of action values, and has no function or agent that could be driven"
        return "audit", reason
    return "code", "it learns nothing: no table of action values changed, and no function takes rewards"


def _is_idle(table: Table) -> bool:
    return role_of(table.name) == "q" and not table.changed and sum(not w.changes for w in table.writes) > 50

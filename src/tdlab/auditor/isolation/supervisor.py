"""Run a job in a child process, in a temporary folder, within limits on time and memory."""

import io
import linecache
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle
import psutil

from tdlab.auditor.audit_report import AuditReport, Cause
from tdlab.auditor.harness.load_source import compile_module
from tdlab.auditor.isolation.job import Job
from tdlab.auditor.recording.instrument import is_users
from tdlab.errors import InputError

_GRACE = 10.0  # seconds for starting, and for the verdict on what was seen before the limit
_LENT = ("tdlab", "lazy_loader", "gymnasium", "farama_notifications", "cloudpickle", "typing_extensions")
_VARIABLES = {"PYTHONHASHSEED": "0", "PYTHONIOENCODING": "utf-8", "SDL_VIDEODRIVER": "dummy"}
_VARIABLES |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def run_child(job: Job, memory_limit: float, python: str) -> AuditReport:
    """`memory_limit` is in gigabytes, and `python` is the interpreter."""
    with tempfile.TemporaryDirectory(prefix="tdlab-audit-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "work").mkdir()
        (folder / "job").write_bytes(pickle.dumps(job, protocol=5))
        child = psutil.Popen(
            [python, Path(__file__).with_name("child.py"), folder / "job", folder / "result", *_lent()],
            cwd=folder / "work",
            env=os.environ | _VARIABLES | {"TMPDIR": str(folder / "work")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        reason = _supervise(child, job.time_limit, memory_limit)
        if reason is None and (folder / "result").exists():
            result: AuditReport | InputError = pickle.loads((folder / "result").read_bytes())
            if isinstance(result, InputError):
                raise result
            return result
    died = f"its process died, with status {child.returncode}"
    cause: Cause = "audit" if reason else "code"
    return job.blank_report().without_verdict(cause, f"the code was not audited: {reason or died}").close()


@cache
def _lent() -> list[str]:
    """Where the packages are that the child needs and another environment may lack. All are pure Python."""
    origins = {name: Path(spec.origin or "") for name in _LENT if (spec := find_spec(name))}
    return [f"{name}={path.parents[path.stem == '__init__']}" for name, path in origins.items()]


@cache
def check_python(python: str) -> str:
    """The full path of an interpreter, or of the one in an environment's folder, that can run an audit."""
    folders = os.pathsep.join(str(Path(python, part)) for part in ("bin", "Scripts", ""))
    if not (found := shutil.which(python) or shutil.which("python", path=folders)):
        raise InputError(
            f"python is {python!r}, which is no program; give an interpreter or its environment."
        )
    test = "import sys, numpy; print(sys.version_info >= (3, 10))"
    with suppress(OSError, subprocess.TimeoutExpired):
        ran = subprocess.run([found, "-c", test], capture_output=True, stdin=subprocess.DEVNULL, timeout=60)
        if ran.stdout.strip() == b"True":
            return str(Path(found).absolute())
    raise InputError(
        f"python is {python!r}, which cannot run an audit; give Python 3.10 or later, with NumPy."
    )


def _supervise(child: psutil.Popen, time_limit: float, memory_limit: float) -> str | None:
    """Wait for the child, and say which limit ended it, if one did. Its own children are ended too."""
    deadline = time.monotonic() + time_limit + _GRACE
    family: set[psutil.Process] = {child}
    try:
        while child.poll() is None:
            if time.monotonic() > deadline:
                return f"it reached the time limit of {time_limit:g} s"
            with suppress(psutil.Error):
                alive = [child, *child.children(recursive=True)]
                family.update(alive)
                if sum(process.memory_info().rss for process in alive) > memory_limit * 1e9:
                    return f"it reached the memory limit of {memory_limit:g} GB"
            time.sleep(0.04)
        return None
    finally:
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        child.wait()


def pack(target: object) -> bytes:
    """Pickle a function, class or agent, so that it arrives with observation points in its code."""
    home = getattr(getattr(target, "func", target), "__module__", None)
    # The child may be unable to import a test module, or might start a script again by importing it.
    loose = [
        module
        for name, module in list(sys.modules.items())
        if (name == home or name.rpartition(".")[2].startswith(("test_", "conftest")))
        and is_users(getattr(module, "__file__", None) or "<frozen>")
        and name == module.__name__
        and name not in cloudpickle.list_registry_pickle_by_value()
    ]
    buffer = io.BytesIO()
    try:
        for module in loose:
            cloudpickle.register_pickle_by_value(module)
        _Pickler(buffer).dump(target)
    except Exception as error:
        raise InputError(
            f"{target!r} cannot be sent to a child process ({error}); audit it as FILE:NAME."
        ) from error
    finally:
        for module in loose:
            cloudpickle.unregister_pickle_by_value(module)
    return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._sources: dict[str, str] = {}

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, CodeType) and is_users(name := thing.co_filename):
            source = self._sources.setdefault(name, "".join(linecache.getlines(name)))
            return _observed, (cloudpickle.dumps(thing), name, source)
        return super().reducer_override(thing)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _observed(pickled: bytes, filename: str, source: str) -> CodeType:
    """The same code, compiled again with observation points. With no source, it stays as it is."""
    code: CodeType = pickle.loads(pickled).replace(co_filename=filename)
    place = (code.co_qualname, code.co_firstlineno)

    def twins(module: CodeType) -> list[CodeType]:
        return [other for other in _nested(module) if (other.co_qualname, other.co_firstlineno) == place]

    with suppress(SyntaxError):
        plain = twins(compile(source, code.co_filename, "exec"))
        # The file may have been edited since it was imported. pytest rewrites assertions, which is harmless.
        rewritten = "@pytest_ar" in code.co_names
        if len(plain) == 1 and (rewritten or _meaning(plain[0]) == _meaning(code)):
            return twins(compile_module(source, code.co_filename))[0]
    return code


def _meaning(code: CodeType) -> list[object]:
    constants = [_meaning(value) if isinstance(value, CodeType) else value for value in code.co_consts]
    return [code.co_code, code.co_names, constants]

"""The child process. It is run as a module, with the paths JOB and RESULT, in an empty temporary folder."""

import builtins
import os
import pickle
import shutil
import signal
import sys
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from tdlab.auditor.harness.choose_driver import examine
from tdlab.auditor.isolation.job import Job
from tdlab.auditor.recording.instrument import WATCHER
from tdlab.errors import InputError


def _lend_files(home: Path) -> None:
    """Copy in each file that the code reads from beside itself, so that the original stays as it is."""
    runs = Path.cwd()

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | Path) and not arguments[2] & os.O_CREAT:
            here = Path.cwd()
            wanted = Path(os.path.normpath(here / arguments[0]))
            if here.parent == runs and wanted.is_relative_to(here) and not wanted.exists():
                original = home / wanted.relative_to(here)
                if original.is_file():
                    wanted.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(original, wanted)

    sys.addaudithook(on_event)


def _interrupt(*_: object) -> None:
    """Stop the audited code, but never the verdict on it."""
    if getattr(getattr(builtins, WATCHER, None), "is_running", False):
        raise KeyboardInterrupt


def main(job_path: Path, result_path: Path) -> None:
    job: Job = pickle.loads(job_path.read_bytes())
    if job.cells:
        _lend_files(Path(job.search_path[0]))
    # Loops stop themselves at the limit. This is for code that is stuck in a single call.
    signal.signal(signal.SIGINT, _interrupt)
    alarm = threading.Timer(job.time_limit + 1, os.kill, (os.getpid(), signal.SIGINT))
    alarm.daemon = True
    alarm.start()
    result: object
    try:
        result = examine(job)
    except InputError as error:
        result = error
    except Exception as error:  # nothing that the child prints is seen, so this is the only trace of it
        reason = f"the audit itself failed on this code: {type(error).__name__}: {error}"
        result = replace(job.blank_report(), reason=reason).close()
    alarm.cancel()
    result_path.write_bytes(pickle.dumps(result))
    os._exit(0)  # without waiting for threads that the code started


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

"""The child process: a script, run in an empty temporary folder by any Python from 3.10 that has NumPy.

Its arguments are the paths JOB and RESULT, and then NAME=FOLDER for each package that the parent lends it.
"""

import _thread
import builtins
import os
import pickle
import signal
import sys
import threading
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


class _Lender(MetaPathFinder):
    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None


def _ring() -> None:
    if sys.platform == "win32":  # where a SIGINT that is sent ends the process
        _thread.interrupt_main()
    else:  # a real signal also wakes a blocking call
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def _audit(job_path: Path) -> object:
    from tdlab.auditor.harness.choose_driver import examine
    from tdlab.auditor.recording.instrument import WATCHER
    from tdlab.errors import InputError

    def interrupt(*_: object) -> None:
        """Stop the audited code, but never the verdict on it."""
        if getattr(getattr(builtins, WATCHER, None), "is_running", False):
            raise KeyboardInterrupt

    job = pickle.loads(job_path.read_bytes())
    # Loops stop themselves at the limit. This is for code that is stuck in a single call.
    signal.signal(signal.SIGINT, interrupt)
    alarm = threading.Timer(job.time_limit + 1, _ring)
    alarm.daemon = True
    alarm.start()
    try:
        return examine(job)
    except InputError as error:
        return error
    except Exception as error:  # nothing that the child prints is seen, so this is the only trace of it
        reason = f"the audit itself failed on this code: {type(error).__name__}: {error}"
        return job.blank_report().without_verdict("audit", reason).close()


if __name__ == "__main__":
    job_file, result_file, *lent = sys.argv[1:]
    sys.path[:] = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
    sys.meta_path.insert(0, _Lender(dict(entry.split("=", 1) for entry in lent)))
    Path(result_file).write_bytes(pickle.dumps(_audit(Path(job_file)), protocol=5))
    os._exit(0)  # without waiting for threads that the code started

"""Reading a file, and writing one so that nothing is lost."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tdlab.errors import InputError

PathLike = str | os.PathLike[str]
_WINDOWS = sys.platform == "win32"


@contextmanager
def reading(path: PathLike) -> Iterator[Path]:
    """Gives the path, and turns a failure to read it into an `InputError`."""
    try:
        yield Path(path)
    except OSError as error:
        _refuse_if_locked(Path(path), error, "read")
        raise InputError(f"{path} cannot be read: {error.strerror}; check the path.") from error


def check_writable(path: PathLike, overwrite: bool) -> Path:
    """Refuse a path that is taken or cannot be written. Call it before long work, as well as on writing."""
    path = Path(path)
    try:
        taken = bool(path.stat())  # from Python 3.14, exists() hides why it failed
    except (FileNotFoundError, NotADirectoryError):
        taken = False
    except OSError as error:
        raise _unwritable(path, error.strerror) from None
    if taken and not path.is_file():
        raise InputError(f"{path} is a {'folder' if path.is_dir() else 'pipe or device'}; give a file name.")
    if taken and not overwrite:
        raise InputError(
            f"{path} exists; choose another name, or replace it with overwrite=True (--overwrite)."
        )
    if not path.parent.is_dir():
        raise InputError(f"{path} cannot be written: there is no folder {path.parent}; create it first.")
    if not os.access(path.resolve().parent, os.W_OK):
        raise _unwritable(path, "its folder is read-only")
    if taken and _WINDOWS:
        try:
            path.open("r+b").close()
        except OSError as error:
            _refuse_if_locked(path, error, "replaced")
            raise _unwritable(path, error.strerror) from None
    return path


@contextmanager
def write_atomically(path: PathLike, overwrite: bool = False) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is complete."""
    path = check_writable(path, overwrite).resolve()
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                partial.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not overwrite:
            path.touch(exist_ok=False)  # another process may have taken the name since it was checked
        partial.replace(path)
    except OSError as error:
        if error.filename2:  # it was the replacing that failed
            _refuse_if_locked(path, error, "replaced")
        raise _unwritable(path, error.strerror) from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str, overwrite: bool = False) -> None:
    """In UTF-8. What that cannot hold, such as a stray byte of a file's name, is written as an escape."""
    with write_atomically(path, overwrite) as file:
        file.write(text.encode(errors="backslashreplace"))


def _refuse_if_locked(path: Path, error: OSError, done: str) -> None:
    """Windows reports a file that another program holds as it does a lack of permission."""
    denied = _WINDOWS and isinstance(error, PermissionError) and path.is_file()
    if denied and (done == "read" or os.access(path, os.W_OK)):
        raise InputError(
            f"{path} cannot be {done}: it seems to be open in Excel or another program; "
            "close it there and try again, or else check its permissions."
        ) from error


def _unwritable(path: Path, cause: str | None) -> InputError:
    return InputError(f"{path} cannot be written: {cause}; choose another place.")

"""The container of saved results and policies: a plain zip of one JSON text and some .npy arrays.

Nothing in it is code, and nothing in it is trusted.
"""

import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike

from tdlab.errors import InputError
from tdlab.support.arrays import check_fits
from tdlab.support.files import PathLike, write_atomically

FORMAT = 2
Content = dict[str, Any]
"""What JSON can hold, and arrays of numbers."""

_STAMP, _CONTENT = "tdlab.json", "content.json"
_MEMORY_PER_JSON_BYTE = 30
_FAULTS = (
    *(zipfile.BadZipFile, EOFError, OSError, RuntimeError, SyntaxError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)


def write_archive(path: PathLike, kind: str, content: Content, overwrite: bool = False) -> None:
    arrays: list[np.ndarray] = []

    def set_aside(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays.append(value)
        return {"npy": len(arrays) - 1}

    text = json.dumps(content, default=set_aside, separators=(",", ":"))
    with write_atomically(path, overwrite) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_STAMP), json.dumps({"kind": kind, "format": FORMAT}))
        archive.writestr(zipfile.ZipInfo(_CONTENT), text)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(array, order="C"), (1, 0), allow_pickle=False)


def kind_of(path: PathLike) -> str | None:
    """What a file holds: "result", "policy", "learner" or a sweep's "piece". None if it is not tdlab's."""
    if not _begins_as_ours(path):
        return None
    with _opened(path) as (_, kind):
        return kind


@contextmanager
def read_archive(path: PathLike, kind: str) -> Iterator[Content]:
    """Gives the content. Any fault that the block finds in it is reported as damage to the file."""
    if not Path(path).is_file():
        raise InputError(f"there is no file {path}; check the path.")
    if not _begins_as_ours(path):
        raise InputError(f"{path} is not a file that tdlab saved, or cannot be read; give a saved {kind}.")
    with _opened(path) as (archive, found):
        if found == kind:
            arrays: dict[int, np.ndarray] = {}

            def put_back(value: Content) -> Any:
                if value.keys() != {"npy"}:
                    return value
                expect(value["npy"] not in arrays, "an array is used twice")
                return arrays.setdefault(value["npy"], _read_array(archive, f"{value['npy']}.npy"))

            yield json.loads(archive.read(_CONTENT), object_hook=put_back)
            return
    raise InputError(f"{path} holds a {found}, not a {kind}; load it as a {found}.")


def expect(holds: Any, fault: str) -> None:
    """Check content inside `read_archive`."""
    if not np.all(holds):
        raise ValueError(fault)


def checked_array(value: Any, dtype: DTypeLike, *shape: int | None, below: int | None = None) -> Any:
    """`value`, if it is an array of that type and shape (None for any length) and indexes `below` items."""
    expect(isinstance(value, np.ndarray) and value.dtype == dtype, "an array has the wrong type")
    fits = value.ndim == len(shape) and all(b in (a, None) for a, b in zip(value.shape, shape, strict=True))
    expect(fits, f"an array has shape {value.shape}")
    if below is not None and value.size:
        expect(value.min() >= 0 and value.max() < below, "an index is out of range")
    return value


def _begins_as_ours(path: PathLike) -> bool:
    """A zip's index is at its end, so only its first name tells a cut-off file from a foreign one."""
    try:
        with Path(path).open("rb") as file:
            head = file.read(30 + len(_STAMP))
    except OSError:
        return False
    return head.startswith(b"PK\x03\x04") and _STAMP.encode().startswith(head[30:])


class _RefusalError(InputError):
    """The file may be sound, but cannot be used here."""


@contextmanager
def _opened(path: PathLike) -> Iterator[tuple[zipfile.ZipFile, str]]:
    with reporting_damage(path), zipfile.ZipFile(path) as archive:
        _check_size(path, archive)
        stamp = json.loads(archive.read(_STAMP))
        if stamp["format"] > FORMAT:
            raise _RefusalError(
                f"{path} has format {stamp['format']}, and this release reads up to {FORMAT}; upgrade tdlab."
            )
        expect(
            stamp["kind"] in ("result", "policy", "learner", "piece"),
            "it holds neither a result nor a policy",
        )
        yield archive, stamp["kind"]


@contextmanager
def reporting_damage(path: PathLike) -> Iterator[None]:
    """Any fault that the block finds is reported as damage to the file."""
    try:
        yield
    except _RefusalError as error:
        raise InputError(*error.args) from None
    except _FAULTS as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        cause = "its index is missing" if cause == "File is not a zip file" else cause[:200].rstrip(".")
        raise InputError(f"{path} is cut off or damaged ({cause}); copy or save it again.") from error


def _check_size(path: PathLike, archive: zipfile.ZipFile) -> None:
    """Members are stored as they are, so a small file cannot unpack into a large one."""
    members = archive.infolist()
    size = sum(member.file_size for member in members)
    stored = all(member.compress_type == zipfile.ZIP_STORED for member in members)
    expect(stored and size <= Path(path).stat().st_size, "it claims to hold more than it does")
    text = sum(member.file_size for member in members if member.filename in (_STAMP, _CONTENT))
    try:
        check_fits(f"loading {path}", 2 * size + _MEMORY_PER_JSON_BYTE * text, "use a larger machine")
    except InputError as error:
        raise _RefusalError(*error.args) from None


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        expect(npy.read_magic(member) == (1, 0), "an array has a strange header")
        shape, by_columns, dtype = npy.read_array_header_1_0(member)
        expect(dtype.kind in "biuf" and not by_columns, "an array holds something other than numbers")
        size = archive.getinfo(name).file_size - member.tell()
        expect(math.prod(shape) * dtype.itemsize == size, "an array is not as long as it claims")
        member.seek(0)
        array: np.ndarray = npy.read_array(member, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)

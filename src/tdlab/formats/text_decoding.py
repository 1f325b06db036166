"""From a file to its text."""

import bz2
import gzip
import lzma
import unicodedata
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import chardet

from tdlab.errors import InputError
from tdlab.support.arrays import check_fits
from tdlab.support.files import PathLike, reading

_ENOUGH_ASCII = 200_000
_MEMORY_PER_BYTE = 20
"""About what parsing a text takes, for each byte of it."""


class Text(NamedTuple):
    text: str
    """With composed accents, and every line ending in a line feed."""
    notes: tuple[str, ...]
    """Names the code page, if one had to be guessed."""


def read_text(path: PathLike, encoding: str | None = None) -> Text:
    content = _read_bytes(path)
    # The first accent may come on the last line.
    era, examined = chardet.EncodingEra.MODERN_WEB, _ENOUGH_ASCII if content.isascii() else len(content) + 1
    name = encoding or chardet.detect(content, encoding_era=era, max_bytes=examined)["encoding"]
    name = name or "latin-1"  # a model's comments may hold any bytes
    try:
        text = content.decode(name).removeprefix("\ufeff")
    except (UnicodeError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} cannot be read as {name!r} ({error}); give its encoding (--encoding), such as 'cp1252'."
        ) from None
    guessed = not (encoding or text.isascii() or name.lower().startswith("utf"))
    note = f"The text was read as {name}. If names look wrong, give encoding= (--encoding)."
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    return Text(unicodedata.normalize("NFC", text), (note,) if guessed else ())


def _open_zip(path: Path, mode: str) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX") and name[-1] != "/"]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files; give an archive of one, or unpack it.")
        return archive.open(names[0])


COMPRESSED: dict[str, Callable[[Path, str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}


def _read_bytes(path: PathLike) -> bytes:
    """Read in parts, since a small compressed file may hold more than the memory does."""
    parts: list[bytes] = []
    remedy = "give a smaller file"
    with reading(path) as file:
        size = file.stat().st_size
        check_fits(f"reading {path}", _MEMORY_PER_BYTE * size, remedy)
        try:
            with COMPRESSED.get(file.suffix.lower(), open)(file, "rb") as stream:
                while part := stream.read(max(size, 2**20)):
                    parts.append(part)
                    check_fits(f"reading {path}", _MEMORY_PER_BYTE * sum(map(len, parts)), remedy)
        except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            if getattr(error, "errno", None):
                raise
            raise InputError(f"{path} cannot be unpacked ({error}); give a whole file.") from None
    return b"".join(parts)

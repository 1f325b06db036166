"""From a file to its text."""

import math

from charset_normalizer import from_bytes

from tdlab.support.arrays import check_fits
from tdlab.support.files import PathLike, reading

# Best first. Left to choose among all code pages, the library misreads short Western European files.
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252", "latin_1"]
_MEMORY_PER_BYTE = 20
"""About what parsing a text takes, for each byte of it."""


def read_text(path: PathLike) -> str:
    """The text of a file in UTF-8, marked UTF-16 or Windows-1252, with every line ending in a line feed."""
    with reading(path) as file:
        check_fits(f"reading {path}", _MEMORY_PER_BYTE * file.stat().st_size, "give a smaller file")
        content = file.read_bytes()
    decodings = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    text = str(min(decodings, key=lambda decoded: _ENCODINGS.index(decoded.encoding)))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text

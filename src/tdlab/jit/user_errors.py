"""Saying where in a user's code something went wrong."""

import linecache
import re
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from tdlab.errors import InputError

_PREAMBLE = "Failed in|Resolution failure"
_PLACES = r'File "([^"]+)", line (\d+)|at (\S.*?) \((\d+)\)|Raised from (.+):(\d+)'
_PLAIN_WORDS = {
    r"Rng\(Pointer.*? x 1\)": "rng",
    r"Literal\[\w+\]\((.*?)\)": r"\1",
    r"Module\(<module '([\w.]+).*?>\)": r"\1",
    r"Untyped global name '(\w+)'.*": r"there is no compiled form of \1",
    r"_[0-9a-f]{16}\b": "",
    "The use of yield in a closure is unsupported": "it has a generator expression; put that in [ ]",
    r"No definition for lowering (\S+) = .*": r"it changes \1; keep what changes in the state",
}


class CompileError(InputError):
    """The code may be sound Python, but it cannot be compiled."""


class CompiledCodeError(InputError):
    """Compiled code stopped, where Python would have raised or given something else."""


class Wording(NamedTuple):
    """What differs between the messages about one kind of function and another."""

    advice: str = ""
    """A sentence that follows the reason why something cannot be compiled."""
    randomness: str = "add a parameter named rng, and draw from that"

    def refusal(self, reason: str) -> CompileError:
        return CompileError(f"{reason}. {self.advice}".rstrip())


def place(file: CodeType | str, line: int | None = None) -> str:
    """The file, the line and its text. Code is placed at its first line unless `line` is given."""
    if isinstance(file, CodeType):
        return place(file.co_filename, line or file.co_firstlineno)
    source = linecache.getline(file, line or 0).strip()
    return f"{Path(file).name}, line {line}" + (f" (`{source}`)" if source else "")


def compile_failure(error: Exception, files: set[str], otherwise: CodeType) -> str:
    """The place and the reason in an error of Numba's. The place is the first that it names in `files`."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    places = [
        place(file, int(line))
        for path, line in (filter(None, groups) for groups in re.findall(_PLACES, text))
        for file in files
        if Path(file).name == Path(path).name
    ]
    lines = [
        line.strip(" >") for line in text.splitlines() if line.strip() and not re.search(_PREAMBLE, line)
    ] or [type(error).__name__]
    if lines[0].startswith("No implementation of function") and len(lines) > 1:
        reason = f"there is no compiled form of {lines[1]}"
    else:
        reason = lines[0].split(" Raised from")[0].rstrip(".")
    for jargon, plain in _PLAIN_WORDS.items():
        reason = re.sub(jargon, plain, reason)
    return f"{places[0] if places else place(otherwise)}: {reason}"

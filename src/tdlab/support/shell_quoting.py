"""Commands that can be pasted into the user's shell."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress

import shellingham

_WINDOWS = sys.platform == "win32"


def command_line(*words: str | os.PathLike[str]) -> str:
    quote = {"cmd": _for_cmd, "powershell": _for_powershell, "pwsh": _for_powershell}.get(
        _shell(), shlex.quote
    )
    return " ".join(quote(os.fspath(word)) for word in words)


def _shell() -> str:
    with suppress(shellingham.ShellDetectionFailure, OSError):
        if _WINDOWS:
            return str(shellingham.detect_shell()[0])
    # Where Windows does not tell, cmd's double quotes are those that most of its shells understand.
    return "cmd" if _WINDOWS else "sh"


def _for_cmd(word: str) -> str:
    if re.fullmatch(r"[\w.:/\\=+-]+", word):
        return word
    # The space makes list2cmdline add quotes, and is then taken out.
    quoted = '"' + subprocess.list2cmdline([f" {word}"])[2:]
    # cmd expands %NAME% even between quotes, and takes \" for their end. Only a caret stops both.
    return re.sub(r'["%^&|<>()]', r"^\g<0>", quoted) if re.search('["%]', word) else quoted


def _for_powershell(word: str) -> str:
    # PowerShell splits a word such as -a.b at the dot, and takes curly quotes for straight ones.
    if re.fullmatch(r"(?!-[^-])[\w.:/\\=+-]+|-\w+", word):
        return word
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"

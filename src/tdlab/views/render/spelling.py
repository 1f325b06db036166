"""Spelling out the characters that a terminal's encoding lacks."""

import codecs
import io
import sys

_SPELLING = "tdlab-spell-out"
_WORDS = "α alpha γ gamma δ delta ε epsilon λ lambda π pi τ tau Σ sum_ ² ^2 ∞ inf ± +/- ≤ <= ≥ >= ∅ {} … ..."
_IN_ASCII = dict(zip(_WORDS.split()[::2], _WORDS.split()[1::2], strict=True))
# Diagonals are the digits that lie that way on a number pad.
_IN_ASCII |= zip("↑→↓←↗↘↙↖·×−–≈′", "^>v<9317.x--~'", strict=True)


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    return _IN_ASCII.get(character) or ascii(character)[1:-1], error.start + 1


codecs.register_error(_SPELLING, _spell_out)


def spelled_for(encoding: str, text: str) -> str:
    return text.encode(encoding, _SPELLING).decode(encoding)


def spell_out_what_streams_cannot_encode() -> None:
    """For the command line, which owns its streams."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_SPELLING)

"""The words of a file, what each can mean, and errors that point at one."""

import re
from itertools import islice
from typing import NoReturn, TypeVar

from tdlab.errors import InputError
from tdlab.problems.build_model import LARGEST_REWARD
from tdlab.support.labels import Labels

PREAMBLE = ("discount", "values", "states", "actions", "observations")
TABLES = ("T", "O", "R")
RESERVED = {
    *PREAMBLE,
    *TABLES,
    "uniform",
    "identity",
    "reward",
    "cost",
    "start",
    "include",
    "exclude",
    "reset",
}
END = ""
"""The word after the last."""
ALL = -1
"""The number of the wildcard."""

_COMMENT = re.compile(r"#[^\n]*")
_WORD = re.compile(r":|(?:[-+]\s*)?[0-9.]+(?:[eE][-+]?[0-9]+)?|[^\W\d_][\w-]*|\S")
_LONGEST_COUNT = 30
V = TypeVar("V")


def is_name(word: str) -> bool:
    return word[:1].isalpha() and word not in RESERVED


def is_count(word: str) -> bool:
    return word.isascii() and word.isdigit() and len(word) <= _LONGEST_COUNT


class Meanings(dict[str, V]):
    """What words mean in one role. Files repeat few words very often, so each is worked out once.

    A word with no meaning raises KeyError.
    """

    wanted: str
    """What a message asks for instead."""


class Items(Meanings[int]):
    """The states, actions or observations, by name or number."""

    def __init__(self, noun: str, labels: Labels) -> None:
        super().__init__({"*": ALL})
        self.noun, self.labels = noun, labels
        self.wanted = f"{'a' if noun == 'state' else 'an'} {noun} (a number from 0 to {len(labels) - 1}"
        if not isinstance(labels, range):
            self.update({name: number for number, name in enumerate(labels)})
            self.wanted += f", or a name such as {labels[0]!r}"
        self.wanted += ")"

    def __missing__(self, word: str) -> int:
        if not is_count(word) or int(word) >= len(self.labels):
            raise KeyError(word)
        return self.setdefault(word, int(word))


class Numbers(Meanings[float]):
    def __init__(self, wanted: str, largest: float, signed: bool) -> None:
        self.wanted, self._largest, self._signed = wanted, largest, signed

    @classmethod
    def probabilities(cls) -> "Numbers":
        return cls("a probability from 0 to 1", 1, signed=False)

    @classmethod
    def rewards(cls) -> "Numbers":
        return cls(f"a number of size at most {LARGEST_REWARD:g}", LARGEST_REWARD, signed=True)

    def __missing__(self, word: str) -> float:
        try:
            number = float("".join(word.split()))
        except ValueError:
            raise KeyError(word) from None
        if not abs(number) <= self._largest or (word[0] in "+-" and not self._signed):
            raise KeyError(word)
        return self.setdefault(word, number)


class Words:
    """A file as a list of words. Lines matter only to messages, so they are counted only then."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self._text = _COMMENT.sub("", text)
        self.all: list[str] = _WORD.findall(self._text)
        self._count = len(self.all)
        self.all += [END] * 3  # looking a little ahead needs no check

    def place(self, at: int) -> str:
        word = next(islice(_WORD.finditer(self._text), max(min(at, self._count - 1), 0), None), None)
        line = self._text.count("\n", 0, word.start() if word else 0) + 1
        return f"{self.name}, line {line}"

    def shown(self, at: int) -> str:
        word = self.all[at]
        return "the end of the file" if word == END else repr(word if len(word) <= 40 else f"{word[:40]}...")

    def refuse(self, at: int, message: str) -> NoReturn:
        raise InputError(f"{self.place(at)}: {message}") from None

    def expected(self, at: int, wanted: str) -> NoReturn:
        self.refuse(at, f"expected {wanted}, but found {self.shown(at)}.")

    def after_colon(self, at: int) -> int:
        """The position after the colon that must follow the word at `at`."""
        if self.all[at + 1] != ":":
            self.expected(at + 1, f"':' after {self.shown(at)}")
        return at + 2

    def read(self, at: int, count: int, meanings: Meanings[V]) -> list[V]:
        """The meanings of `count` words from `at` on."""
        try:
            return list(map(meanings.__getitem__, self.all[at : at + count]))
        except KeyError as error:
            wrong = self.all.index(error.args[0], at)
            which = f" (value {wrong - at + 1:,} of {count:,})" if count > 1 else ""
            self.expected(wrong, meanings.wanted + which)

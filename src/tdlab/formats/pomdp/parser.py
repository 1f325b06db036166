"""The grammar: a preamble, a start, then any number of T, O and R statements."""

import math
from collections import Counter
from typing import NoReturn

import numpy as np

from tdlab.formats.pomdp.lexer import (
    ALL,
    END,
    PREAMBLE,
    RESERVED,
    TABLES,
    Items,
    Numbers,
    Words,
    is_count,
    is_name,
)
from tdlab.formats.pomdp.wildcards import IDENTITY, RESET, Rules, check_outcomes_fit
from tdlab.problems.build_model import is_far_from_one
from tdlab.support.arrays import Floats
from tdlab.support.labels import MAX_NUMBERED, Labels

_SIGNS = {"reward": 1, "rewards": 1, "cost": -1, "costs": -1}


class Statements:
    """All that a file states. `observations` is None in an MDP, and `discount` where it is left out."""

    def __init__(self, words: Words) -> None:
        self.words = words
        self.discount: float | None = None
        self._sign: int | None = None
        self._lists: dict[str, Items] = {}
        self._start_at: int | None = None
        self._probabilities = Numbers.probabilities()

        at = self._preamble()
        self.states, self.actions = self._lists["states"], self._lists["actions"]
        self.observations = self._lists.get("observations")
        check_outcomes_fit(words.name, len(self.states.labels) * len(self.actions.labels))
        self.start = self._start()

        transitions = [self.actions, self.states, self.states]
        self._fields = {"T": transitions, "R": transitions}
        if self.observations is not None:
            self._fields |= {
                "O": [*transitions[:2], self.observations],
                "R": [*transitions, self.observations],
            }
        self.tables = {
            table: Rules(words.name, tuple(len(items.labels) for items in fields))
            for table, fields in self._fields.items()
        }
        self._assignments(at)

    @property
    def sign(self) -> int:
        """-1 where the numbers of R are costs."""
        return self._sign or 1

    def _preamble(self) -> int:
        words, at = self.words, 0
        while (word := words.all[at]) not in (*TABLES, END):
            if word == "start":
                if self._start_at is not None:
                    words.refuse(at, "this is a second 'start'; keep only one.")
                self._start_at, at = at, self._start_span(at).stop
                continue
            if word not in PREAMBLE:
                self._refuse_statement(at)
            at = words.after_colon(at)
            if word == "discount":
                self.discount = words.read(at, 1, Numbers("a discount from 0 to 1", 1, signed=True))[0]
                if self.discount < 0:
                    words.expected(at, "a discount from 0 to 1")
                at += 1
            elif word == "values":
                self._sign = _SIGNS.get(words.all[at]) or words.expected(at, "'reward' or 'cost'")
                at += 1
            elif word in self._lists:
                words.refuse(at - 2, f"this is a second {word!r}; keep only one.")
            else:
                labels, at = self._labels(word, at)
                self._lists[word] = Items(word.removesuffix("s"), labels)
        missing = [f"'{word}:'" for word in ("states", "actions") if word not in self._lists]
        missing += ["'values: reward' (or cost)"] if self._sign is None else []
        if missing:
            words.expected(at, f"{' and '.join(missing)} first")
        return at

    def _labels(self, noun: str, at: int) -> tuple[Labels, int]:
        words = self.words
        if is_count(words.all[at]):
            count = int(words.all[at])
            if is_count(words.all[at + 1]):
                words.refuse(at, f"{words.shown(at)} cannot be a name; give one count, or names such as n0.")
            if not 1 <= count <= MAX_NUMBERED:
                words.refuse(at, f"there cannot be {count} {noun}; give from 1 to {MAX_NUMBERED:,}.")
            return range(count), at + 1
        end = at
        while not self._ends_list(end):
            if words.all[end] in RESERVED:
                words.refuse(end, f"{words.shown(end)} is reserved; add ':' after it, or use another name.")
            if not is_name(words.all[end]):
                words.expected(end, "a name (a letter, then letters, digits, '_' or '-')")
            end += 1
        names = tuple(words.all[at:end])
        if not names:
            words.expected(at, f"the number of {noun}, or their names")
        name, uses = Counter(names).most_common(1)[0]
        if uses > 1:
            words.refuse(words.all.index(name, at), f"{name!r} names {uses} {noun}; give each its own name.")
        return names, end

    def _ends_list(self, at: int) -> bool:
        word, following = self.words.all[at : at + 2]
        return word == END or following == ":" or (word == "start" and following in ("include", "exclude"))

    def _start_span(self, at: int) -> range:
        first = end = self.words.after_colon(at + (self.words.all[at + 1] in ("include", "exclude")))
        while not self._ends_list(end):
            end += 1
        return range(first, end)

    def _start(self) -> Floats:
        words, n_states = self.words, len(self.states.labels)
        if self._start_at is None:
            return np.full(n_states, 1 / n_states)
        span, form = self._start_span(self._start_at), words.all[self._start_at + 1]
        given = words.all[span.start : span.stop]
        if not given or "*" in given:
            words.expected(span.start + (given.index("*") if given else 0), self.states.wanted)
        one_state = form == ":" and len(given) == 1 and (is_name(given[0]) or is_count(given[0]))
        if self.observations is None:
            if not one_state:
                words.refuse(
                    self._start_at,
                    "an MDP starts in one state; name it, or leave 'start' out for a uniform start.",
                )
        elif form == ":" and given == ["uniform"]:
            return np.full(n_states, 1 / n_states)
        elif form == ":" and not is_name(given[0]) and not (one_state and n_states > 1):
            return self._start_vector(span)
        chosen = np.zeros(n_states, np.bool_)
        chosen[words.read(span.start, len(span), self.states)] = True
        chosen ^= form == "exclude"
        if not chosen.any():
            words.refuse(self._start_at, "'start exclude' leaves no state to start in; exclude fewer.")
        return chosen / int(chosen.sum())

    def _start_vector(self, span: range) -> Floats:
        words, n_states = self.words, len(self.states.labels)
        start = np.array(words.read(span.start, n_states, self._probabilities))
        if len(span) > n_states:
            words.expected(span[n_states], f"only {n_states:,} probabilities after 'start'")
        if is_far_from_one(start.sum()):
            words.refuse(span.start, f"the 'start' probabilities add up to {start.sum():.8g}, not 1.")
        start /= start.sum()
        return start

    def _assignments(self, at: int) -> None:
        words, word = self.words, self.words.all
        rewards = Numbers.rewards()
        grammar = {
            table: (self._fields[table], rules, rewards if table == "R" else self._probabilities)
            for table, rules in self.tables.items()
        }
        while (table := word[at]) != END:
            if table not in grammar:
                self._refuse_statement(at)
            fields, rules, numbers = grammar[table]
            cell = []
            at += 1
            try:
                for items in fields:
                    if word[at] != ":":
                        break
                    cell.append(items[word[at + 1]])
                    at += 2
            except KeyError:
                words.expected(at + 1, items.wanted)
            if len(cell) < len(fields):
                at = self._block(table, cell, numbers, at)
                continue
            if word[at] == ":":  # real files put one before the value, and give an MDP's R a fourth field
                if table == "R" and self.observations is None and word[at + 1] == "*":
                    at += 2
                at += word[at] == ":"
            try:
                rules.assign(cell, numbers[word[at]], at)
            except KeyError:
                words.expected(at, numbers.wanted)
            at += 1

    def _block(self, table: str, head: list[int], numbers: Numbers, at: int) -> int:
        """Read the row or matrix that follows `head`, and return the position after it."""
        rules = self.tables[table]
        shape = rules.shape[len(head) :]
        if len(shape) > 2:
            self.words.expected(at, f"':' and {self._fields[table][len(head)].wanted}")
        keywords = {} if table == "R" else {"uniform": 1 / shape[-1]}
        if table == "T" and len(shape) == 1:
            keywords["reset"] = RESET
        if table != "R" and len(shape) == 2 and shape[0] == shape[1]:
            keywords["identity"] = IDENTITY
        if self.words.all[at] in keywords:
            rules.assign(head + [ALL] * len(shape), keywords[self.words.all[at]], at)
            return at + 1
        count = math.prod(shape)
        rules.assign_block(head, self.words.read(at, count, numbers), at)
        return at + count

    def _refuse_statement(self, at: int) -> NoReturn:
        word, shown = self.words.all[at], self.words.shown(at)
        if word == "<" and at == 0:
            cause = "'<' begins XML, which is not the .pomdp text format; convert the file first"
        elif word == "O":
            cause = "'O' needs observations; add 'observations:' to the preamble, or remove it"
        elif word in (*PREAMBLE, "start"):
            cause = f"{shown} comes after a T, O or R statement; move it above them"
        elif word[0] in "+-.0123456789":
            cause = f"{shown} is one value too many for the statement before it; check the count"
        else:
            cause = f"{shown} is not a statement of this format; use {', '.join(PREAMBLE)}, start, T, O or R"
        self.words.refuse(at, f"{cause}.")

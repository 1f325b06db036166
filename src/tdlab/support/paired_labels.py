"""The observations or actions of an agent that has memory bits."""

from typing import Any

from tdlab.errors import InputError
from tdlab.support.labels import Labels

MAX_BITS = 8
MAX_PAIRED = 2_000_000


class Paired(tuple[Any, ...]):
    """Each label with each setting of the bits, as (label, setting), numbered setting · labels + label."""

    plain: Labels
    bits: int

    def __new__(cls, plain: Labels, bits: int) -> "Paired":
        if len(plain) << bits > MAX_PAIRED:
            raise InputError(f"memory_bits={bits} makes more than {MAX_PAIRED:,} rows; give fewer.")
        paired = super().__new__(cls, ((label, setting) for setting in range(2**bits) for label in plain))
        paired.plain, paired.bits = plain, bits
        return paired

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.plain, self.bits


def with_bits(labels: Labels, bits: int) -> Labels:
    return Paired(labels, bits) if bits else labels


def without_bits(labels: Labels) -> Labels:
    return labels.plain if isinstance(labels, Paired) else labels


def bits_of(labels: Labels) -> int:
    return labels.bits if isinstance(labels, Paired) else 0

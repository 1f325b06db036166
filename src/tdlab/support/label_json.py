"""Labels in a form that JSON can hold, and back."""

from collections.abc import Mapping
from enum import Enum
from typing import Any

import numpy as np

from tdlab.support.archive import expect
from tdlab.support.labels import Labels, Titled, as_text, with_titles
from tdlab.support.paired_labels import MAX_BITS, MAX_PAIRED, Paired

_LONGEST_RANGE = 2**32


def pack_labels(labels: Labels) -> Any:
    if isinstance(labels, Paired):
        return {"bits": labels.bits, "plain": pack_labels(labels.plain)}
    if isinstance(labels, range):
        return {"range": [labels.start, labels.stop, labels.step]}
    names = [pack(label) for label in labels]
    return {"titles": labels.titles, "names": names} if isinstance(labels, Titled) else names


def unpack_labels(packed: Any) -> Labels:
    expect(isinstance(packed, list | dict), "a list of names is not a list")
    if isinstance(packed, dict) and "bits" in packed:
        plain, bits = unpack_labels(packed["plain"]), packed["bits"]
        expect(
            type(bits) is int and 0 < bits <= MAX_BITS and not isinstance(plain, Paired), "its bits are odd"
        )
        expect(len(plain) << bits <= MAX_PAIRED, "a list of names is endless")
        return Paired(plain, bits)
    if isinstance(packed, dict) and "titles" in packed:
        expect([isinstance(title, str) for title in packed["titles"]], "a title is not text")
        return with_titles(unpack_labels(list(packed["names"])), packed["titles"])
    labels = range(*packed["range"]) if isinstance(packed, dict) else tuple(map(unpack, packed))
    expect(0 < len(labels) <= _LONGEST_RANGE, "a list of names is empty or endless")
    return labels


def pack(label: Any) -> Any:
    """A tuple becomes a list, and other kinds that JSON lacks a one-entry dict that says what they were.

    An object of the user's own class could be rebuilt only by running code, so its text stands for it.
    """
    if label is None or type(label) in (str, int, float, bool):
        return label
    if isinstance(label, tuple):
        return [pack(item) for item in label]
    if isinstance(label, np.generic) and label.dtype.kind in "biufUS":
        return pack(label.item())
    if isinstance(label, np.ndarray) and label.dtype.kind in "biufU":
        dtype = "str" if label.dtype.kind == "U" else label.dtype.name
        return {"array": [dtype, label.shape, label.ravel().tolist()]}
    if isinstance(label, Mapping):
        return {"dict": [pack(item) for item in label.items()]}
    if isinstance(label, bytes):
        return {"bytes": label.hex()}
    if isinstance(label, list):
        return {"list": pack(tuple(label))}
    if isinstance(label, frozenset):
        return {"frozenset": pack(tuple(label))}
    if isinstance(label, Enum) and label == label.value:
        return pack(label.value)
    return as_text(label)


def unpack(packed: Any) -> Any:
    if isinstance(packed, list):
        return tuple([unpack(item) for item in packed])
    if not isinstance(packed, dict):
        return packed
    ((kind, content),) = packed.items()
    if kind == "array":
        dtype, shape, items = content
        expect(dtype == "str" or np.dtype(dtype).kind in "biuf", "a name is a strange array")
        array = np.array(items, dtype).reshape(shape)
        array.flags.writeable = False  # the same label is handed out again and again
        return array
    if kind == "bytes":
        return bytes.fromhex(content)
    return {"dict": dict, "list": list, "frozenset": frozenset}[kind](unpack(list(content)))

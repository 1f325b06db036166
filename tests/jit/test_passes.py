"""Code that allocates nothing takes a shorter way through the compiler, and must still do what it says."""

import numba
import numpy as np
from numba.core import event

from tdlab.jit.compiler import Kernel, inline
from tdlab.jit.pointers import Pointer


@inline
def tangled(count, x):
    """Variables that are swapped in a loop, set on one path only, and read before the line that sets them."""
    low, high, total, previous = 1, 2, 0.0, 0.0
    if count % 2:
        bonus = x**3
    for turn in range(count):
        low, high = high, low + high
        if turn:
            total += previous
        previous = x * turn - 1
    while high > 3:
        half = high // 2
        high = half
    return low + high + total + (bonus if count % 2 else 0.0)


def test_it_gives_the_bits_of_numbas_own_pipeline():
    quick, own = Kernel(lambda count, x: tangled(count, x), bare=True), numba.njit(tangled)
    for count in range(8):
        for x in (0.1, -1.7, 3.3):
            assert quick(count, x) == own(count, x)


def test_direct_calls_give_what_numbas_own_do():
    def calls(whole, x, flag):
        zeros, empty = np.zeros(whole, np.uint32), np.empty(whole)
        conversions = int(x > 0), int(flag), int(whole), int(min(2.5, max(-2.5, x)))
        return conversions, min(x, whole), max(x, 1), max(whole, flag), zeros, empty.shape, np.zeros(whole)

    ours, own = Kernel(calls), numba.njit(calls)
    for x in (-1.7, 0.0, 7.5, np.nan):
        assert repr(ours(np.uint32(3), x, True)) == repr(own(np.uint32(3), x, True))


def test_a_record_is_copied_whole_and_alone_even_onto_itself():
    def copy(records, to, origin):
        records[to] = records[origin]

    records = np.array([(n, n / 2, -n) for n in (1, 2, 3)], "i8,f8,i1")
    kernel = Kernel(copy, bare=True)
    kernel(Pointer(records), 1, 0)
    kernel(Pointer(records), 2, 2)
    assert records.tolist() == [(1, 0.5, -1), (1, 0.5, -1), (3, 1.5, -3)]


def test_a_function_is_compiled_once_whoever_calls_it():
    @inline
    def doubled(x):
        return 2 * x

    with event.install_recorder("numba:run_pass") as passes:
        assert numba.njit(lambda x: doubled(x))(2) == numba.njit(lambda x: doubled(x), nogil=True)(2) == 4
    lowered = [
        one.data["qualname"] for _, one in passes.buffer if one.is_start and "lower" in one.data["name"]
    ]
    assert lowered.count(doubled.__qualname__) == 1

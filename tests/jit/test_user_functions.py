"""Compiled code does what Python does, or stops and says where. Python itself is the oracle."""

import math
import re

import numba
import numpy as np
import pytest

from tdlab.jit.user_checks import jitted
from tdlab.jit.user_errors import CompiledCodeError, CompileError, Wording
from tdlab.jit.user_functions import Copier

BIG = 2**62
BYTES = np.array([100, 3], np.int8)


def whole(case, a, b):
    if case == 0:
        return a + b
    if case == 1:
        return a - b
    if case == 2:
        a *= b
        return a
    if case == 3:
        return a**b
    if case == 4:
        return a**3
    if case == 5:
        return a << b
    if case == 6:
        return a >> b
    if case == 7:
        return a // b
    if case == 8:
        return abs(a) if b else -a
    return sum((a, b))


def real(case, x, y):
    if case == 0:
        return max(-5.0, math.log(x))
    if case == 1:
        return math.sqrt(x)
    if case == 2:
        return math.exp(x)
    if case == 3:
        return x**y
    if case == 4:
        return int(x)
    if case == 5:
        return math.floor(x) + round(y)
    if case == 6:
        return x / y
    if case == 7:
        return x**-2
    if case == 8:
        return math.acos(x)
    return round(x, 2)


def compiled(function, **options):
    return Copier(lambda copy: jitted(copy, no_cpython_wrapper=False, **options))(function)


def in_python(function, *arguments):
    """None where Python raises, or gives what no machine number holds."""
    try:
        result = function(*arguments)
    except (ArithmeticError, ValueError, IndexError, NameError):
        return None
    return (
        None
        if isinstance(result, complex) or (isinstance(result, int) and not -(2**63) <= result < 2**63)
        else result
    )


def test_whole_numbers():
    fast, stops = compiled(whole, _nrt=False), 0
    for case in range(10):
        for a in (0, 1, -1, 7, -7, 3_000_000, BIG, -BIG - 1, -(2**63)):
            for b in (0, 1, -1, 3, 62, 70, *([BIG] * (case not in (3, 5)))):
                expected = in_python(whole, case, a, b)
                try:
                    assert fast(case, a, b) == expected
                except CompiledCodeError as error:
                    stops += 1
                    assert re.search(r"at test_user_functions.py, line \d+ \(`(return|a \*=)", str(error))  # noqa: PT017
                    unsupported = (case == 3 and b < 0) or (case in (5, 6) and b > 63)
                    assert expected is None or unsupported or abs(expected) > 0.999 * 2**63
    assert stops > 100


def test_real_numbers():
    fast = compiled(real, _nrt=False)
    for case in range(10):
        for x in (0.0, -1.5, 0.5, 2.665, -2.675, 0.125, 1e3, 1e30, math.inf, math.nan):
            for y in (0.0, 0.5, -1.0, 400.0):
                expected = in_python(real, case, x, y)
                if expected is None:
                    with pytest.raises(CompiledCodeError, match=r"line \d+ \(`return"):
                        fast(case, x, y)
                else:
                    assert fast(case, x, y) == pytest.approx(expected, rel=1e-15, nan_ok=True), (case, x, y)


def paid(day):
    if day < 150:
        pay = 1.0
    for hour in range(day):  # noqa: B007
        pass
    return pay + hour


def refusing(stock):
    if stock < 0:
        raise ValueError("no stock", stock)
    return paid(stock)


def test_unbound_names_and_exceptions_name_their_own_line():
    fast = compiled(refusing, _nrt=False, forceinline=True)
    assert fast(3) == 3
    for day, message in (150, "pay has no value"), (0, "hour has no value"):
        with pytest.raises(
            CompiledCodeError, match=rf"UnboundLocalError .*`return pay \+ hour`\): {message}"
        ):
            fast(day)
    with pytest.raises(CompiledCodeError, match=r"ValueError at .*`raise ValueError.*: no stock"):
        fast(-1)


def arrays(case, board, n):
    row = np.arange(n)
    if case == 0:
        return board.flat[n]
    if case == 1:
        board.flat[n] = 9
    if case == 2:
        return board[n, 0]
    if case == 3:
        return board[row >= 0].sum()
    if case == 4:
        board += row
    if case == 5:
        board[0, 0] = 1e18 * n**3
    if case == 6:
        return (board**n).sum()
    return board.sum()


def test_arrays():
    fast = compiled(arrays)
    for case in range(7):
        for n in (-5, -4, -1, 0, 1, 2, 3, 4):
            expected = in_python(arrays, case, np.array([[1, 2], [3, 4]]), n)
            try:
                assert fast(case, np.array([[1, 2], [3, 4]]), n) == expected, (case, n)
            except CompiledCodeError:
                assert expected is None or (case, n) in ((3, -5), (3, -4), (3, -1), (3, 0)), (case, n)


def test_narrow_numbers_stop_where_numpy_wraps():
    fast = compiled(lambda index: BYTES[index] * 2)
    assert fast(1) == 6
    with pytest.raises(CompiledCodeError, match="does not fit in int8"):
        fast(0)


def everyday(n, x):
    flags = float(n > 1) + 2 * any([n > 1, x > 1]) + 4 * all([n > 1, x > 1])
    return flags + np.clip(x, 0, 1.5) + (0, 2.5, 4)[n] + range(3, 9, 2)[n] + math.log(8, 2)


def test_everyday_python_that_numba_lacks():
    fast = compiled(everyday)
    assert [fast(n, x) for n in (-1, 0, 2) for x in (-1.0, 2.0)] == [
        everyday(n, x) for n in (-1, 0, 2) for x in (-1.0, 2.0)
    ]


def test_booleans_are_counted_as_numpy_counts_them():
    def count(x):
        each = 1 * (x < BYTES) + ((x < np.sqrt(BYTES / 2)) | ~(x > -BYTES))
        return 1 * (BYTES[0] > x) + (BYTES[1] > x) + each.sum()

    fast = compiled(count)
    assert [fast(x) for x in (0, 5, 200)] == [count(x) for x in (0, 5, 200)] == [6, 3, 0]


def catching(x):
    try:
        return 1 / x
    except Exception:
        return 0.0


def counter():
    count = 0

    def counting(x):
        nonlocal count
        count += x

    return counting


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (catching, "handles exceptions"),
        (counter(), "changes a global"),
        (lambda x: ~(x > 0), "write `not`"),
        (lambda x: (BYTES[0] > x) + (BYTES[1] > x), "True in NumPy"),
        (lambda x: ((x < BYTES) + (x < 2 * BYTES)) * 2, "True in NumPy"),
        (lambda x: BYTES.ctypes.data, "would not check"),
        (lambda x: list(map(math.log, (x, x))), "passed as an argument"),
    ],
)
def test_what_cannot_be_checked_is_refused(function, message):
    copier = Copier(jitted, Wording("Try another way."))
    with pytest.raises(CompileError, match=rf"test_user_functions.py, line \d+.*{message}.* Try another way"):
        copier.result_type(copier(function), numba.int64)


def test_int_and_bool_serve_as_dtypes():
    def made(x):
        counts, flags = np.array([x, 2.5]).astype(int), np.ones(2, bool)
        return counts + np.zeros(2, dtype=int), flags, int(x), isinstance(x, int)

    assert repr(compiled(made)(7.5)) == repr(made(7.5))

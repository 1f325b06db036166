"""A time budget that leaves out compiling, so that a first run searches as long as any other."""

from time import perf_counter

from numba.core import event

from tdlab.errors import check_number

_compiling = event.TimingListener()
event.register("numba:compiler_lock", _compiling)


class Clock:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._began = check_number("seconds", seconds, 0), self.now()

    @staticmethod
    def now() -> float:
        return perf_counter() - (float(_compiling.duration) if _compiling.done else 0.0)

    @property
    def spent(self) -> float:
        return self.now() - self._began

    @property
    def left(self) -> float:
        return max(self._seconds - self.spent, 0.0)

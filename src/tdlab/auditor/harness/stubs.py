"""What audited code meets in place of plots, progress bars, pauses, missing packages and `gymnasium.make`."""

import builtins
import dis
import inspect
import os
import random
import re
import sys
import time
import tracemalloc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from itertools import count
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import gymnasium
import numpy as np

from tdlab.auditor.harness.load_source import statements
from tdlab.auditor.harness.old_libraries import (
    HELPERS,
    Replacement,
    dropped_from_pandas,
    dropped_names,
    old_gym,
    scalar,
)
from tdlab.auditor.harness.probe_env import Probe, Stage
from tdlab.auditor.harness.working_folder import mirrored
from tdlab.auditor.recording.instrument import is_users
from tdlab.auditor.recording.observations import Stalled

_SILENCED = {
    *("matplotlib", "mpl_toolkits", "pylab", "seaborn", "plotly", "imageio", "cv2", "pygame", "tkinter"),
    *("tqdm", "IPython", "ipywidgets", "pyvirtualdisplay", "wandb", "tensorboardX", "tabulate", "termcolor"),
}


class _Nothing:
    """Accepts whatever is done with a figure or a window, and does nothing."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def _itself(self, *_: Any, **__: Any) -> Any:
        return self

    __call__ = __getitem__ = __setitem__ = __enter__ = __neg__ = __or__ = __ror__ = _itself
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _itself

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __exit__(self, *_: object) -> None:
        return None

    def __mro_entries__(self, _: object) -> tuple[type]:
        return (_Nothing,)

    def __iter__(self) -> Iterator[Any]:
        # As many items as the caller unpacks, as in `fig, (left, right) = plt.subplots(1, 2)`.
        frame = sys._getframe(1)
        now = next(i for i in dis.get_instructions(frame.f_code) if i.offset >= frame.f_lasti)
        items: int = now.argval if now.opname == "UNPACK_SEQUENCE" else 8
        return iter([self] * items)


class _Missing(_Nothing):
    """What a failed import binds. It raises that import's error once a decision or a number depends on it."""

    def __init__(self, error: Exception, name: str, stage: Stage) -> None:
        self._error, self._name, self._stage = error, name, stage

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name) if name[0] == "_" else _Missing(self._error, name, self._stage)

    def __call__(self, *arguments: Any, **_: Any) -> Any:
        if len(arguments) == 1 and (inspect.isfunction(arguments[0]) or isinstance(arguments[0], Probe)):
            return arguments[0]  # as a decorator or a wrapper
        if re.search(r"(?i)env(ironment)?$|world$", self._name):
            return self._stage.make()
        self._stage.needed.append(self._error)
        return self

    def _refuse(self, *_: object) -> NoReturn:
        raise self._error

    __bool__ = __index__ = __float__ = __lt__ = __le__ = __gt__ = __ge__ = __len__ = _refuse


class _Progress(_Nothing):
    def __init__(self, iterable: Iterable[Any] = (), *_: Any, **__: Any) -> None:
        self._iterable, self.n = iterable, 0

    def __iter__(self) -> Iterator[Any]:
        return iter(self._iterable)

    write = staticmethod(print)


class _SilentModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name in ("tqdm", "tqdm_notebook"):
            return _Progress
        if name in ("trange", "tnrange"):
            return lambda *bounds, **_: _Progress(range(*bounds))
        if name in ("auto", "notebook", "autonotebook") and self.__name__ == "tqdm":
            return self
        return getattr(_Nothing(), name)


class _Importer(MetaPathFinder, Loader):
    """Serves the stubs, and runs the user's own modules with observation points."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self.served: list[str] = []

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader) and is_users(spec.loader.path):
            spec.loader_state, spec.loader = spec.loader.get_source(name), self
        elif name.partition(".")[0] in (*_SILENCED, "gym"):
            spec = ModuleSpec(name, self, is_package=True)
        elif not (spec and spec.origin is None and all(map(is_users, spec.submodule_search_locations or ()))):
            return None  # else it is a folder of the user's with no __init__.py
        self.served.append(name)
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        if spec.origin:
            return None
        if spec.name.partition(".")[0] == "gym":
            return old_gym(spec.name, self._stage.convention.values == 5)
        return _SilentModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if (spec := module.__spec__) and spec.origin:
            module.__file__ = mirrored(spec.origin)  # so that what it saves beside itself is temporary too
            for _, run in statements([(spec.origin, spec.loader_state)], module):
                try:
                    run()
                except (Exception, Stalled) as error:
                    self._stage.skipped.append(error)


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    before = vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        delattr(owner, name) if before is None else setattr(owner, name, before)


@contextmanager
def stubs(stage: Stage, search_path: Sequence[str]) -> Iterator[None]:
    """Put the stubs in place and seed the usual generators. Modules imported meanwhile are forgotten."""
    random.seed(stage.seed)
    np.random.seed(stage.seed % 2**32)  # noqa: NPY002
    default_rng, streams, plain_import = np.random.default_rng, count(), builtins.__import__
    importer, stack = _Importer(stage), ExitStack()

    def seeded_rng(seed: Any = None) -> np.random.Generator:
        return default_rng([stage.seed, next(streams)] if seed is None else seed)

    def unrecorded(env: Any, *_: Any, **__: Any) -> Any:
        return env

    def failed_import(name: str) -> Any:
        error = sys.exc_info()[1]
        assert isinstance(error, Exception)
        (stage.needed if name == "*" else stage.skipped).append(error)
        return sys.modules.get(name) or _Missing(error, name, stage)  # `import a.b` may fail on b alone

    def importing(name: str, *arguments: Any, **options: Any) -> Any:
        module = plain_import(name, *arguments, **options)
        if name == "pandas" and is_users(sys._getframe(1).f_code.co_filename):  # too slow to import ahead
            replace(dropped_from_pandas(module))
        return module

    def replace(replacements: Iterable[Replacement]) -> None:
        for replacement in replacements:
            stack.enter_context(_replaced(*replacement))

    replacements: list[Replacement] = [
        *((owner, "make", stage.make) for owner in (gymnasium, gymnasium.envs)),
        *((gymnasium.wrappers, name, unrecorded) for name in ("RecordVideo", "Monitor", "HumanRendering")),
        (gymnasium.logger, "set_level", _Nothing()),
        (np.random, "default_rng", seeded_rng),
        *dropped_names(),
        *((builtins, name, _Nothing()) for name in ("display", "get_ipython")),
        (builtins, HELPERS, SimpleNamespace(scalar=scalar, failed_import=failed_import)),
        (builtins, "__import__", importing),
        (builtins, "input", lambda *_: ""),
        (os, "system", lambda _: 0),
        (tracemalloc, "start", lambda *_: None),
        (time, "sleep", lambda _: None),
        (sys, "argv", ["audited"]),
        (sys, "path", [*search_path[:1], *sys.path, *search_path[1:]]),
        (sys, "meta_path", [importer, *sys.meta_path]),
    ]
    hidden = {
        name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in _SILENCED
    }
    hidden["__main__"] = sys.modules["__main__"]
    with stack:
        replace(replacements)
        try:
            yield
        finally:
            for name in importer.served:
                sys.modules.pop(name, None)
            sys.modules.update(hidden)

"""What audited code meets in place of plots, progress bars, pauses, the old `gym` and `gymnasium.make`."""

import builtins
import dis
import importlib
import random
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from itertools import count
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import gymnasium
import numpy as np

from tdlab.auditor.harness.load_source import compile_module
from tdlab.auditor.harness.probe_env import Stage
from tdlab.auditor.recording.instrument import is_users

_SILENCED = {
    *("matplotlib", "mpl_toolkits", "pylab", "seaborn", "plotly", "imageio", "cv2", "pygame", "tkinter"),
    *("tqdm", "IPython", "ipywidgets", "pyvirtualdisplay", "wandb", "tensorboardX", "tabulate", "termcolor"),
}


class _Nothing:
    """Accepts whatever is done with a figure or a window, and does nothing."""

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
        if name in ("auto", "notebook") and self.__name__ == "tqdm":
            return self
        return getattr(_Nothing(), name)


class _Instrumented(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return compile_module(self.get_source(fullname) or "", self.path)

    def exec_module(self, module: ModuleType) -> None:
        module.__file__ = str(Path(self.path).name)  # so that what it saves beside itself is temporary too
        super().exec_module(module)


class _Importer(MetaPathFinder, Loader):
    """Serves the stubs, and compiles the user's own modules with observation points."""

    def __init__(self, five_values: bool) -> None:
        self._five_values = five_values
        self.served: list[str] = []

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec: ModuleSpec | None
        if name.partition(".")[0] in (*_SILENCED, "gym"):
            spec = ModuleSpec(name, self, is_package=True)
        elif (spec := PathFinder.find_spec(name, path)) and isinstance(spec.loader, SourceFileLoader):
            if not is_users(spec.loader.path):
                return None
            spec.loader = _Instrumented(name, spec.loader.path)
        else:
            return None
        self.served.append(name)
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        if spec.name.partition(".")[0] != "gym":
            return _SilentModule(spec.name)
        module = ModuleType(spec.name)
        current = importlib.import_module("gymnasium" + spec.name.removeprefix("gym"))
        vars(module).update({name: value for name, value in vars(current).items() if name[:2] != "__"})
        vars(module)["__version__"] = "0.26.2" if self._five_values else "0.21.0"
        return module

    def exec_module(self, module: ModuleType) -> None:
        return None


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
    default_rng, streams = np.random.default_rng, count()

    def seeded_rng(seed: Any = None) -> np.random.Generator:
        return default_rng([stage.seed, next(streams)] if seed is None else seed)

    def unrecorded(env: Any, *_: Any, **__: Any) -> Any:
        return env

    importer = _Importer(stage.convention.values == 5)
    replacements: list[tuple[object, str, object]] = [
        (gymnasium, "make", stage.make),
        *((gymnasium.wrappers, name, unrecorded) for name in ("RecordVideo", "Monitor", "HumanRendering")),
        (gymnasium.logger, "set_level", _Nothing()),
        (np.random, "default_rng", seeded_rng),
        *(
            (np, name, kind) for name, kind in (("float", float), ("int", int), ("Inf", np.inf))
        ),  # since removed
        *((builtins, name, _Nothing()) for name in ("display", "get_ipython")),
        (builtins, "input", lambda *_: ""),
        (time, "sleep", lambda _: None),
        (sys, "argv", ["audited"]),
        (sys, "path", [*search_path[:1], *sys.path, *search_path[1:]]),
        (sys, "meta_path", [importer, *sys.meta_path]),
    ]
    hidden = {
        name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in _SILENCED
    }
    hidden["__main__"] = sys.modules["__main__"]
    with ExitStack() as stack:
        for replacement in replacements:
            stack.enter_context(_replaced(*replacement))
        try:
            yield
        finally:
            for name in importer.served:
                sys.modules.pop(name, None)
            sys.modules.update(hidden)

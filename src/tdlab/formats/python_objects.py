"""Finding users' own Python objects as `file.py:Name`."""

import hashlib
import re
import sys
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from tdlab.errors import InputError, failure, suggestion
from tdlab.support.files import reading

USER_MODULE = "tdlab_user_"
"""How the name of a module made from such a file begins. No other process can import it."""


@dataclass(frozen=True)
class NameInFile:
    """Stands for an object in a Python file. Unlike the object, it can be sent to another process."""

    path: Path
    name: str

    @classmethod
    def parse(cls, text: str) -> "NameInFile | None":
        match = re.fullmatch(r"(.+\.py):(\w+)", text, re.IGNORECASE)
        return cls(Path(match[1]).expanduser().absolute(), match[2]) if match else None

    def find(self) -> Any:
        names = vars(_run_file(self.path))
        if self.name not in names:
            raise InputError(
                f"{self.path.name} defines no {self.name!r}{suggestion(self.name, names)}; "
                "give the name of a class, a function or a variable in it."
            )
        return names[self.name]

    @property
    def __wrapped__(self) -> Any:
        return self.find()

    def __call__(self, **options: Any) -> Any:
        return self.find()(**options)


def _run_file(path: Path) -> ModuleType:
    """Run a file once for each version of its text, so that an edit shows in a long-lived notebook."""
    with reading(path):
        code = path.read_bytes()
    name = USER_MODULE + hashlib.sha256(bytes(path) + code).hexdigest()[:16]
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # as a script can, it may import its neighbours
        spec = ModuleSpec(name, SourceFileLoader(name, str(path)), origin=str(path))
        module = sys.modules[name] = module_from_spec(spec)
        module.__file__ = str(path)
        try:
            exec(compile(code, path, "exec"), vars(module))
        except BaseException as error:  # a script may call sys.exit
            del sys.modules[name]
            if isinstance(error, KeyboardInterrupt):
                raise
            raise failure(path.name, error) from error
    return sys.modules[name]

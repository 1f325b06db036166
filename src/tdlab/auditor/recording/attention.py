"""What a run is to watch, and how tables are told apart from one run to the next."""

from dataclasses import dataclass
from types import FrameType

from tdlab.auditor.recording.q_snapshots import NUMBERS
from tdlab.auditor.variable_names import role_of

_TIE_STUDY = 120


@dataclass(frozen=True)
class Attention:
    """Each table is studied for `budget` changes."""

    budget: int = 300
    flat: bool = False  # watch lists, vectors and dicts of numbers too
    patient: bool = False  # let training go on after it has been studied
    focus: tuple[str, ...] | None = None  # the context of the one table that matters
    ties: int = 0  # for how many steps to make the actions tie, by the probe's rewards or in the table
    studies: bool = True  # whether the updates matter, or only the actions chosen

    def changes_to_study(self, is_probed: bool) -> int:
        if not self.studies:
            return 1
        if self.ties:
            return _TIE_STUDY
        return self.budget if is_probed else 2 * self.budget


def context_of(table_name: str, frames: list[FrameType]) -> tuple[str, ...]:
    """The table's name, and then the options, classes and functions that it is changed within."""
    names = [table_name]
    for frame in frames:
        code, variables = frame.f_code, frame.f_locals
        for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
            value = variables.get(name)
            if isinstance(value, str | bool) and role_of(name) is None:  # such as method="sarsa"
                names.append(f"={value}")
            elif role_of(name) == "lam" and isinstance(value, NUMBERS) and not value:
                names.append("=0")
        names += [type(variables["self"]).__name__] if "self" in variables else []
        names += [code.co_name] if code.co_name != "<module>" else []
    return tuple(names)

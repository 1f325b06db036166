"""What the child process is asked to do."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tdlab.auditor.audit_report import AuditReport


@dataclass(frozen=True)
class Job:
    """The code is either `cells` of the file at `path`, each after its name, or a pickled `payload`."""

    label: str
    expect: str = "sarsa"
    path: Path | None = None
    cells: list[tuple[str, str]] = field(default_factory=list)
    name: str | None = None
    payload: bytes = b""
    search_path: list[str] = field(default_factory=list)
    settings: dict[str, float] = field(default_factory=dict)  # what α, γ, λ and ε are meant to be
    arguments: dict[str, Any] = field(default_factory=dict)  # values for the code's own names
    seed: int = 0
    time_limit: float = 20.0

    def blank_report(self) -> AuditReport:
        return AuditReport(self.label, self.expect, seed=self.seed)

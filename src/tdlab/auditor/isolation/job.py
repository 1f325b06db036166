"""What the child process is asked to do."""

from dataclasses import dataclass, field

from tdlab.auditor.audit_report import AuditReport


@dataclass(frozen=True)
class Job:
    """The code is either `cells` of source, each after its name, or a pickled callable in `payload`."""

    label: str
    expect: str = "sarsa"
    cells: list[tuple[str, str]] = field(default_factory=list)
    name: str | None = None
    payload: bytes = b""
    search_path: list[str] = field(default_factory=list)
    settings: dict[str, float] = field(default_factory=dict)
    seed: int = 0
    time_limit: float = 20.0

    def blank_report(self) -> AuditReport:
        return AuditReport(self.label, self.expect, seed=self.seed)

"""What an audit gives back."""

import linecache
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

RULES = {"sarsa": "SARSA", "expected-sarsa": "Expected SARSA", "q-learning": "Q-learning"}
TARGETS = {"sarsa": "Q(S′, A′)", "expected-sarsa": "Σ π(a|S′) Q(S′, a)", "q-learning": "max Q(S′, ·)"}

REMEDIES = {
    "greedy-target": "Choose the next action before the update and put its value, Q(S′, A′), in the target.",
    "redrawn-action": "Draw A′ once: use it in the target, then carry it over as the next step's action.",
    "terminal-bootstrap": "When the episode terminates, make the target the reward alone.",
    "truncation-as-terminal": "Zero the future value on `terminated` only; `truncated` just ends the loop. "
    'Where step() returns four values, info["TimeLimit.truncated"] tells them apart.',
    "tie-bias": "Choose at random among the best actions: rng.choice(np.flatnonzero(row == row.max())).",
    "tie-expectation": "Give each action ε/n, and split the other 1 − ε evenly among the tied best.",
    "no-exploration": "Take a random action with probability ε.",
    "stale-state": "Choose the next action from Q(S′, ·).",
    "greedy-evaluation": "Report the return while exploring too, or let ε fall to 0 before training ends.",
    "traces-kept": "Zero every trace when an episode ends, whether it terminated or was cut short.",
    "wrong-rule": "Change the target, or name the rule that you meant with --expect.",
    "wrong-step-size": "Mark the pair, add α·δ·e to every entry, and only then multiply the traces by γλ.",
    "unexplained-update": "Compare the update with Q(S, A) ← Q(S, A) + α·(R + γ·B − Q(S, A)). "
    "Only SARSA, Expected SARSA and Q-learning are known in full, so another sound method may end up here.",
}

VERDICTS = (
    "passed everything",
    "passed what could be decided",
    "passed with warnings",
    "errors",
    "no verdict",
)
Cause = Literal["code", "library", "audit"]
CAUSES = {
    "code": "a fault in the code",
    "library": "a library or its version",
    "audit": "a limit of the audit",
}

ADAPTER = """\
def train(env):  # then audit FILE:train
    # Hand `env` to your own code in place of its environment. It has Gymnasium's reset() and
    # step(), env.observation_space.n states and env.action_space.n actions.
    q = your_training_loop(env, episodes=200)
    return q  # an array or a dict, indexed by state and then action"""


@dataclass(frozen=True)
class Line:
    """A line of the audited code."""

    file: str
    number: int
    text: str

    @classmethod
    def at(cls, site: tuple[str, int] | None) -> "Line | None":
        return site and cls(Path(site[0]).name, site[1], linecache.getline(*site).strip()[:300])

    def __str__(self) -> str:
        return f"{self.file}, line {self.number}: {self.text}"


@dataclass(frozen=True)
class Finding:
    """A fault, with the first transition that proves it."""

    id: str
    severity: Literal["error", "warning"]
    message: str
    transition: str
    expected: str
    observed: str
    remedy: str
    line: Line | None = None

    def details(self) -> list[tuple[str, str]]:
        """The labelled lines under the message."""
        rows = [("at", self.transition), ("expected", self.expected), ("observed", self.observed)]
        return rows + ([("code", str(self.line))] if self.line else []) + [("remedy", self.remedy)]


@dataclass(repr=False)
class AuditReport:
    """The rule that was seen, and every check as found, passed or undecided.

    `alpha` is the first step size seen; `alpha_varies` says whether it stayed. `method` is "probe" or
    "trace". `other` names a method that is none of the three rules. Where there is no verdict, `reason` says
    why and `cause` whose fault that is.
    """

    source: str = ""
    expect: str = "sarsa"
    rule: str | None = None
    alpha: float | None = None
    alpha_varies: bool = False
    gamma: float | None = None
    lam: float | None = None
    trace: str | None = None
    method: str | None = None
    entry: str | None = None
    updates: int = 0
    seed: int = 0
    findings: list[Finding] = field(default_factory=list)
    undecided: dict[str, str] = field(default_factory=dict)
    passed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    reason: str | None = None
    adapter: str | None = None
    line: Line | None = None  # the one that updates the table
    ran_whole: bool = True  # whether no line failed or had to be passed over
    other: str | None = None
    cause: Cause | None = None
    student: str | None = None  # in a folder, the subfolder or file that was handed in

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "warning"]

    @property
    def exit_status(self) -> int:
        """1 with errors, else 3 where the rule was not identified, else 0."""
        return 1 if self.errors else 3 if self.rule is None else 0

    @property
    def ok(self) -> bool:
        """Whether the expected rule was seen, with no errors."""
        return self.exit_status == 0

    @property
    def verdict(self) -> str:
        """The outcome in a few words."""
        if not self.ok:
            return VERDICTS[3 if self.errors else 4]
        return VERDICTS[2 if self.warnings else 1 if self.undecided or not self.ran_whole else 0]

    def without_verdict(self, cause: Cause, reason: str) -> "AuditReport":
        self.rule, self.cause, self.reason = None, cause, reason
        return self

    def close(self) -> "AuditReport":
        """Put the findings in order and, where no rule was identified, mark every other check undecided."""
        order = list(REMEDIES)
        self.findings.sort(key=lambda finding: (finding.severity, order.index(finding.id)))
        self.passed.sort(key=order.index)
        if self.errors:
            self.cause = self.reason = None
        if self.rule is None:
            self.passed = []
            self.undecided = dict.fromkeys(order, "the rule was not identified")
        found = {finding.id for finding in self.findings}
        self.undecided = {
            check: self.undecided[check] for check in order if check in self.undecided.keys() - found
        }
        return self

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data, ready for JSON."""
        undecided = [{"id": check, "reason": reason} for check, reason in self.undecided.items()]
        return asdict(self) | {"undecided": undecided, "ok": self.ok, "verdict": self.verdict}

    def seen(self) -> str:
        """The rule and its fitted settings, in a few words."""
        if self.rule is None:
            is_unexplained = any(finding.id == "unexplained-update" for finding in self.errors)
            return self.other or ("none of the three rules" if is_unexplained else "rule not identified")
        parts = [f"{self.rule} with {self.trace} traces" if self.trace else self.rule]
        if self.alpha is not None:
            parts.append(f"α {'varies, from' if self.alpha_varies else '='} {self.alpha:.4g}")
        parts += [f"{name} = {x:.4g}" for name, x in (("γ", self.gamma), ("λ", self.lam)) if x is not None]
        return ", ".join(parts)

    def paragraphs(self) -> list[tuple[str, str, list[tuple[str, str]]]]:
        """The report's text: for each paragraph its kind, its heading and its labelled lines."""
        basis = [("expected", self.expect), ("verdict", self.verdict)]
        if self.method:
            basis.append(
                ("seen by", f"{self.method} of {self.entry}, {self.updates:,} updates, seed {self.seed}")
            )
        if self.line and not any(finding.line == self.line for finding in self.findings):
            basis.append(("code", str(self.line)))
        if self.reason and self.cause:
            basis += [("why", self.reason), ("due to", CAUSES[self.cause])]
        parts = [("title", f"{self.source}: {self.seen()}", basis + [("note", note) for note in self.notes])]
        parts += [(f.severity, f"{f.severity} {f.id}: {f.message}", f.details()) for f in self.findings]
        if self.rule is None:
            parts.append(("undecided", "With no rule identified, the other checks are undecided.", []))
        elif self.undecided:
            parts.append(("undecided", "Undecided, and so not passed:", list(self.undecided.items())))
        if self.passed:
            parts.append(("passed", f"Passed: {', '.join(self.passed)}", []))
        if self.adapter:
            parts.append(
                ("code", f"An adapter like this would let the audit drive it:\n\n{self.adapter}", [])
            )
        return parts

    def __repr__(self) -> str:
        return "\n\n".join(
            "\n".join([heading, *(f"  {label}: {text}" for label, text in rows)])
            for _, heading, rows in self.paragraphs()
        )

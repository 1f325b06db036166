"""Learning and solving with hidden state."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import tdlab
from benchmarks.harness import Figure, Yardstick, seconds

RUNS, STEPS = 16, 1_000_000
SARSOP_SECONDS = 20
SARSOP_FILES = (
    "brownirl+lambda_discrepancy/hallway.POMDP",
    "abaisero+gym-pomdps/hallway2.pomdp",
    "kylewray+nova/tiger_grid.pomdp",
    "kylewray+nova/tag.pomdp",
    "abaisero+gym-pomdps/rock_sample_5_4.v2.pomdp",
    "kylewray+nova/aloha_10.pomdp",
)


def measure(yardstick: Yardstick) -> Iterator[Figure]:
    for name in ("sutton-maze", "four-by-three", "shuttle"):
        taken = seconds(lambda name=name: _prove(name))
        yield Figure(
            f"proving the memoryless optimum of {name}, against a second", taken, f"{taken:.3f} s", at_most=1
        )
    path = yardstick.folder.parent / "pomdp" / "abaisero+gym-pomdps" / "hallway2.pomdp"
    if path.exists():
        yield from _hallway2(path, yardstick)
        yield from backoff(path)
        yield from _against_sarsop(yardstick.folder.parent)


def _prove(name: str) -> None:
    if not tdlab.solve(name).proved:
        raise RuntimeError(f"the search on {name} ran out of time")


def _hallway2(path: Path, yardstick: Yardstick) -> Iterator[Figure]:
    hallway = tdlab.load(path, terminal=[68, 69, 70, 71], first_observation=True)

    def rate(memory: int) -> float:
        agent = tdlab.Sarsa(alpha=0.01, lam=0.9, memory=memory, epsilon=tdlab.Linear(0.2, 0.0, steps=800_000))
        options = {"steps": STEPS, "runs": RUNS, "seed": 0, "max_steps": 251, "threads": 1, "progress": False}
        return RUNS * STEPS / seconds(lambda: tdlab.train(hallway, agent, **options))

    short, long = rate(1), rate(3)
    yield Figure(
        "SARSA(0.9) on hallway2, against plain C on the cliff",
        short / yardstick.plain,
        f"{short / 1e6:.0f} and {yardstick.plain / 1e6:.0f} million steps/s",
        at_least=0.4,
    )
    yield Figure(
        "the time of memory 3 on hallway2, against memory 1",
        short / long,
        f"{long / 1e6:.0f} and {short / 1e6:.0f} million steps/s",
        at_most=2,
    )


def backoff(path: Path, runs: int = 20) -> Iterator[Figure]:
    hallway = tdlab.load(path, terminal=[68, 69, 70, 71], first_observation=True)
    rates = {"alpha": tdlab.Linear(0.03), "epsilon": tdlab.Linear(0.2, steps=4_000_000)}
    taken, reached = {}, {}
    for backoff in (False, True):
        agent = tdlab.Sarsa(**rates, lam=0.9, memory=3, backoff=backoff)
        tdlab.train(hallway, agent, steps=1)
        began = time.process_time()
        result = tdlab.train(
            hallway, agent, steps=5_000_000, runs=runs, seed=0, max_steps=251, progress=False
        )
        taken[backoff] = time.process_time() - began
        reached[backoff] = statistics.median(result.scores("ending_chance", horizon=251))
    detail = f"median of {runs} runs; {reached[False]:.3f} with one table"
    yield Figure("reaching hallway2's goal with memory 3 and backoff", reached[True], detail, at_least=0.95)
    detail = f"{taken[True]:.1f} and {taken[False]:.1f} s of CPU"
    yield Figure("the time of backoff, against one table", taken[True] / taken[False], detail, at_most=2.5)


def _against_sarsop(shared: Path) -> Iterator[Figure]:
    """Both count CPU time, and neither counts reading the file."""
    folder = Path(tempfile.gettempdir(), "sarsop")
    program = subprocess.check_output([shared / "peers" / "build-sarsop", folder], text=True).strip()
    to_lower, to_gap = [], []
    for path in (shared / "pomdp" / name for name in SARSOP_FILES):
        command = [
            program,
            path,
            "--precision",
            "0.001",
            "--timeout",
            str(SARSOP_SECONDS),
            "-o",
            folder / "policy",
        ]
        progress = [line.split() for line in subprocess.check_output(command, text=True).splitlines()]
        lower, upper = map(float, [row for row in progress if len(row) == 8 and row[1].isdigit()][-1][3:5])
        one, other, found = times_to_match(path, lower, upper - lower)
        to_lower.append(one / SARSOP_SECONDS)
        to_gap.append(other / SARSOP_SECONDS)
        detail = f"lower bound in {one:.2f} s, gap in {other:.2f} s; {found}; SARSOP {lower:g} to {upper:g}"
        yield Figure(f"the time to match SARSOP on {path.name}", max(to_lower[-1], to_gap[-1]), detail)
    for what, ratios, limit in (("lower bound", to_lower, 0.25), ("gap", to_gap, 0.5)):
        mean = statistics.geometric_mean(ratios)
        detail = f"{mean * SARSOP_SECONDS:.2f} s and {SARSOP_SECONDS} s, geometric mean"
        yield Figure(f"the time to reach SARSOP's {what}", mean, detail, at_most=limit)


def times_to_match(path: Path, lower: float, gap: float) -> tuple[float, float, str]:
    """Solve afresh with more and more time, until the lower bound and the gap have each been reached."""
    tdlab.solve("tiger", memory="belief")
    to_lower = to_gap = float("inf")
    for budget in (0.05 * 1.5**step for step in range(16)):
        model, began = tdlab.load(path), time.process_time()
        found = tdlab.solve(model, memory="belief", seconds=budget)
        taken = time.process_time() - began
        to_lower = min(to_lower, taken) if found.value >= lower else to_lower
        to_gap = min(to_gap, taken) if found.upper_bound - found.value <= gap else to_gap
        if max(to_lower, to_gap) < float("inf"):
            break
    return to_lower, to_gap, f"{found.value:g} to {found.upper_bound:g}"

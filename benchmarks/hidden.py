"""Learning and solving with hidden state."""

from collections.abc import Iterator
from pathlib import Path

import tdlab
from benchmarks.harness import Figure, Yardstick, seconds

RUNS, STEPS = 16, 1_000_000


def measure(yardstick: Yardstick) -> Iterator[Figure]:
    for name in ("sutton-maze", "four-by-three", "shuttle"):
        taken = seconds(lambda name=name: _prove(name))
        yield Figure(
            f"proving the memoryless optimum of {name}, against a second", taken, f"{taken:.3f} s", at_most=1
        )
    path = yardstick.folder.parent / "pomdp" / "abaisero+gym-pomdps" / "hallway2.pomdp"
    if path.exists():
        yield from _hallway2(path, yardstick)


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

"""Users' methods, with all their checks, against the built-in that does the same."""

from collections.abc import Iterator

import tdlab
from benchmarks.harness import Figure, Yardstick
from benchmarks.training import CONSTANT, against, rate
from tests.agents.own_methods import FromScratch, Optimist, QSigma


def measure(yardstick: Yardstick) -> Iterator[Figure]:
    for name in ("cliff-walking", "Taxi-v4"):
        problem = tdlab.load(name)
        for what, own, built_in, target in (
            ("bootstrap (Q(σ))", QSigma, tdlab.ExpectedSarsa, 0.7),
            ("the same", QSigma, tdlab.Sarsa, 0.7),
            ("a whole update", FromScratch, tdlab.Sarsa, 0.5),
            ("preference", Optimist, tdlab.Sarsa, None),
        ):
            theirs, ours = (
                rate(problem, kind(**CONSTANT), repeats=9, runs=64, steps=200_000) for kind in (own, built_in)
            )
            yield against(f"{name}: {what} / {built_in.title}", theirs, ours, at_least=target)

"""Running a batch in a live environment, one run at a time, through the compiled step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tdlab.errors import InputError, failure
from tdlab.kernels.online_loop import DIVERGED, ENDED
from tdlab.kernels.run_state import BEGINS, REWARDS
from tdlab.learning.engine.batch import Batch
from tdlab.learning.engine.stepper import Stepper, transition_kind
from tdlab.problems.live_environment import Live
from tdlab.support.labels import own_copy

STEPS_PER_TICK = 2048


@contextmanager
def live_runner(
    batch: Batch, problem: Live, index: int, tick: Callable[[], None]
) -> Iterator[Callable[[], None]]:
    """Gives a function that takes one run to its next stop, calling `tick` now and then.

    An environment's state cannot be saved, so a run that is resumed drops its unfinished episode.
    """
    run, send = batch.records[index], Stepper(batch, index).send
    number = batch.run_numbers[index % len(batch.run_numbers)]
    reset_seed = int(np.random.SeedSequence([batch.seed, number, run["steps"]]).generate_state(1)[0])
    seed: int | None = reset_seed
    actions = tuple(problem.actions) * 2**batch.spec.bits if batch.spec.bits else problem.actions
    mutable = not isinstance(actions[0], int | str)
    action = ENDED

    def start_again(*first: Any) -> int:
        """The step closes the unfinished episode as if a time limit had cut it, which must not be scored."""
        scored = batch.curves[index, :REWARDS]
        before = scored.copy(), run["episodes"], run["cut_episodes"]
        chosen = send(BEGINS, *first)
        scored[:], run["episodes"], run["cut_episodes"] = before
        return chosen

    def play(steps: int, episodes: int) -> None:
        nonlocal action, seed
        for _ in range(steps):
            if action == ENDED:
                observation, info = env.reset(seed=seed)
                seed = None
                first = observation, 0.0, info.get("action_mask")
                action = start_again(*first) if run["in_episode"] else send(BEGINS, *first)
            chosen = own_copy(actions[action]) if mutable else actions[action]
            observation, reward, terminated, truncated, info = env.step(chosen)
            legal = info.get("action_mask")
            action = send(transition_kind(terminated, truncated), observation, reward, legal)
            if action < 0 and (action == DIVERGED or run["episodes"] >= episodes):
                return

    def advance() -> None:
        while (
            not run["diverged"]
            and run["steps"] < run["stop_at_step"]
            and run["episodes"] < run["stop_at_episode"]
        ):
            try:
                play(min(STEPS_PER_TICK, run["stop_at_step"] - run["steps"]), run["stop_at_episode"])
            except InputError as error:
                raise InputError(
                    f"{problem.name}, run {number}, step {run['steps'] + 1:,}: {error}"
                ) from error
            except Exception as error:
                raise failure(
                    f"{problem.name}, in run {number} at step {run['steps'] + 1:,},", error
                ) from error
            tick()

    with problem.open(batch.seed, number, reset_seed) as env:
        yield advance

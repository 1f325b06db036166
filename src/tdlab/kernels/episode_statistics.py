"""Keeping score: returns, curves, time limits and the end of the budget."""

from tdlab.jit.compiler import inline
from tdlab.kernels.run_state import (
    DISCOUNTED_RETURNS,
    EPISODES_ENDED,
    LENGTHS,
    NEVER,
    RETURNS,
    REWARDS,
    Buffers,
    KernelSpec,
    Run,
)

# A discount left to shrink would become subnormal, which is slow. Checking this often catches it first.
NEGLIGIBLE_DISCOUNT = 1e-150
LONGEST_SLEEP = 512


@inline
def score(spec: KernelSpec, run: Run, reward: float) -> None:
    run.episode_return += reward
    if spec.discounted:
        run.discounted_return += run.discount * reward
        run.discount *= run.score_gamma


@inline
def out_of_time(run: Run) -> bool:
    return bool(run.steps - run.episode_began >= run.max_steps)


@inline
def paused(run: Run) -> bool:
    return bool((run.steps >= run.stop_at_step) | (run.episodes >= run.stop_at_episode) | (run.diverged != 0))


@inline
def record(spec: KernelSpec, run: Run, buffers: Buffers, terminated: bool, ended: bool) -> None:
    """Write the curves. Called when an episode ends, and when the step count reaches `run.alarm`."""
    if not spec.discounted:
        run.discounted_return = run.episode_return
    bins = buffers.bins
    curves = buffers.curves + run.number * buffers.n_curves * bins
    if run.step_budget:
        curves = curves + run.bin
        bin_is_full = run.steps >= run.bin_end
        if ended or bin_is_full:
            curves[REWARDS * bins] += run.episode_return - run.already_binned
            run.already_binned = run.episode_return
        if ended:
            curves[RETURNS * bins] += run.episode_return
            curves[DISCOUNTED_RETURNS * bins] += run.discounted_return
            curves[LENGTHS * bins] += run.steps - run.episode_began
            curves[EPISODES_ENDED * bins] += 1
        if bin_is_full:
            run.bin += 1
            find_bin_end(run, buffers)
    elif ended and run.episodes < bins:
        curves[RETURNS * bins + run.episodes] = run.episode_return
        curves[DISCOUNTED_RETURNS * bins + run.episodes] = run.discounted_return
        curves[LENGTHS * bins + run.episodes] = run.steps - run.episode_began

    if ended:
        run.episodes += 1
        run.cut_episodes += not terminated
        run.episode_began = run.steps
        run.episode_return = run.discounted_return = run.already_binned = 0.0
        run.discount = 1.0
    elif run.steps % LONGEST_SLEEP == 0 and run.discount < NEGLIGIBLE_DISCOUNT:
        run.discount = 0.0
    set_alarm(run)


@inline
def find_bin_end(run: Run, buffers: Buffers) -> None:
    run.bin_end = (run.bin + 1) * run.step_budget // buffers.bins if run.step_budget else NEVER


@inline
def set_alarm(run: Run) -> None:
    """Fold all that can fall due into one step count, so that the loop has a single thing to test."""
    alarm = min(run.episode_began + run.max_steps, (run.steps | (LONGEST_SLEEP - 1)) + 1)
    run.alarm = min(alarm, min(run.stop_at_step, run.bin_end))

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
def record_episode(spec: KernelSpec, run: Run, buffers: Buffers, terminated: bool) -> None:
    """Write the returns of the episode that has just ended into the curves."""
    discounted_return = run.discounted_return if spec.discounted else run.episode_return
    bins, curves = buffers.bins, buffers.curves + run.curves_start
    if run.step_budget:
        curves[REWARDS * bins] += run.episode_return - run.already_binned
        curves[RETURNS * bins] += run.episode_return
        curves[DISCOUNTED_RETURNS * bins] += discounted_return
    elif run.episodes < bins:
        curves[RETURNS * bins + run.episodes] = run.episode_return
        curves[DISCOUNTED_RETURNS * bins + run.episodes] = discounted_return
        curves[LENGTHS * bins + run.episodes] = run.steps - run.episode_began
    run.episodes += 1
    run.cut_episodes += not terminated
    run.episode_began = run.steps
    run.episode_return = run.discounted_return = run.already_binned = 0.0
    run.discount = 1.0


@inline
def tally_episodes(run: Run, buffers: Buffers) -> None:
    """Add to the bin the number and the length of the episodes recorded since the last tally."""
    if run.step_budget and run.episodes > run.tallied_episodes:
        curves = buffers.curves + run.curves_start
        curves[EPISODES_ENDED * buffers.bins] += run.episodes - run.tallied_episodes
        curves[LENGTHS * buffers.bins] += run.episode_began - run.tallied_steps
    run.tallied_episodes, run.tallied_steps = run.episodes, run.episode_began


@inline
def answer_alarm(spec: KernelSpec, run: Run, buffers: Buffers) -> None:
    """Close the curves' bin if it is full, and set the next alarm. One that rings early does no harm."""
    if not spec.discounted:
        run.discounted_return = run.episode_return
    tally_episodes(run, buffers)
    if run.steps >= run.bin_end:
        buffers.curves[run.curves_start + REWARDS * buffers.bins] += run.episode_return - run.already_binned
        run.already_binned = run.episode_return
        run.bin += 1
        open_bin(run, buffers)
    if run.steps % LONGEST_SLEEP == 0 and run.discount < NEGLIGIBLE_DISCOUNT:
        run.discount = 0.0
    set_alarm(run)


@inline
def open_bin(run: Run, buffers: Buffers) -> None:
    """Find where the present bin is written, and when it will be full."""
    run.tallied_episodes, run.tallied_steps = run.episodes, run.episode_began
    run.curves_start = run.number * buffers.n_curves * buffers.bins + run.bin
    run.bin_end = (run.bin + 1) * run.step_budget // buffers.bins if run.step_budget else NEVER


@inline
def set_alarm(run: Run) -> None:
    """Fold all that can fall due into one step count, so that the loop has a single thing to test."""
    alarm = min(run.episode_began + run.max_steps, (run.steps | (LONGEST_SLEEP - 1)) + 1)
    run.alarm = min(alarm, min(run.stop_at_step, run.bin_end))

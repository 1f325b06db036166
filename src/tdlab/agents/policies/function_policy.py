"""A policy that the user gives as a function or a dict, from an observation to an action or probabilities."""

import random
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from tdlab.errors import InputError, call, failure
from tdlab.support.arrays import Bools, Floats
from tdlab.support.labels import Labels, Numbering, as_key, own_copy, quoted

REPEATS, MIN_REPEATS, REPEAT_SECONDS = 20_000, 200, 0.5
"""How often a function is asked again, to see that it answers the same. A slow one is asked less often."""

Answer = int | tuple[float, ...]
"""The number of an action, or the probability of each."""


class FunctionPolicy:
    def __init__(self, policy: Callable[[Any], Any] | Mapping[Any, Any], actions: Labels) -> None:
        self._policy = policy
        self._actions = actions
        self._number_of = Numbering("action", actions)
        self._generator = random.Random(0)

    def reset(self, seed: int | None = None) -> None:
        """Begin an episode. An object that keeps state is told by its own `reset`."""
        if seed is not None:
            self._generator.seed(seed)
        if hasattr(self._policy, "reset"):
            call("the policy's reset", self._policy.reset)

    def act(self, observation: Any, legal: Bools | None = None) -> Any:
        """Probabilities are shared among the `legal` actions. A single action is taken as it is."""
        try:
            answer = self._ask(observation)
        except InputError as error:
            raise InputError(f"the policy gives no action for {quoted(observation)}: {error}") from error
        if isinstance(answer, tuple):
            weights = answer if legal is None or not legal @ answer else (legal * answer).tolist()
            answer = self._generator.choices(range(len(answer)), weights)[0]
        return own_copy(self._actions[answer])

    def tabulate(self, observations: Labels, occurs: Bools, describe: Callable[[int], str]) -> Floats:
        """(observations, actions) probabilities. The policy need not cover what cannot occur."""
        probabilities, answers = np.zeros((len(observations), len(self._actions))), dict[int, Answer]()
        self.reset()
        for row, observation in enumerate(observations):
            try:
                answer = self._ask(observation)
            except InputError as error:
                if occurs[row]:
                    raise InputError(f"the policy gives no action for {describe(row)}: {error}") from error
                continue
            if isinstance(answer, tuple):
                probabilities[row] = answer
            else:
                probabilities[row, answer] = 1
            if occurs[row]:
                answers[row] = answer
        if callable(self._policy) and (row_found := self._changing_row(observations, answers)) is not None:
            raise InputError(
                f"the policy gave different answers for {describe(row_found)}, so it draws at random or "
                "keeps state; have it return probabilities, as in {action: probability}, or estimate its "
                "value from episodes with evaluate(..., exact=False) (--sampled)."
            )
        return probabilities

    def _changing_row(self, observations: Labels, answers: Mapping[int, Answer]) -> int | None:
        """Ask again in random order, which shows both random draws and a memory of earlier calls."""
        deadline = time.process_time() + REPEAT_SECONDS
        for count, row in enumerate(self._generator.choices(list(answers), k=REPEATS)):
            if count % MIN_REPEATS == 0:
                if count and time.process_time() > deadline:
                    break
                self.reset()
            try:
                if self._ask(observations[row]) != answers[row]:
                    return row
            except InputError:
                return row
        return None

    def _ask(self, observation: Any) -> Answer:
        policy = self._policy
        if isinstance(policy, Mapping):
            try:
                return self._parse(policy[as_key(observation)])
            except KeyError:
                raise InputError("the dict has no such key; add it.") from None
        try:
            answer = policy(observation)
        except Exception as error:
            raise failure("it", error) from error
        return self._parse(answer)

    def _parse(self, answer: Any) -> Answer:
        """What names an action is that action, even if it could be read as probabilities."""
        try:
            return self._action_number(answer)
        except InputError:
            if isinstance(answer, Mapping):
                shares = {self._action_number(action): share for action, share in answer.items()}
                answer = [shares.get(number, 0) for number in range(len(self._actions))]
            elif not hasattr(answer, "__len__") or isinstance(answer, str):
                raise
        try:
            probabilities = np.asarray(answer, np.float64)
        except (TypeError, ValueError):
            probabilities = np.zeros(0)
        count, total = len(self._actions), probabilities.sum()
        if probabilities.shape == (count,) and probabilities.min() >= 0 and abs(total - 1) <= 1e-5:
            return tuple((probabilities / total).tolist())
        raise InputError(f"{quoted(answer)[:200]} is not an action, nor {count} probabilities with sum 1.")

    def _action_number(self, action: Any) -> int:
        """An action that has a name may also be given by its number."""
        if isinstance(action, Integral) and self._named and 0 <= int(action) < len(self._actions):
            return int(action)
        return self._number_of(action)

    @cached_property
    def _named(self) -> bool:
        return all(isinstance(name, str) and not name.isdigit() for name in self._actions)

"""Methods as users write them."""

import math

import numpy as np

import tdlab


class QSigma(tdlab.Sarsa):
    sigma: float = 0.5

    def bootstrap(self, values, probabilities, action):
        return self.sigma * values[action] + (1 - self.sigma) * (probabilities @ values)


class Optimist(tdlab.Sarsa):
    bonus: float = 2.0

    def preference(self, value, visits):
        return value + self.bonus / (1 + visits) ** 0.5


class FromScratch(tdlab.Agent):
    def update(self, q, step):
        target = step.reward
        if not step.terminated:
            target += step.gamma * q[step.next_state, step.next_action]
        q[step.state, step.action] += step.alpha * (target - q[step.state, step.action])


def soft_maximum(values, sharpness):
    weights = np.exp(sharpness * (values - np.max(values)))
    return (weights * values).sum() / weights.sum()


class Busy(tdlab.QLearning):
    """It has state of each kind, draws, acts at an episode's end, and treats rows as NumPy arrays."""

    capacity: int = 5
    replay: bool = True
    memory_of_steps = tdlab.Array("capacity", 3, dtype=int)
    rewards = tdlab.Array("capacity")
    stored = tdlab.Number(dtype=int)
    endings = tdlab.Number(10)
    spread = tdlab.Table(1.0)

    def bootstrap(self, values, probabilities, action):
        return soft_maximum(values, 2.0)

    def update(self, q, step):
        slot = self.stored % len(self.rewards)
        self.memory_of_steps[slot] = step.state, step.action, step.next_state
        self.rewards[slot] = step.reward
        self.stored += 1
        self.spread[step.state, step.action] = math.sqrt(abs(max(q[step.state]) - q[step.state, :].min()))
        learned = self.td_update(q, step)
        if self.replay:
            self.plan(q, self.rng.integers(min(self.stored, self.capacity)))
        return learned

    def plan(self, q, slot):
        state, action, next_state = self.memory_of_steps[slot]
        best = q[next_state][np.argmax(q[next_state])]
        q[state][action] += self.alpha * (self.rewards[slot] + self.gamma * best - q[state, action])

    def end_episode(self, q):
        self.endings += 1

# audit: sarsa
import numpy as np

WIND, GOAL = [0, 0, 0, 1, 1, 1, 2, 2, 1, 0], [3, 7]
STEP_SIZE, EXPLORE, COST = 0.5, 0.1, -1.0


def blow(place, action):
    down, right = [(-1, 0), (1, 0), (0, -1), (0, 1)][action]
    return [int(np.clip(place[0] + down - WIND[place[1]], 0, 6)), int(np.clip(place[1] + right, 0, 9))]


def behave(values):
    return np.random.choice(4 if np.random.binomial(1, EXPLORE) else np.flatnonzero(values == values.max()))


def walk(table):
    place = [3, 0]
    action = behave(table[3, 0])
    while place != GOAL:
        ahead = blow(place, action)
        then = behave(table[ahead[0], ahead[1], :])
        table[place[0], place[1], action] += STEP_SIZE * (
            COST + table[ahead[0], ahead[1], then] * (ahead != GOAL) - table[place[0], place[1], action]
        )
        place, action = ahead, then


if __name__ == "__main__":
    learned = np.zeros((7, 10, 4))
    for _ in range(170):
        walk(learned)

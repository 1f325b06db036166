# audit: sarsa
import random

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
PAYOFFS = [[-0.04] * 4 for _ in range(4)]
PAYOFFS[3][3], PAYOFFS[1][2] = 1, -1
ENDS = {(3, 3), (1, 2)}
Q = {(i, j): dict.fromkeys(MOVES, 0.0) for i in range(4) for j in range(4)}


def choose(cell):
    if random.random() < 0.2:
        return random.choice(list(MOVES))
    return random.choice([m for m in MOVES if Q[cell][m] == max(Q[cell].values())])


for episode in range(500):
    cell = (0, 0)
    move = choose(cell)
    while cell not in ENDS:
        i, j = (min(3, max(0, x + d)) for x, d in zip(cell, MOVES[move]))
        after = choose((i, j))
        Q[cell][move] += 0.3 * (PAYOFFS[i][j] + 0.95 * Q[i, j][after] * ((i, j) not in ENDS) - Q[cell][move])
        cell, move = (i, j), after

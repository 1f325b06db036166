# audit: q-learning
import numpy as np

R = np.full((6, 6), np.nan)
for a, b in [(0, 4), (1, 3), (1, 5), (2, 3), (3, 4), (4, 5), (0, 2)]:
    R[a, b] = R[b, a] = -1
Q = np.zeros((6, 6))
alpha, gamma = 0.1, 0.8


def doors(room):
    return np.flatnonzero(~np.isnan(R[room]))


for _ in range(300):
    room = np.random.randint(5)
    while room != 5:
        door = np.random.choice(doors(room))
        future = 0 if door == 5 else Q[door, doors(door)].max()
        Q[room, door] += alpha * (R[room, door] + gamma * future - Q[room, door])
        room = door

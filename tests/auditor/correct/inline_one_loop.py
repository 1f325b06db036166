# audit: sarsa
import random
from collections import defaultdict

TRANSITIONS = {
    ("home", "rest"): ("home", -0.1),
    ("home", "go"): ("road", -1),
    ("road", "rest"): ("home", 0),
    ("road", "go"): ("town", -1),
    ("town", "rest"): ("road", 0.5),
    ("town", "go"): ("end", 10),
}
q, visits = defaultdict(float), defaultdict(int)
gamma = 0.9


def pick(state):
    if random.random() < 0.3 or q[state, "rest"] == q[state, "go"]:
        return random.choice(["rest", "go"])
    return max(["rest", "go"], key=lambda action: q[state, action])


state, action, age = "home", pick("home"), 0
for t in range(5000):
    next_state, reward = TRANSITIONS[state, action]
    next_action = pick(next_state)
    visits[state, action] += 1
    q[state, action] += visits[state, action] ** -0.7 * (
        reward + gamma * q[next_state, next_action] * (next_state != "end") - q[state, action]
    )
    state, action, age = next_state, next_action, age + 1
    if state == "end" or age == 6:
        state, action, age = "home", pick("home"), 0

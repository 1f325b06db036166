"""The value function: the features of what the agent has seen, Q from them, and traces over them."""

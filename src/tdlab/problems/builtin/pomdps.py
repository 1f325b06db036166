"""Built-in problems in which different states look alike."""

import numpy as np

from tdlab.errors import check_count, check_flag, check_number
from tdlab.problems.build_model import build_model
from tdlab.problems.grids.gridworld import Moves, Terrain, check_grid_fits, grid_model, landings
from tdlab.problems.grids.text_maps import from_map, read_terrain
from tdlab.problems.model import Model
from tdlab.problems.observation_models import observe

_COMPASS_MOVES: Moves = {"north": (-1, 0), "south": (1, 0), "east": (0, 1), "west": (0, -1)}


def sutton_maze() -> Model:
    """A maze in which the agent sees only which of its eight neighbours are blocked."""
    maze = """
        .......#G
        ..#....#.
        ..#....#.
        ..#......
        .....#...
        .........
    """
    return observe(from_map(maze, name="sutton-maze"), "walls")


def four_by_three(as_published: bool = True) -> Model:
    """A slippery grid with a prize and a penalty, where only the walls to left and right are seen.

    The widely used 4x3 model file departs from the grid's rules twice, and so does this, so that results
    compare: going east from (2, 2) can slip west where it should hit the wall, and the ninths of the start
    have six digits. `as_published=False` keeps to the rules.
    """
    terrain = read_terrain("...G \n .#.H \n ....", step_reward=-0.04, rewards={"G": 1, "H": -1})
    grid, is_state = terrain.grid(_COMPASS_MOVES), ~terrain.walls
    ordinary = terrain.starts[is_state]
    start = ordinary / ordinary.sum()
    landing, probabilities = landings(grid, slip=0.2)
    if check_flag("as_published", as_published):
        slips = landing[grid.states[2, 2], list(_COMPASS_MOVES).index("east")]
        slips[slips == grid.states[2, 2]] = grid.states[2, 1]
        start = start.round(6)
        start[grid.states[2, 0]] += 1 - start.sum()

    transitions = (np.eye(len(start))[landing] * probabilities[:, None]).sum(axis=2)
    transitions[~ordinary] = start
    state, action, next_state = np.nonzero(transitions)
    model = build_model(
        name="four-by-three",
        gamma=0.95,
        states=tuple((row, column) for row, column in np.argwhere(is_state).tolist()),
        actions=tuple(_COMPASS_MOVES),
        state=state,
        action=action,
        next_state=next_state,
        probability=transitions[state, action, next_state],
        reward=terrain.rewards[is_state][state],
        start=start,
        grid=grid,
    )
    seen = """
        left  neither  neither  good
        both           left     bad
        left  neither  neither  right
    """
    return observe(model, seen.split())


def shuttle() -> Model:
    """Ferry supplies between two space stations, docking backwards with poor sight (Chrisman, 1992).

    The "old" station is the one visited last, and docking at the "new" one pays 10.
    """
    docked_new, docked_old = "docked at new", "docked at old"
    at_new, at_old = "at new, facing it", "at old, facing it"
    back_to_new, back_to_old = "at new, back to it", "at old, back to it"
    toward_new, toward_old = "in space, facing new", "in space, facing old"
    actions = ("turn around", "go forward", "back up")
    # For each state: what is seen, and where the three actions lead. Only backing up is unreliable.
    table = {
        docked_new: ({"new dock": 1.0}, at_old, back_to_old, {docked_old: 1.0}),
        at_old: ({"old station": 1.0}, back_to_old, at_old, {at_old: 0.4, toward_old: 0.3, back_to_old: 0.3}),
        toward_old: (
            {"old station": 0.7, "nothing": 0.3},
            toward_new,
            at_old,
            {back_to_new: 0.8, toward_old: 0.1, at_new: 0.1},
        ),
        back_to_new: ({"nothing": 1.0}, at_new, toward_old, {docked_new: 0.7, back_to_new: 0.3}),
        back_to_old: ({"nothing": 1.0}, at_old, toward_new, {docked_old: 0.7, back_to_old: 0.3}),
        toward_new: (
            {"new station": 0.7, "nothing": 0.3},
            toward_old,
            at_new,
            {back_to_old: 0.8, toward_new: 0.1, at_old: 0.1},
        ),
        at_new: ({"new station": 1.0}, back_to_new, at_new, {at_new: 0.4, toward_new: 0.3, back_to_new: 0.3}),
        docked_old: ({"old dock": 1.0}, at_old, back_to_old, {docked_old: 1.0}),
    }
    states = tuple(table)
    outcomes = [
        (state, action, states.index(landing), probability)
        for state, (_, turned, advanced, reversed_) in enumerate(table.values())
        for action, probabilities in enumerate([{turned: 1.0}, {advanced: 1.0}, reversed_])
        for landing, probability in probabilities.items()
    ]
    state, action, next_state, probability = map(np.array, zip(*outcomes, strict=True))
    collides = (action == actions.index("go forward")) & (next_state == state)
    model = build_model(
        name="shuttle",
        gamma=0.95,
        states=states,
        actions=actions,
        state=state,
        action=action,
        next_state=next_state,
        probability=probability,
        reward=10 * (next_state == states.index(docked_new)) - 3 * collides,
        start=states.index(docked_old),
    )
    return observe(model, [seen for seen, *_ in table.values()])


def tiger(accuracy: float = 0.85) -> Model:
    """A tiger waits behind one of two doors: pay to listen, or open one and start again.

    `accuracy` is the probability of hearing the tiger on the side where it is.
    """
    accuracy = check_number("accuracy", accuracy, 0, 1)
    state, action, next_state, heard = np.indices((2, 3, 2, 2))
    listens = action == 0
    after_listening = (next_state == state) * np.where(heard == state, accuracy, 1 - accuracy)
    return build_model(
        name="tiger",
        gamma=0.95,
        states=("tiger left", "tiger right"),
        actions=("listen", "open left", "open right"),
        observations=("hear left", "hear right"),
        state=state,
        action=action,
        next_state=next_state,
        observation=heard,
        probability=np.where(listens, after_listening, 0.25),
        reward=np.select([listens, action - 1 == state], [-1, -100], 10),
        start=np.full(2, 0.5),
    )


def t_maze(length: int = 5, one_way: bool = False) -> Model:
    """A sign at the start says which way to turn at the end of a long corridor (Bakker, 2001).

    `length` is the number of cells between the sign and the junction, so a memory of `length` + 2 still
    holds the sign there. An agent can pace to and fro, so the histories double with each step of memory;
    `one_way` takes the move west away, which leaves few. The grid shows the maze once for each goal.
    """
    length = check_count("length", length)
    check_grid_fits(f"t-maze of length {length:,}", 2 * length, _COMPASS_MOVES, slip=0)
    terrain = Terrain.blank(7, length + 2, reward=0.0)
    terrain.walls[[0, 2, 4, 6], :-1] = terrain.walls[3] = True
    terrain.starts[[1, 5], 0] = terrain.goals[[0, 6], -1] = terrain.holes[[2, 4], -1] = True
    terrain.rewards[terrain.goals], terrain.rewards[terrain.holes] = 4.0, -0.1

    places = [
        "north arm",
        "sign",
        *(f"corridor {cell + 1}" for cell in range(length)),
        "junction",
        "south arm",
    ]
    sides = ("north", "south")
    states = tuple(f"{place}, goal {side}" for side in sides for place in places)
    moves = dict(_COMPASS_MOVES)
    if check_flag("one_way", one_way):
        del moves["west"]
    model = grid_model(terrain, name="t-maze", gamma=0.9, moves=moves, states=states)
    seen = [["end", f"sign {side}", *["corridor"] * length, "junction", "end"] for side in sides]
    return observe(model, seen[0] + seen[1])


def short_corridor() -> Model:
    """Three cells that look alike, with left and right swapped in the second, so that only a coin gets out.

    It is Example 13.1 of Sutton and Barto. The best policy goes right with probability 2 − √2.
    """
    next_state = np.array([[0, 1], [2, 0], [1, 3]])
    state, action = np.indices(next_state.shape)
    model = build_model(
        name="short-corridor",
        gamma=1,
        states=("start", "swapped", "last", "goal"),
        actions=("left", "right"),
        state=state,
        action=action,
        next_state=next_state,
        reward=-1,
        terminated=next_state == 3,
    )
    return observe(model, ["corridor"] * 4)

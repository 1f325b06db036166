"""The views, in the order of a lesson. Each is one or two scenes."""

from tdlab.explorer.scenes import Scene
from tdlab.explorer.topics import (
    cliff,
    convergence,
    episode_replay,
    exploration,
    hidden_state,
    memory,
    next_action,
    one_update,
    targets,
    traces,
    your_problem,
)

VIEWS: dict[str, tuple[Scene, ...]] = {
    "1 One update": (one_update.SCENE,),
    "2 Next action": (next_action.SCENE,),
    "3 Three targets": (targets.SCENE,),
    "4 Exploration": (exploration.SCENE,),
    "5 The cliff": (cliff.SCENE, episode_replay.SCENE),
    "6 Convergence": (convergence.CONTRACTION, convergence.SCHEDULES),
    "7 Traces": (traces.SCENE,),
    "8 Hidden state": (hidden_state.SCENE, memory.SCENE),
    "9 Your problem": (your_problem.MAP, your_problem.FILE),
}

"""View 9: train on a map or a data file of one's own. Nothing typed or uploaded is ever run as code."""

import os
import shlex
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from matplotlib.figure import Figure

from tdlab.api import train
from tdlab.errors import InputError
from tdlab.explorer.drawing import LEFT, RIGHT, RIGHT_MAP, entitle, panels, wrap_legend
from tdlab.explorer.scenes import SEED, Answer, Choice, Control, File, Scene, Slider, Text, Upload, evenly
from tdlab.explorer.single_update import METHODS
from tdlab.formats.loading import load
from tdlab.formats.python_objects import NameInFile
from tdlab.learning.scoring.scorecard import Scorecard
from tdlab.problems.grids.text_maps import from_map
from tdlab.problems.model import Model
from tdlab.views.plots.learning_curves import draw_learning
from tdlab.views.plots.policy_plots import draw_routes, draw_values, subject_of
from tdlab.views.render.document import Block, Section, Table, text_of
from tdlab.views.reports.policy_section import policy_section

RUNS = 20
SUFFIXES = (".csv", ".tsv", ".txt", ".map", ".pomdp", ".mdp")
MOST_BYTES, MOST_CELLS, MOST_OUTCOMES = 5_000_000, 2_500, 200_000
FILES_OWN = "the file's own"
_TOO_LARGE = "give it to `tdlab train` instead."
EXAMPLE = "........\n.##..#..\n.....#..\nS.CC...G"


def from_text(text: str, slip: float, gamma: float, **settings: Any) -> Answer:
    rows = ["".join(line.split()).upper() for line in text.splitlines() if line.strip()]
    if (cells := sum(map(len, rows))) > MOST_CELLS:
        raise InputError(f"the map has {cells:,} cells, and the page takes {MOST_CELLS:,}; {_TOO_LARGE}")
    model = from_map(text, gamma, slip=slip)
    if len(rows) == 1 and "S" not in rows[0]:
        # The command would take it for a name.
        raise InputError("a map of one row needs a start; mark one with S.")
    return _trained(model, ["\n".join(rows), "-o", f"slip={slip:g}", f"--gamma={gamma:g}"], **settings)


def from_file(file: File | None, gamma: str, start: str, **settings: Any) -> Answer:
    if file is None:
        kinds = "a table of outcomes (.csv, .tsv), a model (.pomdp, .mdp) or a map (.map, .txt)"
        return Answer([Section("No file yet", [f"Choose {kinds}."])])
    start = start.strip()
    model = _read(file, None if gamma == FILES_OWN else float(gamma), start)
    source = [f"./{model.name}" if model.name.startswith("-") else model.name]
    source += [] if gamma == FILES_OWN else [f"--gamma={gamma}"]
    return _trained(model, source + ([f"--start={start}"] if start else []), **settings)


@lru_cache(1)
def _read(file: File, gamma: float | None, start: str) -> Model:
    name = Path(file.name).name
    if Path(name).suffix.lower() not in SUFFIXES:
        raise InputError(f"{name} is not a map or a data file; give one of {', '.join(SUFFIXES)}.")
    if not name.isprintable() or name.startswith("~") or NameInFile.parse(name) or len(name.encode()) > 255:
        raise InputError(f"a command could not name the file {name!r}; give it a plainer name.")
    if len(file.contents) > MOST_BYTES:
        raise InputError(f"{name} has over {MOST_BYTES:,} bytes, too many for the page; {_TOO_LARGE}")
    with TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(file.contents)
        try:
            model = load(path, gamma, **({"start": [start]} if start else {}))
        except InputError as error:
            raise InputError(str(error).replace(folder + os.sep, "")) from None
    assert isinstance(model, Model)
    if (size := len(model.outcomes.pair)) > MOST_OUTCOMES:
        raise InputError(f"{name} has {size:,} outcomes, and the page takes {MOST_OUTCOMES:,}; {_TOO_LARGE}")
    return replace(model, name=name)


def _trained(
    model: Model, source: list[str], method: str, alpha: float, epsilon: float, lam: float, steps: int
) -> Answer:
    rates: dict[str, Any] = {"alpha": alpha, "epsilon": epsilon, "lam": lam}
    budget: dict[str, Any] = {"steps": steps, "runs": RUNS, "seed": SEED}
    agent = METHODS[method](**rates)
    card = Scorecard(train(model, agent, **budget, progress=False))
    options = [f"--{name}={value}" for name, value in {"method": agent.method, **rates, **budget}.items()]
    _, scores = policy_section(card)
    blocks = [*map(_narrow, scores.blocks), *card.result.notes]
    command = shlex.join(["tdlab", "train", *source, *options])
    return Answer([Section(scores.heading, blocks)], _draw(model, card), command)


def _narrow(block: Block) -> Block:
    """A wide table is turned on its side, to fit beside the picture."""
    if not isinstance(block, Table) or len(block.columns) <= len(block.rows) + 1:
        return block
    head, *rows = zip(block.columns, *block.rows, strict=True)
    return Table([*map(text_of, head)], rows)


def _draw(model: Model, card: Scorecard) -> Figure:
    figure, (curves, learned) = panels(LEFT, RIGHT_MAP if model.grid else RIGHT)
    result, (run, name) = card.result, card.shown_run
    draw_learning({result.agent.name: result}, [card], None, True, curves)
    wrap_legend(curves)
    entitle(curves, f"While learning ({RUNS} runs, 95% band)")
    (draw_routes if model.grid else draw_values)(subject_of(result, run), None, learned)
    entitle(learned, f"{'Greedy route' if model.grid else 'Values'} of {name}")
    if not model.grid:
        # The states' names may be of any length.
        left, bottom, width, height = learned.get_position().bounds
        learned.set_position((left, bottom + 0.25, width, height - 0.25))
    return figure


_TRAINING: dict[str, Control] = {
    "method": Choice("Method", "SARSA", list(METHODS)),
    "alpha": Slider("Step size α", 0.1, (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1)),
    "epsilon": Slider("Exploration ε", 0.1, (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)),
    "lam": Slider("Trace decay λ", 0, evenly(0, 1, 0.1)),
    "steps": Slider("Steps", 50_000, (2_000, 5_000, 10_000, 20_000, 50_000, 100_000, 200_000, 500_000)),
}
_VALUE = r"\text{value} = \mathbb{E}\big[R_1 + \gamma R_2 + \gamma^2 R_3 + \dots\big]"
_COMPILING = "A new kind of problem or method takes a few seconds, once, to compile."
MAP = Scene(
    "Draw a map",
    "Edit the map, then click outside it: `S` start, `G` goal, `.` open, `#` wall, `C` cliff (−100, and back "
    f"to the start), `H` hole (−100, and the end). Any other step costs 1. {_COMPILING}",
    _VALUE,
    {
        "text": Text("Map", EXAMPLE, lines=5),
        **_TRAINING,
        "slip": Slider("Chance of a slip", 0, evenly(0, 0.5, 0.05)),
        "gamma": Slider("Discount γ", 1, (0.8, 0.9, 0.95, 0.99, 1)),
    },
    from_text,
    also_warm=[{"lam": 0.5}, {"slip": 0.1}, {"method": "Expected SARSA"}, {"method": "Q-learning"}],
)
FILE = Scene(
    "Load a file",
    "A table has the columns `state`, `action`, `next_state`, `probability`, `reward` and `terminated`, and "
    f"needs a discount. The file stays on this machine; run the command in its folder. {_COMPILING}",
    _VALUE,
    {
        "file": Upload("Choose a file", SUFFIXES),
        "gamma": Choice("Discount γ", FILES_OWN, (FILES_OWN, "0.8", "0.9", "0.95", "0.99", "1")),
        "start": Text("A table's start state (optional)"),
        **_TRAINING,
    },
    from_file,
)

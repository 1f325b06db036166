"""The list of built-in problems."""

import inspect

from tdlab.problems.builtin.registry import BUILT_IN
from tdlab.problems.option_checks import parameters_of
from tdlab.views.render.document import Facts, Report, Section, Shown

OTHERS = {
    "Taxi-v4": "Any Gymnasium id with discrete actions.",
    "stock.csv": "A table of outcomes: state, action, next state, probability, reward. Give --gamma.",
    "hallway.pomdp": "A .pomdp or .mdp model.",
    "maze.map": "A grid drawn in text.",
    "file.py:Name": "Your own environment, simulator or function of (state, action).",
}


def catalogue_report() -> Report:
    listed, entries = {}, []
    for name, function in BUILT_IN.items():
        about = (inspect.getdoc(function) or "").partition("\n")[0]
        options = {parameter.name: parameter.default for parameter in parameters_of(function)}
        spelled = " ".join(f"{option}={value}" for option, value in options.items())
        listed[name] = Shown(about, about + (f" [{spelled}]" if options else ""))
        entries.append({"name": name, "about": about, "options": options})
    sections = [
        Section("Built in [options, to set with -o NAME=VALUE]", [Facts(listed)], "built_in"),
        Section("Your own", [Facts(OTHERS)]),
    ]
    return Report("Problems", sections, {"built_in": entries})

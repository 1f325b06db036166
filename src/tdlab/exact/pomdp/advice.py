"""A diagnosis in one sentence, which claims no more than was proved."""

import math
from typing import TYPE_CHECKING

from tdlab.exact.pomdp.remedies import Remedy

if TYPE_CHECKING:
    from tdlab.exact.pomdp.diagnose import Diagnosis

_NEARLY_ALL = 0.9
"""The simplest remedy that brings this share of the best one's gain is advised."""
_WORTHWHILE = 0.1
"""A remedy that wins back less than this is not."""


def advise(found: "Diagnosis") -> str:
    if not found.model.hidden:
        return "Nothing is hidden, so memory cannot raise the optimum: keep memory 1."
    if not math.isfinite(found.full_state_score):
        return (
            f"Even with the full state the value is {found.full_state_value:+g}, so there is no gap to "
            "measure: give a gamma below 1."
        )
    plain = found.scores(Remedy())[0]
    if not found.exceeds(found.full_state_score, plain):
        return "Aliasing costs nothing, since a memoryless policy matches the full state: keep memory 1."
    if not found.exceeds(found.attainable[1], plain):
        return (
            f"Hidden state costs {_amount(found, found.unavoidable_loss)}, and no agent can recover any of "
            "it: keep memory 1, or find a better sensor."
        )
    return f"{_harm(found)}; {_remedy(found)}."


def _amount(found: "Diagnosis", loss: tuple[float, float]) -> str:
    least, most = (f"{end:.3g}" for end in loss)
    amount = most if least == most else f"{least} to {most}" if loss[0] else f"up to {most}"
    return amount + " a step" * found.per_step


def _harm(found: "Diagnosis") -> str:
    plain, bound = found.scores(Remedy())
    if math.isinf(plain):
        which = "" if math.isinf(bound) else " that was found"
        return f"Every deterministic memoryless policy{which} can go on losing for ever"
    recoverable = _amount(found, found.recoverable_loss)
    if not found.unavoidable_loss[1]:
        return f"Hidden state costs {recoverable}, all of which memory can recover"
    if found.belief is None:
        full = found.full_state_score
        return (
            f"Hidden state costs a memoryless policy {_amount(found, (max(full - bound, 0), full - plain))}"
        )
    unavoidable = _amount(found, found.unavoidable_loss)
    return f"Hidden state costs {unavoidable} that no agent can recover, and {recoverable} that memory can"


def _remedy(found: "Diagnosis") -> str:
    (plain, bound), scores = found.scores(Remedy()), {one: found.scores(one)[0] for one in found.remedies}
    best = max(scores, key=scores.__getitem__)
    proved = all(searched.proved or searched.stochastic for searched in found.remedies.values())
    further = "more memory" if proved and not found.left_out else "more seconds, more memory"
    further += " or a better sensor" if found.belief is None else " or solve(memory='belief')"
    if len(scores) == 1:
        return "no remedy could be weighed: give more seconds"
    if not found.exceeds(scores[best], plain):
        return f"no remedy was found to help: try {further}"
    if math.isinf(plain):
        top = scores[best]
        enough = next(one for one in scores if scores[one] >= top - (1 - _NEARLY_ALL) * abs(top))
        gain = f"{enough.name} earns {scores[enough]:.3g}, of at most {found.attainable[1]:.3g}"
    elif found.share_recovered(best) < _WORTHWHILE:
        return f"{_gain(found, best)}: try {further}"
    else:
        enough = next(one for one in scores if scores[one] - plain >= _NEARLY_ALL * (scores[best] - plain))
        gain = _gain(found, enough)
    return f"{gain}: {'use' if found.exceeds(scores[enough], bound) else 'try'} {enough.options}"


def _gain(found: "Diagnosis", remedy: Remedy) -> str:
    share, (least, most) = found.share_recovered(remedy), found.recoverable_loss
    percent = min(round(100 * share), 99)
    amount = "all" if share == 1 else f"{percent}%" if percent else "under 1%"
    if found.exceeds(most, least, 100) and share < 1:
        gained = found.scores(remedy)[0] - found.scores(Remedy())[0]
        return f"the best found with {remedy.name} gains {_amount(found, (gained, gained))}"
    return f"{remedy.name} wins back {amount} of that"

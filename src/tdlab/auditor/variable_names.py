"""What people call things.

Names never decide which rule was followed. They say which argument is which when code has to be called,
which values the author declared, and which of several methods in one file was meant.
"""

import re
from functools import cache

_COUNT = r"(n|num|nb|no|number)_?(of_)?"
_ROLES = {
    "env": r"(\w+_)?(env|environment)|mdp|world|game|task",
    "q": r"(\w+_)?q(_?(table|tab|values?|vals?|matrix|func|function|sa))?(_\w+|\d)?"
    r"|(state_)?action_values?|table",
    "weights": r"w|weights?(_\w+)?|theta",
    "features": r"(\w+_)?(features?|tiles|tilings|phi)(_\w+)?",
    "traces": r"z|(e|elg|eligibility)_?traces?|traces?|eligibility",
    "episodes": r"(\w+_)?(episodes?|epochs?|iterations?|iters?|trials)(_?(num|count|number|max))?"
    rf"|({_COUNT}|max_?|total_?)(eps?|epis?|episodes?)|epi?_num",
    "alpha": r"alpha|α|lr|learn(ing)?_?rate|step_?size|eta",
    "gamma": r"gamma|γ|discount(ing)?(_?(factor|rate))?|reward_decay",
    "lam": r"l?lam(b|bda|da|btha|bd|bda_?(value|val|param))?|lmbda|lmbd|lmda|lbda?|λ"
    r"|trace_(decay|lambda)(_rate)?",
    "epsilon": r"epsilon|eps|ε|epsi|explor(e|ation)(_?(rate|prob|probability))?",
    "temperature": r"temp(erature)?|tau|τ|beta",
    "n_states": rf"{_COUNT}(s|states?|obs|observations?)"
    r"|(states?|obs|observation)(_space)?_?(size|n|num|count|dim)",
    "n_actions": rf"{_COUNT}(a|acts?|actions?)|(actions?|act)(_space)?_?(size|n|num|count|dim)",
    "total": r"\w*(total|cum|sum|return|score|episod|ep_|avg|mean)\w*",
    "reward": r"(\w+_)?(r|rew|rwd|reward)(_\w+|\d)?",
    "terminated": r"(is_)?(terminated|terminal|termination|term)",
    "truncated": r"(is_)?(truncated|truncation|trunc|timed?_?out)",
    "done": r"(is_)?(done|finished|end|ended|over)|d",
    "action": r"(\w+_)?(a|act|action)(_\w+|\d|p|prime)?|(next|new|last|prev)(a|action)|na",
    "state": r"(\w+_)?(s|st|state|obs|observation)(_\w+|\d|p|prime)?|(next|new|last|prev)(s|state)|ns",
}
ENDING = re.compile(r"(?i)termin|done|goal|final|absorb|exit|(^|_)(end|over)")
_LATER = re.compile(r"next|new|prime")


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().strip("_'")


@cache
def role_of(name: str) -> str | None:
    """The role that a variable of this name usually has, such as "alpha" for `learning_rate`."""
    plain = _snake_case(name)
    return next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, plain)), None)


def mentions(name: str, role: str) -> bool:
    """Whether one word of the name has the role, as in `current_alpha` or `eps_min`."""
    words = _snake_case(name).split("_")
    return any(role_of("_".join(words[i:j])) == role for j in range(len(words) + 1) for i in range(j))


def is_later(name: str) -> bool:
    """Whether the name says that it holds the next state or action."""
    return bool(_LATER.search(name.lower()))


def is_plain(name: str) -> bool:
    """Whether a name is a rule's alone, like `train_sarsa` and unlike `sarsa_lambda`."""
    letters = re.sub(r"[^a-z]", "", name.lower())
    rule = "(expected)?sarsa|qlearning"
    return bool(
        re.fullmatch(rf"(run|train|tabular)?({rule})(agent|learning|control|algorithm|train)?", letters)
    )


def rule_named(name: str) -> str | None:
    """The rule that a function, class or table is named after."""
    letters = re.sub(r"[^a-z]", "", name.lower())
    if re.search(r"exp(ected)?sarsa|^esarsa|sarsaexp|^expected$", letters):
        return "expected-sarsa"
    if re.search(r"qlearn|sarsamax|qlambda", letters):
        return "q-learning"
    return "sarsa" if "sarsa" in letters else None

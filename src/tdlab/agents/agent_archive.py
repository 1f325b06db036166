"""An agent as plain data, and back. Users' code is never stored: a digest of it is."""

from dataclasses import asdict, fields, replace
from typing import Any

from tdlab.agents import method_state
from tdlab.agents.agent import SETTINGS, Agent
from tdlab.agents.features.feature_maps import pack_features, unpack_features, with_function
from tdlab.agents.method_outline import Outline, Source, is_built_in
from tdlab.agents.methods.registry import METHODS, method_class
from tdlab.agents.schedules import ByVisits, Exponential, Function, Inverse, Linear, Schedule
from tdlab.errors import InputError
from tdlab.support.archive import Content, expect

_SCHEDULES = {kind.__name__: kind for kind in (Linear, Exponential, Inverse, ByVisits, Function)}
_STATES = {kind.__name__: kind for kind in (method_state.Number, method_state.Array, method_state.Table)}
_RATES = "alpha", "epsilon", "temperature"


def pack_agent(agent: Agent) -> Content:
    settings = {name: _pack_setting(value) for name, value in agent.settings().items()}
    content = {"method": agent.method, "settings": settings}
    if METHODS.get(agent.method) is not type(agent):
        outline = agent.source().outline
        state = [[name, type(one).__name__, asdict(one)] for name, one in outline.state]
        facts = {"title": agent.title, "converges_to": agent.converges_to, "digest": agent.code_digest()}
        content["class"] = facts | {"outline": outline._replace(state=state)._asdict()}  # type: ignore[arg-type]
    return content


def unpack_agent(content: Content) -> Agent:
    """A user's method comes back as its class if that is defined, unchanged, in this process."""
    settings = content["settings"]
    for name in _RATES:
        if isinstance(rate := settings.get(name), dict):
            expect(rate.get("function") is None, "a schedule is not one")
            settings[name] = _SCHEDULES[rate.pop("schedule")](**rate)
    settings["features"] = unpack_features(settings.get("features"))
    if "class" not in content:
        return METHODS[content["method"]](**settings)
    saved = _without_code(content["method"], content["class"], settings)(**settings)
    for kind in _subclasses(Agent):
        if kind.method == saved.method and not is_built_in(kind):
            try:
                return _of_class(saved, kind)
            except InputError:
                continue
    return saved


def with_code(saved: Agent, given: Any, allow_changes: bool = False) -> Agent:
    """The saved agent, with the class and functions of `given`, which must be those that it learned by."""
    agent = _of_class(saved, type(given) if isinstance(given, Agent) else method_class(given), allow_changes)
    for name in _RATES:
        rate = getattr(saved, name)
        offered: Any = getattr(given, name, None)
        if isinstance(rate, Function):
            offered = (
                Function.of(offered) if callable(offered) and not isinstance(offered, Schedule) else offered
            )
            if rate != offered and not (allow_changes and isinstance(offered, Function)):
                raise InputError(
                    f"this result was learned with {name}={rate}; give that function, unchanged."
                )
            agent = replace(agent, **{name: offered})
    features = with_function(saved.features, getattr(given, "features", None))
    return replace(agent, features=features, compiled=saved.compiled and getattr(given, "compiled", True))


def _of_class(saved: Agent, kind: type[Agent], allow_changes: bool = False) -> Agent:
    settings = {one.name: getattr(saved, one.name) for one in fields(saved)}
    if kind.method == saved.method and settings.keys() == {one.name for one in fields(kind)}:
        agent = kind(**settings)
        same_state = agent.source().outline.state == saved.source().outline.state
        if agent.code_digest() == saved.code_digest() or (allow_changes and same_state):
            return agent
    raise InputError(
        f"this result was learned by other code than {kind.__name__} has now; give {saved.method} as it "
        "was, or carry on with allow_changes=True (--allow-changes) if its settings and state are the same."
    )


def _pack_setting(value: Any) -> Any:
    if isinstance(value, Function):
        value = replace(value, function=None, saved_digest=value.digest)
    if isinstance(value, Schedule):
        return {"schedule": type(value).__name__, **asdict(value)}  # type: ignore[call-overload]
    return pack_features(value)


def _without_code(method: str, facts: Content, settings: Content) -> type[Agent]:
    """A class that has the method's name, settings and state, so that its results can be shown."""
    described = facts["outline"]
    state = []
    for name, kind, one in described["state"]:
        declared = object.__new__(_STATES[kind])
        method_state.State.__init__(declared, **one | {"shape": tuple(one["shape"])})
        state.append((name, declared))
    outline = Outline(**described | {"settings": tuple(described["settings"]), "state": tuple(state)})
    own = [(name, type(value)) for name, value in settings.items() if name not in SETTINGS]
    # A dataclass writes the names of its fields into source code.
    names = [*(name for name, _ in (*own, *state)), *outline.settings]
    expect([name.isidentifier() and name[:2] != "__" for name in names], "a setting has a strange name")
    expect(
        [isinstance(text, str) for text in (method, facts["title"], facts["digest"])],
        "its method has no name",
    )
    members = {
        "__module__": __name__,
        "method": method,
        "title": facts["title"],
        "converges_to": facts["converges_to"],
        "source": lambda _: Source(outline, {}),
        "code_digest": lambda _: facts["digest"],
    }
    return type(method, (Agent,), members | {"__annotations__": dict(own)})


def _subclasses(kind: type[Agent]) -> list[type[Agent]]:
    """The latest first, as a notebook keeps the earlier versions of a class."""
    return [found for one in reversed(kind.__subclasses__()) for found in (*_subclasses(one), one)]

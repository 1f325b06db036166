"""Let code run that was written for older libraries, or that imports what is not installed."""

import ast
import builtins
import copy
import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np

from tdlab.auditor.recording.instrument import call_of, container_of

HELPERS = "<helpers>"
"""The builtin that tolerant code calls. It has `scalar` and `failed_import`."""

Replacement = tuple[object, str, object]

_NUMPY = {
    **dict.fromkeys(("NaN", "NAN"), np.nan),
    **dict.fromkeys(("Inf", "Infinity", "PINF", "infty"), np.inf),
    **{kind.__name__: kind for kind in (float, int, object, str, complex)},
    **dict.fromkeys(("float_", "longfloat"), np.float64),
    "NINF": -np.inf,
    "bool8": np.bool_,
    "math": math,
    "product": np.prod,
    "cumproduct": np.cumprod,
    "alltrue": np.all,
    "sometrue": np.any,
    "round_": np.round,
    "in1d": np.isin,
    "row_stack": np.vstack,
    "mat": np.asmatrix,
    "asscalar": np.ndarray.item,
}


def tolerate(tree: ast.Module) -> ast.Module:
    """Make a failed import bind a placeholder, and an array of one number count as that number."""
    return ast.fix_missing_locations(_Tolerator().visit(tree))  # type: ignore[no-any-return]


def scalar(value: Any, container: Any = np.empty(0)) -> Any:  # noqa: B008
    """`container` is what the value is about to be stored in."""
    if type(container).__name__ == "DataFrame" and isinstance(value, float):  # whose columns used to widen
        for column, dtype in container.dtypes.items():
            if dtype.kind == "i":
                container[column] = container[column].astype(float)
    is_single = type(value) is np.ndarray and value.size == 1 and type(container) is np.ndarray
    return value.item() if is_single else value


class _Tolerator(ast.NodeTransformer):
    def visit_Try(self, node: ast.Try) -> ast.AST:
        handles_imports = any(isinstance(statement, ast.Import | ast.ImportFrom) for statement in node.body)
        return node if handles_imports else self.generic_visit(node)

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> list[ast.stmt]:
        if getattr(node, "module", None) == "__future__":
            return [node]
        guarded: list[ast.stmt] = []
        for alias in node.names:
            single = copy.copy(node)
            single.names = [alias]
            name = alias.asname or alias.name.partition(".")[0]
            placeholder = call_of(HELPERS, "failed_import", ast.Constant(name))
            handler = ast.Assign([ast.Name("<<star" if name == "*" else name, ast.Store())], placeholder)
            catch = ast.ExceptHandler(ast.Name("Exception", ast.Load()), None, [handler])
            guarded.append(ast.copy_location(ast.Try([single], [catch], [], []), node))
        return guarded

    visit_ImportFrom = visit_Import  # noqa: N815

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        converts = isinstance(node.func, ast.Name) and node.func.id in ("int", "float")
        if converts and len(node.args) == 1 and not isinstance(node.args[0], ast.Starred):
            node.args = [call_of(HELPERS, "scalar", node.args[0])]
        return node

    def visit_Assign(self, node: ast.Assign | ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        if isinstance(target, ast.Subscript):
            node.value = call_of(HELPERS, "scalar", node.value, container_of(target))
        return node

    visit_AugAssign = visit_Assign  # noqa: N815


def dropped_names() -> Iterator[Replacement]:
    """What Python 2 and older NumPy had."""
    yield from ((builtins, "xrange", range), (builtins, "raw_input", lambda *_: ""))
    yield from ((np, name, value) for name, value in _NUMPY.items() if name not in vars(np))


def dropped_from_pandas(pandas: Any) -> Iterator[Replacement]:
    def append(frame: Any, rows: Any, ignore_index: bool = False, **_: Any) -> Any:
        if isinstance(frame, pandas.DataFrame):
            rows = pandas.DataFrame([rows] if isinstance(rows, dict | pandas.Series) else rows)
        return pandas.concat([frame, rows], ignore_index=ignore_index)

    dropped = {"append": append, "ix": property(lambda frame: frame.loc), "iteritems": lambda x: x.items()}
    dropped["as_matrix"] = lambda frame: frame.to_numpy()
    for owner in (pandas.DataFrame, pandas.Series):
        yield from ((owner, name, value) for name, value in dropped.items() if not hasattr(owner, name))


class DiscreteEnv(gymnasium.Env[Any, Any]):
    """Old gym's base class for an environment that lists its outcomes."""

    def __init__(self, nS: int, nA: int, P: Any, isd: Any) -> None:  # noqa: N803
        self.nS, self.nA, self.P, self.isd, self.lastaction = nS, nA, P, isd, None
        self.observation_space, self.action_space = map(gymnasium.spaces.Discrete, (nS, nA))
        self.seed(np.random.randint(2**31))  # noqa: NPY002
        DiscreteEnv.reset(self)

    def seed(self, seed: int | None = None) -> None:
        self.np_random = np.random.default_rng(seed)
        self.action_space.seed(seed)

    def _draw(self, probabilities: Any) -> int:
        return int((np.cumsum(probabilities) > self.np_random.random()).argmax())

    def reset(self, **_: Any) -> Any:
        self.s = self._draw(self.isd)
        return self.s

    def step(self, action: Any) -> Any:
        outcomes = self.P[self.s][action]
        probability, self.s, reward, done = outcomes[self._draw([outcome[0] for outcome in outcomes])]
        return self.s, reward, done, {"prob": probability}


class _Wrapper:
    """Any of old gym's base classes for wrappers, from when `step` returned four values."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        if name in ("observation", "action", "reward"):
            return lambda unchanged: unchanged
        return getattr(object.__getattribute__(self, "env"), name)

    def reset(self, **options: Any) -> Any:
        return self.observation(self.env.reset(**options))

    def step(self, action: Any) -> Any:
        observation, reward, *rest = self.env.step(self.action(action))
        return self.observation(observation), self.reward(reward), *rest


def old_gym(name: str, five_values: bool) -> ModuleType:
    """A module of the package `gym`, made from Gymnasium's."""
    module = ModuleType(name)
    if name == "gym.envs.toy_text.discrete":
        vars(module).update(DiscreteEnv=DiscreteEnv)
        return module
    current = __import__("gymnasium" + name.removeprefix("gym"), fromlist=["__name__"])
    vars(module).update({key: value for key, value in vars(current).items() if key[:2] != "__"})
    vars(module)["__version__"] = "0.26.2" if five_values else "0.21.0"
    if not five_values and "Wrapper" in vars(module):
        vars(module).update({f"{kind}Wrapper": _Wrapper for kind in ("", "Observation", "Action", "Reward")})
    return module

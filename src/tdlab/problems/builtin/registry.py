"""The built-in problems by name. The first line of each function's docstring describes it."""

import pkgutil
from collections.abc import Callable, Iterator, Mapping

from tdlab.problems import Problem

_FUNCTIONS = {
    "tiny": "mdps:tiny",
    "cliff-walking": "mdps:cliff_walking",
    "windy-gridworld": "mdps:windy_gridworld",
    "random-walk": "lessons:random_walk",
    "maximisation-bias": "lessons:maximisation_bias",
    "baird": "lessons:baird",
    "dyna-maze": "dyna_maze:dyna_maze",
    "access-control": "access_control:access_control",
    "mountain-car": "mountain_car:mountain_car",
    "blackjack": "blackjack:blackjack",
    "sutton-maze": "pomdps:sutton_maze",
    "four-by-three": "pomdps:four_by_three",
    "shuttle": "pomdps:shuttle",
    "tiger": "pomdps:tiger",
    "t-maze": "pomdps:t_maze",
    "short-corridor": "pomdps:short_corridor",
}


class _Catalogue(Mapping[str, Callable[..., Problem]]):
    """Imports a problem's module only when it is asked for, since some need the compiler."""

    def __getitem__(self, name: str) -> Callable[..., Problem]:
        function: Callable[..., Problem] = pkgutil.resolve_name(f"tdlab.problems.builtin.{_FUNCTIONS[name]}")
        return function

    def __iter__(self) -> Iterator[str]:
        return iter(_FUNCTIONS)

    def __len__(self) -> int:
        return len(_FUNCTIONS)


BUILT_IN = _Catalogue()

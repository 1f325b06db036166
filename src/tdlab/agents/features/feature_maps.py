"""What `features=` may be: a matrix with a row for each state, a function, or a Fourier basis."""

import inspect
import re
from dataclasses import dataclass
from reprlib import repr as brief
from types import FunctionType
from typing import Any

import numpy as np

from tdlab.errors import InputError, check_count, failure
from tdlab.kernels.values.features import LARGEST_FEATURE
from tdlab.support.arrays import Floats, check_fits


@dataclass(frozen=True)
class Fourier:
    """xᵢ(s) = cos(π·cⁱ·s) / √‖cⁱ‖ for every cⁱ of whole numbers up to `order`, with s scaled to [0, 1].

    The divisor gives each weight the step size α/‖cⁱ‖, as Sutton and Barto's section 9.5.2 suggests.
    """

    order: int = 3

    def __post_init__(self) -> None:
        vars(self)["order"] = check_count("order", self.order, high=1000)

    def __str__(self) -> str:
        return f"fourier:{self.order}"


@dataclass(frozen=True, eq=False, repr=False)
class FeatureFunction:
    """A plain function from an observation to some numbers."""

    function: Any
    """None in a saved file, which holds no code."""
    name: str
    size: int = 0
    """How many numbers it gives, once that is known."""
    saved_digest: str = ""

    @property
    def digest(self) -> str:
        from tdlab.jit.user_digest import digest

        return self.saved_digest or digest(self.function)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FeatureFunction) and (self is other or self.digest == other.digest)

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return f"{self.name}(observation)"

    def tabulate(self, observations: Any) -> Floats:
        """(observations, features)"""
        if self.function is None:
            raise InputError(
                f"a saved file holds no code, and this needs the features {self}; give that function to "
                "TilePolicy.load as features=, or to resume in agent=."
            )
        size = self.size or len(self._at(observations[0], 0))
        check_fits(
            f"{size:,} features of {len(observations):,} states", 24 * size * len(observations), "use fewer"
        )
        return np.array([self._at(observation, size) for observation in observations]).reshape(-1, size)

    def _at(self, observation: Any, size: int) -> Floats:
        try:
            result = self.function(observation)
        except Exception as error:
            raise failure(f"the features {self}, at {brief(observation)},", error) from error
        row = _finite(result)
        if row.ndim != 1 or not len(row) or size not in (0, len(row)):
            raise InputError(
                f"the features {self} gave {brief(result)} at {brief(observation)}; return a list or "
                f"an array of {size or 'some'} finite numbers."
            )
        return row


Features = Fourier | FeatureFunction | Floats


def check_features(given: Any) -> Features | None:
    if given is None or isinstance(given, Fourier | FeatureFunction):
        return given
    if isinstance(given, str) and (spelled := re.fullmatch(r"fourier(?::(\d{1,9}))?", given.strip().lower())):
        return Fourier(int(spelled[1] or Fourier.order))
    if isinstance(given, FunctionType):
        try:
            inspect.signature(given).bind(None)
        except TypeError:
            raise InputError(
                f"features: {given.__name__} must take one parameter, the observation."
            ) from None
        return FeatureFunction(given, given.__name__.strip("<>"))
    matrix = _finite(given.toarray() if hasattr(given, "toarray") else given)
    if matrix.ndim != 2 or not matrix.any():
        raise InputError(
            f"features is {brief(given)}; give a (states, features) matrix of finite numbers, not all "
            "0, a function of the observation written with def or lambda, or Fourier(3) (fourier:3)."
        )
    matrix.flags.writeable = False
    return matrix


def matrix_on(features: Features | None, states: Any) -> Floats:
    """(states, features), where the states are discrete."""
    if isinstance(features, FeatureFunction):
        features = check_features(features.tabulate(states))
    if not isinstance(features, np.ndarray):
        raise InputError(
            f"features is {features}, and the observations are discrete; give a matrix or a function."
        )
    if len(features) != len(states):
        raise InputError(f"features has {len(features):,} rows; give one for each of {len(states):,} states.")
    return features


def pack_features(features: Features | None) -> Any:
    """For an archive, from which `unpack_features` takes it back."""
    if isinstance(features, FeatureFunction):
        return {"name": features.name, "size": features.size, "digest": features.digest}
    return str(features) if isinstance(features, Fourier) else features


def unpack_features(content: Any) -> Features | None:
    if not isinstance(content, dict):
        return check_features(content)
    size = check_count("the number of features", content["size"])
    return FeatureFunction(None, str(content["name"]), size, str(content["digest"]))


def with_function(saved: Any, given: Any) -> Any:
    """Saved features, with the code that they lack taken from `given`."""
    if not isinstance(saved, FeatureFunction) or saved.function:
        return saved
    if not isinstance(offered := check_features(given), FeatureFunction) or offered != saved:
        raise InputError(f"this was learned with features={saved}; give that function, unchanged.")
    return FeatureFunction(offered.function, offered.name, saved.size)


def _finite(numbers: Any) -> Floats:
    """An empty array for anything else."""
    try:
        array = np.array(numbers, np.float64)
    except (TypeError, ValueError, OverflowError):
        return np.empty(0)
    return array if (np.abs(array) < LARGEST_FEATURE).all() else np.empty(0)

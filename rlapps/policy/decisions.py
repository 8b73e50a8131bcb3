"""What a policy answers, alone and in batches, and how it fails."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rlapps.errors import UserError
from rlapps.spaces import Floats

T = TypeVar("T")


class Decision(NamedTuple):
    action: Any
    probability: float | None  # None for a continuous action that was sampled.
    state: list[float] | None

    @property
    def info(self) -> dict[str, Any]:
        """What else the policy can tell, such as a move's value. It is no part of the tuple."""
        return dict(getattr(self, "details", {}))

    def with_info(self, info: dict[str, Any]) -> "Decision":
        decision = _Detailed(*self)
        decision.details = info
        return decision


class _Detailed(Decision):
    details: dict[str, Any]


class Decisions(NamedTuple):
    """A batch, in flat form."""

    actions: Floats
    probabilities: Floats | None
    states: Floats | None


class FaultyPolicyError(UserError):
    """A sound request met a fault in the policy's arrays, or in one of its operations."""


def faulty(name: str, error: Exception) -> FaultyPolicyError:
    return FaultyPolicyError(
        f"{name or 'The policy'} cannot decide this, because its file is damaged or an "
        f"operation has a fault: {type(error).__name__}: {str(error)[:300]}"
    )


def require_finite(*arrays: Floats | None) -> None:
    """Nothing that is not a number may leave as an action, a probability or a state."""
    if not all(array is None or np.isfinite(array).all() for array in arrays):
        raise FloatingPointError("its operations give numbers that are not finite")


def located(place: str, error: UserError) -> UserError:
    """The error with where it was met. Whether the request or the policy is to blame stays."""
    kind = FaultyPolicyError if isinstance(error, FaultyPolicyError) else UserError
    return kind(f"{place}: {error}")


def map_batch(
    function: Callable[..., T],
    observations: Sequence[Any],
    beside: Mapping[str, Sequence[Any] | None],
) -> list[T]:
    """Call it on each observation, with its item of each list `beside`, or None."""
    count, results = len(observations), list[T]()
    for name, given in beside.items():
        if given is not None and len(given) != count:
            raise UserError(f"There are {len(given)} {name} for {count} observations.")
    lists = ([None] * count if given is None else given for given in beside.values())
    try:
        for items in zip(observations, *lists, strict=True):
            results.append(function(*items))
    except UserError as error:
        raise located(f"In item {len(results)} of the batch", error) from error.__cause__
    return results

"""What a policy answers."""

from typing import Any, NamedTuple

from rlapps.spaces import Floats


class Decision(NamedTuple):
    action: Any
    probability: float | None  # None for a continuous action that was sampled.
    state: list[float] | None

    @property
    def info(self) -> dict[str, Any]:
        """What else the policy can tell, such as a move's value. It is no part of the tuple."""
        return dict(getattr(self, "told", {}))


class Informed(Decision):
    told: dict[str, Any]


class Decisions(NamedTuple):
    """A batch, in flat form."""

    actions: Floats
    probabilities: Floats | None
    states: Floats | None

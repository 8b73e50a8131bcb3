"""What a problem puts into every policy file that is made for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.envs.spec import EnvSpec
from rlapps.policy.manifest import OperationCall


class Stage(NamedTuple):
    """A call of an operation, with its arrays. `stage` makes one."""

    call: OperationCall
    arrays: dict[str, NDArray[Any]]


def stage(id: str, version: int = 1, /, **arguments: Any) -> Stage:
    """A call of a registered operation. Arrays are copied to the file; the rest must be JSON."""
    arrays = {k: v.copy() for k, v in arguments.items() if isinstance(v, np.ndarray)}
    rest = {k: v for k, v in arguments.items() if k not in arrays}
    config = {k: v.item() if isinstance(v, np.generic) else v for k, v in rest.items()}
    return Stage(OperationCall(id=id, version=version, config=config), arrays)


@dataclass(frozen=True, eq=False, kw_only=True)
class PolicySpec(EnvSpec):
    guards: tuple[Stage, ...] = ()  # Finishing operations that every one of its policies carries.
    facts: Mapping[str, Any] = field(default_factory=dict)  # JSON, for its policies' manifests.
    # How long a served decision waits for its reward, and what it counts as if none comes.
    reward_window_seconds: float = 0.0
    default_reward: float | None = None
    opening: tuple[float, ...] | None = None  # The first observation, if it is always the same.
    example: tuple[float, ...] | None = None  # A likely first observation, to show to clients.

    @property
    def manifest_fields(self) -> dict[str, Any]:
        names = "observations", "actions", "example", "reward_window_seconds", "default_reward"
        return {name: getattr(self, name) for name in names} | {"facts": dict(self.facts)}

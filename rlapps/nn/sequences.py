"""A batch for a network with memory, which stands where an array of inputs otherwise does."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rlapps.spaces import Integers


@dataclass(frozen=True)
class Sequences:
    """So many runs of inputs, by step and then by run. The batch is the chosen `rows` of them.

    Each lies within one episode, and is read from an empty memory.
    """

    inputs: Any
    count: int
    rows: Integers
    actions: Any = None  # For a critic, one for each of the `rows`.

    def __len__(self) -> int:
        return len(self.rows)


def paired(inputs: Any, actions: Any) -> Any:
    """A critic's inputs."""
    if isinstance(inputs, Sequences):
        return replace(inputs, actions=actions)
    return np.concatenate([inputs, actions], axis=1)

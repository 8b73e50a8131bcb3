"""What lets members with the same weights take different roles."""

from typing import TYPE_CHECKING

import numpy as np

from rlapps.spaces import Floats
from rlapps.spaces.columns import checked_width

if TYPE_CHECKING:
    from rlapps.policy.onnx_graph import Graph


class MemberCode:
    """Appends `count` columns, of which the one at `place` is 1."""

    def __init__(self, place: int, count: int) -> None:
        self.values = (np.arange(checked_width(count)) == place).astype(np.float64)

    def __call__(self, rows: Floats) -> Floats:
        code = np.broadcast_to(self.values, (*rows.shape[:-1], len(self.values)))
        return np.concatenate([rows, code], axis=-1)


def member_code(graph: "Graph", rows: str, operation: MemberCode) -> str:
    zeros = graph("Mul", graph("Gather", rows, [0], axis=1), 0.0)
    return graph("Concat", rows, graph("Add", zeros, operation.values), axis=1)

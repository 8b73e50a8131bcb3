"""A hierarchical policy as it is served: a machine whose state is the active subtask."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.errors import UserError
from rlapps.policy.linear import strides_of
from rlapps.spaces import Floats, Integers, Space

MACHINE = "subtask-machine"


class Machine:
    """Each observation moves it to `successors[state, observation]`, which then scores the actions.

    It starts in state 0. A state is called `names[state]`, and its scores are
    `scores[tables[state], observation]`. Any further arguments are what its learner would need to
    go on.
    """

    few_states = True

    def __init__(
        self,
        names: list[str],
        sizes: Integers,
        successors: NDArray[Any],
        tables: Integers,
        scores: NDArray[Any],
        **learned: Any,
    ) -> None:
        self.names, self.strides = names, strides_of(sizes).astype(float)
        self.successors, self.tables = successors.astype(np.int64), tables
        self.scores, self.initial_state = scores.astype(np.float64), np.zeros(1)
        shapes = successors.shape, tables.shape, scores.shape[1]
        if shapes != ((len(names), sizes.prod()), (len(names),), sizes.prod()) or not (
            0 <= successors.min() <= successors.max() < len(names)
            and 0 <= tables.min() <= tables.max() < len(scores)
        ):
            raise ValueError("the machine's tables do not fit each other")

    def check(self, state: Floats, observations: Space) -> None:
        if not (state[0].is_integer() and 0 <= state[0] < len(self.names)):
            raise UserError("state does not name a subtask. Send back the last reply's state.")

    def step(self, rows: Floats, states: Floats) -> tuple[Floats, Floats]:
        seen = rows.dot(self.strides).astype(np.int64)
        active = self.successors[states[:, 0].astype(np.int64), seen]
        return self.scores[self.tables[active], seen], active[:, None].astype(np.float64)

    def remember(self, states: Floats, actions: Floats) -> None:
        """Only observations end a subtask."""

    def info(self, state: Floats) -> dict[str, Any]:
        return {"subtask": self.names[int(state[0])]}

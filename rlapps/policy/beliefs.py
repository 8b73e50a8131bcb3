"""Acting when the state is hidden: a Bayes filter, and values that are piecewise linear in it."""

import numpy as np

from rlapps.errors import UserError
from rlapps.spaces import Floats, Integers, Space

_NO_ACTION = -1.0
_MOST_ACTIONS = 100_000


class Belief:
    """Turns observations into a belief. Its state is that belief, then the last action.

    `transitions` is by action, state and next state; `emissions` by action, next state and
    observation. Nothing is observed before the first action, so that observation is not read.
    """

    def __init__(self, start: Floats, transitions: Floats, emissions: Floats) -> None:
        if (
            not transitions.shape
            == (*emissions.shape[:2], len(start))
            == (len(emissions), *start.shape * 2)
        ):
            raise ValueError("the belief's arrays are not for the same states and actions")
        self.transitions, self.emissions = transitions, emissions
        self.initial_state = np.append(start, _NO_ACTION)

    def check(self, state: Floats, observations: Space) -> None:
        belief, action = state[:-1], state[-1]
        if belief.min() < 0 or abs(belief.sum() - 1) > 1e-4:
            raise UserError("state does not hold a belief. Send back the last reply's state.")
        if action not in range(-1, len(self.transitions)):
            raise UserError("state does not end with an action. Send back the last reply's state.")

    def update(self, beliefs: Floats, action: int, signals: Integers) -> Floats:
        """Bayes' rule, for beliefs that all took `action`."""
        if signals.max() >= self.emissions.shape[-1]:
            raise UserError("The observation says that an episode starts, but state is not new.")
        joint: Floats = beliefs.dot(self.transitions[action]) * self.emissions[action].T[signals]
        probs = joint.sum(axis=1, keepdims=True)
        if not probs.all():
            raise UserError("The model says that this observation cannot follow the last action.")
        result: Floats = joint / probs
        return result

    def step(self, rows: Floats, states: Floats) -> tuple[Floats, Floats]:
        states = states.copy()
        for action in np.unique(states[:, -1]):
            if action != _NO_ACTION:
                chosen = states[:, -1] == action
                signals = rows[chosen, 0].astype(np.int64)
                states[chosen, :-1] = self.update(states[chosen, :-1], int(action), signals)
        return states[:, :-1], states

    def remember(self, states: Floats, actions: Floats) -> None:
        states[:, -1] = actions[:, 0]


class AlphaVectors:
    """An action's value is the best of its vectors at the belief."""

    def __init__(self, vectors: Floats, actions: Integers, action_count: int) -> None:
        if action_count > _MOST_ACTIONS:
            raise UserError(f"A plan over beliefs can have at most {_MOST_ACTIONS:,} actions.")
        self.groups = [vectors[actions == action].T.copy() for action in range(action_count)]
        self.floor = float(vectors.min()) - 1.0

    def __call__(self, beliefs: Floats) -> Floats:
        best = [beliefs.dot(group).max(axis=-1, initial=self.floor) for group in self.groups]
        return np.stack(best, axis=-1)

"""The batched environment. It resets in the same step, and its arrays are updated in place."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.compiled.jit import compiled, kernel
from rlapps.errors import UserError
from rlapps.problems.frame import Frame, new_frame
from rlapps.problems.problem import Problem
from rlapps.problems.spaces import LARGEST, Booleans, Floats, Integers
from rlapps.problems.state import State


class Ledger(NamedTuple):
    """Episode accounts, and what it takes to check a step: compiled learners check no bounds."""

    max_steps: int
    observation_sizes: Integers
    action_sizes: Integers
    lengths: Integers
    returns: Floats
    totals: Floats  # Indexed by the three constants below.


EPISODES, RETURNS, LENGTHS = range(3)


@kernel
def _observation_fits(ledger: Ledger, observations: Floats, copy: int) -> bool:
    row, sizes, finite, discrete = observations[copy], ledger.observation_sizes, 0, 0
    for column in range(len(row)):  # With no branch, so that a wide row vectorises.
        finite += abs(row[column]) <= LARGEST
        discrete |= sizes[column]
    for column in range(len(row) if discrete else 0):
        if sizes[column] and not 0 <= row[column] <= sizes[column] - 1:
            return False
    return finite == len(row)


@kernel
def _mask_allows_something(ledger: Ledger, masks: Booleans, copy: int) -> bool:
    start = 0
    for size in ledger.action_sizes:
        allowed = size == 0
        for action in range(start, start + size):
            allowed |= masks[copy, np.uint64(action)]  # With no branch to mispredict.
        if not allowed:
            return False
        start += size
    return True


@kernel
def is_ready(frame: Frame, ledger: Ledger, copy: int) -> bool:
    """Whether a learner can act on this copy."""
    fits = _observation_fits(ledger, frame.observations, copy)
    return fits and _mask_allows_something(ledger, frame.masks, copy)


@kernel
def book(frame: Frame, ledger: Ledger, copy: int) -> bool:
    """Account for a step that has just been taken, and say whether its numbers are valid."""
    ledger.lengths[copy] += 1
    ledger.returns[copy] += frame.rewards[copy]
    if frame.terminated[copy] or frame.truncated[copy]:
        ledger.totals[EPISODES] += 1
        ledger.totals[RETURNS] += ledger.returns[copy]
        ledger.totals[LENGTHS] += ledger.lengths[copy]
        ledger.lengths[copy], ledger.returns[copy] = 0, 0.0
        if not _observation_fits(ledger, frame.final_observations, copy):
            return False
        if not _mask_allows_something(ledger, frame.final_masks, copy):
            # Nobody acts on it, but a cut episode bootstraps from its best action.
            for action in range(frame.final_masks.shape[1]):
                frame.final_masks[copy, action] = True
    for column in range(frame.measures.shape[1]):
        if not abs(frame.measures[copy, column]) <= LARGEST:
            return False
    return abs(frame.rewards[copy]) <= LARGEST and is_ready(frame, ledger, copy)


@kernel
def book_these(frame: Frame, ledger: Ledger, copies: Integers) -> bool:
    valid = True
    for copy in copies:
        valid &= book(frame, ledger, copy)
    return valid


@kernel
def arrival(frame: Frame, copy: int) -> tuple[Floats, Booleans]:
    """The observation and mask that a step led to, before any reset."""
    if frame.terminated[copy] or frame.truncated[copy]:
        return frame.final_observations[copy], frame.final_masks[copy]
    return frame.observations[copy], frame.masks[copy]


@kernel
def _all_ready(frame: Frame, ledger: Ledger) -> bool:
    ready = True
    for copy in range(len(frame.rewards)):
        ready &= is_ready(frame, ledger, copy)
    return ready


class Env(ABC):
    """`copies` episodes side by side. Rows are in the flat form of the problem's spaces."""

    def __init__(self, problem: Problem, copies: int) -> None:
        self.problem = problem
        observed, acted = problem.inputs.sizes, problem.actions.columns.sizes
        self.frame = new_frame(copies, len(observed), acted, len(problem.measures))
        lengths, returns = np.zeros(copies, np.int64), np.zeros(copies)
        self.ledger = Ledger(problem.max_steps, observed, acted, lengths, returns, np.zeros(3))
        self._everyone = np.ones(copies, bool)

    def reset(self, seeds: NDArray[np.uint64]) -> Frame:
        """Start a new episode in each copy. A seed decides that episode and all after it."""
        self.ledger.lengths[:], self.ledger.returns[:] = 0, 0.0
        self._reset(seeds)
        if not compiled(_all_ready)(self.frame, self.ledger):
            raise self._fault()
        return self.frame

    def step(self, actions: Floats, active: Booleans | None = None) -> Frame:
        """Take one action in each copy, or only in the `active` ones."""
        self.frame.actions[:] = actions
        if not self._step(self._everyone if active is None else active):
            raise self._fault()
        return self.frame

    def run(self, act: Callable[..., None], agent: Any, steps: int) -> None:
        """Take `steps` in the first copy, calling the kernel `act(agent, frame)` after each.

        `act` learns from the frame and writes the next action to it.
        """
        if not self._run(act, agent, steps):
            raise self._fault()

    def episode_metrics(self) -> dict[str, float]:
        """Means over the episodes that ended since the last call."""
        episodes, returns, lengths = self.ledger.totals.tolist()
        self.ledger.totals[:] = 0
        if not episodes:
            return {}
        return {"episode_return": returns / episodes, "episode_length": lengths / episodes}

    def late_measures(self) -> dict[str, Floats]:
        """The last step's measures that the problem does not list: only playing reveals them."""
        return {}

    def state(self) -> State:
        accounts = {name: getattr(self.ledger, name) for name in ("lengths", "returns", "totals")}
        return self.frame._asdict() | accounts

    @abstractmethod
    def restore(self, state: State) -> bool:
        """Return to a `state()`. False means that the open episodes had to start again."""

    @abstractmethod
    def picture(self) -> NDArray[np.uint8]:
        """The first copy, in RGB. Only the environment of a Problem's `film` need manage it."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _reset(self, seeds: NDArray[np.uint64]) -> None: ...

    @abstractmethod
    def _step(self, active: Booleans) -> bool: ...

    def _run(self, act: Callable[..., None], agent: Any, steps: int) -> bool:
        first = np.arange(len(self._everyone)) == 0

        def step(*_: Any) -> bool:
            return self._step(first)

        return interact(step, compiled(act), None, self.frame, self.ledger, agent, steps)

    def _fault(self) -> UserError:
        frame, columns = self.frame, self.problem.inputs
        what = "an action mask that allows nothing, in an episode that has not ended"
        for reward in frame.rewards[~(abs(frame.rewards) <= LARGEST)]:
            what = f"a reward of {_spelled(reward)}"
        for copy, column in np.argwhere(~(abs(frame.measures) <= LARGEST)):
            what = f"a {self.problem.measures[column]} of {_spelled(frame.measures[copy, column])}"
        for rows in (frame.observations, frame.final_observations):
            chosen = (rows >= 0) & (rows <= columns.high)
            for copy, column in np.argwhere(~np.where(columns.sizes, chosen, abs(rows) <= LARGEST)):
                value, name = rows[copy, column], columns.names[column]
                what = f"{_spelled(value)} as its observation {name}".rstrip()
                if columns.sizes[column] and np.isfinite(value):
                    what = f"an observation outside its discrete space {name}".rstrip()
        return UserError(f"The environment returned {what}.")


def _spelled(number: float) -> str:
    return "NaN" if np.isnan(number) else f"{number:g}"


@kernel
def interact(
    step: Callable[..., bool],
    act: Callable[..., None],
    world: Any,
    frame: Frame,
    ledger: Ledger,
    agent: Any,
    steps: int,
) -> bool:
    """The loop behind `Env.run`, compiled or not. False means that a step was not valid."""
    for _ in range(steps):
        if not step(world, frame, ledger, 0):
            return False
        act(agent, frame)
    return True

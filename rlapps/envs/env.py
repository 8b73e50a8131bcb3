"""The batched environment. It resets in the same step, and its arrays are updated in place."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.compiled.jit import compiled, kernel
from rlapps.envs.frame import Frame, new_frame
from rlapps.envs.penalty import Penalty
from rlapps.envs.spec import EnvSpec
from rlapps.envs.state import State
from rlapps.errors import UserError
from rlapps.spaces import LARGEST, Booleans, Floats, Integers


class EpisodeStats(NamedTuple):
    """Episode statistics, and what it takes to check a step: compiled learners check no bounds."""

    max_steps: int
    observation_sizes: Integers
    action_sizes: Integers
    lengths: Integers
    returns: Floats
    totals: Floats  # Indexed by the three constants below.


EPISODES, RETURNS, LENGTHS = range(3)


@kernel
def _observation_fits(stats: EpisodeStats, observations: Floats, env_id: int) -> bool:
    row, sizes, finite, discrete = observations[env_id], stats.observation_sizes, 0, 0
    for column in range(len(row)):  # With no branch, so that a wide row vectorises.
        finite += abs(row[column]) <= LARGEST
        discrete |= sizes[column]
    for column in range(len(row) if discrete else 0):
        if sizes[column] and not 0 <= row[column] <= sizes[column] - 1:
            return False
    return finite == len(row)


@kernel
def _mask_allows_something(stats: EpisodeStats, masks: Booleans, env_id: int) -> bool:
    start = 0
    for size in stats.action_sizes:
        allowed = size == 0
        for action in range(start, start + size):
            allowed |= masks[env_id, np.uint64(action)]  # With no branch to mispredict.
        if not allowed:
            return False
        start += size
    return True


@kernel
def is_ready(frame: Frame, stats: EpisodeStats, env_id: int) -> bool:
    """Whether a learner can act on this env."""
    fits = _observation_fits(stats, frame.observations, env_id)
    return fits and _mask_allows_something(stats, frame.masks, env_id)


@kernel
def record_step(frame: Frame, stats: EpisodeStats, env_id: int) -> bool:
    """Record a step that has just been taken, and say whether its numbers are valid."""
    stats.lengths[env_id] += 1
    stats.returns[env_id] += frame.rewards[env_id]
    if frame.terminated[env_id] or frame.truncated[env_id]:
        stats.totals[EPISODES] += 1
        stats.totals[RETURNS] += stats.returns[env_id]
        stats.totals[LENGTHS] += stats.lengths[env_id]
        stats.lengths[env_id], stats.returns[env_id] = 0, 0.0
        if not _observation_fits(stats, frame.final_observations, env_id):
            return False
        if not _mask_allows_something(stats, frame.final_masks, env_id):
            # Nobody acts on it, but a cut episode bootstraps from its best action.
            for action in range(frame.final_masks.shape[1]):
                frame.final_masks[env_id, action] = True
    for column in range(frame.measures.shape[1]):
        if not abs(frame.measures[env_id, column]) <= LARGEST:
            return False
    return abs(frame.rewards[env_id]) <= LARGEST and is_ready(frame, stats, env_id)


@kernel
def record_steps(frame: Frame, stats: EpisodeStats, env_ids: Integers) -> bool:
    """Count a step of these environments in their episodes, and say whether it was valid."""
    valid = True
    for env_id in env_ids:
        valid &= record_step(frame, stats, env_id)
    return valid


@kernel
def arrival(frame: Frame, env_id: int) -> tuple[Floats, Booleans]:
    """The observation and mask that a step led to, before any reset."""
    if frame.terminated[env_id] or frame.truncated[env_id]:
        return frame.final_observations[env_id], frame.final_masks[env_id]
    return frame.observations[env_id], frame.masks[env_id]


@kernel
def _all_ready(frame: Frame, stats: EpisodeStats) -> bool:
    ready = True
    for env_id in range(len(frame.rewards)):
        ready &= is_ready(frame, stats, env_id)
    return ready


class Env(ABC):
    """`n_envs` episodes side by side. Rows are in the flat form of the problem's spaces."""

    def __init__(self, problem: EnvSpec, n_envs: int) -> None:
        self.problem = problem
        observed, acted = problem.inputs.sizes, problem.actions.columns.sizes
        self.frame = new_frame(n_envs, len(observed), acted, len(problem.measures))
        lengths, returns = np.zeros(n_envs, np.int64), np.zeros(n_envs)
        self.stats = EpisodeStats(problem.max_steps, observed, acted, lengths, returns, np.zeros(3))
        self._everyone = np.ones(n_envs, bool)
        self.penalty: Penalty | None = None  # For training. Its statistics keep the true rewards.

    def reset(self, seeds: NDArray[np.uint64]) -> Frame:
        """Start a new episode in each env. A seed decides that episode and all after it."""
        self.stats.lengths[:], self.stats.returns[:] = 0, 0.0
        self._reset(seeds)
        if not compiled(_all_ready)(self.frame, self.stats):
            raise self._fault()
        return self.frame

    def step(self, actions: Floats, active: Booleans | None = None) -> Frame:
        """Take one action in each env, or only in the `active` ones."""
        self.frame.actions[:] = actions
        if not self._charged_step(self._everyone if active is None else active):
            raise self._fault()
        return self.frame

    def _charged_step(self, active: Booleans) -> bool:
        if (valid := self._step(active)) and self.penalty:
            self.penalty.charge(self.frame, active)
        return valid

    def run(self, act: Callable[..., None], agent: Any, steps: int) -> None:
        """Take `steps` in the first env, calling the kernel `act(agent, frame)` after each.

        `act` learns from the frame and writes the next action to it.
        """
        if not self._run(act, agent, steps):
            raise self._fault()

    def episode_metrics(self) -> dict[str, float]:
        """Means over the episodes that ended since the last call."""
        episodes, returns, lengths = self.stats.totals.tolist()
        self.stats.totals[:] = 0
        if not episodes:
            return {}
        return {"episode_return": returns / episodes, "episode_length": lengths / episodes}

    def late_measures(self) -> dict[str, Floats]:
        """The last step's measures that the problem does not list: only playing reveals them."""
        return {}

    def state(self) -> State:
        stats = {name: getattr(self.stats, name) for name in ("lengths", "returns", "totals")}
        return self.frame._asdict() | stats

    @abstractmethod
    def restore(self, state: State) -> bool:
        """Return to a `state()`. False means that the open episodes had to start again."""

    @abstractmethod
    def picture(self) -> NDArray[np.uint8]:
        """The first env, in RGB. Only the environment of a Problem's `renderer` need manage it."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _reset(self, seeds: NDArray[np.uint64]) -> None: ...

    @abstractmethod
    def _step(self, active: Booleans) -> bool: ...

    def _run(self, act: Callable[..., None], agent: Any, steps: int) -> bool:
        first = np.arange(len(self._everyone)) == 0

        def step(*_: Any) -> bool:
            return self._charged_step(first)

        return interact(step, compiled(act), None, self.frame, self.stats, agent, steps)

    def _fault(self) -> UserError:
        frame, columns = self.frame, self.problem.inputs
        what = "an action mask that allows nothing, in an episode that has not ended"
        for reward in frame.rewards[~(abs(frame.rewards) <= LARGEST)]:
            what = f"a reward of {_spelled(reward)}"
        for env_id, column in np.argwhere(~(abs(frame.measures) <= LARGEST)):
            what = (
                f"a {self.problem.measures[column]} of {_spelled(frame.measures[env_id, column])}"
            )
        for rows in (frame.observations, frame.final_observations):
            chosen = (rows >= 0) & (rows <= columns.high)
            for env_id, column in np.argwhere(
                ~np.where(columns.sizes, chosen, abs(rows) <= LARGEST)
            ):
                value, name = rows[env_id, column], columns.names[column]
                what = f"{_spelled(value)} as its observation {name}".rstrip()
                if columns.sizes[column] and np.isfinite(value):
                    what = f"an observation outside its discrete space {name}".rstrip()
        return UserError(f"The environment returned {what}.")


# It takes the spec, the number of environments, and the steps that they will take in all, or 0 if
# only a few.
MakeEnv = Callable[[Any, int, int], Env]


def env_of(spec: EnvSpec, n_envs: int, steps: int = 0) -> Env:
    if spec.make_env is None:
        raise UserError("This needs a simulator, and the task has only records.")
    env: Env = spec.make_env(spec, n_envs, steps)
    return env


def _spelled(number: float) -> str:
    return "NaN" if np.isnan(number) else f"{number:g}"


@kernel
def interact(
    step: Callable[..., bool],
    act: Callable[..., None],
    world: Any,
    frame: Frame,
    stats: EpisodeStats,
    agent: Any,
    steps: int,
) -> bool:
    """The loop behind `Env.run`, compiled or not. False means that a step was not valid."""
    for _ in range(steps):
        if not step(world, frame, stats, 0):
            return False
        act(agent, frame)
    return True

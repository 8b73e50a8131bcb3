"""On-policy steps, and their advantages."""

import math
from typing import NamedTuple

import numpy as np

from rlapps.agents.deep.distributions import sample_choices, sample_gaussian
from rlapps.agents.deep.inputs import Moments, observe
from rlapps.agents.deep.products import Singles
from rlapps.compiled.jit import array_kernel, kernel
from rlapps.compiled.rng import Rng
from rlapps.compiled.rows import copy_row
from rlapps.problems.spaces import Booleans, Floats, Integers


class Rollout(NamedTuple):
    """Row `t * copies + copy` is step t of a copy."""

    inputs: np.ndarray
    masks: Booleans
    actions: Floats
    log_chances: Floats
    advantages: Floats
    returns: Floats  # A column for the reward, and one for the cost if it is limited.
    starts: Booleans  # Whether the row before belongs to another episode.


class Outcomes(NamedTuple):
    """Of one kind of reward, by step and copy. A copy's steps beyond its `length` are not real."""

    rewards: Floats
    values: Floats  # With one more step, for the observation that comes next.
    final_values: Floats  # Of the last observation of an episode that was cut.
    terminated: Booleans
    truncated: Booleans
    lengths: Integers
    durations: Floats  # Of each step, in the unit of time that `gamma` is for.


def new_rollout(rows: int, inputs: int, dtype: type, sizes: Integers, heads: int) -> Rollout:
    return Rollout(
        inputs=np.zeros((rows, inputs), dtype),
        masks=np.ones((rows, sizes.sum()), bool),
        actions=np.zeros((rows, len(sizes))),
        log_chances=np.zeros(rows),
        advantages=np.zeros(rows),
        returns=np.zeros((rows, heads)),
        starts=np.zeros(rows, bool),
    )


@array_kernel
def sample(
    outputs: Singles,
    masks: Booleans,
    choices: Integers,
    log_stds: Singles,
    rng: Rng,
    rollout: Rollout,
    first: int,
) -> None:
    """Sample an action for each copy, into the rollout's rows from `first` on."""
    chances = np.empty(outputs.shape[1])
    for copy in range(len(outputs)):
        row, action = first + copy, rollout.actions[first + copy]
        if len(choices):
            copy_row(masks[copy], rollout.masks[row])
            log_chance = sample_choices(outputs[copy], masks[copy], choices, rng, chances, action)
        else:
            log_chance = sample_gaussian(outputs[copy], log_stds, rng, action)
        rollout.log_chances[row] = log_chance


@kernel
def scale_rewards(outcomes: Outcomes, gamma: float, moments: Moments, running: Floats) -> None:
    """Divide by the deviation of the discounted return. Nothing is clipped."""
    for copy in range(len(outcomes.lengths)):
        for step in range(outcomes.lengths[copy]):
            discount = gamma ** outcomes.durations[step, copy]
            running[copy, 0] = discount * running[copy, 0] + outcomes.rewards[step, copy]
            observe(moments, running[copy : copy + 1])
            if outcomes.terminated[step, copy] or outcomes.truncated[step, copy]:
                running[copy, 0] = 0.0
    # A return that never varies has no deviation, so its size sets a floor.
    size = max(math.sqrt(moments.squares[0] / max(moments.seen[0], 1)), abs(moments.mean[0]) / 10)
    scale = 1 / size if size > 0 else 1.0
    for copy in range(len(outcomes.lengths)):
        for step in range(outcomes.lengths[copy]):
            outcomes.rewards[step, copy] *= scale


@kernel
def estimate_advantages(outcomes: Outcomes, gamma: float, decay: float, out: Floats) -> None:
    """Generalised advantage estimation (Schulman et al., 2016), by step and copy."""
    for copy in range(len(outcomes.lengths)):
        advantage = 0.0
        for step in range(outcomes.lengths[copy] - 1, -1, -1):
            next_value = outcomes.values[step + 1, copy]
            if outcomes.terminated[step, copy]:
                next_value, advantage = 0.0, 0.0
            elif outcomes.truncated[step, copy]:
                # A time limit is not a death: keep bootstrapping.
                next_value, advantage = outcomes.final_values[step, copy], 0.0
            discount = gamma ** outcomes.durations[step, copy]
            target = outcomes.rewards[step, copy] + discount * next_value
            error = target - outcomes.values[step, copy]
            out[step, copy] = advantage = error + discount * decay * advantage

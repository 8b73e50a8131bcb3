"""On-policy steps, and their advantages."""

import math
from typing import NamedTuple

import numpy as np

from rlapps.agents.inputs import Inputs, RunningMoments, update_moments
from rlapps.compiled.jit import array_kernel, kernel
from rlapps.compiled.rng import Rng
from rlapps.compiled.rows import copy_row
from rlapps.nn.distributions import (
    Layout,
    logits_of,
    sample_choices,
    sample_gaussian,
    sample_state_dependent,
)
from rlapps.spaces import Booleans, Float32Array, Floats, Integers


class Rollout(NamedTuple):
    """Row `t * n_envs + env_id` is step t of an environment."""

    masks: Booleans
    actions: Floats  # The discrete elements, then the continuous ones from -1 to 1.
    log_probs: Floats
    advantages: Floats
    returns: Floats  # A column for the reward, and one for the cost if it is limited.
    features: Float32Array  # On which state-dependent noise depends.


class Outcomes(NamedTuple):
    """Of one kind of reward, by step and environment. Steps beyond the `lengths` are not real."""

    rewards: Floats
    values: Floats  # With one more step, for the observation that comes next.
    final_values: Floats  # Of the last observation of an episode that was cut.
    terminated: Booleans
    truncated: Booleans
    lengths: Integers
    durations: Floats  # Of each step, in the unit of time that `gamma` is for.


class RolloutBuffer:
    """`length` steps of each environment. `heads` is 2 if the cost is learned beside the reward."""

    def __init__(
        self, length: int, n_envs: int, inputs: Inputs, sizes: Integers, heads: int, features: int
    ) -> None:
        self.length, rows = length, length * n_envs
        self.inputs: np.ndarray = np.zeros((rows, inputs.width), inputs.dtype)
        self.episode_starts = np.zeros(rows, bool)
        self.rollout = Rollout(
            masks=np.ones((rows, sizes.sum()), bool),
            actions=np.zeros((rows, len(sizes))),
            log_probs=np.zeros(rows),
            advantages=np.zeros(rows),
            returns=np.zeros((rows, heads)),
            features=np.zeros((rows, features), np.float32),
        )
        self.rewards, self.final_values = np.zeros((2, heads, length, n_envs))
        self.values = np.zeros((heads, length + 1, n_envs))
        self.terminated, self.truncated = np.zeros((2, length, n_envs), bool)
        self.lengths, self.durations = np.zeros(n_envs, np.int64), np.ones((length, n_envs))

    def outcomes(self, head: int) -> Outcomes:
        arrays = self.rewards[head], self.values[head], self.final_values[head]
        return Outcomes(*arrays, self.terminated, self.truncated, self.lengths, self.durations)


@array_kernel
def sample(
    outputs: Float32Array,
    masks: Booleans,
    layout: Layout,
    log_stds: Float32Array,
    draws: Floats,
    rng: Rng,
    rollout: Rollout,
    first: int,
) -> None:
    """Sample an action for each environment, into the rollout's rows from `first` on.

    `draws` are each environment's for state-dependent exploration, and have no columns without it.
    """
    count, own_stds = len(layout.choices), log_stds[layout.means - layout.centres :]
    room = np.empty((2, masks.shape[1]))
    logits, probs = room[0], room[1]
    variances = np.empty(draws.shape[1])
    for i in range(len(variances)):
        variances[i] = math.exp(2.0 * own_stds[i])
    for env_id in range(len(outputs)):
        row, log_prob = first + env_id, 0.0
        action, means = rollout.actions[row], outputs[env_id, layout.means :]
        if count:
            copy_row(masks[env_id], rollout.masks[row])
            logits_of(layout, outputs[env_id], log_stds, logits)
            log_prob = sample_choices(logits, masks[env_id], layout.choices, rng, probs, action)
        if len(variances):
            log_prob += sample_state_dependent(
                means, rollout.features[row], variances, draws[env_id], action[count:]
            )
        else:
            log_prob += sample_gaussian(means, own_stds, rng, action[count:])
        rollout.log_probs[row] = log_prob


@kernel
def scale_rewards(
    outcomes: Outcomes, gamma: float, moments: RunningMoments, running: Floats
) -> None:
    """Divide by the deviation of the discounted return. Nothing is clipped."""
    for env_id in range(len(outcomes.lengths)):
        for step in range(outcomes.lengths[env_id]):
            discount = gamma ** outcomes.durations[step, env_id]
            running[env_id, 0] = discount * running[env_id, 0] + outcomes.rewards[step, env_id]
            update_moments(moments, running[env_id : env_id + 1])
            if outcomes.terminated[step, env_id] or outcomes.truncated[step, env_id]:
                running[env_id, 0] = 0.0
    # A return that never varies has no deviation, so its size sets a floor.
    size = max(math.sqrt(moments.squares[0] / max(moments.seen[0], 1)), abs(moments.mean[0]) / 10)
    scale = 1 / size if size > 0 else 1.0
    for env_id in range(len(outcomes.lengths)):
        for step in range(outcomes.lengths[env_id]):
            outcomes.rewards[step, env_id] *= scale


@kernel
def gae(outcomes: Outcomes, gamma: float, gae_lambda: float, out: Floats) -> None:
    """Generalised advantage estimation (Schulman et al., 2016), by step and environment."""
    for env_id in range(len(outcomes.lengths)):
        advantage = 0.0
        for step in range(outcomes.lengths[env_id] - 1, -1, -1):
            next_value = outcomes.values[step + 1, env_id]
            if outcomes.terminated[step, env_id]:
                next_value, advantage = 0.0, 0.0
            elif outcomes.truncated[step, env_id]:
                # A time limit is not a death: keep bootstrapping.
                next_value, advantage = outcomes.final_values[step, env_id], 0.0
            discount = gamma ** outcomes.durations[step, env_id]
            target = outcomes.rewards[step, env_id] + discount * next_value
            error = target - outcomes.values[step, env_id]
            out[step, env_id] = advantage = error + discount * gae_lambda * advantage

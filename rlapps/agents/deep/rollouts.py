"""Collecting on-policy steps, and estimating their advantages."""

from typing import NamedTuple

import numpy as np

from rlapps.agents.deep.dense import Dense, forward
from rlapps.agents.deep.distributions import sample_choices, sample_gaussian
from rlapps.agents.deep.normalisers import Moments, observe, standardise
from rlapps.agents.deep.products import Singles
from rlapps.compiled.jit import array_kernel, kernel
from rlapps.compiled.rng import Rng
from rlapps.problems.env import Frame
from rlapps.problems.spaces import Booleans, Floats, Integers


class Networks(NamedTuple):
    actor: Dense
    critic: Dense
    choices: Integers  # For each element of a discrete action; empty for a continuous one.
    log_stds: Singles
    log_std_gradients: Singles


class Rollout(NamedTuple):
    """Row `t * copies + copy` is step t of a copy."""

    inputs: Singles
    masks: Booleans
    actions: Floats
    log_chances: Floats
    advantages: Floats
    returns: Floats


class Outcomes(NamedTuple):
    """By step and copy."""

    rewards: Floats
    terminated: Booleans
    truncated: Booleans
    final_values: Floats  # Of the last observation of an episode that was cut.


def new_rollout(rows: int, inputs: int, choices: int, elements: int) -> Rollout:
    arrays = np.zeros((rows, inputs), np.float32), np.ones((rows, choices), bool)
    return Rollout(
        *arrays, np.zeros((rows, elements)), np.zeros(rows), np.zeros(rows), np.zeros(rows)
    )


@array_kernel
def decide(
    nets: Networks,
    moments: Moments,
    clip: float,
    rollout: Rollout,
    first: int,
    features: Floats,
    masks: Booleans,
    rng: Rng,
) -> None:
    """Sample an action for each copy, into the rollout's rows from `first` on."""
    inputs = rollout.inputs[first : first + len(features)]
    observe(moments, features)
    standardise(moments, clip, features, inputs)
    outputs = forward(nets.actor, inputs)
    chances = np.empty(outputs.shape[1])
    for copy in range(len(features)):
        row, action = first + copy, rollout.actions[first + copy]
        if len(nets.choices):
            for i in range(masks.shape[1]):
                rollout.masks[row, i] = masks[copy, i]
            log_chance = sample_choices(
                outputs[copy], masks[copy], nets.choices, rng, chances, action
            )
        else:
            log_chance = sample_gaussian(outputs[copy], nets.log_stds, rng, action)
        rollout.log_chances[row] = log_chance


@kernel
def record(outcomes: Outcomes, step: int, frame: Frame) -> bool:
    """Keep a step's outcomes, and say whether an episode was cut."""
    cut = False
    for copy in range(len(frame.rewards)):
        outcomes.rewards[step, copy] = frame.rewards[copy]
        outcomes.terminated[step, copy] = frame.terminated[copy]
        outcomes.truncated[step, copy] = frame.truncated[copy]
        cut |= frame.truncated[copy]
    return cut


@array_kernel
def values_of(critic: Dense, inputs: Singles) -> Floats:
    values = np.empty(len(inputs))
    room = critic.outputs.shape[1] // critic.sizes[1:].max()
    for start in range(0, len(inputs), room):
        outputs = forward(critic, inputs[start : start + room])
        for row in range(len(outputs)):
            values[start + row] = outputs[row, 0]
    return values


@kernel
def scale_rewards(outcomes: Outcomes, gamma: float, moments: Moments, running: Floats) -> None:
    """Divide by the deviation of the discounted return. Nothing is clipped."""
    steps, copies = outcomes.rewards.shape
    for step in range(steps):
        for copy in range(copies):
            running[copy, 0] = gamma * running[copy, 0] + outcomes.rewards[step, copy]
        observe(moments, running)
        for copy in range(copies):
            if outcomes.terminated[step, copy] or outcomes.truncated[step, copy]:
                running[copy, 0] = 0.0
    # A return that never varies has no deviation, so its size sets a floor.
    scale = min(moments.scale[0], 10 / (abs(moments.mean[0]) + 1e-8))
    for step in range(steps):
        for copy in range(copies):
            outcomes.rewards[step, copy] *= scale


@kernel
def estimate_advantages(
    outcomes: Outcomes, values: Floats, last_values: Floats, gamma: float, decay: float, out: Floats
) -> None:
    """Generalised advantage estimation (Schulman et al., 2016), by step and copy."""
    steps, copies = outcomes.rewards.shape
    for copy in range(copies):
        next_value, advantage = last_values[copy], 0.0
        for step in range(steps - 1, -1, -1):
            if outcomes.terminated[step, copy]:
                next_value, advantage = 0.0, 0.0
            elif outcomes.truncated[step, copy]:
                # A time limit is not a death: keep bootstrapping.
                next_value, advantage = outcomes.final_values[step, copy], 0.0
            error = outcomes.rewards[step, copy] + gamma * next_value - values[step, copy]
            advantage = error + gamma * decay * advantage
            out[step, copy], next_value = advantage, values[step, copy]

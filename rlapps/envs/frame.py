"""The arrays through which an environment and a learner talk."""

from typing import NamedTuple

import numpy as np

from rlapps.spaces import Booleans, Floats, Integers


class Frame(NamedTuple):
    """The latest step of each env. Where an episode ended, `final_*` is how it did."""

    observations: Floats
    masks: Booleans
    actions: Floats
    rewards: Floats
    measures: Floats  # What the step added to each of the problem's measures.
    terminated: Booleans
    truncated: Booleans
    final_observations: Floats
    final_masks: Booleans


def new_frame(n_envs: int, width: int, action_sizes: Integers, measures: int) -> Frame:
    return Frame(
        observations=np.zeros((n_envs, width)),
        masks=np.ones((n_envs, action_sizes.sum()), bool),
        actions=np.zeros((n_envs, len(action_sizes))),
        rewards=np.zeros(n_envs),
        measures=np.zeros((n_envs, measures)),
        terminated=np.zeros(n_envs, bool),
        truncated=np.zeros(n_envs, bool),
        final_observations=np.zeros((n_envs, width)),
        final_masks=np.ones((n_envs, action_sizes.sum()), bool),
    )

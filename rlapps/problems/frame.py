"""The arrays through which an environment and a learner talk."""

from typing import NamedTuple

import numpy as np

from rlapps.problems.spaces import Booleans, Floats, Integers


class Frame(NamedTuple):
    """The latest step of each copy. Where an episode ended, `final_*` is how it did."""

    observations: Floats
    masks: Booleans
    actions: Floats
    rewards: Floats
    measures: Floats  # What the step added to each of the problem's measures.
    terminated: Booleans
    truncated: Booleans
    final_observations: Floats
    final_masks: Booleans


def new_frame(copies: int, width: int, action_sizes: Integers, measures: int) -> Frame:
    return Frame(
        observations=np.zeros((copies, width)),
        masks=np.ones((copies, action_sizes.sum()), bool),
        actions=np.zeros((copies, len(action_sizes))),
        rewards=np.zeros(copies),
        measures=np.zeros((copies, measures)),
        terminated=np.zeros(copies, bool),
        truncated=np.zeros(copies, bool),
        final_observations=np.zeros((copies, width)),
        final_masks=np.ones((copies, action_sizes.sum()), bool),
    )

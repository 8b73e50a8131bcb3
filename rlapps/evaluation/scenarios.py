"""Whether a simulator has only one scenario: it replays the same episode whatever the seed."""

from contextlib import closing
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from rlapps.compiled.rng import seeds
from rlapps.envs.env import env_of
from rlapps.evaluation.episodes import steps_of
from rlapps.policy.assembly import random_policy
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import PolicySpec
from rlapps.spaces import Floats

ONE_SCENARIO = (
    "This is one scenario: the environment replays the same episode whatever the seed. So a score "
    "is a single return, or the mean over a policy's own random choices. It has no interval, and "
    "says nothing of other scenarios."
)

_STREAM, _N_ENVS = 6, 2
_LEAST_STEPS = 1000  # Short episodes get more tries, in which a rare event may show.

_replays_random_play: WeakKeyDictionary[PolicySpec, bool] = WeakKeyDictionary()


def _replays(problem: PolicySpec, policy: Policy, episodes: int) -> bool:
    """Whether the policy's actions have the same effects in a twin with other seeds."""
    n_envs, taken = min(_N_ENVS, problem.batch_limit, policy.batch_limit), 0
    ours, theirs = seeds(2 * max(episodes, _LEAST_STEPS), _STREAM).reshape(2, -1)
    with closing(env_of(problem, n_envs)) as twin:
        # One episode ahead, for a simulator that ignores its seed but moves on at each reset.
        twin.reset(theirs[:n_envs])
        for step in steps_of(replace(problem, batch_limit=n_envs), policy, ours):
            if step.number == 0:
                if step.episodes[0] >= episodes and taken >= _LEAST_STEPS:
                    break
                start = twin.reset(np.resize(theirs[step.episodes], n_envs))
                if not np.array_equal(start.observations[step.env_ids], step.observations):
                    return False
                if step.masks is not None and (step.masks > start.masks[step.env_ids]).any():
                    return False
            frame, taken = step.env.frame, taken + len(step.env_ids)
            twin.step(frame.actions, np.isin(np.arange(n_envs), step.env_ids))
            if not all(map(np.array_equal, frame, twin.frame)):
                return False
    return True


def is_one_scenario(problem: PolicySpec, policy: Policy, samples: Floats) -> bool:
    """Random play may never get as far as chance begins, and a policy may steer clear of it, so
    both must be replayed. `samples` are the policy's scores; that they tie proves nothing.
    """
    explores = bool(policy.manifest.explores)
    if not explores and np.ptp(samples):
        return False
    if problem not in _replays_random_play:
        _replays_random_play[problem] = _replays(problem, random_policy(problem), 1)
    return _replays_random_play[problem] and _replays(
        problem, policy, len(samples) if explores else 1
    )

"""What some random play shows of a simulator: its speed, horizon and scales, and likely faults."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from rlapps.compiled.jit import work_clock
from rlapps.compiled.rng import seeds
from rlapps.envs.gym_env import Gym
from rlapps.evaluation.episodes import Step, steps_of
from rlapps.policy.assembly import random_policy
from rlapps.spaces import Floats
from rlapps.tasks.gym import FALLBACK_MAX_STEPS
from rlapps.tasks.problem import Problem

_STREAM, _N_ENVS, _MOST_EPISODES = 7, 4, 10_000
_ENOUGH_STEPS = 200  # To say that something never happens.
_USUAL_STEPS = 1000


@dataclass(frozen=True)
class Survey:
    steps: int
    step_seconds: float  # The simulator's own.
    returns: Floats  # Of the episodes that ended.
    horizon: float  # The likely length of an episode, once a policy has learned something.
    rewarded: float  # The share of steps whose reward is not the commonest one.
    warnings: tuple[str, ...]


def _outcome(step: Step) -> bytes:
    frame = step.env.frame
    return frame.observations[step.env_ids].tobytes() + frame.rewards[step.env_ids].tobytes()


def _ignores_actions(problem: Problem, steps: int) -> bool:
    anyhow, episodes = random_policy(problem), seeds(steps, _STREAM)
    single = replace(problem, batch_limit=1)
    first, second = (
        steps_of(single, p, episodes) for p in (anyhow, anyhow.amended(explores=False))
    )
    with closing(first), closing(second):
        pairs = islice(zip(first, second, strict=False), steps)
        return all(_outcome(one) == _outcome(other) for one, other in pairs)


def _warnings(problem: Problem, rewards: Floats, changed: bool, endless: int) -> Iterator[str]:
    """`endless` is how long its episodes went on, if none ended."""
    gym, steps, actions = problem.make_env, len(rewards), problem.actions.columns
    if isinstance(gym, Gym) and not gym.repeatable:
        yield (
            "The environment gives other episodes from the same seed, so runs cannot be repeated, "
            "and rivals do not play the same episodes. Call super().reset(seed=seed), and draw "
            "from self.np_random."
        )
    if not np.isfinite(actions.high - actions.low).all():
        yield "Its actions have no bounds, so a learner must guess their size. Bound the Box."
    if steps < _ENOUGH_STEPS:
        return
    if endless >= _USUAL_STEPS and problem.max_steps == FALLBACK_MAX_STEPS:
        yield (
            f"The environment has no time limit, and no episode ended in {endless:,} random steps. "
            f"Each is cut off at {FALLBACK_MAX_STEPS:,}. Give the true length with --option "
            "max_episode_steps=N."
        )
    if not changed:
        yield "Its observation never changed in random play, so a policy has nothing to go by."
    if not rewards.any():
        yield (
            f"Its reward was 0 in all of {steps:,} random steps. A learner gets no hint until it "
            "meets one: reward progress too, or start from a --baseline with --imitate."
        )
    elif _ignores_actions(problem, min(steps, _USUAL_STEPS)):
        yield "Its observations and rewards were the same whatever the action. Does step use it?"


def survey_of(problem: Problem, steps: int, seconds: float = math.inf) -> Survey:
    """It takes all its `steps` only while it has met no reward, or no end of an episode.

    Without `seconds`, all but its speed is the same on any machine.
    """
    rewards, returns, lengths = list[float](), list[float](), list[int]()
    totals, first, changed, longest = np.zeros(_MOST_EPISODES), None, False, 0
    each = problem.make_env.step_seconds if isinstance(problem.make_env, Gym) else 0.0
    ample = steps >= _USUAL_STEPS and each * _USUAL_STEPS < seconds
    few = replace(problem, batch_limit=min(problem.batch_limit, _N_ENVS if ample else 1))
    played = steps_of(few, random_policy(problem), seeds(_MOST_EPISODES, _STREAM))
    with closing(played), work_clock() as worked:
        began, rewarded = None, False
        for step in played:
            frame, began = step.env.frame, began or (worked(), len(step.env_ids))
            rewards += frame.rewards[step.env_ids].tolist()
            totals[step.episodes] += frame.rewards[step.env_ids]
            over = step.episodes[(frame.terminated | frame.truncated)[step.env_ids]]
            returns, lengths = (
                returns + totals[over].tolist(),
                lengths + [step.number + 1] * len(over),
            )
            first = step.observations[0] if first is None else first
            changed, longest = (
                changed or (step.observations != first).any(),
                max(longest, step.number + 1),
            )
            rewarded = rewarded or bool(frame.rewards[step.env_ids].any())
            enough = min(_USUAL_STEPS, steps) if lengths and rewarded else steps
            if len(rewards) >= enough or worked() - began[0] > seconds * (1 if lengths else 3):
                break
        assert began
        each = (worked() - began[0]) / max(len(rewards) - began[1], 1)
    # Good play may last far longer than random play, or far shorter.
    usual = float(np.mean(lengths)) if lengths else min(problem.max_steps, 4 * longest)
    limit = problem.max_steps if problem.max_steps != FALLBACK_MAX_STEPS else max(usual, longest)
    earned = np.array(rewards)
    unusual = 1 - np.unique(earned, return_counts=True)[1].max() / len(earned)
    found = tuple(_warnings(problem, earned, changed or longest == 1, 0 if lengths else longest))
    return Survey(len(earned), each, np.array(returns), math.sqrt(usual * limit), unusual, found)

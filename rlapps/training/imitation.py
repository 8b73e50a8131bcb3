"""A baseline's play, for a learner to start from."""

from contextlib import closing
from itertools import count

import numpy as np

from rlapps.agents.transfer import Experience
from rlapps.compiled.rng import seeds
from rlapps.errors import UserError
from rlapps.plugin.descriptors import load
from rlapps.policy.assembly import random_policy
from rlapps.policy.runtime import Policy
from rlapps.spaces import Floats
from rlapps.training.setup import Setup

_STREAM = 8
# Some actions are random, so that the learner also sees how the teacher recovers (Laskey et al.,
# 2017). Every other episode has none.
_NOISE = 0.1


def teacher_of(setup: Setup) -> Policy:
    main = setup.task.baselines[0]
    if main.id == "random" and main.servable:
        raise UserError("--imitate needs something to imitate. Add --baseline FILE.py:NAME.")
    teacher = main.policy and load(main.policy)(setup.problem)
    if not isinstance(teacher, Policy) or setup.problem.views or setup.problem.members:
        raise UserError(f"The learners of {setup.task.id} cannot imitate {main.id}.")
    return teacher


def demonstrations(setup: Setup, steps: int, seed: int) -> tuple[Experience, Floats]:
    """About so many steps, and the teacher's own action for each."""
    problem, teacher, anyhow = setup.problem, teacher_of(setup), random_policy(setup.problem)
    rng, rows, advised = np.random.default_rng(seeds(1, _STREAM, seed)), [], []
    with closing(problem.env(1)) as env:
        for episode in count():
            frame, states, ended = (
                env.reset(seeds(1, _STREAM, seed, episode)),
                teacher.initial_states(1),
                False,
            )
            while not ended:
                seen, masks = frame.observations.copy(), frame.masks.copy()
                legal = teacher.legal(seen, masks if problem.masked else None)
                actions, _, states = teacher.decide(
                    seen, legal, states, rng if teacher.manifest.explores else None
                )
                advised.append(actions[0])
                if episode % 2 and rng.random() < _NOISE:
                    actions = anyhow.decide(seen, legal, None, rng).actions
                env.step(actions)
                over = bool(frame.terminated[0] or frame.truncated[0])
                ended = over or len(advised) >= 2 * steps
                after = (
                    (frame.final_observations, frame.final_masks)
                    if over
                    else (frame.observations, frame.masks)
                )
                outcome = (
                    frame.rewards[0],
                    frame.terminated[0],
                    after[0][0].copy(),
                    after[1][0].copy(),
                )
                rows.append((seen[0], masks[0], actions[0], *outcome, ended))
            if len(rows) >= steps:
                break
    return Experience._make(map(np.array, zip(*rows, strict=True))), np.array(advised)

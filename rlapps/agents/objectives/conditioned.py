"""PPO with the weights among its inputs, drawn anew for each episode.

Abels et al. (2019) condition a Q-network in this way. Weights can single out only the points on
the front's convex hull.
"""

import math
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from rlapps.agents.learner import Job
from rlapps.agents.objectives.settings import ConditionedSettings
from rlapps.agents.objectives.weighted_env import WeightedEnv, weighted
from rlapps.agents.on_policy_settings import PpoSettings
from rlapps.agents.ppo import Ppo
from rlapps.errors import UserError
from rlapps.policy.assembly import assemble
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import stage
from rlapps.policy.trade_offs import TradeOff
from rlapps.spaces import Floats


def even_shares(objectives: int, most: int) -> Floats:
    """The finest lattice on the simplex with at most so many points, or else its corners."""
    steps = 1
    while math.comb(steps + objectives, steps + 1) <= most:
        steps += 1
    picks = combinations_with_replacement(range(objectives), steps)
    return np.array([np.bincount(pick, minlength=objectives) for pick in picks]) / steps


class ConditionedPpo(Ppo):
    env: WeightedEnv

    def __init__(self, job: Job, settings: ConditionedSettings) -> None:
        own = settings.model_dump(exclude={"points", "concentration"})
        inner = replace(job, problem=weighted(job.problem, settings.concentration))
        super().__init__(inner, PpoSettings.model_validate(own))
        self.problem, count = job.problem, len(job.problem.objectives)
        self.shares = even_shares(count, settings.points or (11 if count == 2 else 21))

    def _take_scales(self, policy: Policy) -> None:
        scales = policy.arrays_of("with-weights").get("scales", ())
        if len(scales) != len(self.env.scales):
            raise UserError(f"Cannot start from {policy.name}: it does not take these weights.")
        self.env.scales[:], self.env.steps_to_settle[0] = scales, 0

    def start_from(self, policy: Policy) -> None:
        self._take_scales(policy)
        super().start_from(policy)

    def build_on(self, policy: Policy) -> None:
        self._take_scales(policy)
        super().build_on(policy)

    def policy(self) -> Policy:
        problem, (network, head), scales = self.problem, self.network_and_head(), self.env.scales
        weights = np.vstack([self.shares / scales, problem.own_weights])
        aims = weights / weights.sum(axis=1, keepdims=True)
        return assemble(
            problem,
            [stage("with-weights", scales=scales), *self.inputs.stages(), *network],
            head,
            trade_off=TradeOff.untried(problem.objectives, problem.own_weights, "weights", aims),
        )

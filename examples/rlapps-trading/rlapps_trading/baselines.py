"""What an investor would otherwise do. Neither fits anything."""

import numpy as np

from rlapps.api import Policy, Problem, stage
from rlapps.api.policies import ContinuousHead, assemble
from rlapps_trading import TRAIT
from rlapps_trading.fitting import BUY_AND_HOLD
from rlapps_trading.market import Market
from rlapps_trading.operations import DAYS


def _policy(problem: Problem, operation: str, **arguments: object) -> Policy:
    """All policies keep the same state, so that any can be promoted in another's place."""
    market: Market = problem.offers[TRAIT]
    rule, head = stage(operation, **market.limits, **arguments), ContinuousHead(noise=(0.1,))
    return assemble(problem, [rule], head, before=[market.signals(dated=True)])


def buy_and_hold(problem: Problem) -> Policy:
    return _policy(problem, "trading-folds", starts=np.array(DAYS[:1]), models=BUY_AND_HOLD[None])


def volatility_target(problem: Problem) -> Policy:
    target = problem.offers[TRAIT].options.target_volatility
    return _policy(problem, "trading-volatility-target", target=target)

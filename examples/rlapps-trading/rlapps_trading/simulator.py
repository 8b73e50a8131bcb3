"""Episodes for agents that learn by trial: stretches of the prices before the validation."""

from typing import NamedTuple

from rlapps.api import Booleans, Dynamics, Floats, integer, kernel
from rlapps.api.kernels import Rng
from rlapps_trading.market import Market, settle

_RISK_AVERSION = 3.0
_PERIOD, _HELD = range(2)


class Replay(NamedTuple):
    rows: Floats  # What is observed at each price, but for the exposure.
    held_column: int
    asset_returns: Floats
    cash_returns: Floats
    cost: float
    first_start: int
    starts: int


@kernel
def _observe(replay: Replay, state: Floats, observation: Floats) -> None:
    for column in range(len(observation)):
        observation[column] = replay.rows[int(state[_PERIOD]), column]
    observation[replay.held_column] = state[_HELD]


@kernel
def _reset(replay: Replay, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    state[_PERIOD], state[_HELD] = replay.first_start + integer(rng, replay.starts), 0.0
    _observe(replay, state, observation)


@kernel
def _step(
    replay: Replay, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    """The reward is quadratic utility, in percent, whose optimum has the best Sharpe ratio."""
    period = int(state[_PERIOD])
    asset, cash = replay.asset_returns[period], replay.cash_returns[period]
    earned, state[_HELD] = settle(state[_HELD], action[0], asset, cash, replay.cost)
    state[_PERIOD] += 1
    _observe(replay, state, observation)
    return 100 * (earned - cash - _RISK_AVERSION / 2 * (earned - cash) ** 2), False


def episode_length(market: Market) -> int:
    return max(1, min(round(market.frequency), (market.validation - market.warm_up) // 2))


def replaying(market: Market, rows: Floats, held_column: int) -> Dynamics:
    end, first = market.validation, market.warm_up
    returns = market.asset_returns[:end], market.cash_returns[:end]
    starts = end - episode_length(market) - first + 1
    replay = Replay(rows[: end + 1], held_column, *returns, market.cost, first, starts)
    return Dynamics(_reset, _step, replay, state_size=2)

"""Direct reinforcement (Moody and Saffell, 2001): ascent on what a rule earns after costs."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from rlapps.api import Floats, kernel
from rlapps.api.kernels import array_kernel, compiled
from rlapps_trading.market import RUINED, Market, settle
from rlapps_trading.operations import SIGNALS, within_band

BUY_AND_HOLD = np.array([0.0] * SIGNALS + [1.0, 0.0])
_BASE, _BAND = SIGNALS, SIGNALS + 1
# At buy-and-hold itself the exposure is at its limit, where the gradient has a kink.
_START = np.array([0.0] * SIGNALS + [0.8, 0.0])
_STEP = 0.1  # The search's first move. A longer one can land where the rule never trades.
_WIDEST_BAND = 0.5
_USUAL_SHARPE = 0.5

kernel(within_band)  # Fitting compiles the very function that the policy runs.


class Past(NamedTuple):
    features: Floats
    asset_returns: Floats
    cash_returns: Floats
    cost: float
    low: float
    high: float


def past_of(market: Market, end: int) -> Past:
    """The periods that are over at price `end`."""
    known = slice(market.warm_up, end)
    series = market.features[known], market.asset_returns[known], market.cash_returns[known]
    return Past(*series, market.cost, market.options.min_exposure, market.options.max_exposure)


@array_kernel
def _trade(past: Past, model: Floats) -> tuple[Floats, Floats]:
    """Each period's excess return and its gradient, which is carried forward with the position."""
    excess = np.empty(len(past.features))
    slopes, held_slopes = np.empty((len(excess), len(model))), np.zeros(len(model))
    held = 0.0
    for t in range(len(excess)):
        aim, asset, cash = model[_BASE], past.asset_returns[t], past.cash_returns[t]
        for i in range(SIGNALS):
            aim += model[i] * past.features[t, i]
        wanted = within_band(held, aim, model[_BAND])
        exposure = min(max(wanted, past.low), past.high)
        earned, drifted = settle(held, exposure, asset, cash, past.cost)
        gross, side = max(1 + cash + exposure * (asset - cash), RUINED), np.sign(exposure - held)
        gain, drift = (1 + earned) / gross * (asset - cash), (1 + asset) * (1 + cash) / gross**2
        for i in range(len(model)):
            if exposure != wanted:
                slope = 0.0
            elif wanted == held:
                slope = held_slopes[i]
            else:
                slope = past.features[t, i] if i < SIGNALS else 1.0 if i == _BASE else -side
            slopes[t, i] = gain * slope - past.cost * side * gross * (slope - held_slopes[i])
            held_slopes[i] = drift * slope if gross > RUINED else 0.0
        excess[t], held = earned - cash, drifted
    return excess, slopes


def excess_returns(past: Past, model: Floats) -> Floats:
    excess: Floats = compiled(_trade)(past, model)[0]
    return excess


def loss(model: Floats, past: Past, penalty: float, frequency: float) -> tuple[float, Floats]:
    """Minus a year's utility, plus a ridge whose pull fades as the years add up; its gradient.

    The Sharpe ratio itself would leave the size of the position open. Quadratic utility has the
    same best direction, and here holds all of an asset whose ratio is _USUAL_SHARPE.
    """
    excess, slopes = compiled(_trade)(past, model)
    years, volatility = len(excess) / frequency, past.asset_returns.std() * frequency**0.5 + 1e-9
    risked, away = excess / volatility, model - BUY_AND_HOLD
    utility = risked.sum() - _USUAL_SHARPE / 2 * risked @ risked
    rise = (1 - _USUAL_SHARPE * risked) @ slopes / volatility
    return (penalty * away @ away - utility) / years, (2 * penalty * away - rise) / years


def fitted(past: Past, penalty: float, frequency: float) -> Floats:
    def in_steps(steps: Floats) -> tuple[float, Floats]:
        value, gradient = loss(_STEP * steps, past, penalty, frequency)
        return value, _STEP * gradient

    steps = _START / _STEP
    # Inside its band a rule does not trade, and so has no gradient. It is first fitted with none.
    for widest in (0.0, _WIDEST_BAND / _STEP):
        bounds = [(-math.inf, math.inf)] * _BAND + [(0.0, widest)]
        steps = minimize(
            in_steps,
            steps,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"maxfun": 60, "ftol": 1e-5},
        ).x
    model: Floats = _STEP * steps
    return model

"""The agent that refits before each fold, and keeps every fold's model in one policy."""

import numpy as np

from rlapps.api import Floats, Integers, Job, Policy, Progress, stage
from rlapps.api.agents import Learner, State
from rlapps.api.policies import ContinuousHead, assemble
from rlapps_trading import TRAIT
from rlapps_trading.fitting import BUY_AND_HOLD, excess_returns, fitted, past_of
from rlapps_trading.market import Market
from rlapps_trading.operations import DAYS
from rlapps_trading.options import WalkForwardSettings
from rlapps_trading.prices import DAYS_A_YEAR
from rlapps_trading.sharpe import lead_in_errors

_LEAST_PERIODS = 20  # To fit a model on, or to judge one by.


def fold_starts(market: Market, months: int) -> Integers:
    """The prices at which it refits. The test's first is one, and the file's last another."""
    days, length = market.prices.days, months * DAYS_A_YEAR / 12
    before, after = np.floor((days[[0, -1]] - days[market.test]) / length)
    starts = np.searchsorted(days, days[market.test] + np.arange(before, after + 1) * length)
    earliest = market.warm_up + max(round(market.frequency), _LEAST_PERIODS)
    return np.union1d(starts[starts >= earliest], [market.test, len(days) - 1])


class WalkForward(Learner):
    """Before each fold it fits a model for each penalty, on all the periods that are over.

    Each penalty so builds up a record of folds that its models had not seen. The fold is traded
    by the one whose record is best, if that clearly beats buy-and-hold, and else by buy-and-hold.
    """

    def __init__(self, job: Job, settings: WalkForwardSettings) -> None:
        self.problem, self.settings = job.problem, settings
        self.market: Market = job.problem.offers[TRAIT]
        self.starts = fold_starts(self.market, settings.refit_months)
        self.done = np.zeros(1, np.int64)
        self.chosen = np.tile(BUY_AND_HOLD, (len(self.starts), 1))
        self.candidates = np.tile(BUY_AND_HOLD, (1 + len(settings.penalties), 1))
        self.records = np.zeros((len(self.candidates), len(self.market.asset_returns)))

    def _refit(self, fold: int) -> Floats:
        market, first, now = self.market, self.starts[0], self.starts[fold]
        past = past_of(market, now)
        if fold:
            length = now - self.starts[fold - 1]
            for record, model in zip(self.records, self.candidates, strict=True):
                record[now - length : now] = excess_returns(past, model)[-length:]
        self.candidates[1:] = [fitted(past, p, market.frequency) for p in self.settings.penalties]
        if now - first < _LEAST_PERIODS:
            return BUY_AND_HOLD
        holding, *records = self.records[:, first:now]
        ranked = [
            (record.mean() / (record.std() + 1e-12), place)
            for place, record in enumerate(records, 1)
            if lead_in_errors(record, holding, market.frequency) > self.settings.evidence
        ]
        best: Floats = self.candidates[max(ranked)[1] if ranked else 0]
        return best

    def advance(self, steps: int) -> Progress:
        for fold in range(self.done[0], min(self.done[0] + steps, len(self.starts))):
            self.chosen[fold] = self._refit(fold)
            self.done += 1
        done = int(self.done[0])
        return Progress(done, {}, finished=done == len(self.starts))

    def policy(self) -> Policy:
        market, done = self.market, self.done[0]
        starts = np.append(DAYS[0], market.prices.days[self.starts[:done]])
        models = np.vstack([BUY_AND_HOLD, self.chosen[:done]])
        folds = stage("trading-folds", starts=starts, models=models, **market.limits)
        head = ContinuousHead(noise=(0.1,))
        return assemble(self.problem, [folds], head, before=[market.signals(dated=True)])

    def state(self) -> State:
        return {name: getattr(self, name) for name in ("done", "chosen", "candidates", "records")}

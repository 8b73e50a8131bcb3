"""Trading: how much of one asset to hold, judged walk-forward and after costs."""

from rlapps.api import (
    Agent,
    Baseline,
    DataFiles,
    Operation,
    Range,
    Recipe,
    Score,
    Task,
    Tuning,
    hookimpl,
)

RLAPPS_API = 2
TRAIT = "a price history"
NOTICE = "This is no investment advice. A backtest does not predict future returns."

_PPO = {"n_envs": 64, "n_steps": 64, "batch_size": 512, "n_epochs": 4, "net_arch": (16,)}


@hookimpl
def rlapps_tasks() -> list[Task]:
    return [
        Task(
            id="trading/exposure",
            summary="Set the exposure to one asset from its prices, after costs",
            problem="rlapps_trading.problem:problem",
            problem_for="rlapps_trading.problem:problem_for",
            problem_from="rlapps_trading.problem:problem_from",
            options="rlapps_trading.options:Options",
            data=DataFiles(
                "dates and closing prices, such as an export of Yahoo, Stooq or Nasdaq",
                read="rlapps_trading.reading:read",
            ),
            tuning=Tuning("walk-forward", {"ppo": Recipe(300_000, _PPO | {"gamma": 0.9})}),
            baselines=(
                Baseline(
                    "buy-and-hold", "Always fully invested", "rlapps_trading.baselines:buy_and_hold"
                ),
                Baseline(
                    "volatility-target",
                    "Holds less as recent volatility rises above the target",
                    "rlapps_trading.baselines:volatility_target",
                ),
            ),
            score=Score("sharpe_ratio", "a year", sample="block", margin=0.1, separable=False),
            compared=("annual_return", "max_drawdown", "turnover"),
            stresses={"cost_bp": (20.0, 50.0)},
            explores=False,
            notice=NOTICE,
        )
    ]


@hookimpl
def rlapps_agents() -> list[Agent]:
    return [
        Agent(
            id="walk-forward",
            summary="A rule on trends and volatility, refitted after costs before each fold",
            learner="rlapps_trading.walk_forward:WalkForward",
            settings="rlapps_trading.options:WalkForwardSettings",
            steps=10_000,
            step_unit="folds",
            needs=(TRAIT,),
            improves_steadily=True,  # A further fold changes no earlier one.
            uses_view=False,
            ranges={"refit_months": (3, 6, 12, 24), "evidence": Range(0.0, 2.0)},
        )
    ]


@hookimpl
def rlapps_operations() -> list[Operation]:
    return [
        Operation("trading-signals", 1, "rlapps_trading.operations:Signals"),
        Operation("trading-folds", 1, "rlapps_trading.operations:Folds"),
        Operation("trading-volatility-target", 1, "rlapps_trading.operations:VolatilityTarget"),
    ]

"""Bidding through a day of auctions, for the most clicks that the budget can buy."""

from rlapps.api import Baseline, Limit, Operation, Recipe, Score, Task, Tuning

_HERE = "rlapps_ads.pacing"
_EVOLUTION = {"net_arch": (), "normalize_observations": False, "population": 32, "episodes": 8}
_EVOLUTION |= {"sigma": 0.02, "sigma_final": 0.004, "learning_rate": 1.0}

TASK = Task(
    id="ads/pacing",
    summary="Bid through a day of auctions, for the most clicks within a budget",
    problem=f"{_HERE}.problem:problem",
    options=f"{_HERE}.market:Options",
    tuning=Tuning("evolution-strategy", {"evolution-strategy": Recipe(3_000_000, _EVOLUTION)}),
    baselines=(
        Baseline("pid", "A tuned PID controller on the rate of spending", f"{_HERE}.baselines:pid"),
        Baseline(
            "fixed-bid",
            "The bid that spends the budget on a typical day, until the money is gone",
            f"{_HERE}.baselines:fixed_bid",
        ),
        Baseline("hindsight", "The day's cheapest clicks, with every auction known in advance"),
    ),
    score=Score("clicks", "share of the hindsight optimum", sample="day", margin=0.002),
    limits=(Limit("overspent", at_most=0),),
    episodes=500,
    stresses={"price_level": (0.5, 2.0), "volatility": (2.0,)},
    compared=("expected_clicks", "budget_used"),
)

OPERATIONS = [
    Operation("ads-pace", 1, f"{_HERE}.operations:Pace"),
    Operation("ads-bid-step", 1, f"{_HERE}.operations:BidStep"),
    Operation("ads-spend-cap", 1, f"{_HERE}.operations:SpendCap"),
]

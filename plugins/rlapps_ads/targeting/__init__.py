"""Choosing an ad for each visitor."""

from rlapps.api import Baseline, DataFiles, Score, Task

_CODE = "rlapps_ads.targeting.problem"

TASK = Task(
    id="ads/targeting",
    summary="Choose an ad for a visitor, on a simulator or from your click log",
    problem=f"{_CODE}:problem",
    problem_for=f"{_CODE}:problem",
    problem_from=f"{_CODE}:problem_from",
    options=f"{_CODE}:Options",
    data=DataFiles(
        "a click log (a table, JSON Lines, DSJSON or log:NAME)", at_most=1000, read=f"{_CODE}:read"
    ),
    tuning=f"{_CODE}:tuning",
    baselines=(
        Baseline("logged", "With a log, what its decisions really earned"),
        Baseline(
            "most-clicked",
            "Favours the ads with the best click rates, for all visitors alike",
            f"{_CODE}:most_clicked",
        ),
        Baseline("even", "Rotates the candidates evenly", "rlapps.api:random_policy"),
        Baseline("oracle", "On the simulator, the best ad for each visitor"),
    ),
    score=Score("click_rate", sample="visitor", measure="click_chance", relative_margin=0.02),
    length_metric="ads_per_visitor",
    episodes=20_000,
    explores=True,
)

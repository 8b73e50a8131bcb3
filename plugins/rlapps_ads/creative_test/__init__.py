"""Splitting traffic among creatives, batch by batch, while learning which is best."""

from rlapps.api import Baseline, DataFiles, Operation, Score, Task

_HERE = "rlapps_ads.creative_test"

TASK = Task(
    id="ads/creative-test",
    summary="Split traffic among creatives in batches, for the most clicks during the test",
    problem=f"{_HERE}.problem:problem",
    problem_for=f"{_HERE}.problem:problem_for",
    problem_from=f"{_HERE}.problem:problem",
    options=f"{_HERE}.options:Options",
    data=DataFiles(
        "past tests, with the columns test, impressions and clicks", read=f"{_HERE}.problem:read"
    ),
    tuning=f"{_HERE}.problem:tuning",
    baselines=(
        Baseline(
            "test-then-commit",
            "An even split for a tuned share of the traffic, and then the leader alone",
            f"{_HERE}.baselines:test_then_commit",
        ),
        Baseline(
            "thompson-sampling",
            "Each creative's chance of being the best, from a flat prior",
            f"{_HERE}.baselines:thompson_sampling",
        ),
        Baseline("hindsight", "The best creative from the first impression on"),
    ),
    score=Score("lift", "extra clicks, as a share of an even split's", sample="test", margin=0.005),
    episodes=2000,
    ends_at_horizon=True,
    compared=("replayed_lift", "ended_on_best"),
)

OPERATIONS = [
    Operation("ads-test-progress", 1, f"{_HERE}.operations:Progress"),
    Operation("ads-optimistic-split", 1, f"{_HERE}.operations:OptimisticSplit"),
    Operation("ads-thompson-split", 1, f"{_HERE}.operations:ThompsonSplit"),
    Operation("ads-test-then-commit", 1, f"{_HERE}.operations:TestThenCommit"),
    Operation("ads-traffic-shares", 1, f"{_HERE}.operations:TrafficShares"),
]

"""The baselines that several of the tasks have."""

from rlapps.api import Baseline

RANDOM = Baseline("random", "Any legal action", "rlapps.api:random_policy")
OPTIMUM = Baseline(
    "optimum", "The best possible on this model", "rlapps.api.policies:optimal_policy"
)

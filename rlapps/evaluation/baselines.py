"""Baselines that any task with a known model can use."""

from rlapps.envs.bellman import optimal_scores
from rlapps.policy.assembly import model_policy
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import PolicySpec


def optimal_policy(problem: PolicySpec, gamma: float | None = None) -> Policy | None:
    """The plan for the problem's own discount, where its model is known and its state visible."""
    model = problem.exact_model
    discount = problem.discount if gamma is None else gamma
    return model_policy(problem, optimal_scores(model, discount)) if model else None

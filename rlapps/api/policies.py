"""Assembling a policy from operations, and baselines that the host can make."""

from typing import TYPE_CHECKING

from rlapps.lazy import lazy_imports

if TYPE_CHECKING:
    from rlapps.agents.bandits.learner import best_choice_policy
    from rlapps.agents.planning.pomdp import qmdp_policy
    from rlapps.evaluation.baselines import optimal_policy
    from rlapps.policy.assembly import assemble
    from rlapps.policy.exploring import probability_of_being_best
    from rlapps.policy.manifest import ContinuousHead, DiscreteHead, RequestOption
    from rlapps.policy.onnx_graph import Graph
    from rlapps.policy.spec import Stage
else:
    __getattr__, __dir__, __all__ = lazy_imports(__name__)

"""ONNX graphs for a team, and for a mixed strategy that must sample."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper

from rlapps.errors import UserError
from rlapps.policy.heads import Chooser
from rlapps.policy.onnx_graph import DOUBLE, INT64, Graph
from rlapps.policy.runtime import Policy
from rlapps.spaces import Floats


def side_by_side(team: Policy, members: Mapping[str, bytes]) -> bytes:
    """The members' graphs as one, with inputs and outputs such as MEMBER/observation."""
    models = [onnx.load_from_string(contents) for contents in members.values()]
    whole = helper.make_graph([], "team", [], [])
    for name, model in zip(members, models, strict=True):
        own = compose.add_prefix_graph(model.graph, f"{name}/")
        for part in ("node", "input", "output", "initializer"):
            getattr(whole, part).extend(getattr(own, part))
    model = models[0]
    model.graph.CopyFrom(whole)
    helper.set_model_props(model, {"rlapps": team.manifest.model_dump_json()})
    onnx.checker.check_model(model)
    contents: bytes = model.SerializeToString()
    return contents


def drawing(graph: Graph, policy: Policy, weights: str) -> tuple[str, str]:
    """Scores whose first highest is drawn by the input "random", and whether that is in range.

    ONNX's own random nodes would not do: each session in a process repeats the same draws.
    """
    manifest = policy.manifest
    plain = manifest.mask == "none" and not (manifest.finishing or policy.slots)
    single = len(policy.actions.columns.sizes) == 1
    if not (plain and single and getattr(manifest.head, "scores", "") == "probabilities"):
        raise UserError(
            "This policy must sample, and ONNX cannot do that for it. "
            "Export it as .safetensors, or serve it."
        )
    draw = graph("Unsqueeze", "random", [1])
    passed = graph("Mul", draw, graph("ReduceSum", weights, [1]))
    reached = graph("Greater", graph("CumSum", weights, 1), passed)
    fits = graph("And", graph("GreaterOrEqual", draw, 0.0), graph("Less", draw, 1.0))
    return graph("Cast", reached, to=DOUBLE), fits


def prob_of(graph: Graph, weights: str, action: str) -> str:
    chosen = graph("GatherElements", weights, graph("Cast", action, to=INT64), axis=1)
    return graph("Squeeze", graph("Div", chosen, graph("ReduceSum", weights, [1])), [1])


def drew_fairly(policy: Policy, scores: Floats, draws: Any, actions: Floats, told: Floats) -> Any:
    """As a column: whether each action is its draw's, with the probability that was told."""
    assert isinstance(policy.head, Chooser)
    probs = policy.head.distribution(scores, None, explore=True)
    expected = (probs.cumsum(axis=1) > draws[:, None]).argmax(axis=1, keepdims=True)
    true = np.take_along_axis(probs, expected, axis=1)
    return (actions == expected) & np.isclose(true, told[:, None])

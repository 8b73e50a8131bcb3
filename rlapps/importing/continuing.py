"""Which agent can train an imported policy further, and with what network."""

from typing import Any

from rlapps.policy.runtime import Policy
from rlapps.tasks.problem import Problem


def _obstacle(problem: Problem, policy: Policy, extractor: str) -> str:
    calls = policy.manifest.operations
    ids, normaliser = [call.id for call in calls], policy.arrays_of("normalise")
    if "onnx" in ids and not (extractor and ids.count("onnx") == 1 and "mlp" in ids):
        return "its network is not one that rlapps's agents have, so it is kept as an ONNX graph"
    if "padded-stack" in ids:
        return "its stack of frames starts with zeros, and an agent's repeats the first frame"
    if ids.count("lstm") > 1:
        return "its LSTM has several layers, and an agent's has one"
    if "lstm" in ids and "onnx" in ids:
        return "its LSTM comes after a features extractor of its own"
    if ids[-1] == "one-hot":
        return "it gives an action, and no score for each choice"
    if "clip" in normaliser and "onnx" not in ids:
        return "its normaliser leaves some of the numbers unclipped"
    if problem.observations.columns.sizes.any() and "cnn" not in ids and ids[0] != "one-hot":
        return "it takes discrete observations as numbers, and an agent takes them one-hot"
    if problem.views:
        return "agents see this task through features that it derives, and the model does not"
    return ""


def continuation(problem: Problem, policy: Policy, extractor: str) -> dict[str, Any]:
    """For its provenance: an `agent` and the settings that --from inherits, or an `obstacle`."""
    if obstacle := _obstacle(problem, policy, extractor):
        return {"obstacle": obstacle}
    configs = {call.id: call.config for call in policy.manifest.operations}
    dense, lstm = policy.arrays_of("mlp"), policy.arrays_of("lstm")
    *hidden, outputs = (len(dense[f"bias{i}"]) for i in range(len(dense) // 2))
    agent = "ppo"
    if "squash" in configs:
        agent = "td3" if outputs == configs["squash"]["width"] else "sac"
    elif getattr(policy.manifest.head, "scores", "") == "values":
        agent = "dqn"
    network = "lstm" if lstm else "cnn" if "cnn" in configs else "mlp"
    settings = {
        "agent": agent,
        "network": extractor if "onnx" in configs else network,
        "net_arch": hidden,
        "activation": configs["mlp"]["activation"],
        "frame_stack": 1,
    }
    return settings | ({"lstm_size": lstm["recurrent"].shape[1]} if lstm else {})

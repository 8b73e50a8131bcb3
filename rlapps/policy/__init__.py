"""The policy file and its numpy runtime. This module declares the built-in operations."""

from rlapps.plugin.descriptors import Operation
from rlapps.plugin.hooks import hookimpl

RLAPPS_API = 2


@hookimpl
def rlapps_operations() -> list[Operation]:
    builds = {
        "one-hot": "operations:OneHot",
        "normalise": "operations:Normalise",
        "mlp": "operations:Mlp",
        "cnn": "operations:Cnn",
        "gather": "encoders:Gather",
        "encoders": "encoders:Encoders",
        "onnx": "onnx_model:OnnxModel",
        "action-values": "operations:ActionValues",
        "squash": "operations:Squash",
        "frame-stack": "recurrent:FrameStack",
        "lstm": "recurrent:Lstm",
        "padded-stack": "imported:PaddedStack",
        "clip": "imported:Clip",
        "constant": "operations:Constant",
        "table": "linear:Table",
        "sparse-table": "linear:SparseTable",
        "tiles": "linear:Tiles",
        "rbf": "linear:RadialBasis",
        "offered": "operations:Offered",
        "encode": "encoding:Encode",
        "hybrid-linear": "hybrid:HybridLinear",
        "belief": "beliefs:Belief",
        "alpha-vectors": "beliefs:AlphaVectors",
    }
    nodes = {
        name: f"rlapps.policy.onnx_operations:{name.replace('-', '_')}"
        for name in ("mlp", "cnn", "encoders", "sparse-table")
    } | {"onnx": "rlapps.policy.onnx_model:inlined"}
    return [
        Operation(name, 1, f"rlapps.policy.{build}", nodes.get(name))
        for name, build in builds.items()
    ]

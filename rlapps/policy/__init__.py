"""The policy file and its numpy runtime. This module declares the built-in operations."""

from rlapps.plugin.descriptors import Operation
from rlapps.plugin.hooks import hookimpl

RLAPPS_API = 2


@hookimpl
def rlapps_operations() -> list[Operation]:
    def exportable(name: str, build: str) -> Operation:
        graph = f"rlapps.policy.onnx_operations:{name.replace('-', '_')}"
        return Operation(name, 1, f"rlapps.policy.{build}", graph)

    return [
        exportable("one-hot", "operations:OneHot"),
        exportable("normalise", "operations:Normalise"),
        exportable("mlp", "operations:Mlp"),
        exportable("cnn", "operations:Cnn"),
        exportable("action-values", "operations:ActionValues"),
        exportable("squash", "operations:Squash"),
        exportable("frame-stack", "recurrent:FrameStack"),
        exportable("lstm", "recurrent:Lstm"),
        exportable("constant", "operations:Constant"),
        exportable("table", "linear:Table"),
        exportable("sparse-table", "linear:SparseTable"),
        exportable("tiles", "linear:Tiles"),
        exportable("rbf", "linear:RadialBasis"),
        Operation("offered", 1, "rlapps.policy.operations:Offered"),
        Operation("encode", 1, "rlapps.policy.encoding:Encode"),
        Operation("hybrid-linear", 1, "rlapps.policy.hybrid:HybridLinear"),
        Operation("belief", 1, "rlapps.policy.beliefs:Belief"),
        Operation("alpha-vectors", 1, "rlapps.policy.beliefs:AlphaVectors"),
    ]

"""What an ONNX graph from an untrusted file may hold: standard operators, each run at most once."""

from collections.abc import Iterator
from typing import Any

import onnx

from rlapps.errors import UserError, shown

MAX_NODES = 50_000
_LOOPS = {"Loop", "Scan", "SequenceMap"}
_RANDOM = ("Random", "Bernoulli", "Multinomial")
# These take memory and time outside of the runtime's allocator, where no limit holds.
_NOT_NUMERIC = ("String", "Regex", "TfIdf", "ImageDecoder")


def messages_in(message: Any) -> Iterator[Any]:
    """A protobuf message and all those inside it, so that no subgraph or attribute is missed."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type is not None and field.name not in ("type", "metadata_props"):
            value = getattr(message, field.name)
            if not hasattr(value, "DESCRIPTOR"):
                for each in value:
                    yield from messages_in(each)
            elif message.HasField(field.name):
                yield from messages_in(value)


def _fault(part: Any) -> str:
    if isinstance(part, onnx.TensorProto):
        if part.external_data or part.data_location != onnx.TensorProto.DEFAULT:
            return "keeps its weights in another file. Export it as one, with external_data=False"
        return "holds text" if part.data_type == onnx.TensorProto.STRING else ""
    if isinstance(part, onnx.SparseTensorProto):
        return "holds a sparse tensor. Export it with dense ones"
    if isinstance(part, onnx.FunctionProto):
        return f"defines the function {shown(part.name)}. Run onnx.inliner on it first"
    if not isinstance(part, onnx.NodeProto):
        return ""
    if part.domain not in ("", "ai.onnx") or not onnx.defs.has(part.op_type):
        name = f"{part.domain}.{part.op_type}".lstrip(".")
        return f"uses the custom operator {shown(name)}. Export it with standard ones"
    if part.op_type in _LOOPS:
        return f"has a {part.op_type}, which might never end. Export it with its loops unrolled"
    if part.op_type.startswith(_RANDOM):
        return f"draws random numbers, in {part.op_type}. Export its deterministic form"
    return f"uses {part.op_type}, which is not arithmetic" * part.op_type.startswith(_NOT_NUMERIC)


def vetted(contents: bytes) -> onnx.ModelProto:
    """The model in these bytes. No other file is opened."""
    try:
        model = onnx.load_from_string(contents)
    except Exception as error:  # Each of protobuf's backends has its own.
        raise UserError("The ONNX graph is damaged, or is not one.") from error
    nodes = 0
    for part in messages_in(model):
        if fault := _fault(part):
            raise UserError(f"The ONNX graph {fault}.")
        if (nodes := nodes + isinstance(part, onnx.NodeProto)) > MAX_NODES:
            raise UserError(f"The ONNX graph has more than the limit of {MAX_NODES:,} nodes.")
    if not (model.graph.input and model.graph.output):
        raise UserError("The ONNX graph is damaged, or is not one: it lacks an input or an output.")
    return model


def strip_notes(model: onnx.ModelProto) -> None:
    """Exporters note the paths, source lines and stack traces of the machine that they ran on."""
    for part in messages_in(model):
        for name in ("doc_string", "metadata_props"):
            if name in part.DESCRIPTOR.fields_by_name:
                part.ClearField(name)

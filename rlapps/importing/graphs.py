"""Reading a user's ONNX graph, and reshaping it to be a stage of a policy."""

from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.external_data_helper import ExternalDataInfo
from torch import nn

from rlapps.errors import UserError
from rlapps.importing.feeds import Feed, Shape
from rlapps.importing.layers import linear
from rlapps.importing.sources import existing, require_size
from rlapps.policy.onnx_vetting import messages_in, strip_notes, vetted

KIND = "an ONNX file or a Stable-Baselines3 zip"
_ROWS = "rlapps.rows"
_RESHAPING = {"Identity", "Cast", "Flatten", "Reshape", "Squeeze", "Unsqueeze", "Expand"}
_ACTIVATIONS = {"Tanh": nn.Tanh, "Relu": nn.ReLU}


def read_graph(path: Path) -> onnx.ModelProto:
    """Only what its first output needs."""
    model = onnx.load_from_string(path.read_bytes())
    if not model.graph.output:
        raise ValueError("it has no output")
    model = ending_at(model, model.graph.output[0].name)
    _read_weights_beside(model, path)
    model = vetted(model.SerializeToString())
    strip_notes(model)
    return model


def _read_weights_beside(model: onnx.ModelProto, path: Path) -> None:
    """Torch's exporter puts them in FILE.data. A graph may name no other file."""
    outside = [each for each in model.graph.initializer if each.external_data]
    beside = path.with_name(f"{path.name}.data")
    if not outside or any(ExternalDataInfo(each).location != beside.name for each in outside):
        return
    contents, total = existing(beside).read_bytes(), 0
    for tensor in outside:
        info = ExternalDataInfo(tensor)
        first = info.offset or 0
        tensor.raw_data = contents[first : first + (info.length or len(contents))]
        require_size(total := total + len(tensor.raw_data), f"The graph in {path}")
        del tensor.external_data[:]
        tensor.ClearField("data_location")


def ending_at(model: onnx.ModelProto, output: str) -> onnx.ModelProto:
    """A copy whose one output is that value, without what it does not need."""
    model, needed, nodes = deepcopy(model), {output}, []
    graph, weights = model.graph, {each.name for each in model.graph.initializer}
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            inner = (part for part in messages_in(node) if isinstance(part, onnx.NodeProto))
            needed.update(name for part in inner for name in part.input)
            nodes.append(node)
    kept: dict[str, list[Any]] = {
        "node": nodes[::-1],
        "initializer": [each for each in graph.initializer if each.name in needed],
        "input": [each for each in graph.input if each.name not in weights],
        "output": [helper.make_empty_tensor_value_info(output)],
        "value_info": [],
    }
    for name, parts in deepcopy(kept).items():
        graph.ClearField(name)
        getattr(graph, name).extend(parts)
    return model


def inputs_of(model: onnx.ModelProto) -> dict[str, Shape]:
    """The shape of each, after its batch axis."""
    shapes = {}
    for each in model.graph.input:
        sizes = [axis.dim_value for axis in each.type.tensor_type.shape.dim]
        if not sizes or sizes[0] not in (0, 1) or not all(sizes[1:]):
            raise UserError(
                f"The ONNX graph's input has the shape {tuple(sizes)}. Export it with a first "
                "axis for the batch, of size 1 or of any size, and a fixed size on each other axis."
            )
        shapes[each.name] = tuple(sizes[1:])
    return shapes


def on_rows(model: onnx.ModelProto, feed: Feed, any_batch: bool) -> bytes:
    """The graph, with one input for a feed's rows. The feed's inputs are its own, in order."""
    model = deepcopy(model)
    graph, first = model.graph, list[onnx.NodeProto]()
    for i, (given, own) in enumerate(zip(graph.input, feed.inputs.values(), strict=True)):
        columns, picked = f"rlapps.columns{i}", f"rlapps.picked{i}"
        graph.initializer.append(numpy_helper.from_array(np.asarray(own.columns), columns))
        first.append(helper.make_node("Gather", [_ROWS, columns], [picked], axis=1))
        kind = given.type.tensor_type.elem_type
        first.append(helper.make_node("Cast", [picked], [given.name], to=kind))
    nodes = [*first, *deepcopy(list(graph.node))]
    del graph.input[:], graph.node[:]
    graph.node.extend(nodes)
    shape = ["batch" if any_batch else 1, feed.width]
    graph.input.append(helper.make_tensor_value_info(_ROWS, onnx.TensorProto.DOUBLE, shape))
    model.ir_version = max(model.ir_version, 4)  # Before it, every weight had to be an input.
    return bytes(onnx.shape_inference.infer_shapes(model).SerializeToString())


def is_for_one_row(model: onnx.ModelProto) -> bool:
    return any(each.type.tensor_type.shape.dim[0].dim_value for each in model.graph.input)


def with_free_batch(model: onnx.ModelProto) -> onnx.ModelProto:
    """A guess at the same graph for any number of rows, which its outputs must confirm."""
    model = deepcopy(model)
    constants = _constants(model)
    for i, node in enumerate(model.graph.node):
        shape = constants.get(node.input[1]) if node.op_type == "Reshape" else None
        if shape is not None and shape[:1].tolist() == [1]:
            free = np.array([0 if -1 in shape else -1, *shape[1:]], np.int64)
            node.input[1] = f"rlapps.shape{i}"
            model.graph.initializer.append(numpy_helper.from_array(free, node.input[1]))
            del node.attribute[:]
    return model


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _constants(model: onnx.ModelProto) -> dict[str, Any]:
    constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Constant" and "value" in _attributes(node):
            constants[node.output[0]] = numpy_helper.to_array(_attributes(node)["value"])
        elif node.op_type in ("Identity", "Transpose") and node.input[0] in constants:
            value, order = constants[node.input[0]], _attributes(node).get("perm")
            constants[node.output[0]] = (
                value if node.op_type == "Identity" else value.transpose(order)
            )
    return constants


def last_steps(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """From the output back along first inputs, but for the nodes that only reshape."""
    makers = {name: node for node in model.graph.node for name in node.output}
    value = model.graph.output[0].name
    while (node := makers.pop(value, None)) and node.input:
        if node.op_type not in _RESHAPING:
            yield node
        value = node.input[0]


def scores_in(model: onnx.ModelProto) -> tuple[onnx.ModelProto, list[str]]:
    """The graph up to the scores of one discrete action, and the operators that came after."""
    value, after = model.graph.output[0].name, []
    totals = {node.output[0] for node in model.graph.node if node.op_type == "ReduceLogSumExp"}
    for node in last_steps(model):
        normalises = node.op_type == "Sub" and node.input[1] in totals
        if not (normalises or node.op_type in ("ArgMax", "Softmax", "LogSoftmax")):
            break
        value = node.input[0]
        after.append(node.op_type)
    return ending_at(model, value), after


def as_modules(model: onnx.ModelProto) -> list[nn.Module] | None:
    """A guess at its layers, if it seems to be an MLP, which its outputs must confirm."""
    constants, modules, added = _constants(model), list[nn.Module](), np.zeros(1)
    for node in last_steps(model):
        if not set(node.input[1:]) <= set(constants):
            return None
        own, (weight, bias, *_) = (
            _attributes(node),
            [*map(constants.__getitem__, node.input[1:]), 0, 0],
        )
        if node.op_type in _ACTIVATIONS and not added.any():
            modules.append(_ACTIVATIONS[node.op_type]())
        elif node.op_type == "Add" and not added.any():
            added = np.ravel(weight)
        elif node.op_type in ("Gemm", "MatMul") and np.ndim(weight) == 2:
            weight = own.get("alpha", 1) * np.transpose(
                weight, (0, 1) if own.get("transB") else (1, 0)
            )
            if {np.size(bias), added.size} - {1, len(weight)}:
                return None
            modules.append(linear(weight, own.get("beta", 1) * np.ravel(bias) + added))
            added = np.zeros(1)
        else:
            return None
    return [nn.Flatten(), *modules[::-1]] if modules and len(model.graph.input) == 1 else None

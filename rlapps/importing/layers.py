"""Torch layers as stages: rlapps's own where it has the same, and otherwise an ONNX graph."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from rlapps.errors import UserError
from rlapps.importing.feeds import Feed, Input, through
from rlapps.importing.sources import Episode
from rlapps.nn.torch_export import export_module
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Floats

NATURE_CNN = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Filters, size and stride (Mnih et al., 2015).
_ACTIVATIONS = {nn.Tanh: "tanh", nn.ReLU: "relu"}
_EXAMPLES = 32


def numpy_of(tensor: torch.Tensor) -> Floats:
    return tensor.detach().cpu().double().numpy()


def linear(weight: Any, bias: Any = None) -> nn.Linear:
    """`weight` goes by output and input. No random number is drawn."""
    layer = nn.Linear(1, 1, device="meta")
    layer.out_features, layer.in_features = weight.shape
    layer.weight = nn.Parameter(torch.tensor(np.asarray(weight, np.float32)))
    biases = np.zeros(len(weight)) + (0 if bias is None else np.asarray(bias))
    layer.bias = nn.Parameter(torch.tensor(biases.astype(np.float32)))
    return layer


class Joined(nn.Module):
    """A network for each key of a Dict. Its weights are named as in a CombinedExtractor."""

    def __init__(self, parts: Mapping[str, nn.Module]) -> None:
        super().__init__()
        self.extractors = nn.ModuleDict(parts)

    def forward(self, inputs: Mapping[str, torch.Tensor]) -> torch.Tensor:
        return torch.cat([part(inputs[key]) for key, part in self.extractors.items()], dim=1)


class Unpacked(nn.Module):
    """From a feed's rows to the tensor that a model takes, or to a dict or tuple of them."""

    def __init__(self, inputs: dict[str, Input], form: type = dict) -> None:
        super().__init__()
        self.inputs, self.form = inputs, form
        self.columns = {key: torch.tensor(each.columns.ravel()) for key, each in inputs.items()}

    def forward(self, rows: torch.Tensor) -> Any:
        tensors = {}
        for key, (columns, scale, whole) in self.inputs.items():
            tensor = rows.index_select(1, self.columns[key]).reshape(-1, *columns.shape)
            tensors[key] = tensor.long() if whole else tensor if scale == 1 else tensor * scale
        if "" in tensors:
            return tensors[""]
        return tensors if self.form is dict else tuple(tensors.values())


def unnested(modules: Iterable[nn.Module]) -> Iterator[nn.Module]:
    """Those that do something in eval mode. A subclass might do anything, so it stays whole."""
    for module in modules:
        if type(module) is nn.Sequential and not _is_hooked(module):
            yield from unnested(module)
        elif type(module) not in (nn.Identity, nn.Dropout):
            yield module


def _is_hooked(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


class _Affine(NamedTuple):
    weight: Floats  # By input and output; a vector is a diagonal.
    bias: Floats

    def then(self, later: "_Affine") -> "_Affine":
        if later.weight.ndim == 1:
            return _Affine(self.weight * later.weight, self.bias * later.weight + later.bias)
        diagonal = self.weight.ndim == 1
        weight = self.weight[:, None] * later.weight if diagonal else self.weight @ later.weight
        return _Affine(weight, self.bias @ later.weight + later.bias)


def _affine(module: Any) -> _Affine | None:
    """In eval mode, batch normalisation is one too."""
    if type(module) is nn.Linear and not _is_hooked(module):
        weight = numpy_of(module.weight).T
        return _Affine(weight, 0 * weight[0] if module.bias is None else numpy_of(module.bias))
    tensors: Any
    if type(module) is nn.BatchNorm1d and module.track_running_stats and module.affine:
        tensors = module.running_mean, module.running_var, module.weight, module.bias
    elif type(module).__name__ == "BatchRenorm1d" and module.affine:
        tensors = module.ra_mean, module.ra_var, module.scale, module.bias
    else:
        return None
    mean, variance, gain, bias = map(numpy_of, tensors)
    scale = gain / np.sqrt(variance + module.eps)
    return _Affine(scale, bias - mean * scale)


def _dense(modules: Sequence[nn.Module]) -> tuple[list[_Affine], str] | None:
    """The layers and the activation, if the modules come to a plain MLP."""
    layers: list[_Affine] = []
    activations: list[str] = []
    for module in modules:
        after_layer = len(layers) > len(activations)
        if affine := _affine(module):
            layers.append(layers.pop().then(affine) if after_layer else affine)
        elif type(module) in _ACTIVATIONS and after_layer:
            activations.append(_ACTIVATIONS[type(module)])
        else:
            return None
    plain = len(layers) == len(activations) + 1 and all(each.weight.ndim == 2 for each in layers)
    return (layers, (*activations, "tanh")[0]) if plain and len({*activations}) <= 1 else None


def _mlp(layers: Sequence[_Affine], activation: str) -> Stage:
    arrays = {
        f"{name}{i}": np.ascontiguousarray(array, np.float32)
        for i, layer in enumerate(layers)
        for name, array in layer._asdict().items()
    }
    return stage("mlp", activation=activation, **arrays)


def _is_flatten(module: nn.Module) -> bool:
    return type(module) is nn.Flatten and (module.start_dim, module.end_dim) == (1, -1)


def _flat_inputs(feed: Feed, modules: list[nn.Module]) -> tuple[list[Input], int]:
    """The inputs in order, and the modules that join them, if those only flatten them."""
    first = modules[0]
    if isinstance(first, Joined):
        flat = all(map(_is_flatten, first.extractors.values()))
        return [feed.inputs[name] for name in first.extractors if flat], 1
    whole = feed.inputs.get("")
    if whole and not whole.whole and (_is_flatten(first) or whole.columns.ndim == 1):
        return [whole], int(_is_flatten(first))
    return [], 0


def _scattered(weight: Floats, inputs: Sequence[Input], width: int) -> Floats:
    """A first layer's weights, by input, for the feed's columns where they lie."""
    scales = np.concatenate([np.full(each.columns.size, each.scale) for each in inputs])
    wide = np.zeros((width, weight.shape[1]))
    wide[np.concatenate([each.columns.ravel() for each in inputs])] = weight * scales[:, None]
    return wide


def _nature_cnn(feed: Feed, modules: Sequence[Any]) -> Stage | None:
    """For the first seven modules, on an image that is the whole row."""
    image, convolutions = feed.inputs.get(""), modules[0:6:2]
    kinds = [type(module) for module in modules[:7]]
    if not image or feed.stages or kinds != [nn.Conv2d, nn.ReLU] * 3 + [nn.Flatten]:
        return None
    for layer, (filters, size, stride) in zip(convolutions, NATURE_CNN, strict=True):
        usual = nn.Conv2d(layer.in_channels, filters, size, stride, device="meta")
        if repr(layer) != repr(usual):
            return None
    last = bool((np.diff(image.columns.ravel()) != 1).any())
    shape = (image.columns.transpose(1, 2, 0) if last else image.columns).shape
    arrays = {
        f"{name}{i}": numpy_of(tensor).astype(np.float32)
        for i, layer in enumerate(convolutions)
        for name, tensor in layer.named_parameters()
    }
    config = {"shape": [1, *shape], "channels_last": last, "scale": image.scale}
    return stage("cnn", **config, strides=[stride for *_, stride in NATURE_CNN], **arrays)


def _lstms(lstm: nn.LSTM) -> Iterator[dict[str, Floats]]:
    if lstm.bidirectional or lstm.proj_size:
        raise UserError("An LSTM that is bidirectional or has projections cannot be imported.")
    for weight, recurrent, *biases in (map(numpy_of, each) for each in lstm.all_weights):
        bias = sum(biases, np.zeros(len(weight)))
        yield {"weight": weight, "recurrent": recurrent, "bias": bias}


def outputs_of(modules: Sequence[nn.Module], rows: Floats) -> Floats:
    with torch.no_grad():
        outputs = nn.Sequential(*modules)(torch.tensor(rows, dtype=torch.float32))
    return numpy_of(outputs).reshape(len(rows), -1)


def exported(modules: Sequence[nn.Module], examples: Floats) -> Stage:
    """After `Unpacked`, one module's weights have the names that network=FILE.py:Class gives."""
    names = ["unpacked", "module"] if len(modules) == 2 else [*map(str, range(len(modules)))]
    chosen = examples[:: -(-len(examples) // _EXAMPLES)].astype(np.float32)
    return export_module(
        nn.Sequential(OrderedDict(zip(names, modules, strict=True))), chosen
    ).stage()


def require_finite(module: nn.Module) -> None:
    if not all(parameter.isfinite().all() for parameter in module.parameters()):
        raise UserError("The model has weights that are not finite. Import an earlier checkpoint.")


def own_stages(feed: Feed, modules: Sequence[nn.Module]) -> list[Stage] | None:
    """Where they are an MLP, perhaps after the Nature CNN."""
    rest = list(unnested(modules))
    if cnn := _nature_cnn(feed, rest):
        dense = _dense(rest[7:])
        return dense and [cnn, _mlp(*dense)]
    inputs, used = _flat_inputs(feed, rest)
    if not (inputs and (dense := _dense(rest[used:]))):
        return None
    (first, *later), activation = dense
    first = first._replace(weight=_scattered(first.weight, inputs, feed.width))
    return [_mlp([first, *later], activation)]


def last_stage(modules: Sequence[nn.Module]) -> list[Stage]:
    """For the layers that follow a graph, if they are an MLP."""
    dense = _dense(modules)
    return [_mlp(*dense)] if dense else []


def stages_of(feed: Feed, modules: Sequence[nn.Module], episodes: Sequence[Episode]) -> list[Stage]:
    """The feed's, and then those of the modules, of which one may be an LSTM."""
    require_finite(nn.ModuleList(modules))
    if own := own_stages(feed, modules):
        return [*feed.stages, *own]
    groups = groupby(unnested(modules), lambda module: type(module) is nn.LSTM)
    before, *others = [list(group) for _, group in groups]
    inputs, used = _flat_inputs(feed, before)
    stages, flat = list(feed.stages), bool(others and inputs and used == len(before))
    dense = [] if others or inputs else last_stage(before[1:])  # After a features extractor.
    if not flat:
        graph = [Unpacked(feed.inputs), *(before[:1] if dense else before)]
        stages.append(exported(graph, feed.examples(episodes)))
    if not others:
        return stages + dense
    (lstm,), after = others
    assert isinstance(lstm, nn.LSTM)
    for depth, arrays in enumerate(_lstms(lstm)):
        if flat and not depth:
            arrays["weight"] = _scattered(arrays["weight"].T, inputs, feed.width).T
        singles = {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}
        stages.append(stage("lstm", **singles))
    return stages + (last_stage(after) or [exported(after, through(stages, episodes[0].rows))])

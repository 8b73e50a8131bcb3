"""An Architecture in torch: for images, for sets, for memory, for large networks and for GPUs."""

import math

import torch
from torch import Tensor
from torch.nn.functional import linear

from rlapps.nn.architecture import Architecture, Tower
from rlapps.nn.parts import EntitySet, Image

Weights = dict[str, dict[str, Tensor]]


def run(
    shape: Architecture,
    flat: Tensor,
    inputs: Tensor,
    state: Tensor | None = None,
    starts: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """Outputs, and the LSTM's last state. For an LSTM, rows go by step and then by environment.

    `starts` marks the rows at which an episode begins, so that no memory leaks into it.
    """
    weights = shape.named(flat.split(shape.lengths))
    extra = inputs[:, shape.inputs : shape.inputs + shape.extra]
    return head(shape, weights, torso(shape, weights, inputs), extra, state, starts)


def unpacked(shape: Architecture, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """The `pixels` as they are, and the numbers after them."""
    pixels, numbers = inputs[:, : shape.pixels], inputs[:, shape.pixels : shape.inputs]
    if shape.pixels and numbers.shape[1]:
        spelled = torch.empty(numbers.shape, dtype=torch.uint8, device=numbers.device)
        return pixels, spelled.copy_(numbers).view(torch.float32)
    return pixels, numbers.float()


def torso(shape: Architecture, weights: Weights, inputs: Tensor) -> Tensor:
    """The features that the LSTM takes, or else the dense layers."""
    if shape.image:
        return _convolved(shape.image, weights["cnn"], inputs[:, : shape.inputs])
    pixels, numbers = unpacked(shape, inputs)
    if shape.extractor:
        features: Tensor = shape.extractor.run(weights["onnx"]["weights"], pixels, numbers)
        return features
    if shape.tower:
        return _residual(shape.tower, weights["residual-tower"], numbers)
    return _encoded(shape, weights["encoders"], pixels, numbers) if shape.parts else numbers


def head(
    shape: Architecture,
    weights: Weights,
    values: Tensor,
    extra: Tensor,
    state: Tensor | None = None,
    starts: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    if shape.lstm_size:
        assert state is not None
        values, state = _lstm(weights["lstm"], values, state, starts)
    if shape.extra:
        values = torch.cat([values, extra], dim=1)
    for i in range(len(shape.hidden) + 1):
        if i:
            values = values.relu() if shape.relu else values.tanh()
        values = torch.addmm(weights["mlp"][f"bias{i}"], values, weights["mlp"][f"weight{i}"])
    return values, state


def _convolved(image: Image, weights: dict[str, Tensor], rows: Tensor) -> Tensor:
    """Pixels are laid out channels-last while they are still bytes, and never scaled themselves."""
    frames = rows.reshape(-1, *image.shape)
    frames = frames.permute((0, 2, 3, 1, 4) if image.channels_last else (0, 3, 4, 1, 2))
    values = frames.flatten(3).contiguous().float().permute(0, 3, 1, 2)
    for i, (_, _, stride) in enumerate(image.convolutions):
        weight = weights[f"weight{i}"] if i else weights["weight0"] * image.scale
        values = torch.conv2d(values, weight, weights[f"bias{i}"], stride).relu_()
    return values.flatten(1)


def _encoded(
    shape: Architecture, weights: dict[str, Tensor], pixels: Tensor, numbers: Tensor
) -> Tensor:
    features, start = [], 0
    rest = numbers[:, numbers.shape[1] - shape.rest :]
    for i, part in enumerate(shape.parts):
        own = {k.partition("_")[2]: v for k, v in weights.items() if k.startswith(f"{i}_")}
        source, first = (pixels, start) if start < shape.pixels else (numbers, start - shape.pixels)
        rows, context = source[:, first : first + part.size], linear(rest, own["context"])
        if isinstance(part, Image):
            sums = linear(_convolved(part, own, rows), own["weight"], own["bias"])
            features.append((sums + context).relu())
        else:
            features.append(_pooled(part, own, rows, context))
        start += part.size
    return torch.cat([*features, rest], dim=1)


def _pooled(part: EntitySet, weights: dict[str, Tensor], rows: Tensor, context: Tensor) -> Tensor:
    """Only the filled slots, which come first, go through the layers."""
    slots = rows.reshape(-1, part.slots, part.width)
    sets, places = slots[..., 0].nonzero(as_tuple=True)
    values = linear(slots[sets, places, 1:], weights["weight"], weights["bias"])
    values = (values + context.index_select(0, sets // part.frames)).relu_()
    values = linear(values, weights["weight0"], weights["bias0"]).relu_()
    count = slots[..., :1].sum(dim=1)
    longest = max(int(count.max()), 1)
    padded = values.new_zeros(len(slots) * longest, values.shape[1])
    padded = padded.index_copy_(0, sets * longest + places, values).view(len(slots), longest, -1)
    pooled = padded.max(dim=1).values, padded.sum(dim=1) / count.clamp(min=1), count.log1p()
    return torch.cat(pooled, dim=1).reshape(len(rows), -1)


def _residual(tower: Tower, weights: dict[str, Tensor], rows: Tensor) -> Tensor:
    def convolved(layer: int, values: Tensor) -> Tensor:
        weight, bias = weights[f"weight{layer}"], weights[f"bias{layer}"]
        return torch.conv2d(values, weight, bias, padding=weight.shape[2] // 2)

    size, last = math.prod(tower.shape), 2 * tower.blocks + 1
    values = convolved(0, rows[:, :size].reshape(-1, *tower.shape).permute(0, 3, 1, 2)).relu()
    for layer in range(1, last, 2):
        values = (values + convolved(layer + 1, convolved(layer, values).relu())).relu()
    return torch.cat([convolved(last, values).relu().flatten(1), rows[:, size:]], dim=1)


def _lstm(
    weights: dict[str, Tensor], values: Tensor, state: Tensor, starts: Tensor | None
) -> tuple[Tensor, Tensor]:
    n_envs, (hidden, cell) = len(state), state.chunk(2, dim=1)
    steps = values.reshape(-1, n_envs, values.shape[1])
    keep = None if starts is None else (~starts).reshape(-1, n_envs, 1).float()
    restarts = [False] * len(steps) if keep is None else (keep == 0).any(1)[:, 0].tolist()
    outputs, no_bias = [], torch.zeros_like(weights["bias"])
    for t, step in enumerate(steps):
        if keep is not None and restarts[t]:
            hidden, cell = hidden * keep[t], cell * keep[t]
        hidden, cell = torch.lstm_cell(
            step, (hidden, cell), weights["weight"], weights["recurrent"], weights["bias"], no_bias
        )
        outputs.append(hidden)
    return torch.cat(outputs), torch.cat([hidden, cell], dim=1)

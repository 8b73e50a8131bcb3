"""An Architecture in torch: for images, for memory, for large networks and for GPUs."""

import math

import torch
from torch import Tensor

from rlapps.nn.architecture import Architecture, Tower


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
    values, extra = inputs[:, : shape.inputs].float(), inputs[:, shape.inputs :]
    if image := shape.image:
        values = values.reshape(-1, *image.shape) * image.scale
        values = (values.permute(0, 1, 4, 2, 3) if image.channels_last else values).flatten(1, 2)
        for i, (_, _, stride) in enumerate(shape.convolutions):
            values = torch.conv2d(
                values, weights["cnn"][f"weight{i}"], weights["cnn"][f"bias{i}"], stride
            ).relu()
        values = values.flatten(1)
    if shape.tower:
        values = _residual(shape.tower, weights["residual-tower"], values)
    if shape.lstm_size:
        assert state is not None
        values, state = _lstm(weights["lstm"], values, state, starts)
    if shape.extra:
        values = torch.cat([values, extra[:, : shape.extra]], dim=1)
    for i in range(len(shape.hidden) + 1):
        if i:
            values = values.relu() if shape.relu else values.tanh()
        values = torch.addmm(weights["mlp"][f"bias{i}"], values, weights["mlp"][f"weight{i}"])
    return values, state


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

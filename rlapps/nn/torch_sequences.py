"""A network with an LSTM that learns from `Sequences`, and acts a step at a time by `recur`."""

from dataclasses import replace

import torch

from rlapps.nn import torch_layers
from rlapps.nn.sequences import Sequences
from rlapps.nn.torch_backend import TorchNetwork
from rlapps.spaces import Float32Array


class SequenceNetwork(TorchNetwork):
    def forward(self, inputs: Sequences, training: bool = False) -> Float32Array:
        shape, asarray = self.shape, self.optimiser.asarray
        self._flat = self.weights.detach().requires_grad_(training)
        weights = shape.named(self._flat.split(shape.lengths))
        features, lstm = self._features(inputs.inputs, weights, training), weights["lstm"]
        steps = features.reshape(-1, inputs.count, features.shape[1])
        empty = (steps.new_zeros(1, inputs.count, shape.lstm_size),) * 2
        arrays = [lstm["weight"], lstm["recurrent"], lstm["bias"], torch.zeros_like(lstm["bias"])]
        memories = torch.lstm(steps, empty, arrays, True, 1, 0.0, training, False, False)[0]
        chosen = memories.flatten(0, 1)[asarray(inputs.rows)]
        extra = chosen.new_zeros(0) if inputs.actions is None else asarray(inputs.actions)
        self._extra = extra.float().requires_grad_(training)
        dense = replace(shape, lstm_size=0)
        self._outputs = torch_layers.head(dense, weights, chosen, self._extra)[0]
        return self.optimiser.numpy(self._outputs)

"""Running an on-policy agent's networks while it collects steps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlapps.compiled.jit import compiled
from rlapps.nn import dense
from rlapps.nn.architecture import Architecture
from rlapps.spaces import Float32Array

# From inputs and the LSTM's state, which has no columns without one, to outputs and the next state.
Tower = Callable[[Any, Float32Array], tuple[Float32Array, Float32Array]]


def fused_tower(net: dense.Dense) -> Tower:
    forward, width = compiled(dense.forward), net.sizes[0]
    return lambda inputs, state: (forward(net, np.ascontiguousarray(inputs[:, :width])), state)


def torch_tower(shape: Architecture, flat: Float32Array, device: str) -> Tower:
    """With the weights as they are now."""
    import torch

    from rlapps.nn import torch_layers

    weights = torch.as_tensor(flat, device=device)

    def run(inputs: Any, state: Float32Array) -> tuple[Float32Array, Float32Array]:
        given, memory = (torch.as_tensor(array, device=device) for array in (inputs, state))
        outputs, following = torch_layers.run(shape, weights, given, memory)
        assert following is not None
        return outputs.cpu().numpy(), following.cpu().numpy()

    return run

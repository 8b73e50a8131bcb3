"""Making networks, on the backend that suits them."""

import math
from typing import Any

import numpy as np

from rlapps.errors import UserError
from rlapps.nn.architecture import Architecture
from rlapps.nn.fused_backend import FusedOptimiser
from rlapps.nn.network import Network, Optimiser
from rlapps.spaces import Float32Array

# Above this many multiplications a batch, torch's threads gain more than its overhead costs.
_FUSED_LIMIT = 200_000_000
_FIRST_NOISE_SCALE = 0.5


def new_optimiser(
    parameters: Float32Array,
    shape: Architecture,
    backend: str,
    device: str,
    rows: int,
    epsilon: float = 1e-8,
) -> Optimiser:
    """For networks like `shape`, on batches of so many `rows`. `backend` may be "auto"."""
    fusable = device == "cpu" and shape.is_plain
    if backend == "fused" and not fusable:
        raise UserError("update=fused is only for an MLP on a CPU. Leave it out.")
    if backend == "fused" or (backend == "auto" and fusable and shape.size * rows <= _FUSED_LIMIT):
        return FusedOptimiser(parameters, epsilon)
    from rlapps.nn.torch_backend import TorchOptimiser  # Importing torch takes a second.

    return TorchOptimiser(parameters, epsilon, device)


def new_actor_critic(
    actor: Architecture,
    critic: Architecture,
    others: Float32Array,
    rng: np.random.Generator,
    backend: str,
    device: str,
    rows: int,
    epsilon: float,
) -> tuple[Optimiser, Network, Network, Any]:
    """One optimiser, and in it the two networks and then `others`, a flat array of parameters.

    A shared torso is the actor's, and the critic then has only the layers after it.
    """
    shared = actor.shares_torso and bool(actor.torso[0])
    critic = critic.without_torso() if shared else critic
    end = actor.size + critic.size
    flat = np.append(np.zeros(end, np.float32), others)
    actor.initialise(flat[: actor.size], rng, last_gain=0.01)
    critic.initialise(flat[actor.size : end], rng, last_gain=1.0)
    optimiser = new_optimiser(flat, actor, backend, device, rows, epsilon)
    first = optimiser.network(actor)
    second = first.with_head(critic) if shared else optimiser.network(critic, start=actor.size)
    return optimiser, first, second, optimiser.adam.parameters[end:]


def new_network(
    shape: Architecture,
    rng: np.random.Generator,
    backend: str,
    device: str,
    rows: int,
    noisy: bool = False,
) -> Network:
    """One with an optimiser of its own."""
    parameters = np.zeros(shape.size, np.float32)
    shape.initialise(parameters, rng, None)
    if noisy:
        scales = _FIRST_NOISE_SCALE / np.sqrt(np.repeat(shape.dense_sizes[:-1], 2))
        lengths = [math.prod(layer) for layer in shape.shapes["mlp"].values()]
        parameters = np.append(parameters, np.repeat(scales, lengths).astype(np.float32))
    return new_optimiser(parameters, shape, backend, device, rows).network(shape, noisy=noisy)

"""Another policy's hidden layers, as the first layers of a new network."""

from rlapps.errors import UserError
from rlapps.nn.architecture import Architecture
from rlapps.policy.runtime import Policy
from rlapps.spaces import Float32Array

_ENCODERS = ("cnn", "encoders", "onnx", "lstm")  # What may come before the dense layers.


def take_representation(shape: Architecture, flat: Float32Array, policy: Policy) -> int:
    """Copy the layers in, and say how many of the first weights of `flat` they are.

    They are any torso and LSTM, and as many hidden layers as both networks have.
    """
    ours, dense = shape.unflatten(flat), policy.arrays_of("mlp")
    layers = min(len(shape.hidden), len(dense) // 2 - 1)
    encoders = [encoder for encoder in _ENCODERS if policy.arrays_of(encoder)]
    refusal = f"Cannot freeze the representation of {policy.name}"
    if layers <= 0 and not encoders:
        raise UserError(
            f"{refusal}: it must be a network with a hidden layer, and so must this agent's. "
            "Leave --freeze out to take all of its weights."
        )
    shared = {encoder: list(shape.shapes.get(encoder, ())) for encoder in encoders}
    shared["mlp"] = [f"{kind}{i}" for i in range(layers) for kind in ("weight", "bias")]
    call = next(call for call in policy.manifest.operations if call.id == "mlp")
    theirs = {operation: shape.arrays_in(policy, operation) for operation in shared}
    alike = set(shared) == set(ours) and all(
        ours[operation][name].shape == getattr(theirs[operation].get(name), "shape", ())
        for operation, names in shared.items()
        for name in names
    )
    if not alike or (layers and (call.config["activation"] == "relu") != shape.relu):
        widths = ",".join(str(len(dense[f"bias{i}"])) for i in range(len(dense) // 2 - 1))
        raise UserError(
            f"{refusal}: this agent's network does not begin as that one does, with "
            f"{' and '.join([*encoders, call.config['activation']])} layers and a net_arch of "
            f"{widths or 'none'}. Leave network, frame_stack and activation unset, and let "
            "net_arch start with the same widths."
        )
    for operation, names in shared.items():
        for name in names:
            ours[operation][name][:] = theirs[operation][name]
    return sum(shape.lengths[: sum(map(len, shared.values()))])

"""A policy as one ONNX graph, checked against the numpy runtime before anyone gets it."""

import os
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from rlapps.envs.pairs import Pairs
from rlapps.errors import UserError
from rlapps.plugin.descriptors import load
from rlapps.plugin.host import host
from rlapps.policy.heads import Chooser
from rlapps.policy.linear import RadialBasis, SparseTable, Tiles
from rlapps.policy.manifest import OperationCall
from rlapps.policy.onnx_graph import DOUBLE, FLOAT, INT64, Graph
from rlapps.policy.onnx_operations import sparse_table
from rlapps.policy.onnx_teams import drawing, drew_fairly, prob_of, side_by_side
from rlapps.policy.operations import Normalise
from rlapps.policy.runtime import Policy
from rlapps.policy.team import TeamPolicy
from rlapps.spaces import Booleans, Composite, Discrete, Floats, MultiDiscrete, Space

_OPSET, _IR_VERSION = 17, 8  # Old enough for the runtimes that are deployed.
_CHECKED_ROWS = 512
_FLOAT32_REACH = 1e6  # Here it rounds by about a tenth of a deviation.


def to_onnx(policy: Policy) -> bytes:
    if isinstance(policy, TeamPolicy):
        return side_by_side(policy, {name: to_onnx(policy.member(name)) for name in policy.members})
    graph, space = Graph(), policy.observations
    accepted = space.columns.accepted
    single = isinstance(space, Discrete)
    shape: list[str | int] = ["batch"] if single else ["batch", accepted.shape[1]]
    real = DOUBLE if _needs_doubles(policy) else FLOAT
    inputs = [helper.make_tensor_value_info("observation", INT64 if single else real, shape)]
    rows = graph(
        "Cast", graph("Unsqueeze", "observation", [1]) if single else "observation", to=DOUBLE
    )
    rows = graph("Sub", rows, _starts(space))
    if (known := _numbers_of(space)) is not None:
        found = graph("Equal", rows, known)
        position = graph("Cast", graph("ArgMax", graph("Cast", found, to=FLOAT), axis=1), to=DOUBLE)
        rows = graph("Where", graph.some(found), position, -1.0)
    inside = graph(
        "And", graph("GreaterOrEqual", rows, accepted[0]), graph("LessOrEqual", rows, accepted[1])
    )
    whole = graph("Equal", rows, graph("Cast", graph("Cast", rows, to=INT64), to=DOUBLE))
    valid = graph.every(graph("And", inside, graph("Or", whole, space.columns.sizes == 0)))
    # A bad row must not fail the whole batch on a lookup, so it is replaced and marked.
    rows = scores = graph("Where", valid, rows, np.clip(0.0, *accepted))

    memories, after = [], [rows]
    for index, (call, operation) in enumerate(
        zip(policy.manifest.operations, policy.operations, strict=True)
    ):
        if slot := policy.slots.get(index):
            before = graph.columns(graph("Cast", "state", to=DOUBLE), slot.start, slot.stop)
            scores, memory = _nodes(call)(graph, scores, operation, before)
            memories.append(memory)
        else:
            scores = _nodes(call)(graph, scores, operation)
        after.append(scores)

    head, weights = policy.head, scores
    if mixed := policy.manifest.explores == "always":
        scores, fits = drawing(graph, policy, weights)
        valid = graph("And", valid, fits)
        inputs.append(helper.make_tensor_value_info("random", DOUBLE, ["batch"]))
    if isinstance(head, Chooser):
        mask = None
        if isinstance(pairs := policy.stored_mask, Pairs):
            ones = SparseTable(
                pairs.offsets, pairs.actions, np.ones(len(pairs.actions)), head.width
            )
            mask = graph("Greater", sparse_table(graph, rows, ones), 0.0)
        elif policy.stored_mask is not None:
            state = graph("Cast", graph("Squeeze", rows, [1]), to=INT64)
            mask = graph("Gather", policy.stored_mask, state)
        elif own := policy.mask_columns:
            mask = graph("Not", graph("Equal", graph.columns(rows, own.start, own.stop), 0.0))
        elif policy.manifest.mask == "required":
            mask = "mask"
            inputs.append(
                helper.make_tensor_value_info(mask, TensorProto.BOOL, ["batch", head.width])
            )
        if mask:
            scores = graph("Where", mask, scores, -np.inf)
        picks = []
        for part in head.segments:
            bounds = [part.start], [part.stop], [1]
            picks.append(graph("ArgMax", graph("Slice", scores, *bounds), axis=1))
            if mask:
                valid = graph("And", valid, graph.some(graph("Slice", mask, *bounds)))
        action = graph("Cast", graph("Concat", *picks, axis=1), to=DOUBLE)
    else:
        scale = head.scale
        action = graph("Add", graph("Mul", scores, scale.radius), scale.centre)
        action = graph.clip(action, scale.low, scale.high)
        action = graph("Round", action) if scale.whole else action
    finishing = policy.manifest.finishing, policy.finishing, policy.manifest.reads
    for call, operation, (seen, derived) in zip(*finishing, strict=True):
        action = _nodes(call)(graph, action, operation, after[seen], after[derived])

    if mixed:
        graph.name(prob_of(graph, weights, action), "probability")
    low, high = policy.actions.columns.low, policy.actions.columns.high
    if policy.actions.columns.sizes.all():
        action = graph("Where", valid, graph("Cast", graph.clip(action, low, high), to=INT64), -1)
        action, kind = graph("Add", action, _starts(policy.actions).astype(np.int64)), INT64
        if (known := _numbers_of(policy.actions)) is not None:
            action = graph("Gather", np.append(known, known.min() - 1).astype(np.int64), action)
    else:
        action = graph("Cast", action, to=FLOAT)
        action = graph.clip(action, _inward(low, high), _inward(high, low))
        action, kind = graph("Where", valid, action, np.float32("nan")), FLOAT

    one = isinstance(policy.actions, Discrete)
    graph.name(graph("Squeeze", action, [1]) if one else action, "action")
    graph.name(graph("Squeeze", valid, [1]), "valid")
    shape = ["batch"] if one else ["batch", len(policy.actions.columns.sizes)]
    outputs = [
        helper.make_tensor_value_info("action", kind, shape),
        helper.make_tensor_value_info("valid", TensorProto.BOOL, ["batch"]),
    ]
    if mixed:
        outputs.append(helper.make_tensor_value_info("probability", DOUBLE, ["batch"]))
    if start := policy.initial_state():
        graph.name(graph("Cast", graph("Concat", *memories, axis=1), to=real), "next_state")
        inputs.append(helper.make_tensor_value_info("state", real, ["batch", len(start)]))
        outputs.append(helper.make_tensor_value_info("next_state", real, ["batch", len(start)]))
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="rlapps",
        doc_string=policy.manifest.notice,
    )
    helper.set_model_props(model, {"rlapps": policy.manifest.model_dump_json()})
    onnx.checker.check_model(model)
    contents: bytes = model.SerializeToString()
    require_agreement(policy, contents)
    return contents


def _nodes(call: OperationCall) -> Any:
    nodes = host().operations[f"{call.id}@{call.version}"].onnx
    if nodes is None:
        raise UserError(
            f"ONNX cannot express this policy's operation {call.id}. "
            "Export it as .safetensors, or serve it."
        )
    return load(nodes)


def _needs_doubles(policy: Policy) -> bool:
    """Whether float32 would round away differences that the policy acts on, as in a timestamp."""
    reaches = [0.0]  # How many of those differences the observations lie from 0.
    for operation in policy.operations:
        if isinstance(operation, Normalise):
            reaches.append(abs(operation.mean * operation.scale).max())
        elif isinstance(operation, Tiles):
            reaches.append(abs(operation.low * operation.scale).max())
        elif isinstance(operation, RadialBasis):
            reaches.append(abs(operation.low * operation.sharpness).max())
    return _is_wide(policy.observations) and max(reaches) > _FLOAT32_REACH


def _is_wide(space: Space) -> bool:
    if isinstance(space, Composite):
        return any(map(_is_wide, space.parts))
    return getattr(space, "dtype", "float32") != "float32"


def _starts(space: Space) -> Floats:
    """What the graph's numbers are ahead of the flat form. Named values go by position."""
    if isinstance(space, Composite):
        return np.concatenate([_starts(part) for part in space.parts])
    if isinstance(space, Discrete | MultiDiscrete):
        return np.array(space.start, float, ndmin=1)
    return np.zeros(len(space.columns.sizes))


def _numbers_of(space: Space) -> Floats | None:
    """The values of a discrete space that is numbered with gaps."""
    parts = space.parts if isinstance(space, Composite) else ()
    if any(_numbers_of(part) is not None for part in parts):
        raise UserError("ONNX cannot express a Dict or Tuple whose numbering has gaps.")
    numbered = isinstance(space, Discrete) and space.values and isinstance(space.values[0], int)
    return np.array(space.values, float) if isinstance(space, Discrete) and numbered else None


def _inward(bound: Floats, other: Floats) -> Floats:
    """`bound` as the nearest float32 that does not widen the range."""
    rounded = bound.astype(np.float32)
    widened = np.where(bound < other, rounded < bound, rounded > bound)
    return np.where(widened, np.nextafter(rounded, other.astype(np.float32)), rounded)


def _probes(policy: Policy, rng: np.random.Generator) -> Floats:
    """Rows across the whole space, and around where the policy's normaliser says data lie."""
    columns = policy.observations.columns
    count = max(16, min(_CHECKED_ROWS, 500_000 // len(columns.sizes)))  # Fewer for images.
    shape = (count, len(columns.sizes))
    low, high = columns.accepted
    spread = rng.standard_normal(shape) * 10 ** rng.uniform(-2, 2, (count, 1))
    for name, mean in policy.tensors.items():
        if name.endswith(".mean") and mean.shape == low.shape:
            spread = mean + spread / policy.tensors[name.replace("mean", "scale")] / 10
    bounded = (high - low < 1e30) & (rng.random((count, 1)) < 0.5)
    rows = np.clip(
        np.where(bounded, rng.uniform(low, high, shape), spread), columns.low, columns.high
    )
    rows = np.where(columns.sizes, rng.integers(0, np.maximum(columns.sizes, 1), shape), rows)
    return rows if _needs_doubles(policy) else rows.astype(np.float32).astype(np.float64)


def require_agreement(policy: Policy, contents: bytes) -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    rng = np.random.default_rng(0)
    rows, head = _probes(policy, rng), policy.head
    masks: Booleans | None = None
    if policy.manifest.mask in ("required", "observed") and isinstance(head, Chooser):
        masks = rng.random((len(rows), head.width)) < 0.5
        for part in head.segments:
            masks[np.arange(len(rows)), rng.integers(part.start, part.stop, len(rows))] = True
        if policy.mask_columns:
            rows[:, policy.mask_columns] = masks
    known = _numbers_of(policy.observations)
    given = rows + _starts(policy.observations) if known is None else known[rows.astype(np.int64)]
    single = isinstance(policy.observations, Discrete)
    real = np.float64 if _needs_doubles(policy) else np.float32
    feed: dict[str, object] = {
        "observation": given[:, 0].astype(np.int64) if single else given.astype(real)
    }
    if policy.manifest.mask == "required":
        feed["mask"] = masks
    masks = policy.legal(rows, masks)
    states = policy.initial_states(len(rows))
    if states is not None:  # Half of the rows start an episode, and half continue one.
        later = policy.scores(rows[::-1], states)[1]
        assert later is not None
        states[::2] = later[::2].astype(real)
        feed["state"] = states.astype(real)
    if mixed := policy.manifest.explores == "always":
        feed["random"] = rng.random(len(rows))
    session = onnxruntime.InferenceSession(contents, providers=["CPUExecutionProvider"])
    actions, valid, *memory = session.run(None, feed)
    actions = actions.reshape(len(rows), -1) - _starts(policy.actions)
    if (known := _numbers_of(policy.actions)) is not None:
        actions = (actions == known).argmax(axis=1, keepdims=True)

    decided = policy.decide(rows, masks, states, None).actions
    scores, states = policy.scores(rows, states)
    if states is not None:
        valid &= np.isclose(memory[0], states, rtol=1e-4, atol=1e-4).all(axis=1)
    # float32 may order two nearly equal scores the other way, which is no disagreement.
    rounding = 1e-4 * (1 + abs(scores).max(axis=1, keepdims=True))
    expected = head.greedy(scores, masks)
    if mixed:
        close = drew_fairly(policy, scores, feed["random"], actions, memory[0])
    elif policy.finishing:
        close = abs(actions - decided) <= 1e-4 * (1 + abs(decided).max(axis=0))
        if isinstance(head, Chooser):
            near = scores >= np.take_along_axis(scores, expected[:, :1], axis=1) - rounding
            close |= near.sum(axis=1, keepdims=True) > 1
    elif isinstance(head, Chooser):
        scores = scores if masks is None else np.where(masks, scores, -np.inf)
        firsts = [part.start for part in head.segments]
        ours = np.take_along_axis(scores, expected + firsts, axis=1)
        theirs = np.take_along_axis(scores, actions.astype(np.int64) + firsts, axis=1)
        close = ours - theirs <= rounding
    else:
        allowed = rounding * head.scale.radius + 1e-6 * abs(expected) + head.scale.whole
        close = abs(actions - expected) <= allowed
    if wrong := np.count_nonzero(~(close.all(axis=1) & valid)):
        raise UserError(
            f"The ONNX graph disagrees with the policy on {wrong} of {len(rows)} observations, "
            "so it was not written. Export it as .safetensors, or serve it."
        )

"""A policy as one ONNX graph, checked against the numpy runtime before anyone gets it."""

import os
from collections.abc import Callable, Mapping
from copy import copy
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper

from rlapps.envs.pairs import Pairs
from rlapps.errors import UserError
from rlapps.plugin.descriptors import load
from rlapps.plugin.host import host
from rlapps.policy.exploring import Explorer
from rlapps.policy.heads import Chooser, Mixer, Scaler
from rlapps.policy.linear import RadialBasis, SparseTable, Tiles
from rlapps.policy.manifest import OperationCall
from rlapps.policy.onnx_graph import Graph
from rlapps.policy.onnx_operations import sparse_table
from rlapps.policy.onnx_tracing import Tracer
from rlapps.policy.onnx_values import Traced, mapped
from rlapps.policy.operations import Normalise
from rlapps.policy.rules import FollowsRule
from rlapps.policy.runtime import Policy
from rlapps.policy.team import TeamPolicy
from rlapps.spaces import Booleans, Composite, Discrete, Floats, MultiDiscrete, Space
from rlapps.spaces.features import Candidates, Features
from rlapps.spaces.nested import is_wide
from rlapps.spaces.notation import Notation

_OPSET, _IR_VERSION = 17, 8  # Old enough for the runtimes that are deployed.
_CHECKED_ROWS = 512
_FLOAT32_REACH = 1e6  # Here it rounds by about a tenth of a deviation.
_OTHERWISE = "Export it as .safetensors, or serve it."


def to_onnx(policy: Policy) -> bytes:
    if isinstance(policy, TeamPolicy):
        return _side_by_side(
            policy, {name: to_onnx(policy.member(name)) for name in policy.members}
        )
    _require_expressible(policy)
    tracer, space = Tracer(Graph(), "observation"), policy.observations
    real = np.float64 if _needs_doubles(policy) else np.float32
    inputs: list[Any] = []

    def given(name: str, dtype: Any, *shape: int) -> Any:
        inputs.append(_declared(name, dtype, shape))
        return tracer.read(name, dtype, shape).reshape(1, -1)

    form = (np.int64,) if isinstance(space, Discrete) else (real, len(space.columns.sizes))
    rows, checks = _flat_rows(given("observation", *form), space)
    rng, masks, states = None, _own_masks(policy, rows, tracer), None
    if policy.manifest.explores == "always":
        # ONNX's own random nodes would not do: each session in a process repeats the same draws.
        rng = _drawing(draws := given("random", np.float64))
        checks += [draws >= 0, draws < 1]
    if policy.manifest.mask == "required":
        masks = given("mask", np.bool_, policy.head.width)
    if masks is not None:
        checks += [masks[:, part].any(axis=1) for part in policy.head.segments]
    if policy.slots:
        states = given("state", real, len(policy.first_state)).astype(np.float64)

    actions, probs, states = _traceable(policy, tracer).decide(rows, masks, states, rng)
    if actions.dtype.kind == "f":
        checks.append(np.isfinite(actions))
    valid = np.concatenate([np.ravel(flags) for flags in checks + tracer.in_range]).all()
    actions = _told_actions(policy, tracer.lift(actions), valid, tracer)
    results = {"action": actions[0, 0] if isinstance(policy.actions, Discrete) else actions[0]}
    results["valid"] = valid
    if rng:
        results["probability"] = probs[0]
    if states is not None:
        results["next_state"] = states[0].astype(real)
    contents = _serialised(_model(tracer, inputs, results, policy.manifest.notice), policy)
    require_agreement(policy, contents)
    return contents


def _require_expressible(policy: Policy) -> None:
    manifest = policy.manifest
    if isinstance(policy.actions, Candidates | Notation):
        raise UserError(
            f"ONNX cannot express this policy's operation {manifest.operations[-1].id}, "
            f"which chooses among candidates or moves that vary. {_OTHERWISE}"
        )
    if any(isinstance(operation, FollowsRule) for operation in policy.operations):
        raise UserError(
            f"ONNX cannot express the rule {manifest.operations[-1].id}, which runs in Python for "
            "each observation. Write it as an operation, export it as .safetensors, or serve it."
        )
    plain = manifest.mask == "none" and not (manifest.finishing or policy.slots)
    single = len(policy.actions.columns.sizes) == 1
    listed = getattr(manifest.head, "scores", "") == "probabilities"
    if manifest.explores == "always" and not (plain and single and listed):
        raise UserError(f"This policy must sample, and ONNX cannot do that for it. {_OTHERWISE}")


class _Stage:
    """An operation in a trace: its own code, or else the nodes that its `onnx=` function adds."""

    def __init__(self, call: OperationCall, operation: Any, tracer: Tracer, policy: Policy) -> None:
        self.name, self.operation, self.tracer, self.policy = call.id, operation, tracer, policy
        self.example: Any = None
        self.nodes = host().operations[f"{call.id}@{call.version}"].onnx

    def _run(self, method: Callable[..., Any], *arrays: Any) -> Any:
        tracer = self.tracer
        if not isinstance(arrays[0], Traced):
            self.example = method(*arrays)
            return self.example
        if not self.nodes:
            return mapped(tracer.wrap, tracer.run(self.name, method, *arrays))
        if self.example is None:  # Only a run of the policy in numpy tells the nodes' shapes.
            rows = _probes(self.policy, np.random.default_rng(0))[:1]
            _decided(self.policy, rows, None, self.policy.initial_states(1), None)
        first, *others = (tracer.tensor(x.astype(np.float64), x.shape[1:]) for x in arrays)
        made = load(self.nodes)(tracer.graph, first, self.operation, *others)
        if isinstance(made, str):
            return tracer.read(made, np.float64, self.example.shape[1:])[None]
        pairs = zip(made, self.example, strict=True)
        return [tracer.read(name, np.float64, x.shape[1:])[None] for name, x in pairs]

    def __call__(self, *arrays: Any) -> Any:
        return self._run(self.operation, *arrays)

    def step(self, rows: Any, states: Any) -> Any:
        return self._run(self.operation.step, rows, states)

    def remember(self, states: Any, actions: Any) -> None:
        if isinstance(states, Traced):
            self.tracer.run(self.name, self.operation.remember, states, actions)


def _traceable(policy: Policy, tracer: Tracer) -> Any:
    """A copy whose `decide` takes traced arrays."""
    pairs = zip(policy.manifest.calls, (*policy.operations, *policy.finishing), strict=True)
    staged, count = copy(policy), len(policy.operations)
    stages = [_Stage(call, operation, tracer, staged) for call, operation in pairs]
    staged.tensors, staged.operations, staged.finishing = {}, [], []
    traceable = tracer.copied(staged)
    for each in (staged, traceable):
        each.operations, each.finishing = stages[:count], stages[count:]
    return traceable


def _flat_rows(observations: Any, space: Space) -> tuple[Any, list[Any]]:
    """The rows that operations take, and the flags that are all true for a valid one."""
    rows, (low, high) = observations.astype(np.float64), space.columns.accepted
    rows = rows - _starts(space) if _starts(space).any() else rows
    if (known := _numbers_of(space)) is not None:
        found = rows == known
        rows = np.where(found.any(), found.argmax(axis=1, keepdims=True), -1.0)
    inside = (rows >= low) & (rows <= high)
    if observations.dtype.kind == "f" and space.columns.sizes.any():
        inside &= (rows == np.floor(rows)) | (space.columns.sizes == 0)
    if isinstance(space, Features):  # A number may be absent.
        inside |= np.isnan(rows) & (space.columns.low < 0)
    # A bad row must not fail the whole batch on a lookup, so it is replaced and marked.
    return np.where(inside, rows, np.clip(0.0, low, high)), [inside]


def _own_masks(policy: Policy, rows: Any, tracer: Tracer) -> Any:
    if isinstance(pairs := policy.stored_mask, Pairs):
        width = pairs.action_count
        ones = SparseTable(pairs.offsets, pairs.actions, np.ones(len(pairs.actions)), width)
        legal = sparse_table(tracer.graph, tracer.tensor(rows, (1,)), ones)
        return tracer.read(legal, np.float64, (width,))[None] > 0
    if policy.stored_mask is not None:
        return tracer.lift(policy.stored_mask)[rows[:, 0].astype(np.int64)]
    return rows[:, policy.mask_columns] != 0 if policy.mask_columns else None


def _drawing(draws: Any) -> Any:
    """Stands for a generator whose uniform numbers are these."""
    return SimpleNamespace(random=lambda shape: draws.reshape(shape))


def _told_actions(policy: Policy, actions: Any, valid: Any, tracer: Tracer) -> Any:
    """In the space's own numbers and the graph's types. An invalid row gets no action."""
    space, columns = policy.actions, policy.actions.columns
    if columns.sizes.all():
        actions = np.where(valid, actions.astype(np.int64), -1)
        if (known := _numbers_of(space)) is not None:
            return tracer.lift(np.append(known, known.min() - 1).astype(np.int64))[actions]
        return actions + _starts(space).astype(np.int64) if _starts(space).any() else actions
    actions = columns.as_float32(actions, bool(policy.finishing))
    if _starts(space).any():
        actions = actions + _starts(space).astype(np.float32)
    return np.where(valid, actions, np.nan)


def _declared(name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, ["batch", *shape])


def _model(tracer: Tracer, inputs: list[Any], results: dict[str, Any], notice: str) -> Any:
    """Only the nodes and constants that the results need."""
    graph, outputs = tracer.graph, []
    for name, result in zip(results, map(tracer.lift, results.values()), strict=True):
        graph.name(tracer.tensor(result, result.shape), name)
        outputs.append(_declared(name, result.dtype, result.shape))
    needed, nodes = set(results), []
    for node in reversed(graph.nodes):
        branches = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
        if needed.intersection(node.output):
            needed.update(node.input, *(inner.input for g in branches for inner in g.node))
            nodes.append(node)
    constants = [constant for constant in graph.constants if constant.name in needed]
    return helper.make_model(
        helper.make_graph(nodes[::-1], "policy", inputs, outputs, constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="rlapps",
        doc_string=notice,
    )


def _side_by_side(team: Policy, members: Mapping[str, bytes]) -> bytes:
    """The members' graphs as one, with inputs and outputs such as MEMBER/observation."""
    models = [onnx.load_from_string(contents) for contents in members.values()]
    whole = helper.make_graph([], "team", [], [])
    for name, model in zip(members, models, strict=True):
        own = compose.add_prefix_graph(model.graph, f"{name}/")
        for part in ("node", "input", "output", "initializer"):
            getattr(whole, part).extend(getattr(own, part))
    models[0].graph.CopyFrom(whole)
    return _serialised(models[0], team)


def _serialised(model: Any, policy: Policy) -> bytes:
    helper.set_model_props(model, {"rlapps": policy.manifest.model_dump_json()})
    onnx.checker.check_model(model)
    contents: bytes = model.SerializeToString()
    return contents


def _needs_doubles(policy: Policy) -> bool:
    """Whether float32 would round away differences that the policy acts on, as in a timestamp."""
    if isinstance(policy.observations, Features) and policy.observations.categories:
        return True
    reaches = [0.0]  # How many of those differences the observations lie from 0.
    for operation in policy.operations:
        if isinstance(operation, Normalise):
            reaches.append(abs(operation.mean * operation.scale).max())
        elif isinstance(operation, Tiles):
            reaches.append(abs(operation.low * operation.scale).max())
        elif isinstance(operation, RadialBasis):
            reaches.append(abs(operation.low * operation.sharpness).max())
    return is_wide(policy.observations) and max(reaches) > _FLOAT32_REACH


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


def _decided(policy: Policy, *request: Any) -> Any:
    try:
        with np.errstate(all="ignore"):
            return policy.decide(*request)
    except Exception as error:  # A plugin's operation may fail in any way on a made-up row.
        raise UserError(
            "An ONNX graph is checked on random observations from the policy's space, and the "
            f"policy fails on one ({type(error).__name__}: {str(error)[:200]}). {_OTHERWISE}"
        ) from error


def require_agreement(policy: Policy, contents: bytes) -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    rng = np.random.default_rng(0)
    rows, head = _probes(policy, rng), policy.head
    masks: Booleans | None = None
    if policy.manifest.mask in ("required", "observed") and head.segments:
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
        later = _decided(policy, rows[::-1], None, states, None).states
        states[::2] = later[::2].astype(real)
        feed["state"] = states.astype(real)
    if mixed := policy.manifest.explores == "always":
        feed["random"] = rng.random(len(rows))
    session = onnxruntime.InferenceSession(contents, providers=["CPUExecutionProvider"])
    actions, valid, *memory = session.run(None, feed)
    actions = actions.reshape(len(rows), -1) - _starts(policy.actions)
    if (known := _numbers_of(policy.actions)) is not None:
        actions = (actions == known).argmax(axis=1, keepdims=True)

    sampler = _drawing(feed["random"]) if mixed else None
    decided, probs, after = _decided(policy, rows, masks, states, sampler)
    with np.errstate(all="ignore"):
        scores, _ = policy.scores(rows, states)
    expected = head.greedy(scores, masks)
    scores = scores[..., 0] if isinstance(head, Explorer) else scores
    if after is not None:  # Where a near tie went the other way, so may the memory of it.
        other = bool(head.segments) & ~np.isclose(actions, decided, 1e-4, 1e-4).all(axis=1)
        valid &= np.isclose(memory[0], after, 1e-4, 1e-4, equal_nan=True).all(axis=1) | other
    if mixed:
        close = (actions == decided) & np.isclose(probs, memory[0])[:, None]
    elif policy.finishing:
        close = abs(actions - decided) <= 1e-4 * (
            1 + np.nan_to_num(abs(decided), posinf=0).max(axis=0)
        )
        if isinstance(head, Chooser):
            near = scores >= np.take_along_axis(scores, expected[:, :1], axis=1) - _rounding(scores)
            close |= near.sum(axis=1, keepdims=True) > 1
    else:
        close = _as_good(head, scores, masks, expected, actions)
    answered = np.isfinite(decided).all(axis=1)  # The policy refuses the rest, as the graph must.
    if wrong := np.count_nonzero(np.where(answered, ~(close.all(axis=1) & valid), valid)):
        raise UserError(
            f"The ONNX graph disagrees with the policy on {wrong} of {len(rows)} observations, "
            "so it was not written. An operation must treat each row of a batch by itself, and "
            f"alike each time. {_OTHERWISE}"
        )


def _as_good(
    head: Chooser | Scaler | Mixer,
    scores: Floats,
    masks: Booleans | None,
    expected: Any,
    actions: Floats,
) -> Any:
    """By row and element, whether `actions` are the `expected` ones but for rounding."""
    if isinstance(head, Mixer):
        discrete = head.parts.discrete
        chosen = expected[:, discrete], actions[:, discrete]
        amounts = expected[:, ~discrete], actions[:, ~discrete]
        logits, means = np.hsplit(scores, [head.width])
        first = _as_good(head.chooser, logits, masks, *chosen)
        return np.hstack([first, _as_good(head.scaler, means, None, *amounts)])
    if isinstance(head, Scaler):
        allowed = _rounding(scores) * head.scale.radius + 1e-6 * abs(expected) + head.scale.rounded
        return abs(actions - expected) <= allowed
    legal = scores if masks is None else np.where(masks, scores, -np.inf)
    firsts = [part.start for part in head.segments]
    ours, theirs = (
        np.take_along_axis(legal, np.nan_to_num(picks).astype(np.int64) + firsts, axis=1)
        for picks in (expected, actions)
    )
    return ours - theirs <= _rounding(scores)


def _rounding(scores: Floats) -> Any:
    """float32 may order two nearly equal scores the other way, which is no disagreement."""
    return 1e-4 * (1 + np.where(np.isfinite(scores), abs(scores), 0).max(axis=1, keepdims=True))

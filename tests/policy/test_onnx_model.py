"""The operation "onnx", and torch modules exported for it."""

import importlib.util

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import parser
from torch import nn

from rlapps.errors import MissingExtraError, UserError
from rlapps.nn.torch_export import export_module
from rlapps.policy import onnx_model
from rlapps.policy.assembly import assemble
from rlapps.policy.manifest import ContinuousHead
from rlapps.policy.onnx_export import to_onnx
from rlapps.policy.onnx_model import OnnxModel, onnx_stage, weights_in
from rlapps.policy.reading import policy_from_bytes
from rlapps.policy.spec import PolicySpec
from rlapps.spaces import Box


def parsed(body, inputs="float[N,2] x", opset=17, after=""):
    header = f'<ir_version: 8, opset_import: ["": {opset}, "own": 1]>'
    return parser.parse_model(f"{header} g ({inputs}) => (float[N,2] y) {{ {body} }} {after}")


def operation(model, **weights):
    return OnnxModel(**onnx_stage(model.SerializeToString(), weights).arrays)


def stored(part, width=2):
    spec = PolicySpec(Box(shape=(width,)), Box(shape=(2,)), None, 1)
    return policy_from_bytes(assemble(spec, [part], ContinuousHead(noise=(1, 1))).to_bytes())


def test_a_graph_takes_a_row_or_a_batch_and_its_weights_are_the_stages_arrays():
    graph = parsed("y = Mul(x, k)", "float[N,2] x, float k").SerializeToString()
    policy = stored(onnx_stage(graph, {"k": np.float32(3)}))
    assert policy.act([1, 2]).action.tolist() == [3, 6]
    rows = np.arange(1200.0).reshape(-1, 2)
    assert (policy.scores(rows)[0] == 3 * rows).all()
    assert weights_in(policy.arrays_of("onnx")) == {"k": [3]}


def test_a_graph_for_one_row_runs_a_batch_and_says_why_it_is_not_exported():
    policy = stored(onnx_stage(parsed("y = Neg(x)", "float[1,2] x").SerializeToString(), {}))
    assert policy.scores(np.eye(2))[0].tolist() == [[-1, 0], [0, -1]]
    with pytest.raises(UserError, match="one observation at a time"):
        to_onnx(policy)


@pytest.mark.parametrize(("opset", "body"), [(11, "y = Relu(x)"), (20, "y = Gelu(x)")])
def test_graphs_in_other_operator_sets_are_exported(opset, body):
    policy = stored(onnx_stage(parsed(body, opset=opset).SerializeToString(), {}))
    session = onnxruntime.InferenceSession(to_onnx(policy))
    actions = session.run(None, {"observation": np.float32([[9, -9]])})[0]
    assert actions == pytest.approx(np.array([[9, 0]]), abs=1e-5)


BRANCHES = """c = Constant<value = bool {{1}}>()
y = If<then_branch = a () => (float[N,2] t) {{ {} }},
       else_branch = b () => (float[N,2] e) {{ e = Neg(x) }}>(c)"""
LOOP = """y = Loop<body = b (int64 i, bool c, float[N,2] v) => (bool d, float[N,2] w)
{ d = Identity(c) w = Neg(v) }>(, , x)"""
FUNCTION = '<domain: "own", opset_import: ["own": 1]> f (a) => (b) { b = own.f(a) }'


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (parsed("y = own.Twice(x)"), "custom operator 'own.Twice'"),
        (parsed("y = Affine(x)"), "custom operator 'Affine'"),
        (parsed(BRANCHES.format("t = own.Twice(x)")), "custom operator"),
        (parsed("y = Neg(x)", after=FUNCTION), "function 'f'"),
        (parsed(LOOP), "never end"),
        (parsed("y = RandomNormalLike(x)"), "random numbers"),
        (parsed("y = Neg(x)", "float[N,M] x"), "fixed size"),
        (parsed("y = Add(x, missing)"), "cannot load"),
    ],
)
def test_a_graph_that_is_not_plain_arithmetic_is_refused(model, message):
    with pytest.raises(UserError, match=message):
        operation(model)


def test_a_tensor_in_another_file_is_refused_even_in_a_branch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights.bin").write_bytes(np.float32([1, 2]).tobytes())
    model = parsed(BRANCHES.format("k = Constant<value = float[2] {0, 0}>() t = Add(x, k)"))
    tensor = model.graph.node[1].attribute[0].g.node[0].attribute[0].t
    tensor.ClearField("float_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.bin")
    with pytest.raises(UserError, match="another file"):
        operation(model)


def filled(side, steps=0):
    products = " ".join(f"m{i + 1} = MatMul(m{i}, m{i})" for i in range(steps))
    return parsed(
        f"s = Constant<value = int64[2] {{{side}, {side}}}>() m0 = ConstantOfShape(s) {products} "
        f"t = ReduceSum(m{steps}) y = Add(x, t)"
    )


def test_memory_and_time_are_bounded(monkeypatch):
    with pytest.raises(UserError, match="limit of 2,048 MB"):
        operation(filled(30_000))(np.zeros(2))
    monkeypatch.setattr(onnx_model, "MAX_SECONDS", 0.01)
    with pytest.raises(UserError, match=r"limit of 0\.01 seconds"):
        operation(filled(1000, 2000))(np.zeros(2))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match="onnx extra"):
        operation(parsed("y = Neg(x)"))


class Entities(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.norm, self.out = nn.BatchNorm1d(4), nn.Linear(2, 2)
        self.register_buffer("later", torch.full((3, 3), -torch.inf).triu(1))

    def forward(self, entities):
        mixed = self.attention(entities, entities, entities, attn_mask=self.later)[0]
        left, right = self.norm(mixed.mean(1)).chunk(2, 1)
        return self.out(nn.functional.mish(left) * right)


@pytest.mark.slow
def test_a_module_is_exported_once_quietly_and_takes_new_weights(capfd):
    torch.manual_seed(0)
    module, given = Entities(), torch.randn(5, 3, 4)
    exported = export_module(module, given.numpy())
    assert module.training
    assert capfd.readouterr() == ("", "")
    assert b".py" not in exported.graph
    assert {"out.weight", "norm.running_var"} <= set(exported.weights) <= set(module.state_dict())
    with torch.no_grad():
        for tensor in (*module.parameters(), module.norm.running_var):
            tensor += torch.rand_like(tensor)
        wanted = module.eval()(given).numpy()
    policy, rows = stored(exported.stage(module), 12), given.flatten(1).numpy()
    assert policy.scores(rows.astype(float))[0] == pytest.approx(wanted, rel=1e-4, abs=1e-4)
    session = onnxruntime.InferenceSession(to_onnx(policy))
    assert session.run(None, {"observation": rows})[0] == pytest.approx(wanted, rel=1e-4, abs=1e-4)


def test_a_module_that_branches_on_its_input_is_refused():
    class Branching(nn.Module):
        def forward(self, rows):
            return rows if rows.sum() > 0 else -rows

    with pytest.raises(UserError, match="Branching cannot be exported"):
        export_module(Branching(), np.ones((2, 2), np.float32))

"""Traced numpy code gives numpy's own numbers in onnxruntime, or is refused by name."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import onnxruntime
import pytest
from scipy.special import erf, expit

from rlapps.errors import UserError
from rlapps.policy.onnx_export import _declared, _model
from rlapps.policy.onnx_graph import Graph
from rlapps.policy.onnx_tracing import Tracer

RNG = np.random.default_rng(0)
TABLE, CUBE, W = RNG.normal(size=(4, 3)), RNG.normal(size=(4, 4, 2)), RNG.normal(size=(6, 3))
EDGES, SMALL = np.array([-1.0, 0.0, 0.5, 2.0]), np.array([3, 0, 2, 1], np.int8)
IMPORTED = {"math": math, "erf": erf, "expit": expit, "zeros": np.zeros}


def inputs(count, seed):
    """Six numbers, often tied or on an edge, and three indices into an axis of 4."""
    rng = np.random.default_rng(seed)
    x = 2 * rng.normal(size=(count, 6))
    return np.where(rng.random(x.shape) < 0.4, (2 * x).round() / 2, x), rng.integers(-4, 4, (count, 3))  # fmt: skip


def exported(function):
    tracer = Tracer(Graph(), "x")
    x, i = tracer.read("x", np.float64, (6,))[None], tracer.read("i", np.int64, (3,))[None]
    results = {"y": tracer.lift(tracer.run("mine", function, x, i))[0]}
    results["valid"] = np.concatenate([np.ravel(f) for f in [[True], *tracer.in_range]]).all()
    model = _model(tracer, [_declared("x", float, (6,)), _declared("i", int, (3,))], results, "")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda x, i: session.run(None, {"x": x, "i": i})


def compiled(code):
    """Statements, of which the last is the result."""
    *steps, last = code.split("; ")
    exec("def traced(x, i):\n" + "".join(f" {s}\n" for s in steps) + f" return {last}", names := globals() | IMPORTED)  # fmt: skip
    return names["traced"]


def assert_agrees(function):
    run = exported(function)
    for count in (1, 3, 40):  # Three is also the length of other axes.
        x, i = inputs(count, count)
        with np.errstate(all="ignore"):
            expected = function(x.copy(), i.copy())
        found, valid = run(x, i)
        assert valid.all()
        assert (found.shape, found.dtype.kind) == (expected.shape, expected.dtype.kind)
        np.testing.assert_allclose(found, expected, 1e-6, 1e-9)


AGREEING = """
-x + 2 * x - x / 3 + x**2 + abs(x) ** 0.5 + 2.0**x + (+x)
np.stack([f(x) for f in (np.exp, np.log, np.sqrt, np.sin, np.cos, np.tan, np.tanh, np.sign, np.cbrt)], 1)
np.stack([f(x) for f in (np.floor, np.ceil, np.rint, np.trunc, np.square, np.expm1, np.log1p, np.log2, np.log10)], 2)
np.reciprocal(x + 9) + expit(x) + np.polyval([2, 0, 1], np.atleast_2d(x)) + np.full(x.shape, np.amax(x, 1, keepdims=True))
np.hypot(x, 2) + np.logaddexp(x, x[:, :1]) + x.round(1) + np.round(x) + x.round(-1)
np.stack([x % 1.5, x % -2, x // 0.5, x // -1.5, 3 % x[:, ::-1]], axis=-1)
np.hstack([i % 3, i % -3, i // 2, i // -3, 7 // i, 7 % i, *np.divmod(i, 2), i**2, -i, abs(i), np.sign(i)])
np.hstack([i / 2, i * 0.5, np.exp(i), np.maximum(i, 0.5), np.floor(i), (x > 0) * 1.5, 1 - (x > 0)])
np.hstack([x < 0, x <= 0, x > 0, x >= 0.5, x == 1, x != 1, i == [0, 1, 2], (x > 0) > (x > 1)])
a, b = x > 0, x[:, ::-1] > 0; np.hstack([a & b, a | b, a ^ b, ~a, a + b, a * b, np.maximum(a, b), np.logical_and(x, b), np.logical_not(x)])
y = np.log(x); np.hstack([np.isnan(y), np.isinf(y), np.isfinite(y), np.isclose(x, 1, atol=0.3), np.isin(i, [1, 3])])
y = np.log(x); np.hstack([np.nan_to_num(y), np.nan_to_num(-y, nan=1, posinf=9), np.maximum(y, 0), np.minimum(0, y), y.clip(0, 1)])
np.hstack([x.astype(int), x.astype(bool), x.astype(np.float32) * 0.1, (x > 0).astype(np.int32)])
np.where(x > 0, x, 0) + np.where(x[:, :1], 1, -x) + np.where([1, 0] * 3, x, 2.0)
np.where(x > 0, x > 1, x < -1)
np.where(x[:, 0] > 0, (x[:, 1], i[:, 0]), x.T[2:4]).T
np.select([x > 1, x > 0], [x, 2.0], -1)
np.clip(x, -1, x[:, :1]) + x.clip(min=0) + x.clip(max=1) + np.clip(x, None, 2) + np.clip(1.0, x, 3)
np.column_stack([x[..., 0], x[:, -1], x[:, 1:3], x[:, ::-2], x[:, [4, 0, 0]], x[:, 3:3], x[:, np.arange(6) > 3], i])
np.concatenate([x, np.ones((len(x), 2)), np.full((x.shape[0], 1), 7), x[:, :2] * 2, x[:, 1:]], axis=1)
np.vstack([x.T, i.T]).T + np.append(x, i, axis=1) + np.array([*x.T, *i.T]).T
np.tile(np.asarray(x), 2) + np.repeat(x, 2, axis=1) + np.roll(np.flip(x, 1), 2, 1).repeat(2, 1)
a, b = np.split(x, 2, axis=-1); a[:, :, None] * np.expand_dims(b, 1)
x.reshape(-1, 2, 3).transpose(0, 2, 1).reshape(len(x), -1) - x.reshape(*x.shape[:-1], 3, 2).swapaxes(1, 2).flatten().reshape(-1, 6)
np.broadcast_to(EDGES, (*x.shape[:-1], 4))
np.lib.stride_tricks.sliding_window_view(x, 3, axis=1).mean(axis=2)
np.stack([row[:2] * row[2] for row in x])
np.column_stack([f(x, axis=1) for f in (np.sum, np.prod, np.max, np.min, np.mean, np.var, np.std, np.median, np.linalg.norm, np.count_nonzero)])
y = x.reshape(-1, 2, 3); y.max(1, keepdims=True) + y.sum((1, 2))[:, None, None] + y.std(-1, ddof=1)[..., None] + y.min(2, initial=0)[..., None]
np.column_stack([(x > 0).sum(1), (x > 0).any(1), (x > -2).all(1), (x > 0).max(1), i.max(1), i.min(1), i.prod(1), x[:, :1].sum(1)])
np.where(x > 2, x, -np.inf).max(axis=1) + (x > 0).mean(axis=1) + np.linalg.norm(x, 1, axis=1)
np.column_stack([x.argmax(1), np.argmin(x, -1, keepdims=True), i.argmax(1), (x > 0).argmax(1), np.where(x > 2, x, -np.inf).argmax(1)])
np.hstack([x.cumsum(1), np.cumsum(x > 0, axis=-1), x.cumprod(1), np.maximum.accumulate(x, axis=1), np.diff(x), np.diff(x, 2)])
np.hstack([f.reduceat(x, [0, 1, 4, 2], axis=1) for f in (np.add, np.multiply, np.maximum, np.logical_or)])
np.hstack([np.sort(x), np.argsort(x, kind="stable"), np.sort(i, axis=1), np.sort(x.reshape(-1, 3, 2), axis=1)[..., 0]])
x @ W + x.dot(W) + (W.T @ x.T).T + (x @ W[:, 0])[:, None] + (x > 0) @ W + i @ np.eye(3, dtype=int)
y = x.reshape(-1, 2, 3); y @ y.mT + (y @ TABLE.T)[..., :2] + (TABLE @ y.mT)[:, :2]
(x[:, None, None, :4] @ CUBE).sum(2) + np.outer(x[:, 0], EDGES)[..., None]
np.einsum("bi,ij->bj", x, W) + np.einsum("...i,ij", x, W) + np.einsum("bi,bi->b", x, x)[:, None] + np.einsum("bi,ij,bj->bj", x, W, i)
np.einsum("bi,bj->bji", x, i) + np.einsum("bij->bj", x.reshape(-1, 2, 3))[..., None]
TABLE[i[:, 0]] + TABLE[i, 1] + TABLE[i[:, 0], 1:2] + TABLE.take(i[:, 1], axis=0) + np.take(TABLE, i) + TABLE[SMALL[i], [0, 1, 2]]
CUBE[i[:, :1], i] + CUBE[i, 2] + CUBE[-1, i] + np.eye(4)[i][..., :2] + np.array([[1.0, 2]] * 4)[i]
CUBE[:, i[:, 0]].transpose(1, 0, 2) + CUBE[i[:, 0], :, i[:, 1] % 2][..., None] + CUBE[..., i[:, 0] % 2].T[..., :2]
CUBE[None, i[:, 0], None, i[:, 1]][:, 0, 0] + CUBE[i[:, 0], ..., 0][:, :2]
x[np.arange(len(x)), i[:, 0]][:, None] + np.take_along_axis(x, i, axis=1) + x.reshape(-1, 2, 3)[np.arange(len(x)), i[:, 0] % 2]
np.hstack([np.searchsorted(EDGES, x), EDGES.searchsorted(x, "right"), np.digitize(x, EDGES), np.searchsorted([0.5], np.log(x))])
np.interp(x, EDGES, [3, 1, 4, 1]) + np.interp(x, [0, 1], [5, 6], left=-1, right=9)
np.interp(np.hstack([x, np.log(x)]), [-1, 0, 0, 1], [0, 1, 5, 6])
y = x.copy(); y[:, 1:3] = 0; y[:, 0] += x[:, 5]; y[..., -2:] *= i[:, :2]; y + x
y = np.zeros_like(x); y[:, ::2] = i; y[:, [1, 3]] = x[:, :2]; y + np.ones_like(x) + np.full_like(x, 2) + np.zeros_like(i, shape=x.shape)
y = np.zeros((len(x), 4)); y[:, 0] = x[:, 0]; y[:, 1] += 1; z = zeros(y.shape, int); z[:, :3] = x[:, :3]; y + z
y = np.tile(EDGES, (len(x), 1)); y += x[:, :4]; y /= 2; np.maximum(y, 0, out=y); y
y = x + 0; view, kept = y[:, 2:], y[:, [2]]; view *= 2; y[:, 2] = 5; y.T[3] -= 1; np.hstack([y, view, kept])
y = x.copy(); y[y < 0] = 0; y[x[:, 0] > 1, 2:] = [1, 2, 3, 4]; y[x[:, 1] > 1] = -1; y
y = x.copy(); y[np.arange(len(x)), i[:, 0]] += 10; np.put_along_axis(y, i[:, 1:2], -x[:, :1], axis=1); y
y = np.empty(x.shape); y.fill(3); np.copyto(y, x, where=x > 0); np.divide(1, x, out=y, where=x < 0); y
x * 2 if isinstance(EDGES, np.ndarray) and EDGES.max() > 1 and x.ndim == 2 else x
x * math.log(float(np.median(EDGES)) + EDGES[3]) + erf(EDGES).sum() + len(SMALL.tolist())
"""


@pytest.mark.parametrize("code", AGREEING.strip().splitlines())
def test_the_graph_gives_numpys_numbers_at_any_batch_size(code):
    assert_agrees(compiled(code))


def test_any_index_reads_and_writes_where_numpy_does():
    rng, tried = np.random.default_rng(0), 0
    parts = ["0", "-1", ":", "1:", "::-2", "None", "...", "[1, 0, 1]", "i[0]", "i[0, 1]", "i[0, :2, None]"]  # fmt: skip
    while tried < 60:
        key = ", ".join(rng.choice(parts, rng.integers(1, 5)))
        base = rng.choice(["np.tile(CUBE, 2)", "np.tile(CUBE, 2) * x[0, 0]"])
        one = compiled(f"y = {base}; z = y[{key}] + x[0, 1]; y[{key}] = x[0, 2]; np.append(z, y).reshape(1, -1), np.shape(z)")  # fmt: skip
        try:
            _, shape = one(*inputs(1, 0))
        except IndexError:
            continue

        def each(x, i, one=one, shape=shape):
            made = [one(row[None], its[None]) for row, its in zip(x, i, strict=True)]
            assert made[0][1] == shape
            return np.vstack([values for values, _ in made])

        assert_agrees(each)
        tried += 1


class Pair(NamedTuple):
    table: np.ndarray
    shift: float


class Base:
    KNOWN = np.arange(4.0)

    def __call__(self, x, i):
        found = np.zeros((len(x), 3))
        found[:] = self.KNOWN[i] + SMALL[i]
        return found


class Child(Base):
    def __init__(self):
        self.pairs, self.me = {"a": [Pair(EDGES, 1.0)]}, self
        self.lookup = partial(lambda table, i, more=EDGES: table[i] + more[i], EDGES * 2)

    @property
    def doubled(self):
        return np.array([2.0, 4, 6, 8])

    def __call__(self, x, i):
        (pair,) = self.me.pairs["a"]
        return super().__call__(x, i) + pair.table[i] + self.lookup(i) + self.doubled[i]


def test_a_table_is_found_wherever_code_keeps_it_and_is_left_as_it_was():
    assert_agrees(child := Child())
    assert {type(child.pairs["a"][0].table), type(Base.KNOWN), type(SMALL)} == {np.ndarray}


def test_an_index_out_of_range_marks_its_own_row_and_spares_the_rest():
    x, i = np.zeros((4, 6)), np.array([[3, 0, 0], [4, 0, 0], [0, 3, 0], [-5, 0, 0]])
    found, valid = exported(lambda x, i: TABLE[i[:, 0], i[:, 1]])(x, i)
    assert (valid.tolist(), found[0]) == ([True, False, False, False], TABLE[3, 0])


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x if x.max() > 0 else -x", "in an if.*Use np.where"),
        ("max(x[0, 0], 0)", "in an if"),
        ("x * float(x[0, 0])", "as a Python number"),
        ("x * math.exp(x[0, 0])", "as a Python number"),
        ("x[:, : i[0, 0]]", "as a Python number"),
        ("[1, 2, 3, 4][i[0, 0]]", "as a Python number"),
        ("np.repeat(x, i[0, 0])", "the same for every row"),
        ("x.tolist()", r"through \.tolist"),
        ("x.sort()", r"through \.sort"),
        ("y = EDGES.copy(); y.sort(); x", "read-only"),
        ("x[x > 0]", "a mask picks out elements"),
        ("y = x.copy(); y[x > 0] *= 2; y", "a mask picks out elements"),
        ("np.where(x > 0)", "one argument"),
        ("np.unique(x)", "unique cannot be traced"),
        ("erf(x)", "erf cannot be traced"),
        ("np.add.at(x, i, 1)", "at cannot be traced"),
        ("np.vectorize(abs)(x)", "code that is not traced"),
        ("np.sum(x, where=x > 0)", "np.where"),
        ("np.mean(x, where=x > 0)", "unexpected keyword argument 'where'"),
        ("i & 1", "only on booleans"),
        ("x * 1j", "real numbers"),
    ],
)
def test_what_cannot_be_traced_is_refused_with_its_place_and_cause(code, message):
    with pytest.raises(UserError, match=f"operation mine at <string>, line .*{message}.*onnx="):
        exported(compiled(code))


def test_an_operation_cannot_swallow_the_refusal_and_take_another_branch():
    def careless(x, i):
        try:
            return x * float(x[0, 0])
        except Exception:
            return x

    with pytest.raises(UserError, match="as a Python number"):
        exported(careless)

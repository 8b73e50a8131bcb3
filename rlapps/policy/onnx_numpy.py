"""How to trace each of numpy's functions: as an ONNX node, or in terms of other functions."""

import math
from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from rlapps.policy.onnx_values import Traced, Untraceable, elementwise, lifted, plain

_ARITHMETIC = {
    **{name: name.capitalize() for name in ("exp", "log", "sqrt", "sin", "sign")},
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "negative": "Neg",
    "absolute": "Abs",
    "maximum": "Max",
    "minimum": "Min",
    "floor": "Floor",
    "ceil": "Ceil",
    "rint": "Round",
    "isnan": "IsNaN",
    "equal": "Equal",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
}
_REDUCTIONS = {"add": "Sum", "multiply": "Prod", "maximum": "Max", "minimum": "Min"}
_REDUCTIONS |= {"logical_or": "Max", "logical_and": "Min"}


def _promoted(*values: Any) -> list[Traced]:
    """In their common type, in which a Python number has the least say."""
    pairs = [*zip(values, lifted(*values), strict=True)]
    dtype = np.result_type(*(x if type(x) in (int, float) else its.dtype for x, its in pairs))
    return [its.astype(dtype, copy=False) for _, its in pairs]


def _numbers(array: Traced) -> Traced:
    """Most nodes take no booleans."""
    return array.astype(np.int64) if array.dtype == bool else array


def _arithmetic(name: str, *inputs: Any) -> Traced:
    kind, operands = _ARITHMETIC[name], _promoted(*inputs)
    dtype = getattr(np, name)(*(np.ones(1, x.dtype) for x in operands)).dtype
    fractional = dtype.kind == "f" or kind in ("Floor", "Ceil", "IsNaN")
    if fractional and operands[0].dtype.kind != "f":
        operands = [x.astype(np.float64) for x in operands]
    operands = [*map(_numbers, operands)]
    testing = kind.startswith(("Less", "Greater", "Equal", "IsNaN"))
    return elementwise(kind, bool if testing else operands[0].dtype, *operands).astype(dtype)


def _tanh(x: Any) -> Any:
    """For doubles, onnxruntime's own is several times slower."""
    return 2 / (1 + np.exp(-2.0 * x)) - 1


def _logical(kind: str, *inputs: Any) -> Traced:
    return elementwise(kind, bool, *(x.astype(bool) for x in lifted(*inputs)))


def _bitwise(kind: str, *inputs: Any) -> Traced:
    if any(x.dtype != bool for x in lifted(*inputs)):
        raise Untraceable("&, |, ^ and ~ can be traced only on booleans. Use arithmetic")
    return _logical(kind, *inputs)


def _divmod(*inputs: Any) -> tuple[Any, Any]:
    a, b = map(_numbers, _promoted(*inputs))
    if a.dtype.kind == "i":
        divisor = b + (b == 0)  # numpy gives 0 where the runtime would crash.
        left = elementwise("Mod", a.dtype, a, divisor)
        return elementwise("Div", a.dtype, a - left, divisor) * (b != 0), left
    left = elementwise("Mod", a.dtype, a, b, fmod=1)
    left = _where(left * np.sign(b) < 0, left + b, left)
    return np.rint((a - left) / b), left


def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        raise Untraceable("np.where with one argument gives a varying number. Give it three")
    condition, *arrays = lifted(condition, *choices)
    weak = [x if type(x) in (int, float) else y.dtype for x, y in zip(choices, arrays, strict=True)]
    dtype = np.result_type(*weak)
    yes, no = (_numbers(x.astype(dtype)) for x in arrays)
    return elementwise("Where", yes.dtype, condition.astype(bool), yes, no).astype(dtype)


def _joined(function: Any, arrays: Any, *arguments: Any, **keywords: Any) -> Traced:
    parts = _promoted(*arrays)
    cells = function([part.cells for part in parts], *arguments, **keywords)
    return Traced(parts[0].tape, cells, parts[0].dtype)


def _along(kind: str, array: Traced, axis: int) -> Any:
    """A node that works along one axis. What sums the axis up leaves it a length of 1."""
    tape, (axis,) = array.tape, normalize_axis_tuple(axis, array.ndim)
    before, (length, *after) = array.shape[:axis], array.shape[axis:]
    outer, inner = (tuple(n for n in side if n > 1) for side in (before, after))
    tensor, at, dtype = tape.tensor(array, (*outer, length, *inner)), 1 + len(outer), array.dtype
    if kind == "CumSum":
        tensor = tape.node(kind, tensor, at)
    elif kind == "TopK":  # Its second output is the order.
        tensor = tape.graph(kind, tensor, [length], axis=at, largest=0)
        tape.graph.nodes[-1].output.append(tensor := f"{tensor}_order")
        dtype = np.dtype(np.int64)
    elif kind.startswith("Arg"):
        tensor, length, dtype = tape.node(kind, tensor, axis=at), 1, np.dtype(np.int64)
    elif kind == "ReduceSum":
        tensor, length = tape.node(kind, tensor, [at]), 1
    else:
        tensor, length = tape.node(kind, tensor, axes=[at]), 1
    return tape.read(tensor, dtype, (*outer, length, *inner)).reshape(*before, length, *after)


def _reduce(
    ufunc: Any, a: Any, axis: Any = 0, dtype: Any = None, keepdims: bool = False, **start: Any
) -> Any:
    if ufunc.__name__ not in _REDUCTIONS or set(start) - {"initial"}:
        raise Untraceable(f"this form of {ufunc.__name__}.reduce cannot be traced. Use np.where")
    (a,) = lifted(a)
    like = ufunc.reduce(np.ones(a.shape, a.dtype), axis, dtype, keepdims=keepdims)
    result = a.astype(like.dtype) if like.dtype == bool or a.dtype != bool else a
    result = result.astype(np.float32) if result.dtype == bool else result  # Quicker than int64.
    for each in normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim):
        if a.shape[each] > 1:
            result = _along(f"Reduce{_REDUCTIONS[ufunc.__name__]}", result, each)
    result = result.reshape(like.shape).astype(like.dtype)
    return ufunc(result, start["initial"]) if start else result


def _over_all(ufunc: Any, a: Any, axis: Any = None, **keywords: Any) -> Any:
    return _reduce(ufunc, a, axis, **keywords)


def _reduceat(ufunc: Any, a: Any, indices: Any, axis: int = 0) -> Any:
    """Each segment is padded to the longest, with what does not change its result."""
    a, starts = np.moveaxis(a, axis, -1), np.asarray(indices)
    lasts = np.maximum(np.append(starts[1:], a.shape[-1]) - 1, starts)[:, None]
    places = starts[:, None] + np.arange((lasts[:, 0] - starts).max() + 1)
    padded = a[..., np.minimum(places, lasts)]
    if ufunc.identity is not None:
        padded = np.where(places <= lasts, padded, ufunc.identity)
    return np.moveaxis(ufunc.reduce(padded, axis=-1), -1, axis)


def _accumulate(ufunc: Any, a: Any, axis: Any = 0) -> Any:
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    if ufunc is np.add:
        return _along("CumSum", _numbers(a), axis)
    return np.stack([*accumulate(np.moveaxis(a, axis, 0), ufunc)], axis)


def _arg(kind: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    shape = np.zeros(a.shape).argmax(axis, keepdims=keepdims).shape
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    return _along(kind, a if a.dtype.kind == "f" else a.astype(float), axis).reshape(shape)


def _argsort(a: Any, axis: int = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _along("TopK", _numbers(a), axis)


def _mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = np.sum(a, axis, keepdims=keepdims)
    return total / (np.size(a) // total.size)


def _var(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    total = np.square(a - _mean(a, axis, keepdims=True)).sum(axis, keepdims=keepdims)
    return total / (a.size // total.size - ddof)


def _median(a: Any, axis: int, *, keepdims: bool = False) -> Any:
    middle = [(a.shape[axis] - 1) // 2, a.shape[axis] // 2]
    return np.sort(a, axis).take(middle, axis).mean(axis, keepdims=keepdims)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord not in (None, 1, 2) or (ord and np.ndim(axis) + (axis is None)):
        raise Untraceable("only the norms 1 and 2 along one axis can be traced. Write it out")
    return (abs(x) ** (ord or 2)).sum(axis, keepdims=keepdims) ** (1 / (ord or 2))


def _matmul(*inputs: Any) -> Any:
    a, b = _promoted(*inputs)
    tape, like = a.tape, np.zeros(a.shape, a.dtype) @ np.zeros(b.shape, a.dtype)
    a, b = _numbers(a[None] if a.ndim == 1 else a), _numbers(b[:, None] if b.ndim == 1 else b)
    if a.constant and a.ndim == 2:  # With the constant last, the whole batch is one product.
        return (b.mT @ a.mT).mT.reshape(like.shape).astype(like.dtype)
    if b.constant and b.ndim == 2:
        lead = tuple(n for n in a.shape[:-1] if n > 1)
        shapes = [(*lead, len(b)), b.shape, (*lead, b.shape[1])]
    else:
        stacked = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        shapes = [(1,) * (len(stacked) + 2 - x.ndim) + x.shape for x in (a, b)]
        shapes.append((*stacked, a.shape[-2], b.shape[-1]))
    tensor = tape.node("MatMul", tape.operand(a, shapes[0]), tape.operand(b, shapes[1]))
    return tape.read(tensor, a.dtype, shapes[2]).reshape(like.shape).astype(like.dtype)


def _dot(*inputs: Any) -> Any:
    a, b = lifted(*inputs)
    if b.ndim > 2:
        raise Untraceable("dot cannot be traced with a stack of matrices. Use @ or np.einsum")
    return a @ b if a.ndim and b.ndim else a * b


def _einsum(subscripts: str, *inputs: Any, optimize: Any = False) -> Any:
    """Each further operand is one product of stacked matrices."""
    arrays, (given, arrow, wanted) = lifted(*inputs), subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    unnamed = [x.ndim - len(term.replace("...", "")) for term, x in zip(terms, arrays, strict=True)]
    dots = "0123456789"[: max(unnamed)]
    terms = [t.replace("...", dots[len(dots) - n :]) for t, n in zip(terms, unnamed, strict=True)]
    once = sorted(c for c in given if c.isalpha() and given.count(c) == 1)
    wanted = wanted.replace("...", dots) if arrow else dots + "".join(once)
    if any(len(set(term)) < len(term) for term in terms):
        raise Untraceable("einsum cannot be traced along a diagonal. Use np.diagonal")
    sizes: dict[str, int] = {}
    for term, x in zip(terms, arrays, strict=True):
        sizes |= {c: max(n, sizes.get(c, 0)) for c, n in zip(term, x.shape, strict=True)}

    def grouped(x: Any, term: Any, *groups: Any) -> Any:
        x = np.broadcast_to(x, [sizes[c] for c in term])
        x = x.transpose([term.index(c) for group in groups for c in group])
        return x.reshape([math.prod(sizes[c] for c in group) for group in groups])

    result, held = arrays[0], [*terms[0]]
    for done, (term, x) in enumerate(zip(terms[1:], arrays[1:], strict=True), 2):
        later = wanted + "".join(terms[done:])
        both, summed = ([c for c in held if c in term and (c in later) == k] for k in (True, False))
        left, right = [c for c in held if c not in term], [c for c in term if c not in held]
        a, b = grouped(result, held, both, left, summed), grouped(x, term, both, summed, right)
        held = both + left + right
        result = (a[0] @ b[0] if len(a) == 1 else a @ b).reshape([sizes[c] for c in held])
    return grouped(result, held, *wanted, [c for c in held if c not in wanted]).sum(axis=-1)


def _take(a: Any, indices: Any, axis: Any = None) -> Any:
    a, indices = lifted(a, indices)
    return a.ravel()[indices] if axis is None else a[(slice(None),) * (axis % a.ndim) + (indices,)]


def _key_along(arr: Any, indices: Any, axis: int) -> tuple[Any, ...]:
    key = [*np.indices(arr.shape, sparse=True)]
    key[axis] = indices
    return tuple(key)


def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    a, v = lifted(a, v)
    return len(a) - (v[..., None] <= a if side == "left" else v[..., None] < a).sum(axis=-1)


def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    if (np.diff(plain(bins)) < 0).any():
        raise Untraceable("digitize can be traced only with rising bins. Reverse them")
    return _searchsorted(bins, x, "left" if right else "right")


def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = (array.astype(float) for array in lifted(x, xp, fp))
    slopes = np.append(np.diff(fp) / np.diff(xp), 0.0)
    inside, lower = np.clip(x, xp[0], xp[-1]), np.searchsorted(xp[1:], x, "right")
    result = np.where(x < xp[0], fp[0], fp[lower] + slopes[lower] * (inside - xp[lower]))
    result = result if left is None else np.where(x < xp[0], left, result)
    return result if right is None else np.where(x > xp[-1], right, result)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    a = a if low is None else np.maximum(a, low)
    return +a if high is None else np.minimum(a, high)


def _round(a: Any, decimals: int = 0) -> Any:
    return (np.rint(a * 10.0**decimals) / 10.0**decimals if decimals else np.rint(a)).astype(
        a.dtype
    )


def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    a = np.moveaxis(a, axis, 0)
    return np.moveaxis(reduce(lambda x, _: x[1:] - x[:-1], range(n), a), 0, axis)


def _nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    ends = np.nan_to_num(np.array([np.inf, -np.inf], x.dtype), posinf=posinf, neginf=neginf)
    return np.select([np.isnan(x), x == np.inf, x == -np.inf], [nan, *ends], x)


def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    a, fill = lifted(a, fill_value)
    return np.broadcast_to(fill, a.shape if shape is None else shape).astype(dtype or a.dtype)


def _array(value: Any, dtype: Any = None, *, copy: bool = True) -> Any:
    (array,) = lifted(value)
    return array.astype(dtype or array.dtype, copy=copy)


RULES: dict[str, Callable[..., Any]] = {
    **{name: partial(_arithmetic, name) for name in _ARITHMETIC},
    **{f"logical_{n}": partial(_logical, n.capitalize()) for n in ("and", "or", "xor", "not")},
    **{f"bitwise_{n}": partial(_bitwise, n.capitalize()) for n in ("and", "or", "xor")},
    "invert": partial(_bitwise, "Not"),
    "not_equal": lambda a, b: ~np.equal(a, b),
    "isinf": lambda x: abs(x) == np.inf,
    "isfinite": lambda x: abs(x) < np.inf,
    "isclose": lambda a, b, rtol=1e-5, atol=1e-8: (
        (a == b) | (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)
    ),
    "isin": lambda a, among: (a[..., None] == np.ravel(among)).any(axis=-1),
    "positive": lambda x: x.copy(),
    "square": lambda x: x * x,
    "reciprocal": lambda x: (1 / x).astype(x.dtype),
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "polyval": lambda p, x: reduce(lambda total, factor: total * x + factor, p, np.zeros_like(x)),
    "hypot": lambda a, b: np.sqrt(a * a + b * b),
    "cbrt": lambda x: np.sign(x) * abs(x) ** (1 / 3),
    "trunc": lambda x: np.sign(x) * np.floor(abs(x)),
    "expm1": lambda x: np.exp(x) - 1,
    "log1p": lambda x: np.log(1 + x),
    "log2": lambda x: np.log(x) / math.log(2),
    "log10": lambda x: np.log(x) / math.log(10),
    "logaddexp": lambda a, b: np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))),
    "cos": lambda x: np.sin(x + np.pi / 2),  # Older runtimes have no Cos for doubles.
    "tanh": _tanh,
    "tan": lambda x: np.sin(x) / np.cos(x),
    "divmod": _divmod,
    "floor_divide": lambda a, b: _divmod(a, b)[0],
    "remainder": lambda a, b: _divmod(a, b)[1],
    "round": _round,
    "clip": _clip,
    "where": _where,
    "select": lambda condlist, choicelist, default=0: reduce(
        lambda rest, i: np.where(condlist[i], choicelist[i], rest),
        reversed(range(len(condlist))),
        default,
    ),
    "nan_to_num": _nan_to_num,
    "ufunc.reduce": _reduce,
    "ufunc.reduceat": _reduceat,
    "ufunc.accumulate": _accumulate,
    "sum": partial(_over_all, np.add),
    "prod": partial(_over_all, np.multiply),
    **dict.fromkeys(("max", "amax"), partial(_over_all, np.maximum)),
    **dict.fromkeys(("min", "amin"), partial(_over_all, np.minimum)),
    "any": partial(_over_all, np.logical_or),
    "all": partial(_over_all, np.logical_and),
    "count_nonzero": lambda a, *axis, **keywords: (a != 0).sum(*axis, **keywords),
    "mean": _mean,
    "var": _var,
    "std": lambda *arguments, **keywords: np.sqrt(_var(*arguments, **keywords)),
    "median": _median,
    "norm": _norm,
    "cumsum": lambda a, axis=None: _accumulate(np.add, a, axis),
    "cumprod": lambda a, axis=None: _accumulate(np.multiply, _numbers(a), axis),
    "diff": _diff,
    "argmax": partial(_arg, "ArgMax"),
    "argmin": partial(_arg, "ArgMin"),
    "argsort": _argsort,
    "sort": lambda a, axis=-1, kind=None: np.take_along_axis(a, _argsort(a, axis), axis),
    "matmul": _matmul,
    "dot": _dot,
    "einsum": _einsum,
    "outer": lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
    "take": _take,
    "take_along_axis": lambda arr, indices, axis=-1: lifted(arr, indices)[0][
        _key_along(arr, indices, axis)
    ],
    "put_along_axis": lambda arr, indices, values, axis: arr.__setitem__(
        _key_along(arr, indices, axis), values
    ),
    "copyto": lambda dst, src, where=True: dst.fill(np.where(where, src, dst)),
    "searchsorted": _searchsorted,
    "digitize": _digitize,
    "interp": _interp,
    **{
        join.__name__: partial(_joined, join)
        for join in (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack)
    },
    "append": lambda arr, values, axis=None: np.concatenate([arr, values], axis),
    "full": lambda shape, value, dtype=None: _full_like(value, value, dtype, shape=shape),
    "full_like": _full_like,
    "zeros_like": lambda a, *dtype, **keywords: _full_like(a, 0, *dtype, **keywords),
    "ones_like": lambda a, *dtype, **keywords: _full_like(a, 1, *dtype, **keywords),
    "empty_like": lambda a, *dtype, **keywords: _full_like(a, 0, *dtype, **keywords),
    "array": _array,
    "asarray": partial(_array, copy=False),
    "ascontiguousarray": lambda a: _array(a, copy=not a.cells.flags.c_contiguous),
    "atleast_2d": lambda a: a if a.ndim > 1 else a.reshape(1, -1),
    "isfortran": lambda a: np.isfortran(a.cells),
    "shape": lambda a: lifted(a)[0].shape,
    "ndim": lambda a: lifted(a)[0].ndim,
    "size": lambda a: lifted(a)[0].size,
}

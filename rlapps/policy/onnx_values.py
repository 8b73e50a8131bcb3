"""Arrays that record in an ONNX graph what numpy code does with them.

The code sees a batch of one row, so every shape is fixed, and each tensor in the graph has the real
batch as a further, first axis. A traced array holds no example that could end up in the graph. It
holds cells, each of which names one element of a tensor or of a constant. numpy itself slices,
joins and assigns cells, so views share memory as usual, and only arithmetic adds nodes.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray
from onnx import helper

from rlapps.policy.onnx_graph import Graph

Shape = tuple[int, ...]
_OFFSET_BITS = 32  # A cell is its source's number, then its offset in that source.
_REARRANGING = {
    *("reshape", "ravel", "transpose", "swapaxes", "moveaxis", "squeeze", "expand_dims", "flip"),
    *("broadcast_to", "sliding_window_view", "diagonal", "delete"),
    *("split", "hsplit", "array_split", "unstack", "tile", "repeat", "roll", "copy"),
}
# These write to their argument, or may return it, so they cannot be given a copy of a constant.
_SHARING = {"asarray", "ascontiguousarray", "atleast_2d", "put_along_axis", "copyto"}


class Untraceable(BaseException):
    """The cause, and a way round it. No `except Exception` in an operation can hide it."""


class _Source(NamedTuple):
    tensor: str  # Empty for a constant.
    shape: Shape  # After the batch axis.
    values: Any = None


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """The function of a value, or of everything in nested lists, tuples and dicts."""
    if type(value) is dict:
        return {key: mapped(function, item) for key, item in value.items()}
    if type(value) in (list, tuple) or (isinstance(value, tuple) and hasattr(value, "_make")):
        return getattr(value, "_make", type(value))(mapped(function, item) for item in value)
    return function(value)


def _traced_in(value: Any) -> list["Traced"]:
    leaves: list[Any] = []
    mapped(leaves.append, value)
    return [leaf for leaf in leaves if isinstance(leaf, Traced)]


def is_constant(value: Any) -> bool:
    return all(leaf.constant for leaf in _traced_in(value))


def plain(value: Any) -> Any:
    """With numpy's own arrays for the traced ones, which must be constant."""
    return mapped(lambda leaf: leaf.values() if isinstance(leaf, Traced) else leaf, value)


def lifted(*values: Any) -> list["Traced"]:
    """Each as a traced array. One of them must hold one already."""
    return [*map(_traced_in(values)[0].tape.lift, values)]


def _widened(dtype: Any) -> np.dtype[Any]:
    """The nearest of the four types that every runtime computes with."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "biuf":
        raise Untraceable(f"ONNX has no arithmetic on {dtype}. Use real numbers")
    return np.dtype(np.int64) if dtype.kind in "iu" else np.dtype("f") if dtype == "e" else dtype


class Tape:
    """The graph of one trace. `rules` say by name how to trace numpy's functions."""

    def __init__(self, graph: Graph, batched: str, rules: Mapping[str, Callable[..., Any]]) -> None:
        self.graph, self.rules = graph, rules
        self.sources: list[_Source] = []
        self.in_range: list[Traced] = []  # Where numpy would raise an IndexError, one is false.
        self._names: dict[Any, str] = {}
        self._column = graph("Concat", graph("Shape", batched, end=1), [1], axis=0)

    def _new(self, source: _Source, dtype: Any, shape: Shape) -> "Traced":
        first = len(self.sources) << _OFFSET_BITS
        self.sources.append(source)
        return Traced(self, np.arange(first, first + math.prod(shape)).reshape(shape), dtype)

    def read(self, tensor: str, dtype: Any, shape: Shape) -> "Traced":
        """A tensor that has this shape after its batch axis."""
        return self._new(_Source(tensor, shape), dtype, shape)

    def lift(self, value: Any) -> "Traced":
        if isinstance(value, Traced):
            return value
        if not is_constant(value):
            return self.lift(np.stack(lifted(*value)))
        array = np.asarray(plain(value))
        values = array.astype(_widened(array.dtype)).ravel()
        return self._new(_Source("", array.shape, values), values.dtype, array.shape)

    def wrap(self, value: Any) -> Any:
        """An array of numbers as a traced constant, and anything else as it is."""
        numeric = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        return self.lift(value) if numeric else value

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """As `Graph`, but nothing is computed or stored twice."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                key = (value := np.asarray(value)).dtype, value.shape, value.tobytes()
                value = self._names[key] = self._names.get(key) or self.graph.constant(value)
            names.append(value)
        if (call := (kind, *names, repr(attributes))) not in self._names:
            self._names[call] = self.graph(kind, *names, **attributes)
        return self._names[call]

    def _reshaped(self, tensor: str, shape: Shape, wanted: Shape) -> str:
        return tensor if shape == wanted else self.node("Reshape", tensor, [0, *wanted])

    def _picked(self, source: _Source, offsets: NDArray[Any]) -> str:
        if not source.tensor:
            return self.node("Expand", source.values[offsets], self._column)
        size, first, last = math.prod(source.shape), offsets[0], offsets[-1]
        flat = self._reshaped(source.tensor, source.shape, (size,))
        if not np.array_equal(offsets, np.arange(first, last + 1)):
            return self.node("Gather", flat, offsets, axis=1)
        return flat if len(offsets) == size else self.node("Slice", flat, [first], [last + 1], [1])

    def tensor(self, array: "Traced", shape: Shape) -> str:
        """The array in the graph, with this shape after the batch axis."""
        numbers, offsets = np.divmod(array.cells.ravel(), 1 << _OFFSET_BITS)
        used, firsts, which = np.unique(numbers, return_index=True, return_inverse=True)
        source = self.sources[used[0]]
        whole = np.array_equal(offsets, np.arange(math.prod(source.shape)))
        if len(used) == 1 and source.tensor and whole:
            return self._reshaped(source.tensor, source.shape, shape)
        parts = [
            self._picked(self.sources[number], offsets[numbers == number])
            for number in used[firsts.argsort()]
        ]
        tensor = parts[0] if len(parts) == 1 else self.node("Concat", *parts, axis=1)
        order = firsts[which].argsort(kind="stable").argsort()
        return self._reshaped(self._picked(_Source(tensor, order.shape), order), order.shape, shape)

    def operand(self, array: "Traced", shape: Shape) -> Any:
        """As `tensor`, but a constant is left for the node to broadcast over the batch."""
        return array.values().reshape(shape) if array.constant else self.tensor(array, shape)

    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """Any function of numpy's, or a method of a ufunc."""
        if (out := keywords.pop("out", None)) is not None:
            out, mask = out[0] if isinstance(out, tuple) else out, keywords.pop("where", True)
            result = self.call(function, *arguments, **keywords)
            out[...] = result if mask is True else np.where(mask, result, out)
            return out
        name, owner = function.__name__, getattr(function, "__self__", None)
        if arguments and isinstance(array := arguments[0], Traced) and name in _REARRANGING:
            cells = function(array.cells, *plain(arguments[1:]), **plain(keywords))
            return mapped(lambda part: Traced(self, part, array.dtype), cells)
        sharing = name in _SHARING and isinstance(arguments[0], Traced)
        if is_constant((arguments, keywords)) and not sharing:
            return mapped(self.wrap, function(*plain(arguments), **plain(keywords)))
        if isinstance(owner, np.ufunc):
            name, arguments = f"ufunc.{name}", (owner, *arguments)
        if name not in self.rules:
            raise Untraceable(f"{name} cannot be traced. Write it with simpler functions")
        return self.rules[name](*arguments, **keywords)


class Traced(NDArrayOperatorsMixin):
    """Stands for a numpy array."""

    def __init__(self, tape: Tape, cells: Any, dtype: Any) -> None:
        self.tape, self.cells, self.dtype = tape, np.asarray(cells), np.dtype(dtype)
        self.shape, self.ndim, self.size = self.cells.shape, self.cells.ndim, self.cells.size

    __class__: Any = property(lambda _: np.ndarray)  # So that isinstance takes the same branch.

    def _sources(self) -> list[int]:
        numbers = self.cells >> _OFFSET_BITS
        alike = self.size and numbers.min() == numbers.max()
        return [*(numbers.flat[:1] if alike else np.unique(numbers))]

    @property
    def constant(self) -> bool:
        return not any(self.tape.sources[number].tensor for number in self._sources())

    def values(self, use: str = "as an argument that must be the same for every row") -> Any:
        if not self.constant:
            raise Untraceable(f"a value that depends on the observation is used {use}")
        numbers, offsets = np.divmod(self.cells, 1 << _OFFSET_BITS)
        values = np.empty(self.shape, self.dtype)
        for number in self._sources():
            values[numbers == number] = self.tape.sources[number].values[offsets[numbers == number]]
        values.flags.writeable = False  # It is a copy, so a write would be lost.
        return values

    def __bool__(self) -> bool:
        return bool(self.values("in an if, while, and, or, min or max. Use np.where, & and |"))

    def _number(self) -> Any:
        return self.values("as a Python number. Keep it an array, and use numpy's functions")

    def __float__(self) -> float:
        return float(self._number())

    def __int__(self) -> int:
        return int(self._number())

    def __index__(self) -> int:
        return int(self._number().__index__())

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        use = "by code that is not traced, such as a compiled library. Write that in numpy"
        return np.asarray(self.values(use), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self.tape.call(function, *inputs, **keywords)

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        return self.tape.call(function, *arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        if name in ("T", "mT", "reshape", "transpose", "flatten", "copy"):
            found, traced = getattr(self.cells, name), partial(Traced, self.tape, dtype=self.dtype)
            return (lambda *a, **k: traced(found(*a, **k))) if callable(found) else traced(found)
        if name == "fill":
            return partial(self.__setitem__, ...)
        if name != "sort" and (name in self.tape.rules or name in _REARRANGING):
            return partial(self.tape.call, getattr(np, name), self)
        return getattr(self.values(f"through .{name}, which cannot be traced. Do without"), name)

    def astype(self, dtype: Any, copy: bool = True) -> "Traced":
        if (wide := _widened(dtype)) == self.dtype:
            return Traced(self.tape, self.cells.copy(), wide) if copy else self
        if self.constant:
            return self.tape.lift(self.values().astype(wide))
        return elementwise("Cast", wide, self, to=helper.np_dtype_to_tensor_dtype(wide))

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if not is_constant(key):
            return _looked_up(self, key if isinstance(key, tuple) else (key,))
        part = Traced(self.tape, self.cells[plain(key)], self.dtype)
        return part.values()[()] if not part.ndim and part.constant else part

    def __setitem__(self, key: Any, value: Any) -> None:
        tape, value = self.tape, self.tape.lift(value).astype(self.dtype)
        first, *rest = key if isinstance(key, tuple) and key else (key,)
        if is_constant(key):
            self.cells[plain(key)] = value.cells
        elif isinstance(first, Traced) and first.dtype == bool and value.constant:
            key = (*[slice(None)] * first.ndim, *rest)
            mask = first.reshape(first.shape + (1,) * (self[key].ndim - first.ndim))
            self[key] = np.where(mask, value, self[key])
        else:
            places = tape.lift(np.arange(self.size).reshape(self.shape))[key]
            given = self, places, tape.lift(np.broadcast_to(value, places.shape))
            tensor = tape.node(
                "ScatterElements", *(tape.tensor(x, (x.size,)) for x in given), axis=1
            )
            self[...] = tape.read(tensor, self.dtype, (self.size,)).reshape(self.shape)


def elementwise(kind: str, dtype: Any, *inputs: Any, **attributes: Any) -> Traced:
    """A node that broadcasts. Its tensors leave out the axes of length 1."""
    operands = lifted(*inputs)
    tape, shape = operands[0].tape, np.broadcast_shapes(*(x.shape for x in operands))
    if 0 in shape:
        return tape.lift(np.empty(shape, dtype))

    def kept(its: Shape) -> Shape:
        padded = (1,) * (len(shape) - len(its)) + its
        return tuple(n for n, whole in zip(padded, shape, strict=True) if whole > 1) or (1,)

    tensor = tape.node(kind, *(tape.operand(x, kept(x.shape)) for x in operands), **attributes)
    return tape.lift(tape.read(tensor, dtype, kept(shape)).reshape(shape))


def _looked_up(array: Traced, key: tuple[Any, ...]) -> Any:
    """numpy's indexing by arrays of integers, some of which depend on the observation."""
    tape = array.tape
    places = [i for i, k in enumerate(key) if not (k is None or k is ... or isinstance(k, slice))]
    indices = [tape.lift(key[i]) for i in places]
    if any(index.dtype.kind != "i" for index in indices):
        raise Untraceable(
            "a mask picks out elements, whose number would vary. "
            "For x[mask] = y[mask], write x = np.where(mask, y, x)"
        )
    rest = array[tuple(slice(None) if i in places else k for i, k in enumerate(key))]
    dots = next((i for i, k in enumerate(key) if k is ...), len(key))
    axes = [i if i < dots else rest.ndim - len(key) + i for i in places]
    table = np.moveaxis(rest, axes, range(len(axes)))
    shape, each = np.broadcast_shapes(*(index.shape for index in indices)), table.shape[len(axes) :]
    flat: Any = None
    for index, length in zip(indices, table.shape, strict=False):
        safe: Any = index
        if not index.constant:  # A bad row is marked, so that it does not fail the whole batch.
            safe = np.clip(index, -length, length - 1)
            tape.in_range.append(safe == index)
        if length > 1:  # ONNX, too, counts a negative index from the end.
            flat = safe if flat is None else flat * length + safe % length
    flat, size = tape.lift(np.broadcast_to(0 if flat is None else flat, shape)), math.prod(each)
    if table.constant:
        rows = table.values().reshape(math.prod(table.shape[: len(axes)]), size)
        held = (size,) if flat.size == 1 else (flat.size, size) if size > 1 else (flat.size,)
        picks = tape.tensor(flat, () if flat.size == 1 and size > 1 else (flat.size,))
        tensor = tape.node("Gather", rows if size > 1 else rows.ravel(), picks)
    else:
        cells = flat if size == 1 else flat[..., None] * size + np.arange(size)
        held, whole = (cells.size,), tape.tensor(table, (table.size,))
        tensor = tape.node("GatherElements", whole, tape.tensor(cells, held), axis=1)
    found = tape.read(tensor, array.dtype, held).reshape(shape + each)
    first = axes[0] if places[-1] - places[0] < len(places) else 0  # If they stand side by side.
    return np.moveaxis(found, range(len(shape)), range(first, first + len(shape)))

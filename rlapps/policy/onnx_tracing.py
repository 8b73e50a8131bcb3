"""Running an operation's own code on traced arrays.

numpy hands a call over to a traced argument, but never `table[traced]` or `zeros[:, 0] = traced`.
So the code runs as a copy, in which every array that it can reach is a traced constant: attributes,
a module's globals, and whatever numpy's functions return. The original is left as it is.
"""

import sys
import traceback
from abc import ABCMeta
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, Protocol

import numpy as np

from rlapps.errors import UserError
from rlapps.policy.onnx_graph import Graph
from rlapps.policy.onnx_numpy import RULES
from rlapps.policy.onnx_values import Tape, Untraceable, mapped

_LIBRARIES = {*sys.stdlib_module_names, "numpy", "scipy", "numba", "torch"}


def _package_of(code: Any) -> str:
    return str(getattr(code, "__module__", "builtins")).partition(".")[0]


def _is_plain_class(kind: type) -> bool:
    return type(kind) in (type, ABCMeta, type(Protocol)) and _package_of(kind) not in _LIBRARIES


class _Globals(dict[str, Any]):
    def __init__(self, original: dict[str, Any], copied: Callable[[Any], Any]) -> None:
        self.original, self.copied = original, copied

    def __missing__(self, name: str) -> Any:
        return self.copied(self.original[name])


class Tracer(Tape):
    """Adds to a graph in which the tensor `batched` has the batch as its first axis."""

    def __init__(self, graph: Graph, batched: str) -> None:
        super().__init__(graph, batched, RULES)
        self._copies: dict[int, tuple[Any, Any]] = {}  # Each original is kept, for its id's sake.
        self._subclasses: dict[type, type] = {}

    def copied(self, value: Any) -> Any:
        """A function, an object or data, as it is in a trace."""
        return mapped(self._copy, value)

    def _keep(self, original: Any, copy: Any) -> Any:
        self._copies[id(original)] = original, copy
        return copy

    def _copy(self, value: Any) -> Any:
        if id(value) in self._copies:
            return self._copies[id(value)][1]
        if isinstance(value, np.ndarray):
            return self._keep(value, self.wrap(value))
        if isinstance(value, ModuleType):
            module = ModuleType(value.__name__)
            vars(module)["__getattr__"] = lambda name: self.copied(getattr(value, name))
            return module
        if isinstance(value, type | np.ufunc):
            return value
        if callable(value) and _package_of(value) == "numpy":
            return partial(self.call, value)
        if isinstance(value, FunctionType) and _package_of(value) not in _LIBRARIES:
            return self._function(value)
        if isinstance(value, MethodType):
            return MethodType(self._copy(value.__func__), self.copied(value.__self__))
        if isinstance(value, partial):
            return partial(*self.copied((value.func, *value.args)), **self.copied(value.keywords))
        if type(value) is property:
            return value.getter(self._copy(value.fget))
        if _is_plain_class(type(value)) and hasattr(value, "__dict__"):
            with suppress(TypeError):  # One that is built on a class in C stays as it is.
                copy = self._keep(value, object.__new__(self._subclass(type(value))))
                vars(copy).update(self.copied(vars(value)))
                return copy
        return value

    def _function(self, function: FunctionType) -> Any:
        originals = function.__closure__ or ()
        cells = tuple(CellType() for _ in originals)
        names, defaults = _Globals(function.__globals__, self.copied), function.__defaults__
        copy = FunctionType(function.__code__, names, None, self.copied(defaults), cells)
        self._keep(function, copy).__kwdefaults__ = self.copied(function.__kwdefaults__)
        for cell, original in zip(cells, originals, strict=True):
            with suppress(ValueError):  # It is empty.
                cell.cell_contents = self.copied(original.cell_contents)
        return copy

    def _subclass(self, kind: type) -> Any:
        """A class's copy comes just before it in the order of lookup, so `super` finds copies."""
        if kind not in self._subclasses:
            bases = [self._subclass(base) for base in kind.__bases__ if _is_plain_class(base)]
            own = {k: v for k, v in vars(kind).items() if k[:2] != "__" or k == "__call__"}
            own.pop("_abc_impl", None)
            self._subclasses[kind] = type(kind)(kind.__name__, (kind, *bases), self.copied(own))
        return self._subclasses[kind]

    def run(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """What the function gives for traced arguments, or a refusal that has the name in it."""
        try:
            with np.errstate(all="ignore"):
                return self.copied(function)(*arguments)
        except (Untraceable, Exception) as error:  # Its code may fail in any way on a stand-in.
            cause = f"it cannot be traced ({type(error).__name__}: {str(error)[:200]})"
            own = [
                f" at {Path(frame.f_code.co_filename).name}, line {line}"
                for frame, line in traceback.walk_tb(error.__traceback__)
                if isinstance(frame.f_globals, _Globals)
            ]
            raise UserError(
                f"ONNX cannot express this policy's operation {name}{own[-1] if own else ''}: "
                f"{error if isinstance(error, Untraceable) else cause}. Or give the operation an "
                "onnx= function, export the policy as .safetensors, or serve it."
            ) from error

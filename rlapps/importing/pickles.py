"""The data in a pickle of protocol 3 to 5. Nothing that it names is imported or called."""

import pickletools
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_OPCODES = 500_000
_LITERAL = re.compile(r"BININT[12]?|LONG1|BINFLOAT|(SHORT_)?BIN(UNICODE|BYTES)8?|BYTEARRAY8")
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_EMPTY = {"EMPTY_DICT": dict, "EMPTY_LIST": list, "EMPTY_SET": list, "EMPTY_TUPLE": list}


@dataclass(eq=False, repr=False)
class Call:
    """An object that unpickling would have made, by calling `name`."""

    name: Any
    arguments: Any
    state: Any = None
    items: dict[str, Any] = field(default_factory=dict)


def parsed(contents: bytes) -> Any:
    """Tuples and sets become lists, and a dict keeps only the keys that are text."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}
    for count, (opcode, argument, _) in enumerate(pickletools.genops(contents)):
        if count > _MOST_OPCODES:
            raise ValueError(f"it has more than {_MOST_OPCODES:,} items")
        name = opcode.name
        if name == "MARK":
            marks.append(len(stack))
        elif name in ("MEMOIZE", "BINPUT", "LONG_BINPUT"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])  # type: ignore[index]
        elif name not in ("PROTO", "FRAME"):
            marked = pickletools.markobject in opcode.stack_before
            first = len(stack) - len(opcode.stack_before)
            if marked:
                first = marks.pop() - opcode.stack_before.index(pickletools.markobject)
            operands, stack[first:] = stack[first:], []
            stack.append(_result(name, argument, operands))
    return stack[-1]


def _result(name: str, argument: Any, operands: list[Any]) -> Any:
    if _LITERAL.fullmatch(name):
        return argument
    if name in _CONSTANTS:
        return _CONSTANTS[name]
    if name in _EMPTY:
        return _EMPTY[name]()
    if name.startswith("TUPLE") or name == "FROZENSET":
        return operands
    if name == "GLOBAL":
        return argument.partition(" ")[2]
    target, *rest = operands
    if name == "STACK_GLOBAL":
        return rest[0]
    if name in ("REDUCE", "NEWOBJ"):
        return Call(target, rest[0])
    if name == "BUILD":
        target.state = rest[0]
    elif name.startswith("SETITEM"):
        pairs = zip(rest[::2], rest[1::2], strict=True)
        items_of(target).update((key, item) for key, item in pairs if isinstance(key, str))
    elif name.startswith(("APPEND", "ADDITEMS")):
        target += rest
    elif name not in ("STOP", "READONLY_BUFFER"):
        raise ValueError(f"it uses the opcode {name}")
    return target


def items_of(mapping: Any) -> dict[str, Any]:
    """Of a dict, or of an OrderedDict."""
    items: dict[str, Any] = mapping if isinstance(mapping, dict) else mapping.items
    return items


def array_of(value: Any) -> NDArray[np.float64]:
    """A number, or a numpy array or scalar of numbers."""
    if not isinstance(value, Call):
        return np.array(float(value))
    if value.name == "scalar":
        (dtype, data), shape, by_column = value.arguments, [], False
    elif value.name == "_frombuffer":
        data, dtype, shape, order = value.arguments[:4]
        by_column = order == "F"
    else:
        _, shape, dtype, by_column, data = value.state
    code, byte_order = dtype.arguments[0], dtype.state[1]
    if not (re.fullmatch(r"[fiub][1248]", code) and byte_order in ("<", ">", "|")):
        raise ValueError("it holds an array that is not of numbers")
    flat = np.frombuffer(data, byte_order + code).astype(np.float64)
    return flat.reshape([int(size) for size in shape], order="F" if by_column else "C")

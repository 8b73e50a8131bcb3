"""Whether an environment's code names Python's `random`: a few steps may miss a rare draw."""

import dis
import random
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_MOST_INSPECTED, _MOST_ITEMS = 5000, 16


def mentions_random(env: object) -> bool:
    """It follows attributes and calls, through the user's code and the environment's package."""
    home = type(getattr(env, "unwrapped", env)).__module__.partition(".")[0]
    waiting, seen, draws = deque([env]), {id(env): env}, set(map(id, _draws()))
    while waiting and len(seen) < _MOST_INSPECTED:
        if id(thing := waiting.popleft()) in draws:
            return True
        with suppress(Exception):  # A proxy may raise anything when it is looked at.
            new = {
                id(other): other for other in _reached_from(thing, home) if id(other) not in seen
            }
            seen |= new
            waiting += new.values()
    return False


def _draws() -> list[object]:
    """`random.Random(seed)` is not among them: it makes a generator of its own."""
    return [
        random,
        *(
            its
            for its in vars(random).values()
            if isinstance(getattr(its, "__self__", None), random.Random)
        ),
    ]


def _is_own(module: str, home: str) -> bool:
    top, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None) or ""
    return top == home or not (top in sys.stdlib_module_names or "site-packages" in file)


def _reached_from(thing: Any, home: str) -> list[object]:
    match thing:
        case FunctionType():
            own = _is_own(thing.__module__, home)
            named = _named_in(thing.__code__, thing.__globals__) if own else ()
            return [*named, *(cell.cell_contents for cell in thing.__closure__ or ())]
        case type():
            bases = (base for base in thing.__mro__ if _is_own(base.__module__, home))
            return [value for base in bases for value in vars(base).values()]
        case MethodType() | staticmethod() | classmethod():
            return [thing.__func__]
        case property():
            return [thing.fget]
        case partial():
            return [thing.func]
        case list() | tuple():
            return list(thing[:_MOST_ITEMS])
        case ModuleType():
            return []
    return [type(thing), *getattr(thing, "__dict__", {}).values()]


def _named_in(code: CodeType, namespace: dict[str, Any]) -> Iterator[object]:
    """The globals and modules that it loads, and what it takes from them."""
    last: object = None
    for instruction in dis.get_instructions(code):
        kind, name = instruction.opname, instruction.argval
        if kind == "LOAD_GLOBAL":
            last = namespace.get(name)
        elif kind == "IMPORT_NAME":
            last = sys.modules.get(name)
        elif kind in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM") and isinstance(last, ModuleType):
            last = vars(last).get(name)
        else:
            last = None
        if last is not random:  # What is taken from it decides.
            yield last
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _named_in(inner, namespace)

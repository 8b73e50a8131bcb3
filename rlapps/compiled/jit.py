"""Kernels: plain functions that compile into each other, with a disk cache that stays right.

numba's own cache misses an edit to a helper in another file, and cannot hold a loop that takes
functions as arguments. Here each compiled entry point has a folder of its own, named by a hash of
every source file and constant that it reaches.
"""

import hashlib
import inspect
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event
from numba.core.extending import _Intrinsic
from numba.extending import register_jitable

from rlapps.compiled.linking import KernelCompiler

F = TypeVar("F", bound=Callable[..., Any])

_kernels: set[Callable[..., Any]] = set()


def _register(function: F, **options: Any) -> F:
    if function not in _kernels:
        register_jitable(error_model="numpy", pipeline_class=KernelCompiler, **options)(function)
        _kernels.add(function)
        _source_hash(function.__code__.co_filename)  # Now, before the file can change on disk.
    return function


def kernel(function: F) -> F:
    """Let compiled code call `function`, which may read and write arrays but not create them.

    Without allocation there is no reference counting, which would cost more than a tabular step.
    """
    return _register(function, _nrt=False, forceinline=True)


def array_kernel(function: F) -> F:
    """A kernel that may create arrays."""
    return _register(function, _nrt=True)


def vector_kernel(function: F) -> F:
    """A kernel whose arithmetic may be reordered, so that its loops use SIMD. NaN still spreads."""
    return _register(function, _nrt=False, fastmath={"contract", "reassoc", "arcp", "nsz"})


def _bind(function: Callable[..., Any], parts: tuple[Any, ...]) -> FunctionType:
    """`functools.partial` in a form that numba can inline and cache: the parts become globals."""
    names = list(inspect.signature(function).parameters)
    scope = {"__name__": __name__, "_target": function, **dict(zip(names, parts, strict=False))}
    source = f"def bound({', '.join(names[len(parts) :])}): return _target({', '.join(names)})"
    exec(compile(source, __file__, "exec"), scope)
    bound = cast(FunctionType, scope["bound"])
    # The name becomes a linker symbol, which must differ between specialisations.
    bound.__qualname__ = f"{function.__name__}_{_fingerprint(bound)}"
    return bound


@cache
def specialised(function: Callable[..., Any], *parts: Callable[..., Any]) -> Callable[..., Any]:
    """The kernel `function` with its leading arguments fixed to other kernels."""
    return kernel(_bind(function, parts))


@cache
def compiled(function: Callable[..., Any], *parts: Callable[..., Any]) -> Callable[..., Any]:
    """Like `specialised`, but as machine code that Python can call."""
    entry = _bind(function, parts)
    root = os.environ.get("RLAPPS_CACHE") or platformdirs.user_cache_dir("rlapps")
    # numba keeps its cache beside the source file, for as long as that file is untouched. An empty
    # one stands in for it, so that the cache outlives a new install. Failing that, numba chooses.
    stand_in = Path(root, entry.__qualname__, "kernel.py").absolute()
    with suppress(OSError):
        stand_in.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            stand_in.touch(exist_ok=False)
        entry.__code__ = entry.__code__.replace(co_filename=str(stand_in))
    return cast(
        Callable[..., Any], numba.njit(cache=True, nogil=True, no_cfunc_wrapper=True)(entry)
    )


@contextmanager
def work_clock() -> Iterator[Callable[[], float]]:
    """Gives the seconds so far, less those spent on compiling or on loading compiled code."""
    compiling, began = event.TimingListener(), time.perf_counter()
    with event.install_listener("numba:compiler_lock", compiling):
        yield lambda: time.perf_counter() - began - (compiling.duration if compiling.done else 0)


def _fingerprint(function: FunctionType) -> str:
    digest = hashlib.sha256(f"{sys.version} {numba.__version__}".encode())
    seen: set[object] = set()

    def visit(value: object, names: tuple[str, ...]) -> None:
        if isinstance(value, FunctionType) and (value in _kernels or value is function):
            digest.update(f"{value.__module__}.{value.__qualname__}".encode())
            if value not in seen:
                seen.add(value)
                digest.update(_source_hash(value.__code__.co_filename))
                for annotation in value.__annotations__.values():
                    visit(getattr(annotation, "_fields", None), ())
                used = value.__code__.co_names
                for name in used:
                    visit(value.__globals__.get(name), used)
                for cell in value.__closure__ or ():
                    visit(cell.cell_contents, used)
        elif isinstance(value, _Intrinsic):
            digest.update(_source_hash(inspect.getfile(inspect.unwrap(value))))
        elif isinstance(value, ModuleType):
            for name in names:
                visit(vars(value).get(name), ())
        elif isinstance(value, tuple):
            for item in value:
                visit(item, names)
        elif isinstance(value, int | float | str):
            digest.update(repr(value).encode())
        elif not isinstance(value, type) and hasattr(value, "tobytes"):
            digest.update(value.tobytes())

    visit(function, ())
    return digest.hexdigest()[:20]


@cache
def _source_hash(filename: str) -> bytes:
    return hashlib.sha256(Path(filename).read_bytes()).digest()

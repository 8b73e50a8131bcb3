"""Copying a row inside a kernel, where `target[:] = source` would allocate."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _copy_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    source, target = (
        context.make_array(signature.args[i])(context, builder, arguments[i]) for i in range(2)
    )
    cgutils.raw_memmove(builder, target.data, source.data, target.nitems, target.itemsize)
    return context.get_dummy_value()


def _copy_typing(typing: Any, source: Any, target: Any) -> Any:
    """Both rows must have the same length; numba refuses any that differ in type or layout."""
    fits = source.dtype == target.dtype and source.layout == target.layout == "C"
    return (types.void(source, target), _copy_code) if fits else None


copy_row = intrinsic(_copy_typing)

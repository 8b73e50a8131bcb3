"""Compiled code beyond an environment's kernels."""

from typing import TYPE_CHECKING

from rlapps.lazy import lazy_imports

if TYPE_CHECKING:
    from rlapps.compiled.jit import array_kernel, compiled, specialised
    from rlapps.compiled.rng import Rng
else:
    __getattr__, __dir__, __all__ = lazy_imports(__name__)

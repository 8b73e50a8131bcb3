"""Small networks, compiled, for a learner of your own."""

from typing import TYPE_CHECKING

from rlapps.lazy import lazy_imports

if TYPE_CHECKING:
    from rlapps.nn.architecture import Architecture
    from rlapps.nn.dense import adam_step, backward_from, forward, new_adam, new_dense
    from rlapps.spaces import Float32Array
else:
    __getattr__, __dir__, __all__ = lazy_imports(__name__)

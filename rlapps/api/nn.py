"""Small networks, compiled, for a learner of your own."""

from typing import TYPE_CHECKING

from rlapps.lazy import lazy_imports

if TYPE_CHECKING:
    from rlapps.nn.architecture import Architecture
    from rlapps.nn.dense import backward_from, forward, new_dense
    from rlapps.nn.optimisers import adam_step, new_adam
    from rlapps.spaces import Float32Array
else:
    __getattr__, __dir__, __all__ = lazy_imports(__name__)

"""Keeping the records that a policy learned from out of its score."""

from typing import TYPE_CHECKING

from rlapps.lazy import lazy_imports

if TYPE_CHECKING:
    from rlapps.records import (
        LEARNED,
        Learned,
        Records,
        Seen,
        hashes,
        holding_out,
        learned,
        seen,
        span_of,
    )
else:
    __getattr__, __dir__, __all__ = lazy_imports(__name__)

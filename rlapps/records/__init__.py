"""Knowing a policy's training records again in any later file, so that no score rests on them."""

from rlapps.records.digests import Hashes, Records, hashes
from rlapps.records.guarding import holding_out
from rlapps.records.learning import (
    LEARNED,
    Learned,
    Seen,
    learned,
    learned_units,
    seen,
    span_of,
    suspects,
)
from rlapps.records.legacy import prints_of, training_paths

__all__ = [
    "LEARNED",
    "Hashes",
    "Learned",
    "Records",
    "Seen",
    "hashes",
    "holding_out",
    "learned",
    "learned_units",
    "prints_of",
    "seen",
    "span_of",
    "suspects",
    "training_paths",
]

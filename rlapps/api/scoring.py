"""Scoring a policy in a task's own way, as on held-out data."""

from typing import TYPE_CHECKING

from rlapps.lazy import lazy_imports

if TYPE_CHECKING:
    from rlapps.evaluation.episodes import steps_of
    from rlapps.stats.intervals import Estimate, ratio_samples
    from rlapps.tasks.scoring import TEST, VALIDATION, Measurement, Sample, measurement
else:
    __getattr__, __dir__, __all__ = lazy_imports(__name__)

"""Scores that are a share of steps."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rlapps.api import Floats
from rlapps.api.scoring import Estimate, Measurement, measurement


def share_measurement(samples: Floats, metrics: Mapping[str, Any]) -> Measurement:
    """Its interval stays within 0 to 1."""
    measured = measurement(samples, metrics)
    return replace(measured, score=Estimate(*np.clip(measured.score, 0, 1).tolist()))

"""The typical patient's response to each order, from which a policy forecasts the level."""

import math

import numpy as np
from scipy.linalg import expm

from rlapps.api import Floats, stage
from rlapps.api.policies import Stage
from rlapps_therapy.titration.drug import CENTRAL, DEPOT, SIZE, Drug, typical_rates
from rlapps_therapy.titration.simulator import SLICES, course_of


def _responses(drug: Drug, hours: float) -> Floats:
    """The compartments after so long, in dose units, for 1 in each compartment and each order."""
    rates, _ = typical_rates(drug)
    moved = expm(rates * hours).T[:, :SIZE]
    at_once = moved[DEPOT if drug.model.absorption_per_h else CENTRAL]
    if not drug.infused:
        return np.vstack([moved[:SIZE], at_once, at_once])
    # A hold of any length counts in proportion to the longest.
    longest = drug.limits.max_hold_h or 1.0
    resumed = expm(rates * max(hours - longest, 0.0))[:SIZE, SIZE]
    return np.vstack([moved, at_once, (resumed - moved[SIZE]) / longest])


def forecast_stages(drug: Drug) -> tuple[Stage, Stage]:
    """The one that derives a learner's features, and the one that makes orders of its choices."""
    course, weight, (_, volume) = course_of(drug), drug.patients.weight_kg, typical_rates(drug)
    to_level = (
        course.level_factor * course.bioavailability * (weight if drug.per_kg else 1) / volume
    )
    whole = _responses(drug, drug.every_h)
    steady = np.linalg.solve(np.eye(SIZE) - whole[:SIZE].T, whole[SIZE])

    def level_after(slices: int) -> Floats:
        return _responses(drug, drug.every_h * slices / SLICES)[:, CENTRAL] * to_level

    scored = [SLICES] if course.at_trough else range(1, SLICES + 1)
    steady_level = np.mean([level_after(i)[: SIZE + 1] @ [*steady, 1] for i in scored])
    steady_dose = math.sqrt(course.low * course.high) / max(float(steady_level), 1e-30)
    features = stage(
        "therapy-titration-forecast",
        carry=np.column_stack([whole, level_after(course.lab_slice + 1)]),
        steady=steady,
        steady_dose=steady_dose,
        most_dose=drug.limits.max_dose,
        weight_kg=weight,
        weight_effect=drug.per_kg - course.clearance_exponent,
        variances=[
            course.clearance_l_h.spread**2,
            course.daily_drift**2 * drug.every_h / 24 + 0.002,
            course.lab_spread**2 + (course.lab_sd / course.low) ** 2 + 0.002,
        ],
        floor=course.low / 20,
        every_h=drug.every_h,
    )
    reach = course.high / to_level  # The bolus that would reach the top of the range at once.
    return features, stage("therapy-titration-orders", reach=reach, infused=drug.infused)

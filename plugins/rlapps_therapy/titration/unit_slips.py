"""Finding a slip in a unit, which would change every dose that is learned.

The nomogram and the model of a drug's file come from different sources, so each checks the other.
A slip is a factor of 10 or more, and so is nearer to 10 than to 1 on a log scale.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm

from rlapps_therapy.titration.drug import CENTRAL, DEPOT, SIZE, Drug, typical_rates

_FAR = math.sqrt(10)
_USUAL_PEAK, _USUAL_HEADROOM = 2.5, 2.0  # A bolus over the target, and max_dose over the start.
_SUSPECTS = (
    ("model", "clearance_l_h"),
    ("model", "volume_l"),
    ("nomogram", "start"),
    ("nomogram", "bolus"),
    ("model", "bioavailability"),
)


class _Levels(NamedTuple):
    """Of the typical patient, for each dose unit."""

    mean: float  # Over the course's last interval, if the dose never changes.
    trough: float  # At its end.
    central: float  # From one bolus, before it spreads.
    spread: float  # And after.


def _levels(drug: Drug) -> _Levels:
    model, weight = drug.model, drug.patients.weight_kg
    one, area = SIZE, SIZE + 1
    rates, inner = typical_rates(drug)
    outer = inner * (model.peripheral_volume_l or 0) / model.volume_l
    rates = np.pad(rates, (0, 1))
    rates[CENTRAL, one], rates[area, CENTRAL] = drug.infused, 1 / inner
    dosing = np.diag([1.0, 1, 1, 1, 0])
    dosing[DEPOT if model.absorption_per_h else CENTRAL, one] = not drug.infused
    with np.errstate(all="ignore"):
        end = np.linalg.matrix_power(expm(rates * drug.every_h) @ dosing, drug.visits)[:, one]
    unit = drug.level_factor * model.bioavailability * (weight if drug.per_kg else 1)
    parts = end[area] / drug.every_h, end[CENTRAL] / inner, 1 / inner, 1 / (inner + outer)
    return _Levels(*(max(unit * float(part), 1e-300) for part in parts))


def _symptom(drug: Drug) -> str:
    target, nomogram, levels = drug.target, drug.nomogram, _levels(drug)
    middle, unit = math.sqrt(target.low * target.high), drug.level_unit
    mean = nomogram.start * levels.mean
    judged = nomogram.start * levels.trough if target.at == "trough" else mean
    # A cautious start is no slip, if the nomogram's own steps soon make up for it.
    rise = max(0, *(row.change for row in nomogram.rows)) * (drug.visits // 4)
    soon = min(nomogram.start + rise, drug.limits.max_dose) * levels.mean
    if not judged <= max(_FAR * middle, target.high):
        return f"the nomogram's start would give {judged:.3g} {unit} in a typical patient"
    if mean < middle / _FAR and soon < target.low:
        return f"the nomogram's start would average {mean:.3g} {unit} in a typical patient"
    edges = [row.below for row in nomogram.rows if row.below]
    if edges and not (edges[0] / _FAR < middle < edges[-1] * _FAR):
        return f"the nomogram's rows are for levels of {edges[0]:g} to {edges[-1]:g} {unit}"
    if nomogram.bolus:
        first = (nomogram.bolus + nomogram.start * (not drug.infused)) * levels.central
        peak = nomogram.bolus * levels.spread
        if first < min(middle / _FAR, target.low):
            return f"the nomogram's bolus would give at most {first:.3g} {unit}"
        if target.at == "always" and peak > max(_FAR * _USUAL_PEAK * middle, target.toxic):
            return f"the nomogram's bolus would give {peak:.3g} {unit}"
    return ""


def _oddness(drug: Drug) -> float:
    """How far its ratios are from the usual ones."""
    nomogram, levels = drug.nomogram, _levels(drug)
    middle = math.sqrt(drug.target.low * drug.target.high)
    ratios = [
        nomogram.start * levels.mean / middle,
        drug.limits.max_dose / nomogram.start / _USUAL_HEADROOM,
        math.sqrt(drug.model.bioavailability),
    ]
    if nomogram.bolus:
        ratios.append(nomogram.bolus * levels.spread / middle / _USUAL_PEAK)
        ratios.append(drug.limits.max_bolus / nomogram.bolus)
    return sum(abs(math.log(ratio)) for ratio in ratios)


def _mended(drug: Drug, factor: float) -> dict[str, Drug]:
    """The drug with each one thing changed by the factor, under words for that change."""

    def scaled(section: str, *keys: str) -> Drug:
        part = getattr(drug, section)
        changes = {key: getattr(part, key) * factor for key in keys}
        return drug.model_copy(update={section: part.model_copy(update=changes)})

    mended = {
        f"{section}.{key} = {getattr(getattr(drug, section), key) * factor:g}": scaled(section, key)
        for section, key in _SUSPECTS
    }
    target = mended[f"a target from {drug.target.low * factor:g}"] = scaled(
        "target", "low", "high", "toxic"
    )
    rows = [
        r.model_copy(update={"below": r.below and r.below * factor}) for r in drug.nomogram.rows
    ]
    mended[f"a level_unit of {factor:g} {drug.level_unit}"] = target.model_copy(
        update={"nomogram": drug.nomogram.model_copy(update={"rows": rows})}
    )
    return mended


def slip_in(drug: Drug) -> str:
    """What looks wrong, and the changes that would each mend it, the likeliest first."""
    if not (symptom := _symptom(drug)):
        return ""
    cures = {
        change: _oddness(other)
        + change.startswith("a ")  # One number slips more easily than several.
        for power in (1, -1, 2, -2, 3, -3)
        for change, other in _mended(drug, 10.0**power).items()
        if other.model.bioavailability <= 1
        and other.nomogram.start <= other.limits.max_dose
        and other.nomogram.bolus <= other.limits.max_bolus
        and not _symptom(other)
    }
    likeliest = ", or else with ".join(sorted(cures, key=cures.__getitem__)[:2])
    hint = f"it would fit with {likeliest}" if cures else "see dose_unit and level_unit first"
    return (
        f"{symptom}, far from the target. Check the units: {hint}. "
        "If the file is right as it is, put units_checked = true at its top"
    )

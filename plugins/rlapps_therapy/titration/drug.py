"""A drug's TOML file: its model, its target, its laboratory, its limits and today's nomogram."""

import re
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from rlapps.api import Floats
from rlapps.api.errors import shown

MOST_VISITS = 2000
DEPOT, CENTRAL, PERIPHERAL, SIZE = range(4)  # The compartments, and their number.

Amount = Annotated[float, Field(ge=1e-9, le=1e9)]
AmountOrNone = Annotated[float, Field(ge=0, le=1e9)]
Spread = Annotated[float, Field(ge=0, le=1.5)]  # A coefficient of variation, so 0.3 and not 30.
_ANY_CASE = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)

# Case counts: to a pharmacist, Mg and MU are not mg and mU.
_PREFIXES = {
    "": 1.0,
    "m": 1e-3,
    "u": 1e-6,
    "\u00b5": 1e-6,
    "\u03bc": 1e-6,
    "mc": 1e-6,
    "n": 1e-9,
    "p": 1e-12,
}
_KINDS = {
    "g": "mass",
    "mol": "moles",
    "IU": "units",
    "U": "units",
    "unit": "units",
    "units": "units",
}
_LITRES = {"l": 1.0, "dl": 0.1, "ml": 0.001}


def _amount(unit: str) -> tuple[str, float]:
    found = re.fullmatch(f"({'|'.join(_PREFIXES)})({'|'.join(_KINDS)})", unit)
    return (_KINDS[found[2]], _PREFIXES[found[1]]) if found else ("", 0.0)


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, strict=True)


class Target(_Section):
    low: Amount
    high: Amount
    toxic: Amount
    most_toxic_share: float = Field(0.05, gt=0, le=1)
    at: Annotated[Literal["always", "trough"], _ANY_CASE] = "always"

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not self.low < self.high <= self.toxic:
            raise ValueError("low must be below high, and toxic must be at least high")
        return self


class Patients(_Section):
    weight_kg: float = Field(ge=0.3, le=300)  # The median.
    weight_cv: Annotated[float, Field(ge=0, le=0.6)] = 0.0


class Kinetics(_Section):
    """At the reference weight. Volumes go with weight, and clearances with a power of it."""

    clearance_l_h: Amount
    volume_l: Amount
    exchange_l_h: Amount | None = None
    peripheral_volume_l: Amount | None = None
    absorption_per_h: Amount | None = None
    bioavailability: float = Field(1.0, gt=0, le=1)
    reference_weight_kg: float = Field(70, ge=0.3, le=300)
    clearance_exponent: float = Field(0.75, ge=0, le=2)
    clearance_cv: Spread
    volume_cv: Spread = 0.0
    correlation: float = Field(0.0, ge=-1, le=1)
    exchange_cv: Spread = 0.0
    peripheral_volume_cv: Spread = 0.0
    absorption_cv: Spread = 0.0
    daily_drift_cv: Spread = 0.0  # Of clearance.

    @model_validator(mode="after")
    def _whole_compartments(self) -> Self:
        if (self.exchange_l_h is None) != (self.peripheral_volume_l is None):
            raise ValueError("a second compartment needs exchange_l_h and peripheral_volume_l")
        if not 1e-5 <= self.clearance_l_h / self.volume_l <= 1e3:
            raise ValueError("clearance_l_h and volume_l give an impossible half-life")
        return self


class Lab(_Section):
    cv: Spread
    sd: AmountOrNone = 0.0
    every: int = Field(1, ge=1)  # Visits.
    turnaround_h: AmountOrNone = 0.0
    missed: float = Field(0.0, ge=0, lt=1)


class Limits(_Section):
    max_dose: Amount
    max_rise: Amount
    max_bolus: AmountOrNone = 0.0
    max_bolus_total: Amount | None = None
    max_hold_h: AmountOrNone = 0.0


class Row(_Section):
    below: Amount | None = None
    change: float = Field(0.0, ge=-1e9, le=1e9)
    bolus: AmountOrNone = 0.0
    hold_h: AmountOrNone = 0.0


class Nomogram(_Section):
    start: Amount
    start_total: Amount | None = None
    bolus: AmountOrNone = 0.0
    rows: list[Row] = Field(min_length=1, max_length=100)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        edges = [row.below or 0.0 for row in self.rows[:-1]]
        if self.rows[-1].below or not all(a < b for a, b in pairwise([0.0, *edges])):
            raise ValueError(
                "each row needs a higher `below` than the last, and the final one none"
            )
        return self


class Drug(_Section):
    name: str = Field(min_length=1, max_length=60)
    route: Annotated[Literal["infusion", "injection", "oral"], _ANY_CASE]
    dose_unit: str
    level_unit: str
    every_h: float = Field(ge=0.1, le=2000)
    duration_h: Amount
    units_checked: bool = False  # The user's word that what looks like a slip in a unit is none.
    target: Target
    patients: Patients
    model: Kinetics
    lab: Lab
    limits: Limits
    nomogram: Nomogram

    @property
    def per_kg(self) -> bool:
        return self.dose_unit.endswith("/kg")

    @property
    def infused(self) -> bool:
        return self.route == "infusion"

    @property
    def visits(self) -> int:
        return round(self.duration_h / self.every_h)

    @property
    def level_factor(self) -> float:
        """The level that one dose unit in a litre makes."""
        dose_kind, dose_size = _amount(self.dose_unit.removesuffix("/kg"))
        amount, _, volume = self.level_unit.partition("/")
        level_kind, level_size = _amount(amount)
        if not dose_kind:
            raise ValueError(
                f"dose_unit is {shown(self.dose_unit)}, but must be an amount such as mg, ug, mmol "
                "or IU, perhaps with /kg. An infusion's /h is implied"
            )
        if not level_kind or volume.lower() not in _LITRES:
            raise ValueError(
                f"level_unit is {shown(self.level_unit)}, but must be an amount in L, dL or mL"
            )
        if dose_kind != level_kind:
            raise ValueError(f"a dose in {dose_kind} does not convert to a level in {level_kind}")
        return dose_size / level_size * _LITRES[volume.lower()]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _ = self.level_factor  # It refuses units that do not convert.
        limits, nomogram, model = self.limits, self.nomogram, self.model
        visits, absorbed = self.duration_h / self.every_h, model.absorption_per_h is not None
        faults = {
            f"duration_h must be 2 to {MOST_VISITS:,} whole times every_h": not (
                2 <= visits <= MOST_VISITS and abs(visits - self.visits) < 1e-6
            ),
            "an oral drug needs model.absorption_per_h": self.route == "oral" and not absorbed,
            "an infusion has no absorption_per_h, and no bioavailability": self.infused
            and (absorbed or model.bioavailability < 1),
            "only an infusion can be held": limits.max_hold_h and not self.infused,
            "limits.max_hold_h must be within every_h": limits.max_hold_h > self.every_h,
            "lab.turnaround_h must be below every_h": self.lab.turnaround_h >= self.every_h,
            "a total needs a dose_unit with /kg": not self.per_kg
            and (limits.max_bolus_total or nomogram.start_total),
            "the nomogram starts above limits.max_dose": nomogram.start > limits.max_dose,
            "the nomogram has a bolus above limits.max_bolus": limits.max_bolus
            < max(nomogram.bolus, *(row.bolus for row in nomogram.rows)),
            "the nomogram has a change above limits.max_rise": limits.max_rise
            < max(row.change for row in nomogram.rows),
            "the nomogram has a hold_h above limits.max_hold_h": limits.max_hold_h
            < max(row.hold_h for row in nomogram.rows),
        }
        for fault in filter(faults.get, faults):
            raise ValueError(fault)
        return self


def typical_rates(drug: Drug) -> tuple[Floats, float]:
    """For each hour, with an infusion as a fourth, constant compartment; and the volume."""
    model = drug.model
    size = drug.patients.weight_kg / model.reference_weight_kg
    volume, flows = model.volume_l * size, size**model.clearance_exponent
    exchange = (model.exchange_l_h or 0.0) * flows
    rates = np.zeros((SIZE + 1, SIZE + 1))
    rates[CENTRAL, DEPOT] = model.absorption_per_h or 1.0
    rates[PERIPHERAL, CENTRAL] = exchange / volume
    rates[CENTRAL, PERIPHERAL] = exchange / ((model.peripheral_volume_l or 1.0) * size) or 1.0
    rates -= np.diag(rates.sum(axis=0))
    rates[CENTRAL, CENTRAL] -= model.clearance_l_h * flows / volume
    rates[CENTRAL, SIZE] = 1.0
    return rates, volume

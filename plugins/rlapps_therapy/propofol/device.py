"""What the monitor, the pump and the chart hold, and what the pump can be told."""

from typing import NamedTuple

from rlapps.api import Box, Floats

STEP_MIN = 1 / 6
MOST_MG_KG_H = 120.0
PUMP_MOST_MG_H = 12_000.0  # 1,200 mL/h of a 1% emulsion.


class Reading(NamedTuple):
    bis: Floats
    delivered: Floats  # The rate over the last ten seconds.
    age: Floats
    weight: Floats
    height: Floats
    male: Floats


OBSERVATIONS = Box(
    shape=(len(Reading._fields),),
    names=Reading._fields,
    units=("", "mg/kg/h", "years", "kg", "cm", "0 or 1"),
    low=(0, 0, 18, 35, 135, 0),
    high=(100, MOST_MG_KG_H, 90, 160, 210, 1),
)
EXAMPLE = (93.0, 0.0, 50.0, 80.0, 175.0, 1.0)
ACTIONS = Box(shape=(1,), low=(0,), high=(MOST_MG_KG_H,), names=("propofol",), units=("mg/kg/h",))

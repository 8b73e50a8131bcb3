"""What an insulin pump knows, and what it can be told."""

from typing import NamedTuple

from rlapps.api import Box, Floats

STEP_MIN = 5
PULSE_U, PUMP_MOST_U = 0.05, 30.0
SENSOR_MG_DL = (39.0, 600.0)
MOST_CARBS_G = 500.0


class Reading(NamedTuple):
    glucose: Floats
    delivered: Floats  # In the last five minutes.
    carbs: Floats  # Announced in the last five minutes.
    time_of_day: Floats
    basal_rate: Floats
    carb_ratio: Floats
    correction_factor: Floats
    daily_insulin: Floats
    weight: Floats
    age: Floats

    @property
    def basal_dose(self) -> Floats:
        return self.basal_rate * (STEP_MIN / 60)

    @property
    def meal_dose(self) -> Floats:
        return self.carbs / self.carb_ratio


CHART = slice(Reading._fields.index("basal_rate"), None)

# No sensor reads below 39 mg/dL, so a value in mmol/L is refused.
OBSERVATIONS = Box(
    shape=(len(Reading._fields),),
    names=Reading._fields,
    units=("mg/dL", "U", "g", "h", "U/h", "g/U", "mg/dL/U", "U/day", "kg", "years"),
    low=(SENSOR_MG_DL[0], 0, 0, 0, 0.05, 2, 5, 2, 10, 2),
    high=(SENSOR_MG_DL[1], PUMP_MOST_U, MOST_CARBS_G, 24, 5, 100, 400, 200, 200, 100),
)
EXAMPLE = (160.0, 0.1, 0.0, 8.0, 1.2, 10.0, 20.0, 50.0, 80.0, 40.0)
ACTIONS = Box(shape=(1,), low=(0,), high=(PUMP_MOST_U,), names=("insulin",), units=("U",))

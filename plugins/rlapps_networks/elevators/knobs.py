"""The numbers that a controller goes by, and where a search may take them."""

from collections.abc import MutableSequence
from typing import Any, NamedTuple

from rlapps_networks.elevators.building import LONGEST_HOLD, Building

RULES = ("sector", "longest-queue", "dispatcher")
SECTOR, LONGEST_QUEUE, DISPATCHER = range(len(RULES))

_MOST = 1000  # Of floors or cars in a policy file, which is well above what the options allow.


class Knobs(NamedTuple):
    """Pressure is how busy the group looks: about 0 when quiet, and 3 at a peak."""

    # Every controller parks idle cars, and holds cars at the lobby.
    lobby_share: float = 0.15  # Of the cars, that should wait at the lobby.
    returning: float = 0.3  # How far a car that carries people down counts as one of those.
    park_centre: float = 0.6  # The others spread around this share of the building's height,
    park_width: float = 0.9  # over this share,
    park_slack: float = 1.5  # unless they are within so many floors of their place.
    hold_seconds: float = 0.0
    hold_alone: float = 5.0  # More seconds, if no empty car is there to take its place.
    hold_load: float = 0.6  # The share of its capacity with which it leaves at once.
    join_after: float = 8.0  # An idle car helps at a call that another has not cleared by then.
    lobby_weight: float = 2.0  # Of the lobby's call against the others.
    # The two rules. Distances are in floors.
    bypass: float = 0.9  # A car this full takes no calls.
    reversal: float = 2.0  # For a free car that is moving away.
    busy: float = -2.0  # For a car with people to deliver.
    loyalty: float = 0.0  # For a call outside the car's fixed sector.
    sharing: float = 5.0  # For each call that the car has already.
    reach: float = 4.0  # A call so near ahead of a busy car is left to it.
    height: float = 0.0  # Seconds of waiting that each floor of height counts for.
    collect: float = 0.5  # Above a half, a free car takes a call that it passes on its way.
    # The dispatcher. Costs are in squared seconds. Defaults lie between what the patterns learn.
    lobby_pressure: float = -0.2  # More of the cars at the lobby, for each unit of pressure.
    park_pressure: float = 0.15  # Likewise, a higher centre for the others,
    hold_pressure: float = 0.0  # and a longer hold.
    hold_gap: float = 0.0  # More seconds of holding, for each until the next car is at the lobby.
    up_weight: float = 2.0  # Of an up call above the lobby.
    age_weight: float = 2.1  # Of the seconds already waited.
    haste: float = 55.0  # For each second until a call is answered.
    lobby_rate: float = 0.05  # People a second who join a lit call, for each unit of pressure.
    down_rate: float = 0.015
    slow_down: float = 1.4  # Going down takes this share longer for each unit of pressure,
    slow_up: float = 1.1  # as does going up with people,
    slow_empty: float = 1.0  # and going up without.
    stop_weight: float = 2.3  # Of the time that a stop takes.
    turn_doubt: float = -2.0  # Seconds, for the calls that may come before a busy car turns.
    left_behind: float = 80.0  # Seconds more, for those who find the car full.
    load_cost: float = -50.0  # For each person aboard, at a stop for a call.
    work_cost: float = 0.0  # For each second until the car is free,
    work_pressure: float = 95.0  # more for each unit of pressure,
    work_square: float = 0.4  # and for its square.
    homing: float = 1.8  # How far the way back to the lobby counts as work.
    deserting: float = 300.0  # For an empty car that leaves the lobby.
    first_cost: float = 600.0  # For the first call that an empty car answers, times the pressure,
    low_start: float = 100.0  # and more for each floor above it, if it is a down call.
    shared_stop: float = -200.0  # For a call at a floor where the car stops anyway.
    now_loaded: float = 700.0  # For a call at the deciding car's own floor, if it has people,
    now_empty: float = -700.0  # or if it has none.
    decider: float = -500.0  # For any other call that goes to the deciding car.
    bunching: float = 1400.0  # For two cars that get back to the lobby together, times pressure,
    headway: float = 32.0  # which fades over so many seconds between them.


_SHARED = {
    "lobby_share": (-0.2, 1.0),
    "returning": (0.0, 1.2),
    "park_centre": (0.2, 1.0),
    "park_width": (0.2, 1.5),
    "park_slack": (0.0, 6.0),
    "hold_seconds": (-LONGEST_HOLD / 2, LONGEST_HOLD),
    "hold_alone": (0.0, 2 * LONGEST_HOLD),
    "hold_load": (-0.2, 1.3),
    "join_after": (0.0, 40.0),
}
_RULE = _SHARED | {"bypass": (0.5, 1.0), "reversal": (-3.0, 12.0), "lobby_weight": (0.0, 8.0)}
RANGES = {
    "sector": _RULE | {"busy": (-12.0, 6.0), "loyalty": (0.0, 6.0), "sharing": (0.0, 14.0)},
    "longest-queue": _RULE | {"reach": (0.0, 12.0), "height": (-3.0, 12.0), "collect": (0.0, 1.0)},
    "dispatcher": _SHARED
    | {
        "lobby_weight": (0.1, 7.0),
        "lobby_pressure": (-0.7, 0.3),
        "hold_pressure": (-25.0, 20.0),
        "up_weight": (0.4, 4.0),
        "age_weight": (0.6, 3.2),
        "haste": (0.0, 120.0),
        "lobby_rate": (0.0, 0.2),
        "down_rate": (0.0, 0.04),
        "slow_down": (0.2, 2.6),
        "slow_up": (-0.1, 2.0),
        "slow_empty": (-0.1, 2.0),
        "stop_weight": (1.2, 3.4),
        "turn_doubt": (-12.0, 8.0),
        "left_behind": (0.0, 160.0),
        "load_cost": (-200.0, 180.0),
        "work_cost": (-30.0, 70.0),
        "work_pressure": (10.0, 170.0),
        "work_square": (-0.4, 1.4),
        "homing": (-1.0, 4.5),
        "deserting": (-600.0, 1200.0),
        "first_cost": (-300.0, 1500.0),
        "hold_gap": (-0.5, 1.5),
        "low_start": (-80.0, 260.0),
        "shared_stop": (-1200.0, 800.0),
        "now_loaded": (-900.0, 2000.0),
        # Above 0, two idle cars could each leave a call to the other for ever.
        "now_empty": (-1600.0, 0.0),
        "decider": (-1100.0, 0.0),
        "bunching": (-500.0, 2500.0),
        "headway": (8.0, 55.0),
        "park_pressure": (-0.6, 0.8),
    },
}


class Controller(NamedTuple):
    building: Building  # The one that it was made for.
    rule: int
    knobs: Knobs

    def arguments(self) -> dict[str, Any]:
        """As a policy file holds them."""
        named = {"building": self.building._asdict(), "knobs": self.knobs._asdict()}
        return named | {"rule": RULES[self.rule]}


def controller_of(building: dict[str, Any], rule: str, knobs: dict[str, float]) -> Controller:
    if not (0 < building["floors"] <= _MOST and 0 < building["cars"] <= _MOST):
        raise ValueError("no building has so many floors or cars")
    numbers = {name: float(value) for name, value in knobs.items()}
    return Controller(Building(**building), RULES.index(rule), Knobs(**numbers))


class Plan(NamedTuple):
    """Room for one decision. Sets of floors and of calls are bits."""

    buttons: MutableSequence[int]  # By car.
    calls: MutableSequence[int]
    headings: MutableSequence[int]  # In which it sets out for them.
    costs: MutableSequence[float]
    returns: MutableSequence[float]  # Seconds until it could be back at the lobby.
    lit: MutableSequence[int]  # Calls, the most urgent first.
    urgencies: MutableSequence[float]


def new_plan(building: Building) -> Plan:
    cars, calls = building.cars, 2 * building.floors
    by_car: list[Any] = [[zero] * cars for zero in (0, 0, 0, 0.0, 0.0)]
    return Plan._make([*by_car, [0] * calls, [0.0] * calls])

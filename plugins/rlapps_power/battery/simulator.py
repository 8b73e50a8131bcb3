"""The compiled battery simulator, for trading and for homes."""

from typing import NamedTuple

import numpy as np

from rlapps.api import Booleans, Dynamics, Floats, Integers, integer, kernel, uniform
from rlapps.api.kernels import Rng
from rlapps_power.battery.physics import CHARGE, Battery, Site, cost, feasible, power_for, stored_by
from rlapps_power.battery.timeline import BUY, LOAD, MONTHS, SELL, SOLAR, Plant, Timeline

for _formula in (stored_by, power_for, feasible, cost):
    kernel(_formula)

MEASURES = ("bill", "wear", "cycles")  # Money for energy and peaks; money; full discharges.
STORED, PEAK, STEP, LAST, POWER, BILL = range(6)  # The state.


class World(NamedTuple):
    battery: Battery
    wear: float
    peak_charge: float
    rows: Floats
    windows: Integers
    peak_column: int  # In the observation; 0 if it has none.
    episodes: Integers  # Each one's first step, and the one after its last.
    # The charge and peak at the start of each. Without them, an episode is drawn at random.
    openings: Floats


@kernel
def _observe(world: World, state: Floats, observation: Floats) -> None:
    observation[world.peak_column] = state[PEAK]
    observation[CHARGE] = state[STORED]
    for w in range(len(world.windows)):
        source = world.rows[world.windows[w, 1], int(state[STEP]) + world.windows[w, 2] :]
        target = observation[world.windows[w, 0] :]
        for i in range(world.windows[w, 3]):
            target[i] = source[i]


@kernel
def _site(world: World, t: int) -> Site:
    rows = world.rows
    return Site(rows[BUY, t], rows[SELL, t], 0.0, rows[LOAD, t] - rows[SOLAR, t], 0.0, 0.0)


@kernel
def reset(world: World, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    if len(world.openings):
        episode = np.int64(rng[0]) % len(world.episodes)
        state[STORED], state[PEAK] = world.openings[episode, 0], world.openings[episode, 1]
    else:
        episode = np.int64(integer(rng, len(world.episodes)))
        state[STORED], state[PEAK] = uniform(rng) * world.battery.capacity, 0.0
    state[STEP], state[LAST] = world.episodes[episode, 0], world.episodes[episode, 1]
    _observe(world, state, observation)


@kernel
def step(
    world: World, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    """The reward is what the battery saves on energy, less its wear and any rise in the peak."""
    battery, rows, t = world.battery, world.rows, int(state[STEP])
    power = feasible(battery, state[STORED], action[0])
    site = _site(world, t)
    rise = max(site.net - power - state[PEAK], 0.0)
    state[POWER], state[BILL] = power, cost(battery, site, power) + world.peak_charge * rise
    state[STORED] = min(max(state[STORED] + stored_by(battery, power), 0.0), battery.capacity)
    state[PEAK] = state[PEAK] + rise if rows[MONTHS, t + 1] == rows[MONTHS, t] else 0.0
    state[STEP] += 1
    _observe(world, state, observation)
    worn = world.wear * max(power, 0.0) * battery.step_hours
    return cost(battery, site, 0.0) - state[BILL] - worn, state[STEP] == state[LAST]


@kernel
def measure(world: World, state: Floats, measures: Floats) -> None:
    battery = world.battery
    delivered = max(state[POWER], 0.0) * battery.step_hours
    measures[0], measures[1] = state[BILL], world.wear * delivered
    measures[2] = delivered / battery.efficiency / battery.capacity
    if len(measures) > len(MEASURES):  # A home's two objectives follow.
        idle = cost(battery, _site(world, int(state[STEP]) - 1), 0.0)
        measures[3], measures[4] = idle - state[BILL], -delivered


def peak_column(plant: Plant) -> int:
    """The readings before the peak are single numbers."""
    return max((i for i, reading in enumerate(plant.readings) if not reading.windows))


def simulator(plant: Plant, timeline: Timeline, openings: Floats | None = None) -> Dynamics:
    """With `openings`, a seed is the number of a week. Without, episodes start at any midnight."""
    episodes, day = timeline.weeks, plant.battery.steps_a_day
    if openings is None:
        days = [(t, last) for first, last in timeline.stretches for t in range(first, last, day)]
        episodes, openings = np.array(days), np.zeros((0, 2))
    terms = plant.battery, float(plant.wear), float(plant.peak_charge)
    world = World(*terms, timeline.rows, plant.windows, peak_column(plant), episodes, openings)
    return Dynamics(reset, step, world, state_size=6, measure=measure)

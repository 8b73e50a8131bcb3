"""The compiled feeder. A step is scored after the controls act; the next observation is what the
meters read once load and weather have moved on, with those controls still in place."""

import math
from typing import NamedTuple

import numpy as np

from rlapps.api import Booleans, Dynamics, Floats, Integers, integer, kernel
from rlapps.api.kernels import Rng, compiled
from rlapps_power.voltage.flow import Phasors, Tree, start_flat, sweep
from rlapps_power.voltage.operations import reactive_reach
from rlapps_power.voltage.profiles import Profiles

kernel(reactive_reach)

MEASURES = ("within_limits", "losses_mwh", "curtailed_mwh", "generated_mwh", "tap_moves")
STEP, LAST, TAP, WITHIN, LOSSES, CURTAILED, GENERATED, MOVES = range(8)  # The state.
COLLAPSED_PU, HIGHEST_PU = 0.0, 2.0
_MARGIN = 0.04  # Of half the band. Learners are charged from this far inside the limits.


class Costs(NamedTuple):
    """What a learner is charged, in hours of `usual_losses_mw`."""

    usual_losses_mw: float
    tap: float
    violation: float


class World(NamedTuple):
    tree: Tree
    watched: Integers
    generator_nodes: Integers
    ratings: Floats
    lowest_tap: int
    first_tap: int
    lowest_pu: float
    highest_pu: float
    costs: Costs
    profiles: Profiles
    hours: Floats
    step_hours: float
    episodes: Integers  # Each one's first step, and the one after its last.
    numbered: bool  # A seed is an episode's number.
    room: Phasors  # For demands, voltages and currents. Nothing in it outlasts a step.


@kernel
def _available(world: World, step: int, plant: int) -> float:
    share = world.profiles.table[step, world.profiles.generator_columns[plant]]
    return float(
        min(max(share * world.profiles.generator_factors[plant], 0.0), world.ratings[plant])
    )


@kernel
def _flow(world: World, state: Floats, controls: Floats, observation: Floats) -> float:
    """Solve the present step, and write what the meters read. It gives the losses, or NaN."""
    profiles, step, count = world.profiles, int(state[STEP]), len(world.ratings)
    demands, voltages, currents = world.room[0], world.room[1], world.room[2]
    for node in range(len(demands)):
        demands[node] = 0
    for load in range(len(profiles.load_nodes)):
        share = profiles.table[step, profiles.load_columns[load]]
        demands[profiles.load_nodes[load]] += share * profiles.load_factors[load]
    meters = observation[len(world.watched) :]
    for plant in range(count):
        available = _available(world, step, plant)
        active = min(available, max(controls[count + plant], 0.0))
        reach = reactive_reach(world.ratings[plant], active)
        reactive = min(max(controls[plant], -reach), reach)
        demands[world.generator_nodes[plant]] -= complex(active, reactive)
        meters[plant] = available
        meters[count + plant] = active
        meters[2 * count + plant] = reactive
    tap, drawn = int(state[TAP]) - world.lowest_tap, 0.0
    start_flat(world.tree, tap, voltages)
    solved = sweep(world.tree, tap, demands, voltages, currents)
    for i in range(len(world.watched)):
        voltage = voltages[world.watched[i]]
        size = math.sqrt(voltage.real**2 + voltage.imag**2)
        observation[i] = min(size, HIGHEST_PU) if solved else COLLAPSED_PU
    supplied = world.tree.source_pu * currents[0].conjugate() if solved else 0j
    meters[3 * count], meters[3 * count + 3] = state[TAP], world.hours[step]
    meters[3 * count + 1], meters[3 * count + 2] = supplied.real, supplied.imag
    for node in range(len(demands)):
        drawn += demands[node].real
    return float(supplied.real - drawn) if solved else np.nan


@kernel
def reset(world: World, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    count = len(world.episodes)
    episode = np.int64(rng[0]) % count if world.numbered else np.int64(integer(rng, count))
    state[STEP], state[LAST] = world.episodes[episode, 0], world.episodes[episode, 1]
    state[TAP], idle = world.first_tap, state[MOVES + 1 :]
    for plant in range(len(world.ratings)):
        idle[plant], idle[len(world.ratings) + plant] = 0.0, world.ratings[plant]
    _flow(world, state, idle, observation)


@kernel
def step(
    world: World, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    count, hours, costs = len(world.ratings), world.step_hours, world.costs
    move = min(max(np.rint(action[2 * count]) - state[TAP], -1.0), 1.0)
    if not 0 <= state[TAP] + move - world.lowest_tap < len(world.tree.ratios):
        move = 0.0
    state[TAP], state[MOVES] = state[TAP] + move, abs(move)
    losses = _flow(world, state, action, observation)
    state[LOSSES] = losses * hours if losses == losses else 0.0
    state[CURTAILED] = 0.0
    state[GENERATED] = 0.0
    meters, over, under = observation[len(world.watched) :], -np.inf, -np.inf
    for plant in range(count):
        state[CURTAILED] += (meters[plant] - meters[count + plant]) * hours
        state[GENERATED] += meters[count + plant] * hours
    for i in range(len(world.watched)):
        over = max(over, observation[i] - world.highest_pu)
        under = max(under, world.lowest_pu - observation[i])
    state[WITHIN] = max(over, under) <= 0
    half = (world.highest_pu - world.lowest_pu) / 2
    depth = min(max(over / half + _MARGIN, 0.0), 2.0) + min(max(under / half + _MARGIN, 0.0), 2.0)
    outside = min(depth / _MARGIN, 1.0) * 0.5 + 4 * depth
    lost = (state[LOSSES] + state[CURTAILED]) / costs.usual_losses_mw
    state[STEP] += 1
    _flow(world, state, action, observation)
    charged = lost + costs.tap * state[MOVES] + costs.violation * outside * hours
    return -charged, state[STEP] == state[LAST]


@kernel
def measure(world: World, state: Floats, measures: Floats) -> None:
    for i in range(len(measures)):
        measures[i] = state[WITHIN + i]


def simulator(world: World) -> Dynamics:
    """The state ends in room for the controls at a reset."""
    return Dynamics(reset, step, world, MOVES + 1 + 2 * len(world.ratings), measure)


def readings_after(world: World, step: int, action: Floats) -> Floats:
    """What the meters would read in a step, once a guarded action has taken effect."""
    state, readings = np.zeros(MOVES + 1), np.zeros(len(world.watched) + 3 * len(world.ratings) + 4)
    state[STEP], state[TAP] = step, action[-1]
    compiled(_flow)(world, state, action, readings)
    return readings

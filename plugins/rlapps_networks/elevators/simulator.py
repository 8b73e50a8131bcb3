"""A group of elevators after Crites and Barto (1996, 1998), from one event to the next.

A moving car decides at each floor whether to stop, and a standing one, whose doors are open, which
way to go. Where it has no choice it is not asked. Only passengers draw random numbers, so a seed
brings the same people to every policy.

The state is one row: the observation, the counters, a queue for each call, more about each car, and
a record for each passenger. A passenger is known by where that record starts.
"""

import inspect
import math
from typing import Any, NamedTuple

import numpy as np

from rlapps.api import Booleans, Dynamics, Floats, integer, kernel, uniform
from rlapps.api.kernels import Rng
from rlapps_networks.elevators import building as building_module
from rlapps_networks.elevators import control, dispatcher, rules
from rlapps_networks.elevators.building import (
    BUTTONS,
    CALLS,
    DARK,
    DECIDER,
    FLOOR,
    GOING_UP,
    HELD,
    LOAD,
    MOTION,
    MOVING,
    SECONDS_AWAY,
    STANDING,
    STOPPING,
    Building,
    call_at,
    heading_of,
    lawful,
    record_of,
)
from rlapps_networks.elevators.control import FEATURES, decide, derive
from rlapps_networks.elevators.knobs import Controller, Plan, new_plan
from rlapps_networks.elevators.options import Options

for _module in (building_module, rules, dispatcher, control):
    for _, _function in inspect.getmembers(_module, inspect.isfunction):
        if _function.__module__ == _module.__name__:
            kernel(_function)

# Their arrivals for each upper floor, in each five minutes of the hour.
PROFILE = (1, 2, 4, 4, 18, 12, 8, 7, 18, 5, 3, 2)
# The shares who come in and who leave. The rest go from one upper floor to another.
SHARES = {"down-peak": (0.1, 0.85), "up-peak": (0.85, 0.1), "mixed": (0.45, 0.45)}
OVERTIME = 600.0  # Seconds after the peak. Whoever still waits then counts with the wait so far.
_ERLANG_ORDER, _SHORTEST_LOAD, _LONGEST_LOAD = 20, 0.6, 6.0
_POLL, _QUIET_POLL = 2.0, 10.0  # Seconds until a waiting car is asked again, if no button lights.

MEASURES: tuple[str, ...] = ("seconds", "decisions", "passengers", "squared_wait", "wait")
MEASURES += ("system_time", "over_60_seconds", "unserved")
SECONDS, DECISIONS, PASSENGERS, SQUARES, WAITS, SYSTEM_TIME, LONG_WAITS, UNSERVED = range(8)
_MEASURED = len(MEASURES)
NOW, NEXT_ARRIVAL, ARRIVED, PRESENT, WAITING, SINCE, ACCRUED, _COUNTERS = range(8, 16)
HEAD, TAIL, LIT_AT, _PER_CALL = range(4)
DUE, BOARDING, POLLING, FIRST_ABOARD, ABOARD = range(5)  # Then a list of riders for each floor.
NEXT, CAME_AT, DESTINATION, GETTING_IN, GETTING_OUT, _PER_PASSENGER = range(6)


class World(NamedTuple):
    building: Building
    rates: Floats  # People a second, in each period.
    period: float
    coming: float
    leaving: float
    expected: float  # People in all.
    counters_at: int
    queues_at: int
    cars_at: int
    passengers_at: int
    size: int


def world_of(options: Options) -> World:
    building = options.building
    rates = np.array(PROFILE) * options.intensity * (building.floors - 1) / 300
    period = options.minutes * 60 / len(PROFILE)
    expected, counters_at = float(rates.sum() * period), record_of(building, building.cars)
    queues_at = counters_at + _COUNTERS
    cars_at = queues_at + 2 * building.floors * _PER_CALL
    passengers_at = cars_at + building.cars * (ABOARD + building.floors)
    size = passengers_at + _PER_PASSENGER * int(expected + 8 * math.sqrt(expected) + 16)
    offsets = counters_at, queues_at, cars_at, passengers_at, size
    return World(building, rates, period, *SHARES[options.traffic], expected, *offsets)


def most_decisions(world: World) -> int:
    building, seconds = world.building, world.period * len(PROFILE) + OVERTIME
    quickest = min(building.floor_time, building.stop_time / 2, _POLL)
    return building.cars * int(seconds / quickest + world.size)


def compiled_plan(building: Building) -> Plan:
    arrays: list[Any] = [np.array(part) for part in new_plan(building)]
    return Plan(*arrays)


@kernel
def _inner(world: World, car: int) -> int:
    return world.cars_at + car * (ABOARD + world.building.floors)


@kernel
def _load_time(building: Building, rng: Rng) -> float:
    """From a truncated Erlang distribution."""
    while True:
        product = 1.0
        for _ in range(_ERLANG_ORDER):
            product *= 1.0 - uniform(rng)
        share = -math.log(product) / _ERLANG_ORDER
        if _SHORTEST_LOAD <= share <= _LONGEST_LOAD:
            return share * building.load_time


@kernel
def _next_arrival(world: World, now: float, rng: Rng) -> float:
    left = -math.log(1.0 - uniform(rng))
    for period in range(int(now / world.period), len(world.rates)):
        end = (period + 1) * world.period
        if left < (end - now) * world.rates[period]:
            return float(now + left / world.rates[period])
        left, now = left - (end - now) * world.rates[period], end
    return math.inf


@kernel
def _arrive(world: World, state: Floats, counters: Floats, rng: Rng) -> None:
    building, now = world.building, counters[NOW]
    person = world.passengers_at + _PER_PASSENGER * int(counters[ARRIVED])
    upper, kind = building.floors - 1, uniform(rng)
    origin = 1 + integer(rng, upper)
    destination = 1 + (origin + integer(rng, upper - 1)) % upper
    if kind < world.coming:
        origin = 0
    elif kind < world.coming + world.leaving:
        destination = 0
    state[person + NEXT], state[person + CAME_AT], state[person + DESTINATION] = 0, now, destination
    for transfer in (GETTING_IN, GETTING_OUT):
        state[person + transfer] = _load_time(building, rng)
    call = call_at(building, origin, destination - origin)
    queue = world.queues_at + call * _PER_CALL
    if state[queue + HEAD]:
        state[int(state[queue + TAIL]) + NEXT] = person
    else:
        state[queue + HEAD], state[queue + LIT_AT], state[CALLS + call] = person, now, 0.0
        for car in range(building.cars):
            if state[_inner(world, car) + POLLING]:
                state[_inner(world, car) + DUE] = now
    state[queue + TAIL] = person
    for counter in (ARRIVED, PASSENGERS, PRESENT, WAITING):
        counters[counter] += 1
    counters[SINCE] += now
    room = person + _PER_PASSENGER < world.size
    counters[NEXT_ARRIVAL] = _next_arrival(world, now, rng) if room else math.inf


@kernel
def _end_wait(state: Floats, counters: Floats, queue: int) -> int:
    """Take the first person out of a queue."""
    person = int(state[queue + HEAD])
    wait, state[queue + HEAD] = counters[NOW] - state[person + CAME_AT], state[person + NEXT]
    counters[SQUARES] += wait * wait
    counters[WAITS] += wait
    counters[LONG_WAITS] += wait > 60
    counters[WAITING] -= 1
    counters[SINCE] -= state[person + CAME_AT]
    return person


@kernel
def _transfer(world: World, state: Floats, counters: Floats, car: int) -> bool:
    """At open doors, let one person out, or else in. False means that nobody is left to."""
    building, at, inner = world.building, record_of(world.building, car), _inner(world, car)
    floor = int(state[at + FLOOR])
    state[at + MOTION], state[at + BUTTONS + floor], state[inner + POLLING] = STANDING, 0, 0
    person = int(state[inner + ABOARD + floor])
    if person:
        state[inner + ABOARD + floor] = state[person + NEXT]
        state[inner + DUE] += state[person + GETTING_OUT]
        state[at + LOAD] -= 1
        counters[SYSTEM_TIME] += state[person + GETTING_OUT]
        counters[PRESENT] -= 1
        return True
    call = call_at(building, floor, heading_of(state, at))
    queue = world.queues_at + call * _PER_CALL
    if not (
        state[inner + BOARDING] and state[queue + HEAD] and state[at + LOAD] < building.capacity
    ):
        state[inner + BOARDING] = 0
        return False
    person = _end_wait(state, counters, queue)
    if not state[queue + HEAD]:
        state[CALLS + call] = DARK
    if not state[at + LOAD]:
        state[inner + FIRST_ABOARD] = counters[NOW]
    destination = int(state[person + DESTINATION])
    state[person + NEXT] = state[inner + ABOARD + destination]
    state[inner + ABOARD + destination], state[at + BUTTONS + destination] = person, 1
    state[inner + DUE] += state[person + GETTING_IN]
    state[at + LOAD] += 1
    return True


@kernel
def _move(world: World, state: Floats, move: int) -> None:
    """Carry out the deciding car's lawful move. A standing car first takes those who go its way."""
    building, car = world.building, int(state[DECIDER])
    at, inner = record_of(building, car), _inner(world, car)
    floor, standing = int(state[at + FLOOR]), state[at + MOTION] == STANDING
    if move == 0 and standing:
        seconds = _POLL if state[world.counters_at + PRESENT] else _QUIET_POLL
        state[inner + POLLING] = 1
    elif move == 0:
        seconds, state[at + MOTION] = building.stop_time / 2, STOPPING
    else:
        seconds = building.turn_time * (move != heading_of(state, at))
        state[at + GOING_UP] = move > 0
        called = state[CALLS + call_at(building, floor, move)] >= 0
        if standing and called and state[at + LOAD] < building.capacity:
            state[inner + BOARDING] = 1
        else:
            seconds += building.floor_time + standing * building.stop_time / 2
            state[at + FLOOR], state[at + MOTION] = floor + move, MOVING
    state[inner + DUE] += seconds


@kernel
def _look(world: World, state: Floats, now: float) -> None:
    """Bring the observation's times up to date."""
    building = world.building
    for call in range(2 * building.floors):
        if state[CALLS + call] >= 0:
            state[CALLS + call] = now - state[world.queues_at + call * _PER_CALL + LIT_AT]
    for car in range(building.cars):
        at = record_of(building, car)
        away = state[_inner(world, car) + DUE] - now
        state[at + SECONDS_AWAY] = away if state[at + MOTION] != STANDING else 0.0


@kernel
def _advance(world: World, state: Floats, rng: Rng, move: int) -> bool:
    """Make a move, and go on until a car has a choice. False means that the episode is over."""
    building, counters = world.building, state[world.counters_at : world.queues_at]
    end, pending = world.period * len(world.rates), True
    while True:
        if pending:
            _move(world, state, lawful(building, state, move))
            pending = False
        car, then = -1, counters[NEXT_ARRIVAL]
        for other in range(building.cars):
            if state[_inner(world, other) + DUE] < then:
                car, then = other, state[_inner(world, other) + DUE]
        last = end + OVERTIME if counters[PRESENT] else max(end, counters[NOW])
        now = min(then, last)
        seconds = now - counters[NOW]
        # By how much the squared waits of all who wait have grown.
        growth = counters[WAITING] * (now + counters[NOW]) - 2 * counters[SINCE]
        counters[ACCRUED] += seconds * growth
        counters[SYSTEM_TIME] += seconds * counters[PRESENT]
        counters[SECONDS] += seconds
        counters[NOW] = now
        if then >= last:
            counters[UNSERVED] = counters[PRESENT]
            for queue in range(world.queues_at, world.cars_at, _PER_CALL):
                while state[queue + HEAD]:
                    _end_wait(state, counters, queue)
            return False
        if car < 0:
            _arrive(world, state, counters, rng)
            continue
        at = record_of(building, car)
        standing, loaded = state[at + MOTION] != MOVING, state[at + LOAD] > 0
        if standing and _transfer(world, state, counters, car):
            continue
        holding = standing and loaded and state[at + FLOOR] == 0
        state[HELD] = now - state[_inner(world, car) + FIRST_ABOARD] if holding else 0.0
        state[DECIDER] = car
        move = lawful(building, state, 0)
        if (standing and not loaded) or move != lawful(building, state, heading_of(state, at)):
            _look(world, state, now)
            counters[DECISIONS] += 1
            return True
        pending = True


@kernel
def _clear(world: World, state: Floats) -> None:
    """Every car stands at the lobby. The first decides, and then the first passenger comes."""
    for i in range(world.passengers_at):
        state[i] = DARK if CALLS <= i < record_of(world.building, 0) else 0.0
    for car in range(world.building.cars):
        state[record_of(world.building, car) + GOING_UP] = 1
    state[world.counters_at + DECISIONS] = 1


@kernel
def episode(world: World, state: Floats, rng: Rng, controller: Controller, plan: Plan) -> None:
    """Follow a controller, and leave the measures' totals at `counters_at`."""
    _clear(world, state)
    going = True
    while going:
        going = _advance(world, state, rng, decide(controller, state, plan)[0])


class Sight(NamedTuple):
    """Whether a policy sees the observation, or the features that a controller derives from it."""

    world: World
    derived: bool
    adviser: Controller
    plan: Plan
    first: Floats  # What it sees at the start.


@kernel
def _reset(sight: Sight, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    _clear(sight.world, state)
    for i in range(len(observation)):
        observation[i] = sight.first[i]


@kernel
def _step(
    sight: Sight, state: Floats, rng: Rng, action: Floats, observation: Any, mask: Booleans
) -> tuple[float, bool]:
    world = sight.world
    going = _advance(world, state, rng, int(action[0]) - 1)
    if going and sight.derived:
        derive(sight.adviser, state, sight.plan, observation)
    elif going:
        for i in range(len(observation)):
            observation[i] = state[i]
    accrued, state[world.counters_at + ACCRUED] = state[world.counters_at + ACCRUED], 0.0
    return -accrued / world.expected, not going


@kernel
def _measure(sight: Sight, state: Floats, measures: Floats) -> None:
    for i in range(_MEASURED):
        measures[i], state[sight.world.counters_at + i] = state[sight.world.counters_at + i], 0.0


def dynamics(world: World, adviser: Controller, derived: bool) -> Dynamics:
    """A step is one car's decision. The rewards add up to about minus the mean squared wait."""
    start, features = np.empty(world.passengers_at), [0.0] * len(FEATURES)
    _clear(world, start)
    derive(adviser, start, new_plan(adviser.building), features)
    first = np.array(features) if derived else start
    sight = Sight(world, derived, adviser, compiled_plan(adviser.building), first)
    return Dynamics(_reset, _step, sight, world.size, _measure)

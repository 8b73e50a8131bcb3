"""The built-in grid: two east-west arterials, crossed by three streets, with traffic on the right.

Each approach has a lane for left turns, and one for going straight or right. A vehicle crosses a
link at the speed limit, and then queues. Queues leave at the saturation flow, if there is room
in the next lane.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from rlapps.api import (
    Booleans,
    Dynamics,
    Floats,
    Integers,
    Problem,
    integer,
    kernel,
    normal,
    uniform,
)
from rlapps.api.kernels import Rng
from rlapps.api.tasks import Env
from rlapps_networks.traffic.cabinet import Timing, request, tick
from rlapps_networks.traffic.layout import (
    BEYOND,
    CLOCK,
    GREEN,
    IDLE,
    LONGEST_IDLE_S,
    MOVING,
    NEAR,
    NEAR_M,
    PHASE,
    QUEUE,
)
from rlapps_networks.traffic.options import (
    BLOCKED,
    FAILED,
    HOUR,
    LASTING_S,
    MIN_GREEN_S,
    SURGE,
    SURGE_FACTOR,
    Options,
)
from rlapps_networks.traffic.roads import ENTERED, FINISHED, MEASURES, VEHICLES, Roads
from rlapps_networks.traffic.signals import Interval, Signal

LINK_M, SPACING_M, TRAVEL_S = 250.0, 7.5, 18
STORAGE = int(LINK_M / SPACING_M)
SATURATION_PER_S = 0.5
YELLOW_S, ALL_RED_S = 3, 1
START_UP_S, YELLOW_USED_S = 2, 2  # So a green is worth its own length, two seconds later.

HEADINGS = ("eastbound", "southbound", "westbound", "northbound")  # Each is right of the last.
_STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0))
PHASES = ("east-west", "east-west left", "north-south", "north-south left")
LANES = tuple(f"{heading}{turn}" for heading in HEADINGS for turn in ("", " left"))
_EACH, _COUNTS = len(LANES), len(MEASURES)
_PHASE_OF = (0, 1, 2, 3, 0, 1, 2, 3)


class Demand(NamedTuple):
    """Pairs are for the arterials, and for the cross streets."""

    per_hour: tuple[float, float] = (600, 350)  # At each entrance.
    turning: tuple[float, float] = (0.1, 0.2)  # The share that turns left, and that turns right.
    spread: float = 0.15  # The deviation of the log of an entrance's level, from day to day.
    swing: float = 0.25  # The amplitude of its wave over an hour.


class World(NamedTuple):
    """Arrays are by lane."""

    timing: Timing
    opening: Floats
    detectors: Integers
    arrivals_per_s: Floats
    onward: Integers  # The approach that going ahead, and turning right, leads to; -1 is out.
    right_share: Floats
    left_share: Floats  # Of its approach.
    spread: float
    swing: float
    detector_m: float
    probs: Floats


# The state of a lane. It ends with two rings: when each vehicle is due at the stop line, and the
# generator that draws its route. So a vehicle takes the same turns under every policy.
_FIRST, _COUNT, _CREDIT, _FLOWING_S, _HALTED, _IDLE_S, _BLOCKED_UNTIL, _FAILED_UNTIL = range(8)
_OUTSIDE, _TO_NEXT, _LEVEL, _WAVE, _RATE, _GENERATOR, _DUE = range(8, 15)
_ROUTE = _DUE + STORAGE
_STRIDE = _ROUTE + STORAGE
_MODULUS = 2**31 - 1  # Of Park and Miller's generators, which a float holds exactly.
# After the lanes come the end of a surge, the step's measures, and each signal's last phase.
_SURGE_UNTIL, _MEASURED = range(2)


@kernel
def _reset(world: World, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    for i in range(len(state)):
        state[i] = 0.0
    for i in range(len(observation)):
        observation[i] = world.opening[i]
    for approach in range(len(world.detectors) // 2):
        level = math.exp(world.spread * normal(rng) - world.spread**2 / 2)
        wave = 2 * math.pi * uniform(rng)
        for lane in range(2 * approach, 2 * approach + 2):
            its = state[lane * _STRIDE :]
            its[_LEVEL], its[_WAVE] = level * world.arrivals_per_s[lane], wave
            its[_TO_NEXT] = -math.log(1 - uniform(rng))
            its[_GENERATOR] = 1 + integer(rng, _MODULUS - 1)


@kernel
def _join(its: Floats, now: int, route: int) -> None:
    place = int(its[_FIRST] + its[_COUNT]) % STORAGE
    its[_DUE + place], its[_ROUTE + place] = now + TRAVEL_S, route
    its[_COUNT] += 1


@kernel
def _arrive(world: World, its: Floats, rng: Rng, now: int, factor: float, measured: Floats) -> None:
    """A Poisson stream. Those who find the lane full wait outside."""
    if now % 10 == 0:
        wave = math.sin(its[_WAVE] + 2 * math.pi * now / HOUR)
        its[_RATE] = its[_LEVEL] * (1 + world.swing * wave)
    its[_TO_NEXT] -= its[_RATE] * factor
    while its[_TO_NEXT] <= 0:
        its[_TO_NEXT] -= math.log(1 - uniform(rng))
        its[_OUTSIDE] += 1
        measured[VEHICLES] += 1
    while its[_OUTSIDE] > 0 and its[_COUNT] < STORAGE:
        its[_GENERATOR] = int(its[_GENERATOR]) * 48271 % _MODULUS
        _join(its, now, int(its[_GENERATOR]))
        its[_OUTSIDE] -= 1
        measured[ENTERED] += 1


@kernel
def _discharge(world: World, state: Floats, lane: int, now: int, measured: Floats) -> None:
    """A second of effective green."""
    its = state[lane * _STRIDE :]
    first = int(its[_FIRST])
    its[_CREDIT] = min(its[_CREDIT] + SATURATION_PER_S, 1.0)
    its[_FLOWING_S] += 1
    if its[_CREDIT] < 1 or its[_COUNT] == 0 or its[_DUE + first] > now:
        return
    turn = int(its[_ROUTE + first]) * 16807 % _MODULUS
    route = turn * 16807 % _MODULUS
    approach = world.onward[lane, 1 if turn < world.right_share[lane] * _MODULUS else 0]
    if approach < 0:
        measured[FINISHED] += 1
    else:
        left = 1 if route < world.left_share[2 * approach] * _MODULUS else 0
        ahead = state[(2 * approach + left) * _STRIDE :]
        if ahead[_COUNT] >= STORAGE:
            its[_FLOWING_S] = 0
            return
        _join(ahead, now, route)
    its[_FIRST], its[_COUNT], its[_CREDIT] = (first + 1) % STORAGE, its[_COUNT] - 1, 0.0


@kernel
def _detect(world: World, its: Floats, now: int, seen: Floats) -> float:
    """Writes what the lane's detectors see, and gives the number of its vehicles that are late."""
    late, queue, moving, near, halted = its[_OUTSIDE], 0, 0, 0, 0
    for place in range(int(its[_COUNT])):
        to_go_s = its[_DUE + (int(its[_FIRST]) + place) % STORAGE] - now
        late += to_go_s <= 0
        free_m, queued_m = to_go_s * (LINK_M / TRAVEL_S), place * SPACING_M
        # A queue starts to move from its front, at a vehicle a second.
        stands = free_m <= queued_m and place >= its[_FLOWING_S]
        halted += stands
        if max(free_m, queued_m) <= world.detector_m:
            queue += stands
            moving += not stands
            near += not stands and max(free_m, queued_m) <= NEAR_M
    its[_HALTED] = halted
    its[_IDLE_S] = 0.0 if near else min(its[_IDLE_S] + 1, LONGEST_IDLE_S)
    if now < its[_FAILED_UNTIL]:
        queue, moving, near, its[_IDLE_S] = 0, 0, 0, LONGEST_IDLE_S
    seen[QUEUE], seen[MOVING], seen[NEAR], seen[IDLE] = queue, moving, near, its[_IDLE_S]
    return float(late)


@kernel
def _beyond(world: World, state: Floats, lane: int) -> float:
    """The queue that a vehicle from this lane can expect to meet."""
    expected = 0.0
    for turn in range(2):
        approach = world.onward[lane, turn]
        if approach >= 0:
            share = world.right_share[lane] if turn else 1 - world.right_share[lane]
            ahead, left = state[2 * approach * _STRIDE :], world.left_share[2 * approach]
            expected += share * ((1 - left) * ahead[_HALTED] + left * ahead[_STRIDE + _HALTED])
    return expected


@kernel
def _step(
    world: World, state: Floats, rng: Rng, action: Floats, row: Floats, mask: Booleans
) -> tuple[float, bool]:
    timing, lanes, now = world.timing, len(world.detectors), int(row[CLOCK])
    rest = state[lanes * _STRIDE :]
    rewards, last_phases = rest[_MEASURED:], rest[len(rest) - len(action) :]
    measured = rewards[len(action) :]
    for i in range(len(action) + _COUNTS):
        rewards[i] = 0.0
    if uniform(rng) < world.probs[BLOCKED]:
        state[integer(rng, lanes) * _STRIDE + _BLOCKED_UNTIL] = now + LASTING_S[BLOCKED]
    if uniform(rng) < world.probs[FAILED]:
        state[integer(rng, lanes) * _STRIDE + _FAILED_UNTIL] = now + LASTING_S[FAILED]
    if uniform(rng) < world.probs[SURGE]:
        rest[_SURGE_UNTIL] = now + LASTING_S[SURGE]
    factor = SURGE_FACTOR if now < rest[_SURGE_UNTIL] else 1.0
    for signal in range(len(action)):
        ended = request(timing, row, signal, int(action[signal]))
        if ended >= 0:
            last_phases[signal] = ended
        green_s, flowing = row[timing.starts[signal] + GREEN], -1
        if green_s >= START_UP_S:
            flowing = int(row[timing.starts[signal] + PHASE])
        elif green_s < YELLOW_USED_S - YELLOW_S - ALL_RED_S:
            flowing = int(last_phases[signal])
        for lane in range(signal * _EACH, (signal + 1) * _EACH):
            its = state[lane * _STRIDE :]
            if world.arrivals_per_s[lane] > 0:
                _arrive(world, its, rng, now, factor, measured)
            if _PHASE_OF[lane % _EACH] == flowing and now >= its[_BLOCKED_UNTIL]:
                _discharge(world, state, lane, now, measured)
            else:
                its[_CREDIT], its[_FLOWING_S] = SATURATION_PER_S, 0.0
        tick(timing, row, signal)
    lost = 0.0
    for lane in range(lanes):
        late = _detect(world, state[lane * _STRIDE :], now, row[world.detectors[lane] :])
        rewards[lane // _EACH] -= late
        lost += late
    for lane in range(lanes):
        row[world.detectors[lane] + BEYOND] = _beyond(world, state, lane)
    return -lost, False


@kernel
def _measure(world: World, state: Floats, measures: Floats) -> None:
    for i in range(len(measures)):
        measures[i] = state[len(world.detectors) * _STRIDE + _MEASURED + i]


def webster(flows_per_s: Floats) -> Floats:
    """Green times from each phase's busiest lane, by Webster's (1958) optimum cycle."""
    ratios, lost_s = flows_per_s / SATURATION_PER_S, len(flows_per_s) * (YELLOW_S + ALL_RED_S)
    cycle_s = (1.5 * lost_s + 5) / max(1 - ratios.sum(), 0.25)
    result: Floats = (cycle_s - lost_s) * ratios / ratios.sum()
    return result


def _signal(name: str, greens_s: Floats, least_s: int) -> Signal:
    program = []
    for phase, seconds in enumerate(greens_s):
        lamps = "".join("G" if its == phase else "r" for its in _PHASE_OF)
        program += [
            Interval(lamps, max(round(seconds), least_s), name=PHASES[phase]),
            Interval(lamps.replace("G", "y"), YELLOW_S),
            Interval("r" * _EACH, ALL_RED_S),
        ]
    return Signal(name, tuple(program), 0, tuple((lane,) for lane in LANES))


class Grid(Roads):
    batch_limit, hours, trial_s, pairs, validations = 256, 600, 1800, 24, 32

    def __init__(
        self, options: Options, rows: int = 2, columns: int = 3, demand: Demand | None = None
    ) -> None:
        demand, places = demand or Demand(), list(product(range(rows), range(columns)))

        def approach(place: tuple[int, int], heading: int, way: int = 1) -> int:
            down, right = _STEPS[heading % 4]
            there = place[0] + way * down, place[1] + way * right
            return 4 * places.index(there) + heading % 4 if there in places else -1

        lanes = list(product(places, range(4), (False, True)))
        onward = np.array([[approach(p, h - left), approach(p, h + 1)] for p, h, left in lanes])
        turning = np.array([demand.turning[heading % 2] for _, heading, _ in lanes])
        lefts = np.array([left for _, _, left in lanes])
        of_approach = np.where(lefts, turning, 1 - turning)
        right_share = np.where(lefts, 0, turning / (1 - turning))
        entering = [demand.per_hour[h % 2] * (approach(p, h, -1) < 0) for p, h, _ in lanes]
        arrivals = of_approach * entering * options.demand / HOUR

        feeds = np.zeros((len(lanes), len(lanes)))
        for lane, turn in np.argwhere(onward >= 0):
            pair = slice(2 * onward[lane, turn], 2 * onward[lane, turn] + 2)
            feeds[pair, lane] += of_approach[pair] * abs(1 - turn - right_share[lane])
        self.flows_per_s = np.linalg.solve(np.eye(len(lanes)) - feeds, arrivals)
        busiest = self.flows_per_s.reshape(len(places), 2, len(PHASES)).max(axis=1)
        # One cycle for all, so that they can be coordinated.
        greens_s = webster(busiest.max(axis=0))
        self.places = np.array(places)
        names = [f"{'ABCDEFGH'[row]}{column + 1}" for row, column in places]
        signals = [_signal(name, greens_s, options.min_green_s or MIN_GREEN_S) for name in names]
        super().__init__(signals, options, 60 * (options.minutes or 60))
        self.notes.append("The grid is simulated. Give --data for your own SUMO network.")
        world = World(
            self.timing,
            self.opening(0),
            self.detectors,
            arrivals,
            onward,
            right_share,
            turning.astype(np.float64),
            float(demand.spread),
            float(demand.swing),
            float(options.detector_m),
            np.array(options.probs),
        )
        size = len(lanes) * _STRIDE + _MEASURED + len(MEASURES) + 2 * len(places)
        self._dynamics = Dynamics(_reset, _step, world, size, _measure)

    def make_env(self, problem: Problem, n_envs: int, steps: int) -> Env:
        return self._dynamics(problem, n_envs, steps)

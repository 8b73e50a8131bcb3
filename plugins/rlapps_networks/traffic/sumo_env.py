"""Episodes in SUMO. One that was interrupted, by a restart or by another episode, is replayed."""

import logging

import numpy as np
from numpy.typing import NDArray

from rlapps.api import Booleans, Floats, Problem, UserError, seeds
from rlapps.api.agents import State, copy_into
from rlapps.api.kernels import compiled
from rlapps.api.tasks import Env, record_steps
from rlapps_networks.traffic.cabinet import request, tick
from rlapps_networks.traffic.layout import (
    BEYOND,
    CLOCK,
    DETECTORS,
    GREEN,
    IDLE,
    LONGEST_IDLE_S,
    MOVING,
    NEAR,
    NEAR_M,
    PHASE,
    QUEUE,
)
from rlapps_networks.traffic.options import BLOCKED, FAILED, LASTING_S, SURGE, SURGE_FACTOR
from rlapps_networks.traffic.sumo_engine import engine
from rlapps_networks.traffic.sumo_network import Network

log = logging.getLogger("rlapps.traffic")

_HALTED_M_S = 0.1  # SUMO's own threshold.


class Episode:
    """One run of the simulation, decided by its seed and by the actions."""

    def __init__(self, network: Network, seed: int, seconds: int, hands_off: bool) -> None:
        self.network, self.hands_off, self.rng = network, hands_off, np.random.default_rng(seed)
        self.api, signals = engine().api, network.signals
        begin = network.begin_s + int(self.rng.integers(network.seconds - seconds + 1))
        self.arguments = [
            *network.arguments,
            f"--begin={begin}",
            f"--seed={self.rng.integers(2**31)}",
        ]
        self.row = network.opening(begin)
        self.last_phases = [int(self.row[start + PHASE]) - 1 for start in network.timing.starts]
        self.shown = [""] * len(signals)
        self.lanes = [(i, lane) for i, signal in enumerate(signals) for lane in signal.lanes]
        places = {lane: place for place, lane in enumerate(self.lanes)}
        self.behind = {
            (signal.name, lamp): (i, {lane: places[i, lane] for lane in lanes}, places[i, lanes[0]])
            for i, signal in enumerate(signals)
            for lamp, lanes in enumerate(signal.movements)
            if lanes
        }
        self.columns = network.detectors[:, None] + np.arange(len(DETECTORS))
        self.idle_s = [0.0] * len(self.lanes)
        self.probs = network.options.probs
        self.blocked_until: dict[int, float] = {}
        self.failed_until: dict[int, float] = {}
        self.surge_until = 0.0
        self.losses: dict[str, float] = {}
        self.teleported: set[str] = set()
        self.outside = 0

    def _disrupt(self, now: float) -> None:
        starting = self.rng.random(len(self.probs)) < self.probs
        for kind, until in ((BLOCKED, self.blocked_until), (FAILED, self.failed_until)):
            if starting[kind]:
                until[int(self.rng.integers(len(self.lanes)))] = now + LASTING_S[kind]
        if starting[SURGE]:
            self.surge_until = now + LASTING_S[SURGE]
        factor = SURGE_FACTOR if now < self.surge_until else 1
        self.api.simulation.setScale(self.network.scale * factor)

    def _show(self, actions: Floats, now: float) -> None:
        """A blocked lane is one whose lamps stay red."""
        network, row = self.network, self.row
        blocked = [self.lanes[place] for place, until in self.blocked_until.items() if now < until]
        for i, (signal, start) in enumerate(
            zip(network.signals, network.timing.starts, strict=True)
        ):
            if (ended := request(network.timing, row, i, int(actions[i]))) >= 0:
                self.last_phases[i] = ended
            phase, green_s = int(row[start + PHASE]), int(row[start + GREEN])
            lamps = signal.phases[phase].lamps
            if green_s < 0:
                lamps = signal.changes[self.last_phases[i]][phase][green_s]
            if closed := {lane for its, lane in blocked if its == i}:
                pairs = zip(lamps, signal.movements, strict=True)
                lamps = "".join("r" if closed & set(lanes) else lamp for lamp, lanes in pairs)
            if lamps != self.shown[i] and not self.hands_off:
                self.api.trafficlight.setRedYellowGreenState(signal.name, lamps)
                self.shown[i] = lamps
            tick(network.timing, row, i)

    def _watch(self, now: float) -> tuple[float, list[float]]:
        """Reads the detectors. Gives the time lost on the roads, in all and before each signal."""
        vehicle, reach = self.api.vehicle, self.network.options.detector_m
        time_loss, next_signals, speed = vehicle.getTimeLoss, vehicle.getNextTLS, vehicle.getSpeed
        seen = [[0.0] * len(DETECTORS) for _ in self.lanes]
        lost, own, earlier, losses = 0.0, [0.0] * len(self.shown), self.losses, {}
        for name in vehicle.getIDList():
            if name in self.teleported:
                continue
            losses[name] = so_far = time_loss(name)
            lost += (loss := so_far - earlier.get(name, 0.0))
            if (ahead := next_signals(name)) and (found := self.behind.get(ahead[0][:2])):
                (signal, lanes, place), distance = found, ahead[0][2]
                own[signal] += loss
                if distance <= reach:
                    lane = seen[
                        lanes.get(vehicle.getLaneID(name), place) if len(lanes) > 1 else place
                    ]
                    if speed(name) >= _HALTED_M_S:
                        lane[MOVING] += 1
                        lane[NEAR] += distance <= NEAR_M
                    elif not vehicle.isStopped(name):  # As a bus is at its stop.
                        lane[QUEUE] += 1
        self.losses, halted = losses, self.api.lane.getLastStepHaltingNumber
        for place, lane in enumerate(seen):
            idle_s = 0.0 if lane[NEAR] else min(self.idle_s[place] + 1, LONGEST_IDLE_S)
            if now < self.failed_until.get(place, 0):
                lane[QUEUE], lane[MOVING], lane[NEAR], idle_s = 0, 0, 0, LONGEST_IDLE_S
            exits = self.network.exits[self.lanes[place][1]]
            lane[IDLE] = self.idle_s[place] = idle_s
            lane[BEYOND] = sum(map(halted, exits)) / len(exits)
        self.row[self.columns] = seen
        return lost, own

    def step(self, actions: Floats) -> tuple[float, list[float]]:
        """A second's reward and measures.

        A vehicle loses all of it while it waits to enter, and for good once SUMO has teleported it.
        """
        simulation, now = self.api.simulation, float(self.row[CLOCK])
        if any(self.probs):
            self._disrupt(now)
        self._show(actions, now)
        simulation.step(now + 1)
        teleports = len(self.teleported)
        self.teleported.update(simulation.getStartingTeleportIDList())
        finished = sum(name not in self.teleported for name in simulation.getArrivedIDList())
        entered, waited = simulation.getDepartedNumber(), self.outside
        self.outside = int(simulation.getParameter("", "stats.vehicles.waiting"))
        lost, own = self._watch(now)
        counts = [
            entered + self.outside - waited,
            finished,
            entered,
            len(self.teleported) - teleports,
        ]
        return -lost - self.outside - len(self.teleported), [*(-loss for loss in own), *counts]


class SumoEnv(Env):
    """With `hands_off`, the actions are ignored and the network's own programs run."""

    def __init__(self, network: Network, problem: Problem, hands_off: bool) -> None:
        super().__init__(problem, 1)
        self.network, self.hands_off, self.engine = network, hands_off, engine()
        self.seed = np.zeros(1, np.uint64)
        self.taken = np.zeros((problem.max_steps, len(network.signals)), np.int16)
        self._book, self._only = compiled(record_steps), np.zeros(1, np.int64)

    def _begin(self) -> None:
        """The simulation itself starts with the first step, which may never come."""
        self.engine.release(self)
        seed = int(self.seed[0])
        self.episode = Episode(self.network, seed, self.problem.max_steps, self.hands_off)

    def _replay(self) -> bool:
        """Gives whether it led to the same place."""
        self._begin()
        self.engine.start(self, self.episode.arguments, self.network.conflicts)
        for actions in self.taken[: self.stats.lengths[0]]:
            self.episode.step(actions)
        return np.array_equal(self.episode.row, self.frame.observations[0])

    def _reset(self, seeds: NDArray[np.uint64]) -> None:
        self.seed[:] = seeds
        self._begin()
        self.frame.observations[0] = self.episode.row

    def _step(self, active: Booleans) -> bool:
        if not active[0]:
            return True
        frame, length = self.frame, self.stats.lengths[0]
        with self.engine.in_use():
            if self.engine.owner is not self and not self._replay():
                log.warning("SUMO did not repeat an episode from its seed, so runs will differ.")
            self.taken[length] = frame.actions[0]
            frame.rewards[0], frame.measures[0] = self.episode.step(frame.actions[0])
        frame.observations[0] = self.episode.row
        frame.truncated[0] = length + 1 >= self.problem.max_steps
        if frame.truncated[0]:
            frame.final_observations[0] = self.episode.row
            self._reset(seeds(1, int(self.seed[0])))
        return bool(self._book(frame, self.stats, self._only))

    def picture(self) -> NDArray[np.uint8]:
        raise UserError("A SUMO network is not filmed.")

    def state(self) -> State:
        return super().state() | {"seed": self.seed, "taken": self.taken}

    def restore(self, state: State) -> bool:
        copy_into(self.state(), state)
        with self.engine.in_use():
            exact = self._replay()
        if not exact:  # As with another version of SUMO.
            self.reset(self.seed)
        return exact

    def close(self) -> None:
        self.engine.release(self)


class SumoRoads(Network):
    def make_env(self, problem: Problem, n_envs: int, steps: int, hands_off: bool = False) -> Env:
        if n_envs > 1:
            raise UserError(
                f"SUMO runs one simulation at a time, and this agent asks for {n_envs}. "
                "Set n_envs=1, or use phase-scoring."
            )
        return SumoEnv(self, problem, hands_off)

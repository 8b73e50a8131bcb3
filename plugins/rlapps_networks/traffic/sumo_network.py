"""A user's SUMO network as Roads: its signals, their lanes, and the time to simulate."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlapps.api import UserError
from rlapps_networks.traffic.options import HOUR, LONGEST_MINUTES, Options
from rlapps_networks.traffic.roads import Roads
from rlapps_networks.traffic.signals import Interval, Signal, UncontrollableError, whole_seconds
from rlapps_networks.traffic.sumo_engine import engine
from rlapps_networks.traffic.sumo_files import Scenario, prepared


def _period(scenario: Scenario, options: Options) -> tuple[int, int]:
    """Its start and its length, in seconds."""
    begin, end = options.begin_s, scenario.number("end", -1)
    if begin is None:
        begin = math.floor(scenario.number("begin", scenario.first_departure_s))
    seconds = math.ceil(end - begin) if end >= 0 else HOUR
    seconds = 60 * options.minutes if options.minutes else seconds
    if not 0 < seconds <= 60 * LONGEST_MINUTES:
        raise UserError(
            f"The simulation would run from {begin} s to {end:.0f} s, and must last up to a day. "
            "Set the options begin_s and minutes."
        )
    if begin > scenario.last_departure_s or begin + seconds <= scenario.first_departure_s:
        raise UserError(
            f"No vehicle departs from {begin} s to {begin + seconds} s; the first is due at "
            f"{scenario.first_departure_s:.0f} s. Set the options begin_s and minutes."
        )
    return begin, seconds


def _signal(lights: Any, name: str) -> tuple[Signal, bool]:
    """With whether a fixed-time plan in whole seconds is all there is to its program."""
    programs, running = lights.getAllProgramLogics(name), lights.getProgram(name)
    logic = next(program for program in programs if program.programID == running)
    count = len(logic.phases)  # SUMO itself fills in the next phase of an actuated program.
    if any(set(phase.next) - {(i + 1) % count} for i, phase in enumerate(logic.phases)):
        raise UncontrollableError("has phases that name their successors")
    program = tuple(
        # Without a minDur, SUMO reports the duration.
        Interval(
            p.state,
            whole_seconds(p.duration),
            whole_seconds(p.minDur) if p.minDur < max(p.duration, p.maxDur) else 0,
            p.name,
        )
        for p in logic.phases
    )
    links = [*lights.getControlledLinks(name), *[()] * len(program[0].lamps)]
    movements = tuple(
        tuple(dict.fromkeys(lane for lane, _, _ in link if not lane.startswith(":")))
        for link in links[: len(program[0].lamps)]
    )
    so_far = sum(interval.seconds for interval in program[: lights.getPhase(name) + 1])
    signal = Signal(name, program, round(lights.getNextSwitch(name)) - so_far, movements)
    signal.require_controllable()
    return signal, logic.type == 0 and all(p.duration % 1 == 0 for p in logic.phases)


class Network(Roads):
    batch_limit, hours, trial_s, pairs, validations = 1, 16, 600, 4, 2

    def __init__(self, options: Options, paths: Sequence[Path]) -> None:
        sumo = engine()
        self._folder = tempfile.TemporaryDirectory(prefix="rlapps-sumo-")
        scenario = prepared(paths, Path(self._folder.name))
        self.begin_s, seconds = _period(scenario, options)
        steps = 1 / max(scenario.number("step-length", 1), 1e-9)
        if abs(steps - round(steps)) > 1e-6:
            raise UserError("The .sumocfg's step-length must divide a second, as 1 and 0.5 do.")
        self.scale = options.demand * scenario.number("scale", 1)
        self.arguments = [*scenario.arguments, f"--scale={self.scale}"]
        if options.jitter_s:
            self.arguments.append(f"--random-depart-offset={options.jitter_s}")
        signals, left, self.plainly_fixed = [], [], not scenario.switches_plans
        self.exits: dict[str, list[str]] = {}
        with sumo.in_use() as api:
            self.conflicts = sumo.start(self, [*self.arguments, f"--begin={self.begin_s}"])
            for name in api.trafficlight.getIDList():
                try:
                    signal, fixed = _signal(api.trafficlight, name)
                except UncontrollableError as reason:
                    left.append(f"{name} {reason}")
                    continue
                signals.append(signal)
                self.plainly_fixed &= fixed
                for link in api.trafficlight.getControlledLinks(name):
                    for lane, onward, _ in link:
                        self.exits.setdefault(lane, []).append(onward)
            sumo.release(self)
        reasons = "; ".join(left[:5]) + "; and more" * (len(left) > 5)
        if not signals:
            raise UserError(f"The network has no signal to control{': ' * bool(left)}{reasons}.")
        super().__init__(signals, options, seconds)
        if left:
            self.notes.append(f"{len(left)} signal(s) keep their own program: {reasons}.")
        if not all(s.plan_keeps_to(options.min_green_s, options.max_red_s) for s in signals):
            self.plainly_fixed = False
            self.notes.append("The plan breaks min_green_s or max_red_s; fixed-time keeps to them.")
        if scenario.unused:
            self.notes.append(f"Not used from the .sumocfg: {', '.join(scenario.unused)}.")

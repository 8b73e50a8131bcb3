"""Signals with a simulator between them: what the grid and a SUMO network have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rlapps.api import Box, Composite, Discrete, Floats, Policy, Problem, stage
from rlapps.api.tasks import Env
from rlapps.api.teams import Member, team_problem
from rlapps_networks.traffic.cabinet import Timing
from rlapps_networks.traffic.layout import DETECTORS, RED
from rlapps_networks.traffic.options import Options
from rlapps_networks.traffic.signals import Signal

# A step's measures are each signal's own reward, and then these counts of vehicles.
MEASURES = ("vehicles", "finished", "entered", "teleports")
VEHICLES, FINISHED, ENTERED, TELEPORTS = range(len(MEASURES))

_LANE = Box(
    shape=(len(DETECTORS),),
    low=(0,),
    names=DETECTORS,
    units=tuple("s" if name.endswith("_s") else "vehicles" for name in DETECTORS),
)


def _phases(signal: Signal) -> Discrete:
    labels = tuple(phase.name or phase.lamps for phase in signal.phases)
    return Discrete(n=len(labels), labels=labels)


def _observations(signal: Signal) -> Composite:
    names = ("clock_s", "green_s", *(f"red_s_{phase}" for phase in range(len(signal.phases))))
    low = tuple(-math.inf if name == "green_s" else 0 for name in names)
    timers = Box(shape=(len(names),), low=low, names=names, units=("s",) * len(names))
    lanes = Composite(keys=tuple(signal.lanes), parts=(_LANE,) * len(signal.lanes))
    return Composite(keys=("phase", "timers", "lanes"), parts=(_phases(signal), timers, lanes))


def _padded(arrays: Iterable[Any]) -> Any:
    """One array of them all, each filled out to the largest."""
    each = [np.asarray(array) for array in arrays]
    shape = np.max([array.shape for array in each], axis=0)
    widths = [[(0, more) for more in shape - array.shape] for array in each]
    return np.array([np.pad(a, w) for a, w in zip(each, widths, strict=True)])


def _leads_to(count: int, order: str) -> Any:
    phase, wanted = np.indices((count, count))
    return wanted if order == "any" else np.where(wanted == phase, phase, (phase + 1) % count)


class Roads(ABC):
    batch_limit: int
    hours: int  # Of traffic, by default, to train an agent or to tune a baseline.
    trial_s: int  # A good length for a search's episodes,
    pairs: int  # and a good number of pairs of them in a generation.
    validations: int  # Episodes.

    def __init__(self, signals: Sequence[Signal], options: Options, seconds: int) -> None:
        self.signals, self.options, self.seconds = signals, options, seconds
        rules = [
            {
                "min_green_s": signal.min_greens(options.min_green_s),
                "max_red_s": signal.max_reds(options.max_red_s),
                "leads_to": _leads_to(len(signal.phases), options.phase_order),
            }
            for signal in signals
        ]
        self.members = {
            signal.name: Member(
                _observations(signal), _phases(signal), guards=(stage("traffic-timing", **its),)
            )
            for signal, its in zip(signals, rules, strict=True)
        }
        phases, lanes = np.array([signal.shares.shape for signal in signals]).T.copy()
        ends = np.cumsum(RED + phases + len(DETECTORS) * lanes)
        # The columns of each signal, and the first of each lane's.
        self.columns = np.split(np.arange(ends[-1]), ends[:-1])
        self.detectors = np.concatenate(
            [
                its[RED + count :: len(DETECTORS)]
                for its, count in zip(self.columns, phases, strict=True)
            ]
        )
        self.timing = Timing(
            starts=np.array([its[0] for its in self.columns]),
            phases=phases,
            change_s=_padded([[float(len(c)) for c in row] for row in s.changes] for s in signals),
            **{name: _padded(its[name] for its in rules) for name in rules[0]},
        )
        self.notes: list[str] = []
        self.tuned: dict[str, Floats] = {}

    @abstractmethod
    def make_env(self, problem: Problem, n_envs: int, steps: int) -> Env:
        """An episode shorter than `seconds` is a part of that time, chosen by its seed."""

    def hold_back(self, policy: Policy) -> bool:
        """Whether their timing is stricter than the one in the policy's file."""
        for name, member in self.members.items():
            ours, its = member.guards[0].arrays, policy.member(name).arrays_of("traffic-timing")
            if (
                (ours["min_green_s"] > its["min_green_s"]).any()
                or (ours["max_red_s"] < its["max_red_s"]).any()
                or (
                    np.take_along_axis(ours["leads_to"], its["leads_to"], 1) != its["leads_to"]
                ).any()
            ):
                return True
        return False

    def opening(self, clock_s: int) -> Floats:
        """The observation of empty roads, whose signals have been following their plans."""
        row = np.append(np.zeros(self.columns[-1][-1] + 1), np.ones(len(self.signals)))  # All act.
        for start, signal in zip(self.timing.starts, self.signals, strict=True):
            timers = signal.timers_at(clock_s)
            row[start : start + len(timers)] = timers
        return row

    def problem(self, seconds: int | None = None) -> Problem:
        """A step is a second, and its reward is minus the time that all vehicles lost in it."""
        return team_problem(
            self.members,
            self.make_env,
            min(seconds or self.seconds, self.seconds),
            measures=MEASURES,
            batch_limit=self.batch_limit,
            facts={"signals": {signal.name: signal.as_json() for signal in self.signals}},
            example=tuple(self.opening(0).tolist()),
            notes=tuple(self.notes),
        )

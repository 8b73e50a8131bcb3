"""The classical closed loop."""

import json
from importlib.resources import files

import numpy as np

from rlapps.api import Floats, Policy, Problem, stage
from rlapps.api.policies import ContinuousHead, assemble


def tuned_gains() -> Floats:
    gains = json.loads(files("rlapps_therapy").joinpath("data/propofol_gains.json").read_text())
    return np.array([[*gains.values()]])


def pid(problem: Problem) -> Policy:
    rule = stage("therapy-propofol-pid", gains=tuned_gains())
    return assemble(problem, [rule], ContinuousHead(noise=(0.02,)))

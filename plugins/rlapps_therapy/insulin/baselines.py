"""Today's ways to dose insulin."""

import json
from importlib.resources import files

import numpy as np

from rlapps.api import Policy, Problem, stage
from rlapps.api.policies import ContinuousHead, assemble
from rlapps_therapy.insulin.patients import names, virtual_patients

_HEAD = ContinuousHead(noise=(0.002,))  # Exploring adds about 0.03 U.


def basal_bolus(problem: Problem) -> Policy | None:
    if not problem.facts["announced"]:
        return None
    return assemble(problem, [stage("therapy-basal-bolus")], _HEAD)


def pd(problem: Problem) -> Policy:
    tuned = json.loads(files("rlapps_therapy").joinpath("data/insulin_gains.json").read_text())
    gains = tuned["announced" if problem.facts["announced"] else "unannounced"]
    patients = virtual_patients(names())
    charts = np.column_stack(
        [patients[key] for key in ("basal_u_h", "CR", "CF", "TDI", "BW", "Age")]
    )
    rule = stage("therapy-insulin-pd", charts=charts, gains=np.array([gains[n] for n in names()]))
    return assemble(problem, [rule], _HEAD)

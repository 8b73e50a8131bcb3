"""The warfarin task. A learner picks a band for a training patient, and hears if it was right."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import Field

from rlapps.api import (
    Booleans,
    Box,
    Dynamics,
    Floats,
    Policy,
    Problem,
    UserError,
    integer,
    kernel,
    stage,
    with_view,
)
from rlapps.api.kernels import Rng
from rlapps.api.records import holding_out, seen
from rlapps.api.scoring import TEST, Measurement, Sample, measurement
from rlapps_therapy.splits import LEAST_SHARING, NOT_HELD_OUT, lots
from rlapps_therapy.warfarin.cohort import Cohort, Units, read_cohort
from rlapps_therapy.warfarin.operations import (
    ACTIONS,
    HIGH,
    HIGH_ABOVE,
    LOW,
    LOW_BELOW,
    OBSERVATIONS,
    RANGES,
    Limits,
    Terms,
)

LEAST_PATIENTS = 100
TRAINED_SHARE, SEEN_SHARE = 0.65, 0.7  # Those between choose among checkpoints.


class Options(Units):
    split: int = Field(0, ge=0, description="Draws which three patients in ten are held out")


class Clinic(NamedTuple):
    charts: Floats  # Observations, or the features that a policy derives from them.
    bands: Floats
    ceilings: Floats  # The highest band that may be given.


@kernel
def reset(clinic: Clinic, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    patient = integer(rng, len(clinic.bands))
    state[0], state[1] = clinic.bands[patient], clinic.ceilings[patient]
    for i in range(len(observation)):
        observation[i] = clinic.charts[patient, i]


@kernel
def step(
    clinic: Clinic, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    return 1.0 * (min(action[0], state[1]) == state[0]), True


def _common(charts: Floats, among: Booleans) -> Booleans:
    """Less those with a rare genotype, race or drug: a model would give their charts away."""
    kept = among.copy()
    for kind in charts.T[len(RANGES) :].astype(np.int64):
        kept &= np.bincount(kind, among)[kind] >= LEAST_SHARING
    return kept if (kept == among).all() else _common(charts, kept)


def _built(cohort: Cohort, parts: Sequence[Booleans], origin: Policy | None = None) -> Problem:
    training, validation, test = parts
    bands = 1.0 + (cohort.mg_week > HIGH_ABOVE) - (cohort.mg_week < LOW_BELOW)

    def judge(policy: Policy, sample: Sample) -> Measurement:
        held = test if sample.stream == TEST else validation
        charts, needed = cohort.charts[held], bands[held]
        given = policy.decide(charts, None, policy.initial_states(len(charts)), None).actions[:, 0]
        right = given == needed
        metrics = {
            "too_high": (given > needed).mean(),
            "too_low": (given < needed).mean(),
            "two_bands_off": (abs(given - needed) == 2).mean(),
        }
        for name, band in (("right_if_low", LOW), ("right_if_high", HIGH)):
            if (needed == band).any():
                metrics[name] = right[needed == band].mean()
        return measurement(right.astype(np.float64), metrics)

    charts = cohort.charts[training]
    highest = np.full((len(charts), 1), float(HIGH))
    clinic = Clinic(charts, bands[training], highest[:, 0])
    whole = Problem(
        OBSERVATIONS,
        ACTIONS,
        Dynamics(reset, step, clinic, 2),
        max_steps=1,
        example=(67.0, 170.0, 80.0, 0.0, 1.0, 0.0, 0.0, 0.0),
        guards=(stage("therapy-warfarin-limits"),),
        notes=cohort.notes,
        judge=judge,
    )
    whole = holding_out(
        whole, cohort.records, test, "patient", origin, lambda: cohort.keys, NOT_HELD_OUT
    )
    # Learners meet each patient many times, so the features and the guard are worked out once.
    features = Terms(products=True)(charts)
    ceilings = Limits()(highest, charts, features)[:, 0]
    return with_view(
        whole,
        before=[stage("therapy-warfarin-terms", products=True)],
        features=Box(shape=features.shape[1:]),
        make_env=Dynamics(reset, step, Clinic(features, clinic.bands, ceilings), 2),
    )


def _known_to(policy: Policy, cohort: Cohort) -> Booleans:
    return seen(cohort.records, policy, lambda: cohort.keys).rows


def describe(options: Options, data: Sequence[Path]) -> list[str]:
    cohort = read_cohort(data[0], options)
    few = f"That is enough to score a policy, and training needs {LEAST_PATIENTS}."
    return [*cohort.notes, *[few] * (len(cohort.keys) < LEAST_PATIENTS)]


def problem(options: Options, data: Sequence[Path], origin: Policy | None = None) -> Problem:
    cohort = read_cohort(data[0], options)
    drawn = lots(cohort.keys, options.split)
    if origin:  # Those that it has learned from are no test.
        drawn[_known_to(origin, cohort) & (drawn >= SEEN_SHARE)] = 0.0
    training = _common(cohort.charts, drawn < TRAINED_SHARE)
    if rare := (drawn < TRAINED_SHARE).sum() - training.sum():
        note = f"{rare:,} with a rare genotype, race or drug are not trained on, for their privacy."
        cohort = cohort._replace(notes=(*cohort.notes, note))
    parts = (
        training,
        (drawn >= TRAINED_SHARE) & (drawn < SEEN_SHARE),
        drawn >= SEEN_SHARE,
    )
    if len(drawn) < LEAST_PATIENTS or not all(part.any() for part in parts):
        raise UserError(
            f"{data[0]} has too few patients to train on some and hold others out: it needs at "
            f"least {LEAST_PATIENTS}. {cohort.notes[0]}"
        )
    return _built(cohort, parts, origin)


def problem_for(options: Options, data: Sequence[Path], policy: Policy) -> Problem:
    cohort = read_cohort(data[0], options)
    new = ~_known_to(policy, cohort)
    if not new.any():
        raise UserError(
            f"{data[0]} has no patient that the policy was not trained on. {cohort.notes[0]}"
        )
    told = (f"{(~new).sum():,} that the policy was trained on are left out.",) * (not new.all())
    return _built(cohort._replace(notes=cohort.notes + told), (new, new, new))

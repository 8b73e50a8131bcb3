"""The insulin task: who is treated, what they eat, and how a policy is judged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rlapps.api import Box, Floats, Policy, Problem, Settings, UserError, seeds, stage, with_view
from rlapps.api.scoring import TEST, VALIDATION, Measurement, Sample, measurement
from rlapps_therapy.insulin import baselines, glycaemia
from rlapps_therapy.insulin.device import ACTIONS, EXAMPLE, OBSERVATIONS, STEP_MIN
from rlapps_therapy.insulin.diary import Menus, menus_to_score, menus_to_train
from rlapps_therapy.insulin.operations import History
from rlapps_therapy.insulin.patients import COHORTS, name_of, names, virtual_patients
from rlapps_therapy.insulin.simulator import DAY_MIN, MEASURES, Scenario, dynamics
from rlapps_therapy.scoring import MOST_DRAWN, Traces, outcomes, traces
from rlapps_therapy.splits import NOT_HELD_OUT

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DAY_STEPS = DAY_MIN // STEP_MIN
TRAINING = 0  # Beside the streams VALIDATION and TEST.
GLUCOSE_LAGS, INSULIN_LAGS, CARB_LAGS = [7, 15, 45, 180], [40, 60, 180], [10, 40, 80]
# Where a learner's gains start, the same for every patient.
USUAL_GAINS = {
    "error": 0.035,
    "trend": 0.6,
    "slow_trend": 0.12,
    "under_skin": 1.5,
    "in_plasma": 1.5,
}


class Options(Settings):
    cohort: Literal["all", "adult", "adolescent", "child"] = Field(
        "all", description="Ten virtual patients each"
    )
    patient: Annotated[str, AfterValidator(name_of)] | None = Field(
        None, description="One patient alone, such as adult#001"
    )
    hold_out: Annotated[
        tuple[Annotated[int, Field(ge=1, le=10)], ...],
        BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    ] = Field((), description="Score on these numbers of each cohort, and train on the others")
    announced: bool = Field(False, description="Whether the policy is told of each meal")
    carb_error: float = Field(
        0.0, ge=0, le=1, description="Deviation of the log of announced over true carbohydrate"
    )
    meal_scale: float = Field(1.0, ge=0, le=3, description="Multiplies every meal")
    days: int = Field(3, ge=1, le=90, description="In a scored scenario")
    clock: bool = Field(False, description="Let learners see the time, and so expect meals")
    max_dose: float = Field(
        0.1, ge=0.005, le=0.3, description="In five minutes, as a share of daily insulin"
    )
    max_rise: float = Field(
        0.05, ge=0.005, le=0.3, description="Over the last dose, as a share of daily insulin"
    )
    suspend_below: float = Field(70, ge=55, le=120, description="No insulin below this, in mg/dL")

    @model_validator(mode="after")
    def _leaves_patients(self) -> Self:
        if self.patient and self.cohort not in ("all", self.patient.partition("#")[0]):
            raise ValueError(f"{self.patient} is not in the cohort {self.cohort}")
        if self.hold_out and (self.patient or len(set(self.hold_out)) == 10):
            raise ValueError("hold_out leaves no patient to train on")
        return self


def _treated_by(policy: Policy | None) -> list[str]:
    """The virtual patients that it was trained on."""
    return list(policy.manifest.facts.get("patients", ())) if policy else []


@dataclass(frozen=True, eq=False)
class Study:
    options: Options
    menus: Menus
    origin: Policy | None = None

    def patients(self, stream: int) -> list[str]:
        options = self.options
        chosen = [n for n in names() if options.cohort in ("all", n.partition("#")[0])]
        if options.hold_out:
            return [n for n in chosen if (int(n[-3:]) in options.hold_out) == (stream == TEST)]
        return [options.patient] if options.patient else chosen

    def world(self, stream: int) -> Problem:
        """Learners live one day at a time, from any hour. Scores run on for several."""
        options, menus = self.options, self.menus
        scenario = Scenario(
            virtual_patients(self.patients(stream)),
            {VALIDATION: menus.validation, TEST: menus.test}.get(stream, menus.training),
            options.meal_scale,
            options.announced,
            options.carb_error,
        )
        limits = options.model_dump(include={"max_dose", "max_rise", "suspend_below"})
        treated = [*self.patients(TRAINING), *_treated_by(self.origin)]
        days = 1 if stream == TRAINING else options.days
        return Problem(
            OBSERVATIONS,
            ACTIONS,
            dynamics(scenario),
            max_steps=DAY_STEPS * days,
            batch_limit=min(1024, 4096 // days),
            measures=MEASURES,
            guards=(stage("therapy-insulin-limits", **limits),),
            facts={"announced": options.announced, "patients": [*dict.fromkeys(treated)]},
        )

    def scenarios(self, sample: Sample) -> NDArray[np.uint64]:
        """Seeds that take the patients in turn, and all equally often."""
        count = len(self.patients(sample.stream))
        drawn = seeds(-(-sample.episodes // count) * count, sample.stream, sample.seed)
        turns = np.arange(len(drawn), dtype=np.uint64) % np.uint64(count)
        result: NDArray[np.uint64] = drawn // np.uint64(2 * count) * np.uint64(count) + turns
        return result

    def judge(self, policy: Policy, sample: Sample) -> Measurement:
        def summarise(trace: Traces) -> Traces:
            daily = trace["insulin"].mean(axis=1) * DAY_STEPS
            return glycaemia.summary(trace["glucose"]) | {"insulin_per_day": daily}

        if self.options.hold_out and set(_treated_by(policy)) & set(self.patients(TEST)):
            raise UserError(NOT_HELD_OUT)
        found = outcomes(self.world(sample.stream), policy, self.scenarios(sample), summarise)
        patients = self.patients(sample.stream)
        each = {k: v.reshape(-1, len(patients)).mean(axis=0) for k, v in found.items()}
        metrics = {k: v.mean() for k, v in each.items() if k != "time_in_range"}
        metrics["worst_patient"] = each["time_in_range"].min()
        metrics["worst_patient_below_54"] = each["below_54"].max()
        for cohort in COHORTS:
            members = np.array([name.startswith(f"{cohort}#") for name in patients])
            if members.any() and not members.all():
                metrics[f"{cohort}_in_range"] = each["time_in_range"][members].mean()
                metrics[f"{cohort}_below_70"] = each["below_70"][members].mean()
        return measurement(
            found["time_in_range"],
            metrics,
            worst_patient=patients[each["time_in_range"].argmin()],
            patients={n: {k: float(v[i]) for k, v in each.items()} for i, n in enumerate(patients)},
        )

    def told_of_meals(self, sample: Sample) -> dict[str, Measurement]:
        """With no meal to bolus for, basal-bolus would be a straw man. So it alone is told."""
        told = replace(self, options=self.options.model_copy(update={"announced": True}))
        policy = baselines.basal_bolus(told.world(sample.stream))
        assert policy is not None
        return {"basal-bolus": told.judge(policy, sample)}

    def pictures(self, policy: Policy, sample: Sample) -> dict[str, "Figure"]:
        world = self.world(sample.stream)
        drawn = self.scenarios(sample._replace(episodes=min(sample.episodes, MOST_DRAWN // 4)))

        def panel(name: str, controller: Policy) -> tuple[str, Floats]:
            played = list(traces(world, controller, drawn))
            minutes, glucose = (
                np.vstack([t[key] for t in played]) for key in ("minute", "glucose")
            )
            return name, glycaemia.profile(minutes.ravel(), glucose.ravel())

        panels = dict([panel("this policy", policy), panel("pd", baselines.pd(world))])
        return {"glucose_profile": glycaemia.profile_figure(panels)}

    def notes(self) -> tuple[str, ...]:
        notes = list(self.menus.notes)
        if not self.options.announced:
            notes.append("Only basal-bolus is told of the meals.")
        if self.options.hold_out:
            notes.append("Training never saw these patients, but pd is tuned to each of them.")
        return tuple(notes)


def _built(study: Study) -> Problem:
    options = study.options
    lags = {
        "glucose": GLUCOSE_LAGS,
        "insulin": INSULIN_LAGS,
        "carbs": CARB_LAGS if options.announced else [],
        "clock": [1, 2, 4] if options.clock else [],
    }
    history = History(**lags)  # type: ignore[arg-type]
    width = history.step(OBSERVATIONS.columns.high[None], history.initial_state[None])[0].shape[1]
    choices = (*USUAL_GAINS, "shift", *["bolus"] * options.announced)
    dose = {"gains": [*USUAL_GAINS.values()], "reach": 2.5, "shift": 5.0}
    whole = replace(
        study.world(TRAINING),
        example=EXAMPLE,
        judge=study.judge,
        hindsight=None if options.announced else study.told_of_meals,
        pictures=study.pictures,
        notes=study.notes(),
    )
    return with_view(
        study.menus.diary.holding_out(whole, study.menus.held_out, study.origin),
        before=[stage("therapy-insulin-history", **lags)],
        features=Box(shape=(width,)),
        choices=Box(shape=(len(choices),), low=(-1,), high=(1,), names=choices),
        after=[stage("therapy-insulin-dose", **dose, boluses=options.announced)],
    )


def problem(options: Options, data: Sequence[Path], origin: Policy | None = None) -> Problem:
    return _built(Study(options, menus_to_train(data, origin), origin))


def problem_for(options: Options, data: Sequence[Path], policy: Policy) -> Problem:
    menus = menus_to_score(data[0], policy)
    return _built(Study(options, menus))

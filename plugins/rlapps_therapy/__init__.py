"""Treatment and dosing, for research."""

from typing import Any

from rlapps.api import (
    Agent,
    Baseline,
    Command,
    DataFiles,
    Limit,
    Operation,
    Recipe,
    Score,
    Task,
    Tuning,
    hookimpl,
)

RLAPPS_API = 2

RESEARCH_ONLY = "For research only. Not for treating patients."
SEQUENTIAL_TRIAL = "a sequential trial"  # The trait that regime-q needs.


def _dosing_tuning(steps: int, gamma: float, **settings: Any) -> Tuning:
    """A dose acts long after it is given, which evolution takes in its stride."""
    ppo = {"n_envs": 256, "n_steps": 64, "batch_size": 2048, "n_epochs": 4, "log_std_init": -1.5}
    paired = {"starts": "paired", "sigma": 0.05, "sigma_final": 0.015}
    return Tuning(
        "evolution-strategy",
        {
            "evolution-strategy": Recipe(steps, paired | settings),
            "genetic": Recipe(steps, {"population": 64, "episodes": 16, "sigma": 0.05}),
            "deep": Recipe(settings={"gamma": gamma}),
            "ppo": Recipe(steps // 10, ppo),
        },
    )


def _task(name: str, summary: str, **fields: Any) -> Task:
    return Task(
        id=f"therapy/{name}",
        summary=f"{summary} (research only)",
        problem=f"rlapps_therapy.{name}.problem:problem",
        explores=False,
        notice=RESEARCH_ONLY,
        **fields,
    )


def _baselines(task: str, **summaries: str) -> tuple[Baseline, ...]:
    return tuple(
        Baseline(name.replace("_", "-"), summary, f"rlapps_therapy.{task}.baselines:{name}")
        for name, summary in summaries.items()
    )


@hookimpl
def rlapps_tasks() -> list[Task]:
    by_visits = {"gamma": 1.0, "learning_rate": 1.0, "learning_rate_half_life": 10, "epsilon": 0.5}
    return [
        Task(
            id="therapy/sepsis",
            summary="Fluids and vasopressors for sepsis, on the ICU-Sepsis model (research only)",
            problem="rlapps_therapy.sepsis:problem",
            tuning=Tuning(
                "q-learning",
                {
                    "tabular": Recipe(20_000_000, by_visits),
                    "actor-critic": Recipe(
                        settings={
                            "learning_rate": 0.05,
                            "learning_rate_half_life": None,
                            "actor_rate": 3.0,
                        }
                    ),
                    "deep": Recipe(settings={"gamma": 1.0}),
                    "ppo": Recipe(2_000_000),
                },
            ),
            baselines=(
                Baseline(
                    "clinicians",
                    "What clinicians did in the records",
                    "rlapps_therapy.sepsis:clinicians",
                ),
                Baseline("random", "Any admissible action", "rlapps.api:random_policy"),
                Baseline(
                    "optimum",
                    "The best possible on this model",
                    "rlapps.api.policies:optimal_policy",
                ),
            ),
            score=Score("survival", sample="patient", margin=0.002),
            length_metric="steps_in_care",
            explores=False,
            notice=RESEARCH_ONLY,
        ),
        _task(
            "insulin",
            "An insulin pump for type 1 diabetes, on the UVA/Padova model",
            options="rlapps_therapy.insulin.problem:Options",
            problem_for="rlapps_therapy.insulin.problem:problem_for",
            problem_from="rlapps_therapy.insulin.problem:problem",
            data=DataFiles(
                "a meal diary, to eat from", read="rlapps_therapy.insulin.diary:describe"
            ),
            tuning=_dosing_tuning(60_000_000, 0.99, population=384, net_arch=(24, 16)),
            baselines=_baselines(
                "insulin",
                pd="A PD controller with insulin feedback, tuned for each patient",
                basal_bolus="The basal rate and meal boluses; it needs --option announced=true",
            ),
            score=Score("time_in_range", sample="scenario", margin=0.01),
            limits=(Limit("below_70", at_most=0.04), Limit("below_54", at_most=0.01)),
            compared=("below_70", "below_54", "above_180", "risk_index", "worst_patient"),
            episodes=600,
            stresses={"meal_scale": (0.5, 1.25, 1.5)},
        ),
        _task(
            "propofol",
            "Depth of anaesthesia: a propofol infusion, steered by BIS",
            options="rlapps_therapy.propofol.problem:Options",
            tuning=_dosing_tuning(12_000_000, 0.99, population=256, sigma=0.04),
            baselines=_baselines("propofol", pid="An induction dose, then a tuned PID controller"),
            score=Score("time_in_range", sample="patient", margin=0.01),
            limits=(
                Limit("below_30", at_most=0.01),
                Limit("above_70", at_most=0.02),
                Limit("overshoot", at_most=5),
                Limit("induction_minutes", at_most=6),
            ),
            compared=("overshoot", "induction_minutes", "median_error", "below_40", "above_60"),
            episodes=2000,
            stresses={"extra_delay": (30, 60), "stimulus": (30,), "sensor_noise": (6,)},
        ),
        _task(
            "titration",
            "Keep any drug in its target range, from sparse lab values; heparin by default",
            data=DataFiles(
                "a drug's TOML file; see `rlapps therapy example heparin`",
                read="rlapps_therapy.titration.drug_file:read",
            ),
            tuning=_dosing_tuning(2_000_000, 0.9, population=1024),
            baselines=_baselines(
                "titration",
                nomogram="The file's table of dose changes",
                bayesian="The dose that the population model gives, updated by each result",
            ),
            score=Score("time_in_range", sample="patient", margin=0.01),
            limits=(Limit("toxic_over_allowance", at_most=1),),
            compared=("below", "above", "toxic", "first_day_in_range", "worst_tenth"),
            episodes=4000,
        ),
        _task(
            "warfarin",
            "The first dose of warfarin, as a contextual bandit over real patients",
            options="rlapps_therapy.warfarin.problem:Options",
            problem_for="rlapps_therapy.warfarin.problem:problem_for",
            problem_from="rlapps_therapy.warfarin.problem:problem",
            data=DataFiles(
                "patients and their stable doses, in the IWPC's form",
                at_least=1,
                read="rlapps_therapy.warfarin.problem:describe",
            ),
            tuning=Tuning(
                "linucb",
                {"bandit": Recipe(200_000), "linucb": Recipe(settings={"epsilon": 0.3})},
            ),
            baselines=_baselines(
                "warfarin",
                fixed="35 mg a week for everyone",
                iwpc_clinical="The IWPC's formula from age, size, race and other drugs",
                iwpc_genetic="The IWPC's formula that adds VKORC1 and CYP2C9",
            ),
            score=Score("right_band", sample="patient", margin=0.01),
            limits=(Limit("two_bands_off", at_most=0.01),),
            compared=("too_high", "too_low", "two_bands_off", "right_if_low", "right_if_high"),
        ),
        _task(
            "regime",
            "A treatment plan over several stages, from a sequential trial or from records",
            options="rlapps_therapy.regime.problem:Options",
            problem_for="rlapps_therapy.regime.problem:problem_for",
            data=DataFiles(
                "a trial or records; see `rlapps therapy example trial`",
                read="rlapps_therapy.regime.problem:describe",
            ),
            tuning=Tuning("regime-q"),
            baselines=(
                *_baselines("regime", best_fixed="The best treatment on average in each situation"),
                Baseline("as-treated", "What the participants were given"),
                Baseline("optimum", "The best plan; only the built-in trial has a known one"),
            ),
            score=Score("outcome", sample="participant"),
            limits=(Limit("unsupported", at_most=0.05),),
            episodes=20_000,
        ),
    ]


@hookimpl
def rlapps_agents() -> list[Agent]:
    return [
        Agent(
            id="regime-q",
            summary="Fitted Q with linear models, for a treatment plan over several stages",
            learner="rlapps_therapy.regime.learner:RegimeQ",
            settings="rlapps_therapy.regime.learner:RegimeSettings",
            steps=1000,
            step_unit="resamples",
            needs=(SEQUENTIAL_TRIAL,),
            handles=("no simulator",),
            improves_steadily=True,
        )
    ]


@hookimpl
def rlapps_commands() -> list[Command]:
    summary = "Report on a glucose sensor's export, or print an example file"
    export = DataFiles(
        "a glucose sensor's export", 1, read="rlapps_therapy.insulin.sensor:describe"
    )
    return [Command("therapy", summary, "rlapps_therapy.commands:command", {"glucose": export})]


@hookimpl
def rlapps_operations() -> list[Operation]:
    builds = {
        "insulin-limits": "insulin.operations:Limits",
        "insulin-dose": "insulin.operations:Dose",
        "basal-bolus": "insulin.operations:BasalBolus",
        "propofol-limits": "propofol.operations:Limits",
        "propofol-rate": "propofol.operations:Rate",
        "titration-limits": "titration.operations:Limits",
        "titration-orders": "titration.operations:Orders",
        "nomogram": "titration.operations:Nomogram",
        "warfarin-limits": "warfarin.operations:Limits",
        "warfarin-terms": "warfarin.operations:Terms",
        "insulin-history": "insulin.operations:History",
        "insulin-pd": "insulin.operations:Pd",
        "propofol-history": "propofol.operations:History",
        "propofol-pid": "propofol.operations:Pid",
        "titration-forecast": "titration.operations:Forecast",
        "regime-rule": "regime.design:Rule",
    }
    return [Operation(f"therapy-{k}", 1, f"rlapps_therapy.{code}") for k, code in builds.items()]

"""Treatment and dosing, for research."""

from rlapps.api import Baseline, Recipe, Score, Task, Tuning, hookimpl

RESEARCH_ONLY = "For research only. Not for treating patients."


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
                Baseline("optimum", "The best possible on this model", "rlapps.api:optimal_policy"),
            ),
            score=Score("survival", sample="patient", margin=0.002),
            length_metric="steps_in_care",
            explores=False,
            notice=RESEARCH_ONLY,
        )
    ]

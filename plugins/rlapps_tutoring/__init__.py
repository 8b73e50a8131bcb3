"""Teaching: which skill next, when to stop practising, and when to review a card."""

from rlapps.api import (
    Agent,
    Baseline,
    Command,
    DataFiles,
    Limit,
    Operation,
    Range,
    Score,
    Task,
    Tuning,
    hookimpl,
)

RLAPPS_API = 2

_UNLIKE = ("shifted_learners", "pfa_learners")
_MOST_FILES = 100


def _baselines(module: str, summaries: dict[str, str]) -> tuple[Baseline, ...]:
    return tuple(
        Baseline(id, summary, f"rlapps_tutoring.{module}:{id.replace('-', '_')}")
        for id, summary in summaries.items()
    )


@hookimpl
def rlapps_tasks() -> list[Task]:
    return [
        Task(
            id="tutoring/next-skill",
            summary="Choose the skill to practise next, within a budget of problems",
            problem="rlapps_tutoring.next_skill:problem",
            problem_for="rlapps_tutoring.next_skill:problem",
            options="rlapps_tutoring.next_skill:Options",
            data=DataFiles(
                "logs of answers, and a table of prerequisites",
                at_most=_MOST_FILES,
                read="rlapps_tutoring.next_skill:read",
            ),
            tuning="rlapps_tutoring.next_skill:tuning",
            baselines=_baselines(
                "next_skill",
                {
                    "fixed-order": "Each skill in the course's order, until its belief is 0.95",
                    "round-robin": "Every skill in turn",
                    "lowest-belief": "The skill least likely to be known",
                    "greedy": "The skill most likely to be learned on this problem",
                },
            ),
            score=Score("mastered", "share of skills", sample="simulated learner", margin=0.005),
            episodes=10_000,
            compared=_UNLIKE,
        ),
        Task(
            id="tutoring/mastery",
            summary="Give an example, a hint or a problem, or stop practising a skill",
            problem="rlapps_tutoring.mastery:problem",
            problem_for="rlapps_tutoring.mastery:problem",
            options="rlapps_tutoring.mastery:Options",
            data=DataFiles(
                "logs of answers", at_most=_MOST_FILES, read="rlapps_tutoring.course:read_logs"
            ),
            tuning=Tuning("mastery-planner"),
            baselines=_baselines(
                "mastery",
                {
                    "threshold": "Problems until the belief in mastery is 0.95",
                    "three-in-a-row": "Problems until three in a row are right",
                },
            ),
            score=Score(
                "minutes",
                "for a skill",
                higher_is_better=False,
                sample="simulated learner",
                relative_margin=0.02,
            ),
            limits=(Limit("mastered_shortfall", at_most=0.002),),
            episodes=20_000,
            compared=(
                "mastered",
                *(
                    f"{kind}_{what}"
                    for kind in ("shifted", "pfa")
                    for what in ("minutes", "mastered")
                ),
            ),
        ),
        Task(
            id="tutoring/review",
            summary="Choose when to show a flashcard again, within a budget of study time",
            problem="rlapps_tutoring.review:problem",
            options="rlapps_tutoring.review:Options",
            data=DataFiles(
                "logs of flashcard reviews",
                at_most=_MOST_FILES,
                read="rlapps_tutoring.review_log:read",
            ),
            tuning=Tuning("review-planner"),
            baselines=_baselines(
                "review",
                {
                    "fsrs": "Review when FSRS's chance of recall falls to a fixed retention",
                    "sm-2": "SuperMemo 2: intervals grow by an ease factor",
                    "leitner": "Intervals double, and return to one day after a lapse",
                },
            ),
            score=Score("recall", "mean over all days", sample="simulated card", margin=0.001),
            limits=(Limit("budget_used", at_most=1.02),),
            episodes=50_000,
            compared=(
                "seconds",
                *(
                    f"{kind}_{what}"
                    for kind in ("shifted", "half_life")
                    for what in ("recall", "seconds")
                ),
            ),
        ),
    ]


@hookimpl
def rlapps_agents() -> list[Agent]:
    return [
        Agent(
            id="skill-index",
            summary="Learns a priority for each skill, starting from greedy, by evolution",
            learner="rlapps_tutoring.skill_search:SkillSearch",
            settings="rlapps_tutoring.skill_search:SearchSettings",
            steps=20_000_000,
            needs=("a course of skills",),
            ranges={
                "sigma": Range(0.05, 1.0, log=True),
                "learning_rate": Range(0.02, 0.3, log=True),
                "population": (16, 32, 64),
            },
            improves_steadily=True,
        ),
        Agent(
            id="mastery-planner",
            summary="The quickest plan over beliefs that masters as many as the threshold does",
            learner="rlapps_tutoring.mastery_planner:MasteryPlanner",
            settings="rlapps_tutoring.mastery_planner:PlannerSettings",
            steps=14,
            needs=("a lesson to master",),
            ranges={"margin": Range(0.0, 0.2)},
            step_unit="rounds",
            improves_steadily=True,
        ),
        Agent(
            id="review-planner",
            summary="Plans intervals by stability and difficulty, within a budget of time",
            learner="rlapps_tutoring.review_planner:ReviewPlanner",
            settings="rlapps_tutoring.review_planner:PlannerSettings",
            steps=12,
            needs=("a deck of cards",),
            ranges={"horizon": Range(0.5, 10.0, log=True)},
            step_unit="rounds",
            improves_steadily=True,
        ),
    ]


@hookimpl
def rlapps_operations() -> list[Operation]:
    classes = {
        "skill-beliefs": "skill_operations:SkillBeliefs",
        "skill-index": "skill_operations:SkillIndex",
        "skill-order": "skill_operations:SkillOrder",
        "mastery-beliefs": "mastery_operations:MasteryBeliefs",
        "mastery-plan": "mastery_operations:MasteryPlan",
        "stopping-rule": "mastery_operations:StoppingRule",
        "activity-limit": "mastery_operations:ActivityLimit",
        "card-memory": "review_operations:CardMemory",
        "interval-table": "review_operations:IntervalTable",
        "interval": "review_operations:Interval",
    }
    return [Operation(f"tutoring-{k}", 1, f"rlapps_tutoring.{code}") for k, code in classes.items()]


@hookimpl
def rlapps_commands() -> list[Command]:
    summary = "Fit a model of your learners to a log, and score it"
    logs = DataFiles(
        "logs of answers or of reviews", 1, _MOST_FILES, read="rlapps_tutoring.command:read"
    )
    return [Command("tutoring", summary, "rlapps_tutoring.command:command", {"fit": logs})]

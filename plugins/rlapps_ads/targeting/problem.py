"""The targeting problem, on the simulator or on a log."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field

from rlapps.api import Policy, Problem, Recipe, Tuning, UserError, play, random_policy, seeds
from rlapps.api.logs import LOG, LogOptions, inspect_log, log_problem
from rlapps.api.policies import best_choice_policy
from rlapps.api.scoring import Measurement, Sample, measurement
from rlapps_ads.targeting import market

_VISITORS = 200_000
_NOT_OF_ADS = "This log is not of single choices among ads. Try the task logs/episodes."


class Options(LogOptions):
    reward_window: float = Field(
        600, ge=0, le=1e9, description=LogOptions.model_fields["reward_window"].description
    )

    @property
    def rows(self) -> Literal["decisions"]:
        return "decisions"


def read(options: Options, data: Sequence[Path]) -> list[str]:
    log, _, notes = inspect_log(options, data, candidates=True, default_reward=0.0)
    sizes = log.actions.columns.sizes
    if log.ends is not None or len(sizes) > 1 or not sizes.all():
        raise UserError(_NOT_OF_ADS)
    return notes


def problem(
    options: Options,
    data: Sequence[Path],
    scored: Policy | None = None,
    origin: Policy | None = None,
) -> Problem:
    if data:
        logged = log_problem(
            options, data, scored=scored, origin=origin, candidates=True, default_reward=0.0
        )
        if logged.max_steps > 1 or logged.lacks("one discrete action"):
            raise UserError(_NOT_OF_ADS)
        return logged
    simulated = Problem(
        market.VISITORS,
        market.ADS,
        market.make_env,
        max_steps=1,
        batch_limit=8192,
        measures=("click_chance", "regret"),
        reward_window_seconds=options.reward_window,
        default_reward=0.0,
        notes=(
            "The market is synthetic. Scores are from the week after training, with some new ads.",
        ),
    )

    def oracle(sample: Sample) -> dict[str, Measurement]:
        visitors = seeds(sample.episodes, sample.stream, sample.seed)
        found = play(simulated, random_policy(simulated), visitors).measures
        return {"oracle": measurement(found["click_chance"] + found["regret"], {})}

    return replace(simulated, hindsight=oracle)


def problem_from(options: Options, data: Sequence[Path], origin: Policy) -> Problem:
    return problem(options, data, origin=origin)


def tuning(problem: Problem) -> Tuning:
    if LOG in problem.offers:  # Its graded probabilities leave a good log for the next estimate.
        return Tuning("squarecb", {"bandit": Recipe(len(problem.offers[LOG]) or 1)})
    return Tuning("linucb", {"bandit": Recipe(_VISITORS)})


def most_clicked(problem: Problem) -> Policy | None:
    return best_choice_policy(problem, _VISITORS)

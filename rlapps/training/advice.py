"""What a poor run's curves suggest."""

from collections.abc import Iterator, Sequence

import numpy as np

from rlapps.evaluation.across_seeds import verdict_of
from rlapps.evaluation.gate import limit_faults
from rlapps.evaluation.scores import Evaluation, paired_difference
from rlapps.output import number
from rlapps.training.plan import Plan
from rlapps.training.runner import Point

_CLEARLY = 2.0  # Standard errors.
_FEWEST_STEPS = 5000  # A curve that is flat for fewer says nothing.


def _is_poor(evaluation: Evaluation, threshold: float | None) -> bool:
    measured = evaluation.measured
    gaps = (paired_difference(measured, rival) for rival in evaluation.rivals.values())
    unbeaten = any(verdict_of(gap, True) != "better" for gap in gaps)
    unsolved = threshold is not None and measured.score.mean < threshold
    return unbeaten or unsolved or bool(limit_faults(evaluation.task, measured))


def _from_curve(curve: Sequence[Point], plan: Plan, evaluation: Evaluation) -> Iterator[str]:
    scores, last = np.array([point.metrics["validation"] for point in curve]), curve[-1]
    late = np.array([point.steps > last.steps * 2 / 3 for point in curve])
    noise = _CLEARLY * max(last.error, curve[int(scores.argmax())].error)
    more = "more --time" if plan.seconds else "more --steps, or a --time"
    random = evaluation.rivals.get("random")
    learned = (
        not random or verdict_of(paired_difference(evaluation.measured, random), True) == "better"
    )
    if late.all() or last.steps < _FEWEST_STEPS:
        yield f"The budget was too small to show a trend. Give it {more}."
    elif scores[late].max() > scores[~late].max() + noise / 2:
        yield f"Validation was still rising in the last third of the run. Give it {more}."
    elif learned and scores[late].max() < scores.max() - max(noise, 0.2 * np.ptp(scores)):
        yield (
            f"Validation peaked at {curve[int(scores.argmax())].steps:,} steps and then fell, so "
            "learning is unstable. Lower learning_rate, or for ppo set target_kl=0.02."
        )
    elif not learned:
        yield (
            f"It never did clearly better than random play, in {last.steps:,} steps. Give it "
            f"{more}. If that does not help, check that the observation holds what a good decision "
            "needs, and reward progress as well as the goal."
        )
    else:
        yield (
            "Validation levelled off, so more of the same is unlikely to help. Try a longer view "
            "(--set gamma=0.999), memory (--set network=lstm) or `rlapps sweep --trials 20`."
        )
    played = last.metrics.get("episode_return", -np.inf)
    if played > scores.max() + max(2 * noise, 0.2 * abs(scores.max())):
        yield (
            f"Training episodes earn {number(played)}, well above validation. "
            + (
                "What it learned may not carry over to the --eval-option."
                if plan.recipe.options.get("eval_options")
                else "It may loop unless it acts at random. Memory can mend that: frame_stack=4."
            )
        )
    if last.metrics.get("explained_variance", 1) < 0.05 and learned:
        yield "Its critic cannot predict the return. The observation may lack what decides it."


def advice_on(
    evaluation: Evaluation, curve: Sequence[Point], plan: Plan, threshold: float | None
) -> list[str]:
    """Nothing for a run that beat every baseline, kept its limits and reached any threshold."""
    if not _is_poor(evaluation, threshold) or not curve[-1].steps:
        return []
    advice = list(_from_curve(curve, plan, evaluation))
    if limit_faults(evaluation.task, evaluation.measured):
        ever = any(not point.metrics.get("beyond_limits") for point in curve)
        advice.append(
            "The limits held on validation but not on the test, so ask for a little more."
            if ever
            else "No checkpoint kept the limits. They may need more training, or be out of reach."
        )
    main = evaluation.task.baselines[0]
    if not main.servable and not plan.imitate:
        gap = paired_difference(evaluation.measured, evaluation.rivals[main.id])
        advice += [f"To start from {main.id} and improve on it, add --imitate."] * (gap.mean < 0)
    return advice

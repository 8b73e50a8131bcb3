"""ads/creative-test: learn on earlier tests, and score on the latest."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rlapps.api import (
    Booleans,
    Box,
    Composite,
    Policy,
    Problem,
    Recipe,
    Tuning,
    UserError,
    play,
    seeds,
    stage,
    with_view,
)
from rlapps.api.records import holding_out, seen
from rlapps.api.scoring import TEST, VALIDATION, Measurement, Sample, measurement, ratio_samples
from rlapps_ads.creative_test import simulator
from rlapps_ads.creative_test.baselines import best_trial
from rlapps_ads.creative_test.operations import ABSENT, MAX_CREATIVES
from rlapps_ads.creative_test.options import Options
from rlapps_ads.creative_test.past_tests import Tests, made_up, read_tests

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEAST_TO_LEARN = 8
_VALIDATION_PLAYS = 1000
_MOST_LUCK = 0.75  # Of the variance. Past that, over half of a replay's lift is luck.

_COUNTS = Box(shape=(MAX_CREATIVES,), low=(ABSENT,), padding=ABSENT)
_OBSERVATIONS = Composite(parts=(_COUNTS, _COUNTS), keys=("impressions", "clicks"))
_EXAMPLE = {"impressions": [900, 1200, 400], "clicks": [9, 20, 5]}
_SHARES = Box(shape=(MAX_CREATIVES,), low=(ABSENT,), high=(1,), padding=ABSENT)
_FEATURES = Box(shape=(3,), names=("progress", "log_clicks_left", "log_creatives"))
_CHOICES = Box(shape=(2,), low=(-0.5, -4), high=(2.5, 1), names=("optimism", "log_softness"))


def _played(
    whole: Problem, options: Options, tests: Tests, policy: Policy, sample: Sample
) -> Measurement:
    """The lift in all tests' clicks together. Each is played equally often, and is one sample."""
    plays = _VALIDATION_PLAYS if sample.stream == VALIDATION else sample.episodes
    count, repeats = len(tests), max(1, round(plays / len(tests)))
    starts = seeds(count * repeats, sample.stream, sample.seed) >> np.uint64(1)
    starts = (
        starts - starts % np.uint64(count) + np.tile(np.arange(count, dtype=np.uint64), repeats)
    )
    played = play(replace(whole, make_env=simulator.dynamics(tests, options)), policy, starts)
    metrics = {name: totals.mean() for name, totals in played.measures.items()}
    gains = played.returns.reshape(repeats, count).mean(axis=0) * tests.means.mean()
    return measurement(ratio_samples(gains, tests.means[:, 0]), metrics)


def _best_creative(tests: Tests) -> Measurement:
    gains = np.nanmax(tests.rates - tests.means, axis=1)
    return measurement(ratio_samples(gains, tests.means[:, 0]), {"ended_on_best": 1.0})


def _problem(
    options: Options,
    training: Tests,
    scored_on: Callable[[Sample], Tests],
    notes: Sequence[str],
    every: Tests,
    held: Booleans,
    origin: Policy | None = None,
) -> Problem:
    prior, noisy = training.prior(), bool(np.isfinite(training.impressions).any())

    def scored(score: Callable[[Tests], Measurement], sample: Sample) -> Measurement:
        tests = scored_on(sample)
        if not noisy or sample.stream != TEST:
            return score(tests)
        result, luck = score(tests.denoised()), tests.luck()
        lifts = {"denoised_lift": result.score.mean, "replayed_lift": score(tests).score.mean}
        doubt = f"chance alone explains {luck:.0%} of how the creatives' click rates differ"
        return replace(
            result, metrics=result.metrics | lifts, doubts=(doubt,) * (luck > _MOST_LUCK)
        )

    def judge(policy: Policy, sample: Sample) -> Measurement:
        return scored(lambda tests: _played(whole, options, tests, policy, sample), sample)

    def pictures(policy: Policy, sample: Sample) -> dict[str, "Figure"]:
        from rlapps_ads.creative_test.pictures import traffic_picture

        tests = scored_on(sample)
        replay = replace(whole, make_env=simulator.dynamics(tests, options))
        return {"traffic": traffic_picture(replay, policy, tests.rates[0])}

    whole = Problem(
        _OBSERVATIONS,
        _SHARES,
        simulator.dynamics(training, options),
        options.batches,
        measures=simulator.MEASURES,
        guards=(stage("ads-traffic-shares"),),
        findings={"mean_click_rate": prior.rate, "spread_within_tests": prior.within_test},
        offers={"best trial": cache(lambda: best_trial(training, options))},
        example=tuple(_OBSERVATIONS.encode(_EXAMPLE).tolist()),
        notes=tuple(notes),
        judge=judge,
        pictures=pictures,
        hindsight=lambda sample: {"hindsight": scored(_best_creative, sample)},
    )
    return with_view(
        holding_out(whole, every.records, held, "test", origin, every.counts),
        before=[stage("ads-test-progress", planned=options.impressions, rate=prior.rate)],
        features=_FEATURES,
        choices=_CHOICES,
        after=[stage("ads-optimistic-split", prior=list(prior), floor=options.floor)],
    )


_REPLAYED = (
    "The click rates are drawn together by the share that is noise, so that luck in your data does "
    "not count as lift. replayed_lift takes them as they were observed."
)


def _earlier(tests: Tests, options: Options, path: Path) -> int:
    """How many tests come before those that are held out."""
    held_out = options.held_out or min(500, max(1, len(tests) // 5))
    if len(tests) - held_out < _LEAST_TO_LEARN:
        raise UserError(
            f"{path} has {len(tests):,} usable tests, and it takes {_LEAST_TO_LEARN} to learn from "
            f"besides the {held_out:,} held out. With fewer, train without --data."
        )
    return len(tests) - held_out


def read(options: Options, data: Sequence[Path]) -> list[str]:
    """For `rlapps inspect`."""
    tests, notes = read_tests(data[0])
    held_out = len(tests) - _earlier(tests, options, data[0])
    found = (
        f"There are {len(tests):,} tests of {np.isfinite(tests.rates).sum():,} creatives in all."
    )
    return [f"{found} The latest {held_out:,} would be held out.", *notes]


def problem(options: Options, data: Sequence[Path], origin: Policy | None = None) -> Problem:
    if not data:

        def scored_on(sample: Sample) -> Tests:
            count = _VALIDATION_PLAYS if sample.stream == VALIDATION else sample.episodes
            if count > 10**6:
                raise UserError("This task is scored on at most 1,000,000 tests.")
            return made_up(count, sample.stream, sample.seed)

        note = "The click rates are made up, to look like Upworthy's. Give --data for your own."
        tests = made_up(10_000, 0)
        return _problem(options, tests, scored_on, [note], tests, np.zeros(0, bool), origin)

    tests, notes = read_tests(data[0])
    earlier = _earlier(tests, options, data[0])
    first = earlier - min(500, earlier // 4)
    held = np.arange(len(tests)) >= earlier
    if origin:
        held &= ~seen(tests.records, origin, tests.counts).rows
        if not held.any():
            raise UserError(f"{origin.name} has learned from the latest tests. Give newer ones.")
    parts = {VALIDATION: tests[first:earlier], TEST: tests[held]}
    notes.append(
        f"It learned from {earlier:,} tests, and is scored on the {held.sum():,} after them."
    )
    notes.append(_REPLAYED)
    return _problem(options, tests[:first], lambda s: parts[s.stream], notes, tests, held, origin)


def problem_for(options: Options, data: Sequence[Path], policy: Policy) -> Problem:
    """Every test is held out, but those that the policy learned from."""
    tests, notes = read_tests(data[0])
    known = seen(tests.records, policy, tests.counts).rows
    if known.all():
        raise UserError(f"There is no usable test here that {policy.name} did not learn from.")
    if known.any():
        notes.append(f"Left out {known.sum():,} test(s) that the policy learned from.")
    # With too few earlier tests, test-then-commit gets the advantage of being tuned on all.
    training = tests[known] if known.sum() >= _LEAST_TO_LEARN else tests
    return _problem(options, training, lambda _: tests[~known], [*notes, _REPLAYED], tests, ~known)


def tuning(problem: Problem) -> Tuning:
    """A linear rule for the two choices, evolved for 20 generations."""
    settings = {"net_arch": (), "population": 16, "episodes": 96, "learning_rate": 0.2}
    recipe = Recipe(20 * 16 * 96 * problem.max_steps, settings)
    return Tuning("evolution-strategy", {"evolution-strategy": recipe})

"""The next settings to try, from Optuna's TPE sampler.

The study is built anew from the trials each time, so a resumed sweep has nothing else to restore.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState, create_trial
from pydantic import ValidationError

from rlapps.compiled.rng import seeds
from rlapps.plugin.descriptors import Agent, Range, Score, load
from rlapps.sweeps.pruning import best_by_mark
from rlapps.sweeps.ranges import Span, checked_span
from rlapps.sweeps.records import Entry, Trial
from rlapps.training.runner import merit

_GUIDED_DRAWS, _RANDOM_DRAWS = 3, 300


def _distribution(span: Span) -> BaseDistribution:
    if not isinstance(span, Range):  # By position, since Optuna takes no list as a choice.
        return CategoricalDistribution(range(len(span)))
    if isinstance(span.low, int):
        return IntDistribution(span.low, int(span.high), log=span.log)
    return FloatDistribution(span.low, span.high, log=span.log)


def _value(span: Span, drawn: Any) -> Any:
    if not isinstance(span, Range):
        return span[drawn]
    short = drawn if isinstance(drawn, int) else float(f"{drawn:.3g}")  # People will read it.
    return short if span.low < short < span.high else drawn


def _as_optuna_trial(
    score: Score, entry: Entry, spans: Mapping[str, Span], trial: Trial
) -> FrozenTrial | None:
    """None for the defaults, if they lie outside the ranges."""
    recipe, outcome, params = entry.plan.recipe, trial.outcome, {}
    for name, span in spans.items():
        value = (recipe.settings | trial.tuned)[name]
        if not isinstance(span, Range) and value in span:
            params[name] = span.index(value)
        elif (
            isinstance(span, Range)
            and type(value) in (int, float)
            and span.low <= value <= span.high
        ):
            params[name] = value
        else:
            return None
    facts: dict[str, Any] = {"state": TrialState.RUNNING}
    if outcome and outcome.status == "finished":
        within, value = merit(score, outcome.validation)
        facts = {"value": value, "constraints": {"limits": -within}}
    elif outcome:  # Optuna would forget a failed trial, and go on trying such settings.
        curve = outcome.standing.curve if outcome.status == "pruned" else []
        best = best_by_mark(score, curve, recipe.steps)
        facts = {
            "state": TrialState.PRUNED,
            "intermediate_values": {mark: value for mark, (_, value) in best.items()},
        }
    distributions = {name: _distribution(span) for name, span in spans.items()}
    return create_trial(params=params, distributions=distributions, **facts)


def propose(
    score: Score, agent: Agent, entry: Entry, trials: Sequence[Trial], total: int
) -> dict[str, Any] | None:
    """Settings that the agent accepts and that none of `trials` has, or None if none are left."""
    recipe, model = entry.plan.recipe, load(agent.settings)
    spans = {name: checked_span(agent, name, span) for name, span in entry.ranges.items()}
    distributions = {name: _distribution(span) for name, span in spans.items()}
    tried = [recipe.settings, *(recipe.settings | trial.tuned for trial in trials)]
    seed = int(seeds(1, recipe.seed, len(trials))[0] >> 32)
    guided = optuna.samplers.TPESampler(seed=seed, n_startup_trials=min(max(total // 3, 4), 10))
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(direction="maximize", sampler=guided)
    finally:
        optuna.logging.set_verbosity(verbosity)
    study.add_trials(
        filter(None, (_as_optuna_trial(score, entry, spans, trial) for trial in trials))
    )
    for attempt in range(_GUIDED_DRAWS + _RANDOM_DRAWS):
        if attempt == _GUIDED_DRAWS:
            study.sampler = optuna.samplers.RandomSampler(seed + 1 >> 1)
        drawn = study.ask(distributions).params
        tuned = {name: _value(span, drawn[name]) for name, span in spans.items()}
        try:
            model.model_validate(recipe.settings | tuned)
        except ValidationError:
            continue
        if recipe.settings | tuned not in tried:
            return tuned
    return None

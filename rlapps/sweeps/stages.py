"""Which trial comes next, and who leads. Both follow from the trials so far, on validation alone.

The search tries settings on one seed. Its best, and the defaults, are then compared over several
seeds. The winner of that is trained again on fresh ones, so that its score owes nothing to the luck
that got it chosen.
"""

from collections.abc import Sequence
from statistics import fmean

from rlapps.plugin.descriptors import Score
from rlapps.sweeps.records import History, Outcome, SweepPlan, SweepStage, Trial, finished
from rlapps.training.plan import agent_of
from rlapps.training.runner import merit
from rlapps.training.setup import Setup


def at(history: History, stage: SweepStage, entry: int | None = None) -> list[Trial]:
    return [t for t in history.trials if t.stage == stage and entry in (None, t.entry)]


def best_of(score: Score, trials: Sequence[Trial]) -> tuple[Trial, Outcome] | None:
    return max(finished(trials), key=lambda pair: merit(score, pair[1].validation), default=None)


def ranked(score: Score, history: History) -> list[list[Trial]]:
    """The trials of each contender, best first. Failed seeds count first, and then the limits."""
    groups: dict[tuple[int, int | None], list[Trial]] = {}
    for trial in at(history, "compare"):
        groups.setdefault((trial.entry, trial.found_by), []).append(trial)
    # One agent may have a measure of merit that another lacks.
    measured = [set(outcome.validation) for _, outcome in finished(at(history, "compare"))]
    shared = set.intersection(*measured) if measured else set()

    def standing(trials: list[Trial]) -> tuple[float, ...]:
        merits = [
            merit(score, {k: v for k, v in o.validation.items() if k in shared | {"beyond_limits"}})
            for _, o in finished(trials)
        ]
        return len(merits), *map(fmean, zip(*merits, strict=True))

    return sorted(groups.values(), key=standing, reverse=True)  # A tie goes to the earlier.


def _contenders(score: Score, history: History) -> list[Trial]:
    """For each agent, its defaults unless they failed, and the best other settings found."""
    found = []
    for index in range(len(history.plan.entries)):
        searched = at(history, "search", index)
        if not searched or searched[0].status == "finished":
            found.append(Trial(number=0, stage="search", entry=index, seed=0))
        if best := best_of(score, searched[1:]):
            found.append(best[0])
    return found


def _next_search(setup: Setup, history: History) -> Trial | None:
    plan, number = history.plan, len(history.trials) + 1
    tuned = [index for index, entry in enumerate(plan.entries) if entry.ranges]
    for index in sorted(tuned, key=lambda index: len(at(history, "search", index))):
        entry, earlier = plan.entries[index], at(history, "search", index)
        trial = Trial(number=number, stage="search", entry=index, seed=entry.plan.recipe.seed)
        if not earlier:
            return trial
        if len(earlier) < plan.trials:
            from rlapps.sweeps.search import propose

            agent = agent_of(setup, entry.plan.recipe.agent)
            if settings := propose(setup.task.score, agent, entry, earlier, plan.trials):
                return trial.model_copy(update={"tuned": settings, "found_by": number})
    return None


def _next_seed(history: History, stage: SweepStage, contenders: Sequence[Trial]) -> Trial | None:
    index, seeds = len(at(history, stage)), history.plan.seeds_of(stage)
    if index >= len(contenders) * len(seeds):
        return None
    seed, like = seeds[index // len(contenders)], contenders[index % len(contenders)]
    settings = like.model_dump(include={"entry", "tuned", "found_by"})
    return Trial(number=len(history.trials) + 1, stage=stage, seed=seed, **settings)


def upcoming(setup: Setup, history: History) -> Trial | None:
    """None if the trials under way must end first, or if nothing is left to do."""
    score = setup.task.score
    if all(t.stage == "search" for t in history.trials) and (trial := _next_search(setup, history)):
        return trial
    if not all(trial.outcome for trial in at(history, "search")):
        return None
    contenders = _contenders(score, history)
    if len(contenders) > 1:
        trial = _next_seed(history, "compare", contenders)
        if trial or not all(trial.outcome for trial in at(history, "compare")):
            return trial
        leader = ranked(score, history)[0]
        contenders = leader[:1] if finished(leader) else []
    return _next_seed(history, "final", contenders)


def most_by_stage(plan: SweepPlan) -> tuple[int, int, int]:
    """Failures and a small range can leave fewer trials."""
    tuned = sum(bool(entry.ranges) for entry in plan.entries)
    contenders = len(plan.entries) + tuned * (plan.trials > 1)
    return tuned * plan.trials, plan.seeds * contenders * (contenders > 1), plan.seeds


def most_trials(history: History) -> int:
    return sum(most_by_stage(history.plan))

"""Making a problem remember what is learned from it, and check what it scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from rlapps.errors import UserError
from rlapps.policy.runtime import Policy
from rlapps.records.digests import Records
from rlapps.records.learning import LEARNED, OldPrints, learned, seen
from rlapps.spaces import Booleans
from rlapps.tasks.problem import Problem
from rlapps.tasks.scoring import TEST, Measurement, Sample


@dataclass(frozen=True)
class _Checked:
    """It stands in for a task's judge, attributes and all."""

    judge: Callable[[Policy, Sample], Measurement]
    doubt_of: Callable[[Policy], str]

    def __call__(self, policy: Policy, sample: Sample) -> Measurement:
        doubt = self.doubt_of(policy) if sample.stream == TEST else ""
        result = self.judge(policy, sample)
        return replace(result, doubts=(doubt, *result.doubts)) if doubt else result

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "judge"), name)


def holding_out(
    problem: Problem,
    records: Records,
    test: Booleans,
    noun: str,
    origin: Policy | None = None,
    old_prints: OldPrints = None,
    refusal: str = "",
) -> Problem:
    """`problem`, whose judge scores on the `test` records. Call this before `with_view`.

    Its policies count as having learned from the other records, and from the `origin`'s. A policy
    that has learned from test records gets no verdict, or with a `refusal` no score.
    """
    known, judge = learned(records, test, origin), problem.judge
    assert judge is not None

    def doubt_of(policy: Policy) -> str:
        its = policy.manifest.facts
        if not test.any() or (not origin and known.facts and known.facts.items() <= its.items()):
            return ""
        found = seen(records, policy, old_prints)
        if not (count := found.rows[test].sum()):
            return found.doubt
        if refusal:
            raise UserError(refusal)
        return f"it learned from {count:,} of the {test.sum():,} {noun}s that score it"

    return replace(
        problem,
        offers={**problem.offers, LEARNED: known},
        facts={**problem.facts, **known.facts},
        judge=_Checked(judge, doubt_of),
    )

"""Promoting a version to an alias on fresh evidence, and rolling back."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from rlapps.data import Data, frozen
from rlapps.errors import UserError
from rlapps.evaluation import gate
from rlapps.loading import fetch, parse, registry, version_of
from rlapps.plugin.settings import Settings
from rlapps.policy.runtime import Policy
from rlapps.tables.source import DateOrder
from rlapps.training.evidence import Evidence, OnLog, OnTask
from rlapps.training.own_tasks import CodeLike, TaskLike
from rlapps.training.plan import promised_limits
from rlapps.training.scoring import record_evaluation, setup_for, with_inputs
from rlapps.training.spelling import Words, with_shorthands
from rlapps_registry import promotions, versions
from rlapps_registry.store import Store

logger = logging.getLogger(__name__)

_ATTEMPTS = 20


class RefusedError(UserError):
    """The evidence did not allow a promotion. `event` is its entry in the history."""

    def __init__(self, event: promotions.Event) -> None:
        reasons = "; and ".join((event.evidence or {})["faults"])
        advice = f"{(event.evidence or {}).get('advice', '')}\n".lstrip()
        super().__init__(
            f"{event.name}:{event.version} was not promoted to {event.alias}: {reasons}.\n{advice}"
            "To promote it anyway, add --force."
        )
        self.event = event


def _weighed(
    store: Store,
    version: versions.Version,
    policy: Policy,
    holder: int | None,
    source: Evidence,
    tolerated: Mapping[str, Any],
) -> dict[str, Any]:
    held, faults = None, []
    if holder is not None:
        try:
            held = fetch(store, versions.find(store, version.name, holder))
            faults = gate.interface_faults(policy, held)
        except UserError as error:
            faults.append(f"the holder cannot be scored ({error})")
    evaluation, margin = source.compare(policy, held, faults), None
    task, measured = evaluation.task, evaluation.measured
    task = replace(task, score=replace(task.score, **tolerated))
    for name, rival in evaluation.rivals.items():
        faults += gate.score_faults(task, measured, rival, name)
        margin = gate.margin(task, rival.score) if margin is None else margin
    if not evaluation.rivals and not faults:
        faults.append("the task has no baseline to compare it with")
    promised = promised_limits(policy.manifest.provenance)
    uses = record_evaluation(store, version, "promote", evaluation, source.options, source.data)
    return with_inputs(evaluation, source.options, source.data) | {
        "seed": evaluation.sample.seed,
        "margin": margin,
        "earlier_uses": uses,
        "faults": faults + gate.limit_faults(task, measured, promised),
    }


def promote(
    policy: str,
    to: str,
    task: TaskLike | None = None,
    *,
    force: bool = False,
    episodes: int | None = None,
    seed: int | None = None,
    options: Mapping[str, Any] | None = None,
    data: Data = (),
    log: Data = (),
    columns: Mapping[str, str] | None = None,
    where: Mapping[str, Any] | None = None,
    date_order: DateOrder | None = None,
    discount: float = 1.0,
    margin: float | str | None = None,
    assume: Words = (),
    cap: float | None = None,
    metrics: Words = (),
    limits: Words = (),
    baseline: CodeLike = (),
    eval_options: Mapping[str, Any] | None = None,
    wrappers: CodeLike = (),
) -> promotions.Event:
    """Move the alias `to` if the policy is shown to be no worse than its holder.

    With `log`, the evidence is off-policy estimates, and the options are those of `estimate`.
    `margin` is the loss that need not be ruled out: a number, or a share such as "2%".
    """
    options = with_shorthands(
        options, columns, where, date_order, assume, cap, metrics, limits, eval_options
    )
    data, log = frozen(data), frozen(log)
    tolerated = {} if margin is None else gate.margin_of(margin)
    named = task is not None or bool(wrappers)
    if log and (named or data or episodes or baseline):
        raise UserError(
            "--log is the evidence itself. Leave out --task, --data, --episodes, --baseline and "
            "--wrapper."
        )
    with registry() as store:
        versions.check_alias(to)
        version = version_of(store, parse(policy))
        candidate = fetch(store, version)  # Not even force promotes a file that does not load.
        source: Evidence | None = None
        try:
            if log:
                source = OnLog(log, options, discount)
            else:
                setup = setup_for(candidate, version, task, options, data, baseline, wrappers)
                chosen = named or bool(options.keys() - Settings.option_of_flag.keys())
                source = OnTask(setup, episodes, seed, chosen, bool(baseline))
        except UserError as error:
            if not force or named or baseline or options or data or log:
                raise
            evidence: dict[str, Any] = {"faults": [f"it could not be scored ({error})"]}
        for attempt in range(_ATTEMPTS, 0, -1):
            holder = versions.aliases_of(store, version.name).get(to)
            if source:
                evidence = _weighed(store, version, candidate, holder, source, tolerated)
            try:
                passed = not evidence["faults"]
                event = promotions.promote(
                    store, version, to, holder, evidence, passed=passed, force=force
                )
                break
            except promotions.HolderChangedError:
                if attempt == 1:
                    raise
                logger.warning("The alias moved meanwhile. Comparing with its new holder.")
    if event.outcome == "refused":
        raise RefusedError(event)
    return event


def rollback(reference: str) -> promotions.Event:
    """Give `NAME@ALIAS` back to its previous holder."""
    parsed = parse(reference)
    if parsed.alias is None:
        raise UserError(f"Say which alias to roll back, as in {parsed.name}@production.")
    with registry() as store:
        return promotions.rollback(store, parsed.name, parsed.alias, verify=partial(fetch, store))

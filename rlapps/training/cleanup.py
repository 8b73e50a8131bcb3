"""Deleting runs, versions and checkpoints, by name or by age."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from rlapps.data import prune_snapshots
from rlapps.errors import UserError
from rlapps.loading import parse, version_of
from rlapps.training.folders import folder_of, status_of
from rlapps_registry import deletion, promotions, runs, versions
from rlapps_registry.store import Store


@dataclass
class Deletion:
    policies: list[versions.Version] = field(default_factory=list)
    records: list[runs.RunRecord] = field(default_factory=list)
    checkpoints_only: bool = False

    def listed(self) -> list[dict[str, str]]:
        kind = "checkpoint" * self.checkpoints_only
        named = [{"id": version.id, "kind": "version"} for version in self.policies]
        return named + [{"id": run.id, "kind": kind or runs.kind_of(run)} for run in self.records]


def _with_trials(store: Store, run: runs.RunRecord) -> list[runs.RunRecord]:
    """A sweep comes last, so that deleting it can be taken up again after a crash."""
    return [*(runs.trials_of(store, run.id) if runs.kind_of(run) == "sweep" else ()), run]


def by_name(store: Store, references: Sequence[str], checkpoints_only: bool) -> Deletion:
    """Everything is checked before anything is deleted."""
    chosen = Deletion(checkpoints_only=checkpoints_only)
    for reference in references:
        if re.fullmatch(r"[0-9a-f]{4,32}", reference) or checkpoints_only:
            chosen.records.append(runs.get(store, reference))
        elif (parsed := parse(reference)).number is None and parsed.alias is None:
            raise UserError(f"Give a run's id, or a version such as {parsed.name}:1.")
        else:
            chosen.policies.append(version_of(store, parsed))
    chosen.policies = list({version.id: version for version in chosen.policies}.values())
    chosen.records = list({run.id: run for run in chosen.records}.values())
    for version in chosen.policies:
        deletion.require_no_alias(version)
    for run in chosen.records:
        if (sweep := run.tags.get("sweep")) and sweep not in [r.id for r in chosen.records]:
            raise UserError(f"The run {run.id} is a trial, and goes only with its sweep, {sweep}.")
        if status_of(store, run) == "running":
            raise UserError(f"The run {run.id} is still running. Stop it first.")
        if checkpoints_only and not folder_of(store, run).path.exists():
            raise UserError(f"The run {run.id} has no checkpoint here.")
        parts = [] if checkpoints_only else _with_trials(store, run)
        for version in (made for part in parts for made in versions.of_run(store, part.id)):
            deletion.require_no_alias(version)
            if version not in chosen.policies:
                raise UserError(
                    f"The {runs.kind_of(run)} {run.id} is the record of {version.id}. "
                    f"To delete both: rlapps delete {version.id} {run.id}"
                )
    chosen.records = [run for run in chosen.records if runs.kind_of(run) != "trial"]
    return chosen


def _needed(store: Store, every: list[versions.Version]) -> Iterator[str]:
    """What a bare name, an alias or one rollback leads to."""
    yield from {v.name: v.id for v in sorted(every, key=lambda v: v.number)}.values()
    for version in every:
        for alias in version.aliases:
            yield version.id
            if earlier := promotions.previous_holder(store, version.name, alias):
                yield earlier.id


def _last_active(run: runs.RunRecord) -> datetime:
    return max(run.started, datetime.fromtimestamp(float(run.tags.get("heartbeat", 0)), UTC))


def by_age(store: Store, days: float, checkpoints_only: bool) -> Deletion:
    now = datetime.now(UTC)
    records = list(runs.newest_first(store))
    old = [run for run in records if now - _last_active(run) >= timedelta(days)]
    old = [run for run in old if "sweep" not in run.tags and status_of(store, run) != "running"]
    if checkpoints_only:
        return Deletion([], [run for run in old if folder_of(store, run).path.exists()], True)
    every = list(versions.every(store))
    needed = set(_needed(store, every))
    needed |= {version.id for version in every if now - version.created < timedelta(days)}
    kept_runs = {version.run for version in every if version.id in needed}
    kept_runs |= {run.tags.get("sweep", "") for run in records if run.id in kept_runs}
    return Deletion(
        [version for version in every if version.id not in needed],
        [run for run in old if run.id not in kept_runs],
    )


def delete(store: Store, chosen: Deletion) -> None:
    for version in chosen.policies:
        deletion.delete_version(store, version.name, version.number)
    for run in chosen.records:
        folder = folder_of(store, run)
        with folder.held():
            for part in [] if chosen.checkpoints_only else _with_trials(store, run):
                deletion.delete_run(store, part.id)
            folder.remove()
    prune_snapshots(store.locations)

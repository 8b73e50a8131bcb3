"""What --from names: a policy's weights, its frozen representation, or the steps of a log."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from rlapps.agents.learner import Learner, WarmStarting
from rlapps.agents.transfer import Experience, Freezing, Replaying, no_replay
from rlapps.data import Data, Frame, PathLike, as_paths, data_path, frozen, is_query, with_choices
from rlapps.errors import UserError
from rlapps.evaluation.scores import mismatch
from rlapps.loading import LOG_PREFIX, load_policy, parse
from rlapps.plugin.descriptors import Task, load
from rlapps.plugin.settings import Settings
from rlapps.policy import sealed
from rlapps.policy.manifest import DataFile, Provenance
from rlapps.policy.reading import read_policy
from rlapps.policy.runtime import Policy
from rlapps.tables.choosing import choices_from, split_options
from rlapps.tables.source import WORKBOOKS, file_of
from rlapps.tables.text import COMPRESSED
from rlapps.training.setup import Setup, describe_file, set_up

_LOG_ENDINGS = {".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".dsjson", ".parquet"}
_LOG_ENDINGS |= {".hdf5", ".zip", *WORKBOOKS, *COMPRESSED}
IMPORTED = "imported"  # The agent of a policy that was trained elsewhere.
_STEPS_KIND, _STEPS_FORMAT = "copy of a log", 1


@dataclass(frozen=True)
class Frozen:
    policy: Policy


@dataclass(frozen=True)
class Logged:
    file: DataFile
    steps: Experience


Origin = Policy | Frozen | Logged


def names_a_log(source: PathLike | Frame) -> bool:
    """`log:3` is version 3 of a policy named log, and a policy's file may have any name."""
    if not isinstance(source, str | os.PathLike) or is_query(source):
        return True
    if isinstance(source, str) and source.startswith(LOG_PREFIX):
        return not re.fullmatch(r"v?\d+", source.removeprefix(LOG_PREFIX))
    path = os.path.expanduser(source)  # noqa: PTH111 (Path's methods raise on a long name)
    if any(os.path.isfile(f"{path}{to}/metadata.json") for to in ("", "/data")):  # noqa: PTH113
        return True
    if os.path.isdir(path):  # noqa: PTH112
        return os.sep in path or any(Path(path).rglob("*.parquet"))
    is_path = os.path.isfile(path) or os.sep in path or "#" in path  # noqa: PTH113
    return is_path and file_of(Path(path))[0].suffix.lower() in _LOG_ENDINGS


def set_up_from(
    task: Task,
    options: Mapping[str, Any],
    data: Data,
    source: PathLike | Frame | Policy | None,
    freeze: bool = False,
) -> tuple[Setup, Origin | None]:
    """The task, and what training on it starts from."""
    if source is not None and not isinstance(source, Policy) and names_a_log(source):
        if freeze:
            raise UserError("A log has no representation to freeze. Leave --freeze out.")
        return _with_log(task, dict(options), data, source)
    policy = load_policy(source) if isinstance(source, str | os.PathLike) else source
    assert policy is None or isinstance(policy, Policy)
    if freeze and policy is None:
        raise UserError("--freeze needs the policy to build on. Add --from POLICY.")
    if policy and (trained := policy.manifest.provenance) and trained.task == task.id:
        names = {*load(task.options).inherited, "date_order"}
        options = {k: v for k, v in trained.options.items() if k in names} | dict(options)
    # A frozen representation has seen its data too, so that is no test.
    setup = set_up(task, options, data, origin=policy)
    return setup, Frozen(policy) if freeze and policy else policy


def _with_log(
    task: Task, options: dict[str, Any], data: Data, source: PathLike | Frame
) -> tuple[Setup, Logged]:
    from rlapps.logs.experience import experience_of

    setup, path = set_up(task, options, data, beside_a_log=True), data_path(source)
    # What the task's own files had no use for describes this log.
    about = split_options(options, load(task.options).model_fields)[1]
    for option in ("columns", "where"):
        used = setup.options.get(option, ())
        about[option] = {k: v for k, v in about.get(option, {}).items() if k not in used}
    columns, choices = about.pop("columns"), choices_from(about, [path])
    steps = experience_of(with_choices([path], choices)[0], columns, setup.problem)
    choices.require_obeyed()
    name = source if isinstance(source, str) and source.startswith(LOG_PREFIX) else path.name
    return setup, Logged(DataFile(name=name, sha256=describe_file(path).sha256), steps)


def policy_of(origin: Origin | None) -> Policy | None:
    if isinstance(origin, Frozen):
        return origin.policy
    return origin if isinstance(origin, Policy) else None


def agent_from(origin: Origin | None) -> str:
    """The one that trained it, or that has the network of an imported one."""
    policy = policy_of(origin)
    if not (policy and (trained := policy.manifest.provenance)):
        return ""
    return str(trained.settings.get("agent", "")) if trained.agent == IMPORTED else trained.agent


def sources_of(data: Data) -> tuple[str, ...]:
    """As a config file should name them."""
    return tuple(
        each if isinstance(each, str) and each.startswith(LOG_PREFIX) else str(as_paths(each)[0])
        for each in frozen(data)
    )


def reference_to(source: PathLike | Frame | Policy | None, origin: Origin | None) -> str | None:
    """One that will lead to the same policy from any folder, and after an alias has moved."""
    policy = policy_of(origin)
    is_file = isinstance(source, str | os.PathLike) and (not policy or parse(source).path)
    if is_file and source is not None and not isinstance(source, Policy) and not is_query(source):
        return sources_of(source)[0]
    return policy.name if policy else None


def require_same_spaces(setup: Setup, origin: Origin | None) -> None:
    """A log was checked as it was read."""
    if (policy := policy_of(origin)) is None:
        return
    refusal = f"Cannot start from {policy.name} on {setup.task.id}"
    trained = policy.manifest.provenance
    if trained and trained.agent == IMPORTED and "obstacle" in trained.settings:
        raise UserError(
            f"{refusal}: {trained.settings['obstacle']}. To teach a new network to act as it "
            f"does, give: --baseline {policy.name} --imitate"
        )
    if reason := mismatch(setup.problem, policy, ["observations"]):
        raise UserError(f"{refusal}: {reason}. Every kind of transfer needs the same observations.")
    if origin is policy and (reason := mismatch(setup.problem, policy)):
        raise UserError(
            f"{refusal}: {reason}. Add --freeze to keep its representation under a new head."
        )


def settings_from(origin: Origin | None, model: type[Settings]) -> dict[str, Any]:
    """What it makes of an agent's defaults."""
    if isinstance(origin, Logged):
        return dict(model.for_replay)
    policy = policy_of(origin)
    before = policy.manifest.provenance if policy else None
    names = model.representation if isinstance(origin, Frozen) else model.inherited
    known = model.from_policy(before.settings) if before else {}
    return {name: known[name] for name in names if name in model.model_fields and name in known}


def recorded(origin: Origin | None) -> dict[str, Any]:
    """Its fields of a Provenance."""
    if isinstance(origin, Logged):
        return {"origin": origin.file, "transfer": "experience"}
    if (policy := policy_of(origin)) is None:
        return {}
    file = DataFile(name=policy.name, sha256=sha256(policy.to_bytes()).hexdigest())
    return {"origin": file, "transfer": "parameters" if origin is policy else "representation"}


def hand_over(origin: Origin, learner: Learner, agent: str) -> None:
    if isinstance(origin, Logged):
        if not isinstance(learner, Replaying):
            raise no_replay()
        learner.absorb(origin.steps)
    elif isinstance(origin, Frozen):
        if not isinstance(learner, Freezing):
            raise UserError(
                f"{agent} cannot build on a frozen representation. Leave --freeze out, or use an "
                "agent that can, such as ppo, dqn, sac or options."
            )
        learner.build_on(origin.policy)
    elif isinstance(learner, WarmStarting):
        learner.start_from(origin)
    else:
        raise UserError(f"{agent} does not start from another policy. Leave --from out.")


def save_origin(origin: Origin, path: Path) -> None:
    """A run keeps its own copy, so that it can resume whatever becomes of the source."""
    if isinstance(origin, Logged):
        sealed.write(path, {"format": _STEPS_FORMAT}, origin.steps._asdict())
    else:
        (origin.policy if isinstance(origin, Frozen) else origin).save(path)


def read_origin(recipe: Provenance, path: Path) -> Origin | None:
    if recipe.origin is None:
        return None
    if recipe.transfer == "experience":
        _, arrays = sealed.read_intact(path, _STEPS_KIND, _STEPS_FORMAT)
        return Logged(recipe.origin, Experience(**arrays))
    policy = read_policy(path)
    policy.name = recipe.origin.name
    return Frozen(policy) if recipe.transfer == "representation" else policy

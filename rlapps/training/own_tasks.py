"""A task with the code that its user brings: a simulator, its wrappers, and today's practice."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple, Protocol, TypeAlias

from rlapps.errors import UserError, shown
from rlapps.evaluation.gym_tasks import GYM_PREFIX, gym_task, own_task
from rlapps.loading import NAME, load_policy, parse
from rlapps.plugin.descriptors import Baseline, Task, load
from rlapps.plugin.host import host
from rlapps.plugin.user_code import FUNCTION_PREFIX, UserCode, file_of_code, names_code, user_code
from rlapps.policy.manifest import Provenance
from rlapps.policy.runtime import Policy
from rlapps.training.spelling import spelled


class Environment(Protocol):
    """A Gymnasium environment, or a vector of them."""

    def step(self, action: Any, /) -> Any: ...


TaskLike = str | Task | Callable[..., Any] | Environment
# One, several, or a mapping from the names that they should go by.
CodeLike: TypeAlias = Any

CODE = "user_code"  # The option under which a run records them. It never makes anything load.
NO_WRAPPER = "none"
_VERSION = re.compile(rf"{NAME}:v?\d+", re.ASCII)


def _several(given: CodeLike) -> list[tuple[str, Any]]:
    if isinstance(given, Mapping):
        return [(str(label), each) for label, each in given.items()]
    several = isinstance(given, list | tuple)
    return [("", each) for each in (given if several else [given]) if each is not None]


def _baseline(given: Any, label: str) -> UserCode:
    is_code = isinstance(given, str) and names_code(given) and not _VERSION.fullmatch(given)
    if is_code or not isinstance(given, str | os.PathLike | Policy):
        return user_code("baseline", given, label)
    policy = given if isinstance(given, Policy) else load_policy(given)
    source = policy.name if _VERSION.fullmatch(policy.name) else ""
    if not isinstance(given, Policy) and (path := parse(given).path):
        source = str(path.absolute())
    name, digest = policy.name or "policy", sha256(policy.to_bytes()).hexdigest()
    return UserCode("baseline", label or name, policy, name, source, digest)


def code_of(baseline: CodeLike = (), wrappers: CodeLike = ()) -> list[UserCode]:
    code = [user_code("wrapper", each) for _, each in _several(wrappers) if each != NO_WRAPPER]
    for label, given in _several(baseline):
        found, taken = _baseline(given, label), [c.label for c in code if c.role == "baseline"]
        plain = re.sub(r"[^\w .:-]", "_", found.label)[:100]  # MLflow takes no other as a name.
        labels = (plain, *(f"{plain}-{number}" for number in range(2, len(taken) + 2)))
        code.append(replace(found, label=next(each for each in labels if each not in taken)))
    return code


def _rival(code: UserCode, problem: Any) -> Policy:
    policy: Policy = load("rlapps.evaluation.own_baselines:baseline_policy")(code, problem)
    return policy


def _ahead_of(task: Task, own: Sequence[Baseline]) -> Task:
    others = (each for each in task.baselines if each.id not in [b.id for b in own])
    return replace(task, baselines=(*own, *others))


def _summary(name: str) -> str:
    return f"Today's practice, from {name}" if ".py:" in name else "Today's practice"


def task_with(id: str, code: Sequence[UserCode]) -> Task:
    """Its id and its code are all that it takes to make a task again, here or in a worker."""
    simulator = next((each for each in code if each.role == "task"), None)
    wrappers = [each for each in code if each.role == "wrapper"]
    if simulator:
        task = own_task(id, simulator, wrappers)
    elif id.startswith(GYM_PREFIX) and wrappers:
        task = gym_task(id, wrappers)
    elif wrappers:
        raise UserError(f"--wrapper is for a Gymnasium environment, and {id} is a plugin's task.")
    else:
        task = host().task(id)
    own = [
        Baseline(each.label, _summary(each.name), partial(_rival, each), servable=False)
        for each in code
        if each.role == "baseline"
    ]
    return replace(_ahead_of(task, own), code=tuple(code)) if code else task


def task_of(task: TaskLike, baseline: CodeLike = (), wrappers: CodeLike = ()) -> Task:
    """What the user names. It may run their code, so give it nothing that a file has said."""
    code = code_of(baseline, wrappers)
    if isinstance(task, Task):
        return task_with(task.id, [*task.code, *code]) if code else task
    if isinstance(task, str) and task.startswith(FUNCTION_PREFIX):
        raise UserError(
            f"The environment of {task} came from a function. Pass it again, in Python."
        )
    if isinstance(task, str) and not is_in_file(task):
        return task_with(task, code)
    if not (isinstance(task, str) or callable(task) or hasattr(task, "step")):
        raise UserError(
            f"{shown(task)} is no task. Give a task's id, FILE.py:NAME, a Gymnasium environment, "
            "or a function that makes one."
        )
    simulator = user_code("task", task)
    return task_with(simulator.name, [simulator, *code])


def is_in_file(id: str) -> bool:
    return file_of_code(id) is not None and not id.startswith((GYM_PREFIX, FUNCTION_PREFIX))


def is_own(id: str) -> bool:
    return id.startswith(FUNCTION_PREFIX) or is_in_file(id)


def recorded_code(options: Mapping[str, Any], role: str) -> list[dict[str, str]]:
    listed = options.get(CODE)
    entries = (
        (each for each in listed if isinstance(each, dict)) if isinstance(listed, list) else ()
    )
    fields = ("label", "name", "sha256")
    return [{k: str(e.get(k, "")) for k in fields} for e in entries if e.get("role") == role]


def code_option(task: Task) -> dict[str, Any]:
    """A function's own environment has no file to speak of, and is named by the task's id."""
    entries = [each.record for each in task.code if each.role != "task" or each.sha256]
    entries.sort(key=lambda entry: entry["role"], reverse=True)
    return {CODE: entries} if entries else {}


def option_flags(options: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The flags that give these stored options again."""
    roles = ("wrapper", "baseline")
    code = [(f"--{role}", each["name"]) for role in roles for each in recorded_code(options, role)]
    return code + [("--option", f"{k}={spelled(v)}") for k, v in options.items() if k != CODE]


class Source(NamedTuple):
    role: str
    label: str
    text: str  # As the user could type it from any folder; empty if it was an object.
    sha256: str


def sources_of(task: Task) -> tuple[Source, ...]:
    return tuple(Source(each.role, each.label, each.source, each.sha256) for each in task.code)


def task_again(
    id: str, sources: Sequence[Source], task: TaskLike | None, passed: list[UserCode]
) -> Task:
    """To resume a run of one's own. What the user names again goes before what the run had."""
    named = None if task is None else task_of(task)
    code = [*(named.code if named else ()), *passed]
    said = {each.role for each in code}
    for role, label, text, _ in (each for each in sources if each.role not in said):
        if not text:
            again = {"task": "task", "baseline": "baseline=", "wrapper": "wrappers="}[role]
            raise UserError(
                f"The {role} {label} came from a function. Pass it again, in Python, as {again}"
            )
        code.append(_baseline(text, label) if role == "baseline" else user_code(role, text, label))
    then = {(each.role, each.label): each.sha256 for each in sources}
    for each in code:
        if then.get((each.role, each.label)) not in (None, "", each.sha256):
            raise UserError(
                f"{each.source or each.name} has changed since the run started. Put the original "
                "back, or train anew."
            )
    if not named and id.startswith(FUNCTION_PREFIX):
        return task_of(id)  # It says what is missing.
    return task_with(named.id if named else id, code)


def task_named(id: str, options: Mapping[str, Any] | None = None) -> Task:
    """The description of a task that a run or a policy names. It runs none of the user's code."""
    task = own_task(id) if is_own(id) else host().task(id)
    recorded = recorded_code(options or {}, "baseline")
    own = [Baseline(each["label"], _summary(each["name"]), servable=False) for each in recorded]
    return _ahead_of(task, own)


def _at_hand(task: Task, role: str, entry: Mapping[str, str]) -> UserCode | None:
    """Only what the file that the user has just named defines, or a version from the registry."""
    name, label = entry["name"], entry["label"]
    if role == "baseline" and _VERSION.fullmatch(name):
        try:
            found = _baseline(name, label)
        except UserError:
            return None
        return found if found.sha256 == entry["sha256"] else None
    beside = (each.neighbour(role, name, label) for each in task.code if each.role == "task")
    return next(beside, None)


def with_recorded(task: Task, trained: Provenance, wrappers_said: bool) -> tuple[Task, list[str]]:
    """With the baselines and wrappers of a policy's run, unless the user has named others.

    It also gives the baselines that are missing, since only the user may ask for their code.
    """
    code, missing = list(task.code), []
    for role in ("wrapper", "baseline"):
        if any(each.role == role for each in task.code) or (role == "wrapper" and wrappers_said):
            continue
        for entry in recorded_code(trained.options, role):
            if found := _at_hand(task, role, entry):
                code.append(found)
            elif role == "baseline":
                missing.append(entry["name"])
            else:
                raise UserError(
                    f"This policy was trained with the wrapper {entry['name']}, which rlapps never "
                    f"imports on a policy's word. Name it again with --wrapper, or say --wrapper "
                    f"{NO_WRAPPER}."
                )
    return task_with(task.id, code) if len(code) > len(task.code) else task, missing

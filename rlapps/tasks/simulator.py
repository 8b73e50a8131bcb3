"""A user's Gymnasium environment, with the wrappers, metrics, limits and test that they ask for."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar

import gymnasium
from gymnasium.wrappers import TimeLimit
from pydantic import AfterValidator, Field, SerializerFunctionWrapHandler, model_serializer

from rlapps.envs.gym_check import require_env
from rlapps.envs.gym_instances import exists_already, maker_of
from rlapps.envs.gym_sync import SUCCESS, raised_by
from rlapps.envs.gym_wrappers import GymnasiumEnv
from rlapps.envs.info_metrics import InfoMetric, key_and_aggregate, metrics_of
from rlapps.errors import UserError, require_extra, unknown
from rlapps.plugin.descriptors import Limit, Task
from rlapps.plugin.limits import Limits, Names, limit_of
from rlapps.plugin.settings import checked
from rlapps.plugin.user_code import UserCode
from rlapps.spaces import same_meaning
from rlapps.tasks.gym import OWN_METRICS, GymOptions, gym_problem
from rlapps.tasks.problem import Problem

Construct = Callable[..., Any]  # From the constructor's options to an environment.

_ALWAYS_KNOWN = ("return", "cost", SUCCESS, *OWN_METRICS)
_ASKED = {"--metric": "info_metrics", "--limit": "info_limits", "--eval-option": "eval_options"}


def _keys(texts: tuple[str, ...]) -> tuple[str, ...]:
    for metric in metrics_of(texts):
        if metric.name in ("return", *OWN_METRICS):
            raise ValueError(f"every result has its own {metric.name}, so rename that key of info")
    return tuple(dict.fromkeys(texts))


def _latest(texts: tuple[str, ...]) -> tuple[str, ...]:
    """A later bound on the same side replaces an earlier one."""
    limits = [*map(limit_of, texts)]
    sides = [(key_and_aggregate(each.metric), each.at_least > float("-inf")) for each in limits]
    return tuple(dict(zip(sides, texts, strict=True)).values())


class SimulatorOptions(GymOptions):
    """Any other option goes to the environment's constructor."""

    option_of_flag: ClassVar = _ASKED
    extended_by_flag = tuple(_ASKED.values())
    only_reported = ("info_metrics", "info_limits")

    info_metrics: Annotated[Names, AfterValidator(_keys)] = Field(
        (), description="Keys of info to report, as --metric gives them"
    )
    info_limits: Annotated[Limits, AfterValidator(_latest)] = Field(
        (), description="Bounds on those, as --limit gives them"
    )
    eval_options: dict[str, Any] = Field(
        {}, description="Options for validation and test, as --eval-option gives them"
    )

    @model_serializer(mode="wrap")
    def _as_stored(self, usual: SerializerFunctionWrapHandler) -> dict[str, Any]:
        stored = self._applying(usual(self))
        return {k: v for k, v in stored.items() if v or k not in _ASKED.values()}

    @property
    def metrics_asked(self) -> tuple[InfoMetric, ...]:
        """A limit on a key needs no --metric beside it."""
        named = {*_ALWAYS_KNOWN, *(metric.name for metric in metrics_of(self.info_metrics))}
        limited = (limit_of(text).metric for text in self.info_limits)
        return metrics_of([*self.info_metrics, *(text for text in limited if text not in named)])

    def limits(self) -> tuple[Limit, ...]:
        names = {(each.key, each.aggregate): each.name for each in self.metrics_asked}
        return tuple(
            replace(limit, metric=names.get(key_and_aggregate(limit.metric), limit.metric))
            for limit in map(limit_of, self.info_limits)
        )

    def task_with_these(self, task: Task) -> Task:
        limited = (limit.metric for limit in self.limits() if limit.metric != task.score.name)
        shown = dict.fromkeys([*task.compared, *(m.name for m in self.metrics_asked), *limited])
        limits = dict.fromkeys([*task.limits, *self.limits()])
        return replace(task, compared=tuple(shown), limits=tuple(limits))


def _constructed(name: str, construct: Construct, /, **arguments: Any) -> Any:
    try:
        return construct(**arguments)
    except TypeError as error:
        wrong = re.search(r"unexpected keyword argument '(\w+)'", str(error))
        if wrong and wrong[1] in arguments:
            raise UserError(f"{name} has no option {wrong[1]}.") from error
        if arguments and "takes no arguments" in str(error):
            raise UserError(f"{name} has no option {next(iter(arguments))}.") from error
        needed = re.search(r"missing \d+ required [\w -]+: '(\w+)'", str(error))
        if needed and not (error.__traceback__ and error.__traceback__.tb_next):
            raise UserError(f"{name} needs {needed[1]}. Add --option {needed[1]}=VALUE.") from error
        raise


def _registered(env_id: str, /, **arguments: Any) -> GymnasiumEnv:
    try:
        # Our own checks run on every step, and give one message where Gymnasium's give many.
        return gymnasium.make(env_id, **{"disable_env_checker": True, **arguments})
    except (gymnasium.error.NameNotFound, gymnasium.error.NamespaceNotFound) as error:
        see = "An environment from another package is written gym:MODULE:ID."
        name = env_id.rpartition(":")[2]
        raise unknown("Gymnasium environment", name, gymnasium.registry, see) from error
    except (gymnasium.error.Error, ImportError) as error:
        raise UserError(f"Cannot make {env_id}: {error}") from error


def _called(code: UserCode, max_episode_steps: int | None, /, **arguments: Any) -> Any:
    """As `gymnasium.make` does, it puts the time limit inside any wrapper."""
    env = _constructed(code.label, code.thing, **arguments)
    if exists_already(env) and not isinstance(env, gymnasium.Env) and hasattr(env, "num_envs"):
        env = maker_of(env)()
    return TimeLimit(require_env(env), max_episode_steps) if max_episode_steps else env


def _wrapped(construct: Construct, wrappers: Sequence[UserCode], /, **arguments: Any) -> Any:
    env = construct(**arguments)
    for wrapper in wrappers:
        try:
            env = wrapper.thing(require_env(env))
        except Exception as error:
            raise raised_by(f"The wrapper {wrapper.label}", error) from error
        if not isinstance(env, gymnasium.Env):
            raise UserError(f"The wrapper {wrapper.label} must return the wrapped environment.")
    return env


def _problem(
    construct: Callable[[SimulatorOptions], Construct],
    wrappers: Sequence[UserCode],
    options: SimulatorOptions,
) -> Problem:
    plain = partial(_wrapped, construct(options), wrappers, **options.model_extra or {})
    make, drawing = map(options.roomy, (plain, partial(plain, render_mode="rgb_array")))
    problem = gym_problem(make, options.max_episode_steps, drawing, metrics=options.metrics_asked)
    known = (limit for limit in options.limits() if limit.metric in problem.measures)
    problem = replace(options.applied_to(problem), constraints=tuple(known))
    if not options.eval_options:
        return problem
    others = options.model_dump(exclude={"eval_options"}) | options.eval_options
    held_out = _problem(construct, wrappers, checked(SimulatorOptions, others, "option", "gym:ID"))
    for kind in ("observations", "actions"):
        if not same_meaning(getattr(problem, kind), getattr(held_out, kind)):
            raise UserError(
                f"With --eval-option the environment has other {kind}, so no policy fits both. "
                "Give both the same spaces, with bounds that are wide enough."
            )
    return replace(problem, held_out=held_out)


def from_id(env_id: str, wrappers: Sequence[UserCode], options: SimulatorOptions) -> Problem:
    if ":" in env_id and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # As `python -m` would find the user's module.
    if env_id.startswith("mo_gymnasium:"):
        require_extra("objectives", "mo_gymnasium")

    def construct(chosen: SimulatorOptions) -> Construct:
        make = partial(_registered, env_id)
        return partial(_constructed, env_id, make, max_episode_steps=chosen.max_episode_steps)

    return _problem(construct, wrappers, options)


def from_code(code: UserCode, wrappers: Sequence[UserCode], options: SimulatorOptions) -> Problem:
    if exists_already(code.thing):
        given = [*(options.model_extra or {}), *options.eval_options]
        for name in (name for name in given if name not in GymOptions.model_fields):
            raise UserError(
                f"The environment exists already, so it cannot take the option {name}. Pass its "
                "class, or a function that makes it."
            )
        code = UserCode(code.role, code.label, maker_of(code.thing), code.name)
    elif not callable(code.thing):
        raise UserError(f"{code.name} is neither an environment's class nor a function.")

    def construct(chosen: SimulatorOptions) -> Construct:
        return partial(_called, code, chosen.max_episode_steps if wrappers else None)

    return _problem(construct, wrappers, options)

"""The agents and settings that `auto` tries on a problem, the likeliest first."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from rlapps.evaluation.survey import Survey
from rlapps.tasks.problem import Problem

_MEMORY_HANDICAP = 2.0  # Its clients must keep a state, so it must be clearly better.
# With fewer steps than these, sac and then dqn are likelier than ppo to do well.
_FEW_STEPS, _VERY_FEW_STEPS = 60_000, 16_000
_WIDE, _WIDEST_STACK = 1000, 600  # In numbers of an observation.
_SPARSE = 0.02  # The share of steps whose reward tells anything.


class Entry(NamedTuple):
    label: str
    agent: str
    settings: dict[str, Any]
    cost: float = 1.0  # Of a step, in those of a plain ppo.
    handicap: float = 0.0


def _on_policy(problem: Problem, survey: Survey, affordable: float) -> Iterator[Entry]:
    width = len(problem.observations.columns.sizes)
    usual = {"activation": "relu", "normalize_values": True, "gae_lambda": 0.9}
    if affordable < _FEW_STEPS:
        usual |= {"n_envs": 4, "n_steps": 64, "batch_size": 64}
    if width > _WIDE:
        usual |= {"n_epochs": 4, "learning_rate": 5e-4, "ent_coef": 0.01}
    yield Entry("ppo", "ppo", usual)
    if survey.horizon < 2:
        return
    far = {"gamma": 0.999, "gae_lambda": 0.95, "ent_coef": 0.005}
    yield Entry("far-sighted ppo", "ppo", usual | far)
    if not problem.lacks("continuous actions"):
        yield Entry("ppo with smooth noise", "ppo", usual | {"use_sde": True}, 1.2)
    if survey.rewarded < _SPARSE:
        yield Entry("curious ppo", "ppo", usual | {"curiosity": 0.1, "ent_coef": 0.01}, 1.3)
    for frames in (4, 16):
        if frames == 4 or (width * frames <= _WIDEST_STACK and survey.horizon > 8):
            stacked = usual | {"frame_stack": frames}
            yield Entry(f"ppo on {frames} frames", "ppo", stacked, 1.3, _MEMORY_HANDICAP)


def _off_policy(problem: Problem, survey: Survey, affordable: float) -> Entry:
    usual: dict[str, Any] = {"gamma": round(min(max(1 - 1 / survey.horizon, 0.9), 0.99), 3)}
    usual["learning_starts"] = int(min(affordable / 20, 1000))
    if problem.lacks("one discrete action"):
        often = {"n_envs": 4, "gradient_steps": 4 if affordable < _FEW_STEPS else 2}
        return Entry("sac", "sac", usual | often, 8)
    if (shortage := min(_VERY_FEW_STEPS / affordable, 4)) > 1:
        usual |= {"gradient_steps": round(shortage), "target_update_interval": int(256 / shortage)}
    return Entry("dqn", "dqn", usual, 3)


def entries_for(problem: Problem, survey: Survey, usual: str, affordable: float) -> list[Entry]:
    """`affordable` is about how many steps the simulator can take in the whole budget."""
    first, *others = _on_policy(problem, survey, affordable)
    if problem.constraints:  # A limit's price moves, and a replay would hold the old prices.
        return [first, *others]
    table = [Entry(usual, usual, {}, 0.5)] * (usual != first.agent)
    replay = _off_policy(problem, survey, affordable)
    if problem.goals or affordable < (_FEW_STEPS if replay.agent == "sac" else _VERY_FEW_STEPS):
        return [*table, replay, first, *others]
    return [*table, first, *others[:1], replay, *others[1:]]

"""One step of any tabular agent. The same kernel runs on compiled and on Python environments."""

from collections.abc import Callable

from rlapps.agents.reward_unit import note_reward
from rlapps.agents.tabular.exploration import choose
from rlapps.agents.tabular.replay import observe
from rlapps.agents.tabular.rules import Step
from rlapps.agents.tabular.train_state import LinearSchedule, TrainState, apply_traces
from rlapps.compiled.jit import kernel
from rlapps.envs.env import arrival
from rlapps.envs.frame import Frame


@kernel
def _at(schedule: LinearSchedule, step: int) -> float:
    return max(schedule.start + schedule.slope * min(step, schedule.steps), 0.0)


@kernel
def _anneal(ts: TrainState) -> None:
    now, constants = ts.now, ts.constants
    now.rate, now.epsilon = _at(constants.rate, now.step), _at(constants.epsilon, now.step)
    now.temperature = _at(constants.temperature, now.step)
    now.bonus = _at(constants.bonus, now.step)


@kernel
def begin(encode: Callable[..., None], ts: TrainState, frame: Frame) -> None:
    """Choose the first action of an episode."""
    now = ts.now
    apply_traces(ts, 0.0, 0.0, 0.0)
    now.episode_length, now.earned = 0, 0.0
    observe(encode, ts, now.here, frame.observations[0], frame.masks[0])
    frame.actions[0, 0] = ts.encoded.legal[now.here, choose(ts, now.here)]


@kernel
def act(
    encode: Callable[..., None],
    rule: Callable[..., None],
    intrinsic: Callable[..., None],
    plan: Callable[..., None],
    ts: TrainState,
    frame: Frame,
) -> None:
    """Learn from the step that was just taken, and choose the next action."""
    now, reward, terminated = ts.now, frame.rewards[0], frame.terminated[0]
    here = now.here & 1  # This tells the compiler that no index is negative.
    there, action = 1 - here, int(frame.actions[0, 0])
    now.step, now.episode_length = now.step + 1, now.episode_length + 1
    now.earned, now.reward_scale = now.earned + reward, max(now.reward_scale, abs(reward))
    note_reward(ts.unit, reward)
    if now.step & 15 == 0:
        _anneal(ts)

    observation, mask = arrival(frame, 0)
    observe(encode, ts, there, observation, mask)
    intrinsic(ts, here, action, reward, there, terminated)
    choice = choose(ts, there)
    discount = 0.0 if terminated else ts.constants.gamma
    step = Step(here, action, reward, discount, there, choice, True)
    rule(ts, step)
    plan(ts, step, frame)

    now.here = there
    frame.actions[0, 0] = ts.encoded.legal[there, choice]
    if terminated or frame.truncated[0]:
        now.episodes, now.total_return = now.episodes + 1, now.total_return + now.earned
        begin(encode, ts, frame)

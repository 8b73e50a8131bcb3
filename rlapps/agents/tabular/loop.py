"""One step of any tabular agent. The same kernel runs on compiled and on Python environments."""

from collections.abc import Callable

from rlapps.agents.reward_unit import note_reward
from rlapps.agents.tabular.exploration import choose
from rlapps.agents.tabular.memory import LinearSchedule, Memory, flow
from rlapps.agents.tabular.recall import look
from rlapps.agents.tabular.rules import Step
from rlapps.compiled.jit import kernel
from rlapps.envs.env import arrival
from rlapps.envs.frame import Frame


@kernel
def _at(ramp: LinearSchedule, step: int) -> float:
    return max(ramp.start + ramp.slope * min(step, ramp.steps), 0.0)


@kernel
def _anneal(memory: Memory) -> None:
    now, constants = memory.now, memory.constants
    now.rate, now.epsilon = _at(constants.rate, now.step), _at(constants.epsilon, now.step)
    now.temperature, now.bonus = (
        _at(constants.temperature, now.step),
        _at(constants.bonus, now.step),
    )


@kernel
def begin(encode: Callable[..., None], memory: Memory, frame: Frame) -> None:
    """Choose the first action of an episode."""
    now = memory.now
    flow(memory, 0.0, 0.0, 0.0)
    now.episode_length, now.earned = 0, 0.0
    look(encode, memory, now.here, frame.observations[0], frame.masks[0])
    frame.actions[0, 0] = memory.views.legal[now.here, choose(memory, now.here)]


@kernel
def act(
    encode: Callable[..., None],
    rule: Callable[..., None],
    drive: Callable[..., None],
    recall: Callable[..., None],
    memory: Memory,
    frame: Frame,
) -> None:
    """Learn from the step that was just taken, and choose the next action."""
    now, reward, terminated = memory.now, frame.rewards[0], frame.terminated[0]
    here = now.here & 1  # This tells the compiler that no index is negative.
    there, action = 1 - here, int(frame.actions[0, 0])
    now.step, now.episode_length = now.step + 1, now.episode_length + 1
    now.earned, now.reward_scale = now.earned + reward, max(now.reward_scale, abs(reward))
    note_reward(memory.unit, reward)
    if now.step & 15 == 0:
        _anneal(memory)

    observation, mask = arrival(frame, 0)
    look(encode, memory, there, observation, mask)
    drive(memory, here, action, reward, there, terminated)
    choice = choose(memory, there)
    discount = 0.0 if terminated else memory.constants.gamma
    step = Step(here, action, reward, discount, there, choice, True)
    rule(memory, step)
    recall(memory, step, frame)

    now.here = there
    frame.actions[0, 0] = memory.views.legal[there, choice]
    if terminated or frame.truncated[0]:
        now.episodes, now.total_return = now.episodes + 1, now.total_return + now.earned
        begin(encode, memory, frame)

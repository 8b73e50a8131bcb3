from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlapps.agents import replay, sequence_replay
from rlapps.compiled.jit import compiled
from rlapps.compiled.rng import seeds
from rlapps.envs.frame import new_frame
from tests import envs
from tests.harness import runner_for

SIZES = np.array([2])


def filled(length, n_envs, frames, endings, prioritized=False):
    """A buffer, and for each environment a plain list of its episodes. Every observation is unique."""
    buffer, frame = (
        replay.new_buffer(length, n_envs, frames, 1, float, SIZES, prioritized),
        new_frame(n_envs, 1, SIZES, 0),
    )
    names = iter(range(1, 10**6))
    episodes = [[{"seen": [next(names)], "ending": 0}] for _ in range(n_envs)]
    frame.observations[:, 0] = [own[0]["seen"][0] for own in episodes]
    compiled(replay.begin)(buffer, frame)
    for step in range(len(endings) // n_envs):
        for env_id, own in enumerate(episodes):
            own[-1]["ending"] = ending = endings[step * n_envs + env_id]
            own[-1]["seen"].append(next(names))
            frame.rewards[env_id] = frame.final_observations[env_id] = own[-1]["seen"][-1]
            frame.terminated[env_id], frame.truncated[env_id] = ending == 1, ending == 2
            if ending:
                own.append({"seen": [next(names)], "ending": 0})
            frame.observations[env_id] = own[-1]["seen"][-1]
        compiled(replay.add)(
            buffer, frame, np.zeros((n_envs, 1), np.float32), np.zeros(n_envs, int)
        )
    return buffer, [episode for own in episodes for episode in own]


@given(
    st.integers(4, 20),
    st.integers(1, 3),
    st.integers(1, 4),
    st.integers(1, 4),
    st.booleans(),
    st.lists(st.sampled_from([0, 0, 0, 1, 2]), min_size=3, max_size=150),
)
def test_every_drawn_step_really_happened(length, n_envs, frames, n_steps, prioritized, endings):
    buffer, episodes = filled(length + frames, n_envs, frames, endings, prioritized)
    batch = replay.new_samples(buffer, 60, hindsight=True)
    compiled(replay.sample)(buffer, batch, 0.5, n_steps, seeds(1, 0))
    for row, stack in enumerate(batch.observations.tolist()):
        episode = next(episode for episode in episodes if stack[-1] in episode["seen"])
        seen, at = episode["seen"], episode["seen"].index(stack[-1])
        reached = min(at + n_steps, len(seen) - 1)
        assert reached > at
        for index, stacked in ((at, stack), (reached, batch.next_observations[row].tolist())):
            assert stacked == [seen[max(i, 0)] for i in range(index - frames + 1, index + 1)]
        assert batch.rewards[row] == sum(
            0.5**k * r for k, r in enumerate(seen[at + 1 : reached + 1])
        )
        died = episode["ending"] == 1 and reached == len(seen) - 1
        assert batch.discounts[row] == (0 if died else 0.5 ** (reached - at))
        assert batch.later_observations[row, -1] in seen[at + 1 :]


def test_two_episodes_of_three_steps_are_six_transitions():
    buffer, _ = filled(20, 1, 1, [0, 0, 1, 0, 0, 2])
    assert buffer.live.sum() == 6


def test_steps_are_drawn_in_proportion_to_their_priority():
    buffer, _ = filled(9, 1, 1, [0, 0, 0], prioritized=True)
    compiled(replay.reprioritise)(
        buffer, np.arange(3), np.array([1, -2, 7.0]) * [1, 2, 7.0] ** np.array(1 / 0.6 - 1)
    )
    batch = replay.new_samples(buffer, 20_000, hindsight=False)
    compiled(replay.sample)(buffer, batch, 1.0, 1, seeds(1, 0))
    shares = {slot: count / 20_000 for slot, count in Counter(batch.slots.tolist()).items()}
    assert shares == pytest.approx({0: 0.1, 1: 0.2, 2: 0.7}, abs=0.01)


def test_a_hundred_thousand_stacked_atari_steps_fit_in_a_gigabyte():
    with runner_for(
        lambda: envs.Picture((84, 84)),
        "dqn",
        10**7,
        frame_stack=4,
        buffer_size=100_000,
        prioritized=True,
    ) as runner:
        buffer = runner.learner.buffer
    assert len(buffer.live) >= 100_000
    assert sum(array.nbytes for array in buffer if isinstance(array, np.ndarray)) < 0.75e9


ENDINGS = st.lists(st.sampled_from([0, 0, 0, 0, 0, 1, 2]), min_size=3, max_size=100)


@given(st.integers(5, 20), st.integers(1, 3), st.booleans(), ENDINGS)
def test_a_longer_buffer_holds_the_same_steps(length, n_envs, prioritized, endings):
    old, _ = filled(length, n_envs, 2, endings, prioritized)
    new = replay.new_buffer(length + 9, n_envs, 2, 1, float, SIZES, prioritized)
    replay.move(old, new)

    def steps(buffer):
        batch = replay.new_samples(buffer, int(buffer.live.sum()), hindsight=False)
        for row, slot in enumerate(np.flatnonzero(buffer.live)):
            compiled(replay.read_step)(buffer, batch, row, slot, 0.5, 3)
        columns = batch.observations, batch.rewards, batch.discounts, batch.next_observations
        return sorted(np.column_stack(columns).tolist())

    assert steps(new) == steps(old)
    assert new.tree[1:2].tolist() == old.tree[1:2].tolist()


@given(st.integers(5, 40), st.integers(1, 5), st.integers(0, 6), st.booleans(), ENDINGS)
def test_a_sequence_is_a_run_of_one_episode(length, stretch, burn_in, prioritized, endings):
    buffer, episodes = filled(length, 2, 1, endings, prioritized)
    batch = replay.new_samples(buffer, 20, hindsight=False)
    windows = sequence_replay.new_windows(stretch, burn_in, 20)
    compiled(sequence_replay.sample)(buffer, batch, windows, 0.5, 2, seeds(1, 0))
    now, later = sequence_replay.sequences(buffer, batch, windows, SimpleNamespace(encode=np.ravel))
    assert now.inputs[now.rows].tolist() == batch.observations[:, 0].tolist()
    assert later.inputs[later.rows].tolist() == batch.next_observations[:, 0].tolist()
    for row, reached in zip(now.rows, later.rows, strict=True):
        run = now.inputs[row % now.count : reached + 1 : now.count].tolist()
        seen = next(episode["seen"] for episode in episodes if run[0] in episode["seen"])
        first, at = seen.index(run[0]), seen.index(now.inputs[row])
        assert run == seen[first : first + len(run)]
        if buffer.written.max() <= length:  # Nothing has been overwritten.
            assert first == max(at - at % stretch - burn_in, 0)

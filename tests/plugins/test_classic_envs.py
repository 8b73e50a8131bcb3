import gymnasium
import numpy as np
import pytest

from rlapps.compiled.rng import seeds
from rlapps.spaces import same_meaning
from tests.harness import learn, setup_of


@pytest.mark.parametrize(
    ("task", "referee", "expert"),
    [
        ("classic/cartpole", "CartPole-v1", "controller"),
        ("classic/mountain-car", "MountainCar-v0", "momentum"),
    ],
)
def test_compiled_simulators_match_gymnasium_step_for_step(task, referee, expert):
    run, rng, endings = learn(task, expert), np.random.default_rng(0), set()
    assert same_meaning(
        run.setup.problem.observations, setup_of(f"gym:{referee}").problem.observations
    )
    ours, theirs = run.setup.problem.env(1), gymnasium.make(referee)
    frame = ours.reset(seeds(1, 0))
    for episode in range(20):
        theirs.reset()
        done = False
        while not done:
            # Rounding would grow without bound on a balanced pole, so each step starts level.
            theirs.unwrapped.state = frame.observations[0].copy()
            wanted = run.policy.act(frame.observations[0]).action
            action = wanted if episode % 2 else int(rng.integers(theirs.action_space.n))
            _, reward, terminated, truncated, _ = theirs.step(action)
            ours.step(np.array([[action]]))
            done = terminated or truncated
            seen = frame.final_observations[0] if done else frame.observations[0]
            assert seen == pytest.approx(np.array(theirs.unwrapped.state), abs=1e-12)
            assert (frame.rewards[0], frame.terminated[0], frame.truncated[0]) == (
                reward,
                terminated,
                truncated,
            )
        endings.add(terminated)
    assert endings == {True, False}


@pytest.mark.parametrize(
    ("task", "low", "high"),
    [("classic/cartpole", -0.05, 0.05), ("classic/mountain-car", -0.6, -0.4)],
)
def test_starts_cover_gymnasiums_range(task, low, high):
    starts = setup_of(task).problem.env(2000).reset(seeds(2000, 0)).observations[:, 0]
    assert [starts.min(), starts.mean(), starts.max()] == pytest.approx(
        [low, (low + high) / 2, high], abs=0.004
    )


def test_the_cliff_is_gymnasiums():
    model, table = (
        setup_of("classic/cliff").problem.model,
        gymnasium.make("CliffWalking-v1").unwrapped.P,
    )
    ours = zip(model.probabilities, model.successors, model.rewards, model.ends, strict=True)
    assert list(ours) == [table[state][action][0] for state in range(48) for action in range(4)]

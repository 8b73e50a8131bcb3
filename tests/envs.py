"""Small Gymnasium environments whose best behaviour is plain to see."""

import os

import gymnasium
import numpy as np
from gymnasium import spaces


class OneStep(gymnasium.Env):
    """Shows an observation, pays `reward(observation, action)`, and ends."""

    def __init__(self, observations, actions, reward, mask=None):
        self.observation_space, self.action_space = observations, actions
        self.reward, self.mask = reward, mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        self.seen = self.observation_space.sample()
        self.legal = self.mask(self.np_random) if self.mask else None
        return self.seen, {} if self.legal is None else {"action_mask": self.legal}

    def step(self, action):
        assert self.action_space.contains(action), action
        if isinstance(self.legal, np.ndarray):
            assert self.legal[action - self.action_space.start], "a masked action was taken"
        return self.seen, float(self.reward(self.seen, action)), True, False, {}


def offset():
    """Matching the observation pays, in spaces that do not start at 0."""
    return OneStep(
        spaces.Discrete(3, start=-1), spaces.Discrete(3, start=2), lambda o, a: a == o + 3
    )


def masked():
    """A higher action pays more, and a random half of them are legal."""

    def mask(rng):
        legal = rng.random(4) < 0.5
        legal[rng.integers(4)] = True
        return legal

    return OneStep(spaces.Discrete(1), spaces.Discrete(4), lambda o, a: a, mask)


def far_from_zero():
    """The side of 1,000 that the observation is on decides the action."""
    return OneStep(spaces.Box(999, 1001, (1,)), spaces.Discrete(2), lambda o, a: a == (o[0] > 1000))


def dose():
    """More always pays, so the policy presses against the top of both ranges."""
    actions = spaces.Box(np.float32([0, -100]), np.float32([2, 100]))
    return OneStep(spaces.Box(0, 1000, (1,)), actions, lambda o, a: a[0] + a[1] / 100)


def nested():
    """Each element of the action should copy one part of the observation."""
    observations = spaces.Dict(
        {
            "pair": spaces.Tuple((spaces.Discrete(3, start=1), spaces.MultiBinary(2))),
            "level": spaces.Box(-1, 1, (2, 2)),
            "dials": spaces.MultiDiscrete([2, 4], start=[5, 0]),
        }
    )

    def reward(o, a):
        wanted = [o["pair"][0], o["pair"][1][1], o["level"][1, 0] > 0, o["dials"][0] - 5]
        return np.mean(a == wanted)

    return OneStep(observations, spaces.MultiDiscrete([3, 2, 2, 2], start=[1, 0, 0, 0]), reward)


class Counter(gymnasium.Env):
    """Observes its step count and pays 1 a step. It can end, be cut, or go wrong at a step."""

    observation_space = spaces.Box(0, 1e6, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, ends=True, nan_at=None, nan_in="reward"):
        self.length, self.ends, self.nan_at, self.nan_in, self.total = (
            length,
            ends,
            nan_at,
            nan_in,
            0,
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.float32([0]), {}

    def step(self, action):
        self.count, self.total = self.count + 1, self.total + 1
        wrong, done = self.total == self.nan_at, self.count == self.length
        seen = np.float32([np.nan if wrong and self.nan_in == "observation" else self.count])
        reward = np.nan if wrong and self.nan_in == "reward" else 1.0
        return seen, reward, done and self.ends, done and not self.ends, {}


class Cue(gymnasium.Env):
    """Shows a bit, hides it for `wait` steps, then pays for repeating it."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def __init__(self, wait=2):
        self.wait = wait

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit, self.count = self.np_random.integers(2), 0
        return np.float32([2 * self.bit - 1]), {}

    def step(self, action):
        self.count += 1
        done = self.count > self.wait
        return np.float32([0]), float(done and action == self.bit), done, False, {}


class Picture(OneStep):
    """A bright patch on the left or the right of a noisy image says which action pays."""

    def __init__(self, shape=(10, 12, 3), actions=None):
        pixels = spaces.Box(0, 255, shape, np.uint8)
        super().__init__(
            pixels, actions or spaces.Discrete(2), lambda o, a: np.all((a > 0) == self.side)
        )

    def reset(self, *, seed=None, options=None):
        self.seen, self.side = super().reset(seed=seed)[0] // 4, self.np_random.integers(2)
        last = self.seen.ndim == 2 or self.seen.shape[2] <= self.seen.shape[0]
        columns = np.moveaxis(self.seen, 1 if last else 2, 0)
        columns[slice(-4, None) if self.side else slice(4)] += 150
        return self.seen, {}


class Goal(gymnasium.Env):
    """A point in four dimensions, paid only very near its goal: chance never finds that."""

    point = spaces.Box(-1, 1, (4,))
    observation_space = spaces.Dict(
        dict.fromkeys(["observation", "achieved_goal", "desired_goal"], point)
    )
    action_space = spaces.Box(-0.25, 0.25, (4,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.here, self.goal = self.np_random.uniform(-1, 1, (2, 4)).astype(np.float32)
        self.count = 0
        return self.seen(), {}

    def seen(self):
        return {"observation": self.here, "achieved_goal": self.here, "desired_goal": self.goal}

    def compute_reward(self, achieved, desired, info):
        return -1.0 * (np.linalg.norm(achieved - desired, axis=-1) > 0.2)

    def step(self, action):
        self.here, self.count = np.clip(self.here + action, -1, 1), self.count + 1
        reward = self.compute_reward(self.here, self.goal, {})
        return self.seen(), reward, False, self.count == 15, {"is_success": reward == 0}


class Speeding(Counter):
    """Speed pays, and costs its square. Over ten steps, a limit of 2.5 allows a speed of 0.5."""

    action_space = spaces.Box(0, 1, (1,))

    def __init__(self):
        super().__init__(length=10)

    def step(self, action):
        seen, _, terminated, truncated, _ = super().step(action)
        return seen, action[0], terminated, truncated, {"cost": action[0] ** 2}


class Unrepeatable(Counter):
    """Draws on the operating system's entropy, so no replay reaches the same state."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([int.from_bytes(os.urandom(2))]), {}

    def step(self, action):
        print("chatter on stdout")
        return np.float32([int.from_bytes(os.urandom(2))]), *super().step(action)[1:]


for id, maker in {"Offset": offset, "Masked": masked, "Dose": dose, "Nested": nested}.items():
    gymnasium.register(f"{id}-v0", lambda maker=maker: maker())
gymnasium.register("Counter-v0", Counter)
gymnasium.register("Unrepeatable-v0", Unrepeatable)

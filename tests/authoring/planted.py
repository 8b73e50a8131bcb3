"""A plugin in which each task and agent has one fault, named by its id, or is a clean twin."""

import itertools
import random
from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np

from rlapps.api import (
    Agent,
    Baseline,
    Box,
    DataFiles,
    Discrete,
    Dynamics,
    Limit,
    Operation,
    Problem,
    Progress,
    Range,
    Recipe,
    Rule,
    Score,
    Settings,
    Task,
    Tuning,
    gym_problem,
    hookimpl,
    kernel,
    packed,
    random_policy,
    stage,
    table_policy,
    uniform,
    unpacked,
)
from rlapps.api.errors import require_extra
from rlapps.api.policies import DiscreteHead, assemble
from rlapps.api.scoring import measurement

LIMIT = 12
_scores = itertools.count()


class Tank(gymnasium.Env):
    """A level that is filled or drained, and that leaks by chance."""

    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, kind):
        self.kind, self.own, self.episodes = kind, np.random.default_rng(0), 0
        self.observation_space = gymnasium.spaces.Discrete(5)
        if kind in ("box", "box-bound", "clock", "dial", "nan", "final-bound"):
            self.observation_space = gymnasium.spaces.Box(-1, LIMIT, (3,))

    def draw(self):
        if self.kind in ("deterministic", "corridor"):
            return 0.5
        if self.kind in ("global-generator", "global-constant"):
            return random.random()
        own = self.kind in ("own-generator", "constant-generator", "unsaved-generator")
        return (self.own if own else self.np_random).random()

    def look(self):
        mask = np.array([self.level > 0, self.level < 4 and self.kind != "empty-mask"])
        mask[1] |= self.level == 1
        if self.kind == "empty-mask-at-the-end" and self.time == LIMIT:
            mask[:] = False
        info = {"action_mask": mask} if "mask" in self.kind else {}
        if self.observation_space.shape:
            angle = 2 * np.pi * self.time / (LIMIT + 4)
            extra = {
                "clock": [self.time + self.draw() / 2 * (self.time < LIMIT), 0],
                "dial": [np.sin(angle).round(3), np.cos(angle).round(3)],
                "box-bound": [0, 13 * (self.level == 4)],
                "final-bound": [0, 13 * (self.time == LIMIT)],
                "nan": [0, np.nan if self.level == 4 else 0],
            }
            return np.array([self.level, *extra.get(self.kind, [0, self.draw()])]), info
        shift = {"discrete-bound": 1, "fraction": 0.5 * (self.level == 3)}
        return self.level + shift.get(self.kind, 0), info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=7 if self.kind == "constant-seed" else seed)
        if self.kind == "global-constant":
            random.seed(0)
        if seed is not None:
            self.episodes = 0
            self.own = {
                "unsaved-generator": np.random.default_rng(seed),
                "constant-generator": np.random.default_rng(0),
            }.get(self.kind, self.own)
        self.time, self.level, self.episodes = 0, 1 + int(2 * self.draw()), self.episodes + 1
        return self.look()

    def step(self, action):
        kind, self.time = self.kind, self.time + 1
        self.level = min(max(self.level + 2 * action - 1 - (self.draw() < 0.2), 0), 4)
        reward = self.level + (self.episodes if kind in ("carried-over", "cycling") else 0)
        if kind == "crash" and self.time == 5:
            raise KeyError("valve")
        late = self.time == LIMIT
        terminated = late and kind in ("limit", "box", "clock", "dial", "declared", "both")
        if kind in ("overflows", "limit-for-the-skilled", "stopped-by-the-baseline"):
            terminated = not action if kind != "overflows" else self.level == 4
            terminated |= late and kind == "limit-for-the-skilled"
        if kind == "corridor":
            self.level, terminated = self.time, self.time == 4
        observation, info = self.look()
        return observation, reward, terminated, late and kind != "limit", info


class Cycling(Tank):
    def draw(self):
        return 0.5


@kernel
def reset(parameters, state, rng, observation, mask):
    _, outside = parameters
    state[0] = outside[0] = observation[0] = 0.0


@kernel
def step(parameters, state, rng, action, observation, mask):
    in_state, outside = parameters
    total = state if in_state else outside
    total[0] += uniform(rng)
    observation[0] = total[0]
    return action[0], False


def compiled_problem(in_state, options, data):
    dynamics = Dynamics(reset, step, (in_state, np.zeros(1)), state_size=1)
    return Problem(Box(shape=(1,)), Discrete(n=2), dynamics, LIMIT)


def tank(kind, options=None, data=()):
    return gym_problem(partial(Cycling if kind == "cycling" else Tank, kind))


class Lookup:
    def __init__(self, kind, favourites):
        self.kind, self.favourites, self.calls = kind, favourites, 0

    def __call__(self, rows):
        self.calls += 1
        levels = rows[:, 0] if self.kind == "batches-only" else rows[..., 0]
        choice = np.vectorize(lambda level: self.favourites.get(int(level), 0))(levels)
        if self.kind == "plain":
            choice = levels > self.favourites["above"]
        if self.kind == "counting":
            choice = np.full(levels.shape, self.calls > 5)
        return np.eye(2)[choice.astype(int)]


class Patience:
    """It takes action 1 eight times, and then action 0."""

    initial_state = np.zeros(1)

    def check(self, state, observations):
        pass

    def step(self, rows, states):
        return np.hstack([states >= 8, states < 8]).astype(float), states + 1

    def remember(self, states, actions):
        pass


def staged(id, **arguments):
    def policy(problem):
        return assemble(problem, [stage(id, **arguments)], DiscreteHead(scores="values"))

    return policy


def judged(repeats, options, data):
    def judge(policy, sample):
        return measurement(np.arange(4.0) + (0 if repeats else next(_scores)), {"spilt": 0})

    return replace(tank("clean"), judge=judge)


def from_file(options, data):
    return tank(data[0].read_text())


def example(folder):
    (folder / "kind.txt").write_text("clean")
    return [folder / "kind.txt"]


class Depth(Settings):
    depth: int


FILL = Rule("planted-fill", lambda level: 1)
RANDOM = Baseline("random", "", random_policy)
KINDS = """clean masked empty-mask-at-the-end deterministic corridor overflows clock dial box limit
both empty-mask box-bound final-bound discrete-bound fraction nan crash global-generator
own-generator constant-generator constant-seed global-constant cycling unsaved-generator
carried-over"""


def task(name, kind="clean", baseline=None, **fields):
    baselines = (Baseline("ours", "", baseline), RANDOM) if baseline else (RANDOM,)
    usual = {"problem": partial(tank, kind), "tuning": Tuning("sarsa"), "baselines": baselines}
    return Task(f"planted/{name}", "", **usual | fields)


RLAPPS_API = 2


@hookimpl
def rlapps_tasks():
    def lookup(kind, favourites):
        return staged("planted-lookup", kind=kind, favourites=favourites)

    def tuned(key, **settings):
        return Tuning("sarsa", {key: Recipe(10, settings)})

    needed = DataFiles("a kind of tank", at_least=1)
    return [
        *(task(kind, kind) for kind in KINDS.split()),
        task("declared", "declared", ends_at_horizon=True),
        task("limit-for-the-skilled", "limit-for-the-skilled", FILL),
        task("stopped-by-the-baseline", "stopped-by-the-baseline", staged("planted-patience")),
        task("compiled", problem=partial(compiled_problem, True)),
        task("state-in-parameters", problem=partial(compiled_problem, False)),
        task("misspelt-code", problem="tests.authoring.planted:tnak"),
        task("no-problem", problem=lambda options, data: Tank("clean")),
        task("rule", baseline=FILL),
        task("foreign-baseline", baseline=lambda problem: random_policy(tank("box"))),
        task("bare-baseline", baseline=lambda problem: 1),
        task("hidden-baseline", baselines=(RANDOM, RANDOM)),
        task("operation", baseline=lookup("plain", {"above": 1})),
        task("integer-keys", baseline=lookup("keyed", dict.fromkeys(range(5), 1))),
        task("batches-only", baseline=lookup("batches-only", {})),
        task("counting", baseline=lookup("counting", {})),
        task("recipe", tuning=tuned("tabular", planning_steps=3)),
        task("recipe-setting", tuning=tuned("tabular", epsilom=0.1)),
        task("recipe-value", tuning=tuned("dqn", gamma=2)),
        task("recipe-agent", tuning=tuned("qlearning")),
        task("unfit-agent", tuning=Tuning("sac")),
        task("stress", stresses={"wind": (1, 2)}),
        task("score-measure", score=Score(measure="spilt")),
        task("limit-metric", limits=(Limit("timedout", at_most=0),)),
        task("judge", problem=partial(judged, True), limits=(Limit("spilt", at_most=0),)),
        task("unseeded-judge", problem=partial(judged, False)),
        task("needs-data", problem=from_file, data=needed),
        task("example-data", problem=from_file, data=replace(needed, example=example)),
        task("needs-extra", problem=lambda options, data: require_extra("tanks", "no_such_module")),
        task("needs-option", options=Depth),
    ]


class Rate(Settings):
    rate: float = 0.1


class Averager:
    """It tries actions at random, and every 10 steps it folds their rewards into a table."""

    def __init__(self, kind, job, settings):
        self.kind, self.problem, self.rate, self.env = kind, job.problem, settings.rate, job.env(1)
        self.rng = np.random.default_rng({"unseeded": None, "constant": 0}.get(kind, job.rng()))
        self.values, self.pending, self.steps = np.zeros((5, 2)), np.zeros((5, 2)), 0

    def advance(self, steps):
        for _ in range(steps):
            level, action = int(self.env.frame.observations[0, 0]), self.rng.integers(2)
            self.pending[level, action] += self.env.step(np.array([[action]])).rewards[0]
            self.steps += 1
            if self.steps % 10 == 0:
                self.values += self.rate * (self.pending - self.values)
                self.pending[:] = 0
        if self.kind == "per-call":
            self.values *= 0.99
        if self.kind == "numpy-error":
            np.linalg.inv(self.values)
        return Progress(0 if self.kind == "stuck" else np.int64(self.steps), {})

    def policy(self):
        return table_policy(self.problem, self.values)

    def state(self):
        state = {"values": self.values, "pending": self.pending, "steps": np.array([self.steps])}
        state["rng"] = packed(self.rng.bit_generator.state)
        return {name: array for name, array in state.items() if self.kind != f"without-{name}"}

    def restore(self, state, restarted):
        self.values, self.pending = state["values"], state.get("pending", self.pending)
        self.steps = int(state["steps"][0])
        if "rng" in state:
            self.rng.bit_generator.state = unpacked(state["rng"])


@hookimpl
def rlapps_agents():
    def agent(name, **fields):
        usual = {"settings": Rate, "example_task": "planted/clean"}
        return Agent(f"planted-{name}", "", partial(Averager, name), 1000, **usual | fields)

    kinds = ["unseeded", "constant", "per-call", "stuck", "without-rng", "without-pending"]
    return [
        *map(agent, [*kinds, "numpy-error"]),
        agent("clean", ranges={"rate": Range(0.01, 1, log=True)}),
        agent("range-name", ranges={"learning_rate": Range(0.01, 1)}),
        agent("range-ends", ranges={"rate": Range(0, 1, log=True)}),
        agent("range-value", ranges={"rate": (0.1, "fast")}),
        agent("fussy", example_task="planted/needs-data"),
    ]


@hookimpl
def rlapps_operations():
    return [Operation("planted-lookup", 1, Lookup), Operation("planted-patience", 1, Patience)]

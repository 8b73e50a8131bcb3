"""However a problem and its policy are put together, the task's guards come last."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from rlapps.api import Baseline, Box, Operation, Task, Tuning, hookimpl, with_view
from rlapps.compiled.rng import seeds
from rlapps.errors import UserError
from rlapps.policy.assembly import assemble, random_policy, unguarded
from rlapps.policy.manifest import ContinuousHead
from rlapps.policy.onnx_export import to_onnx
from rlapps.policy.reading import read_policy
from rlapps.policy.spec import stage
from rlapps.policy.team import assemble_team
from rlapps.tasks.gym import gym_problem
from rlapps.tasks.teams import Member, team_problem
from rlapps.training.plan import make_plan
from rlapps.training.runner import Runner
from rlapps.training.setup import set_up
from tests.envs import Speeding
from tests.plugin.installing import declare, on_the_path

RLAPPS_API = 2


def cap(most):
    """Scales the actions down until they add up to at most so much."""
    return lambda actions, *_: actions * most / actions.sum(axis=1, keepdims=True).clip(min=most)


def plus_seen():
    return lambda actions, observations, features: actions + observations + 10 * features


def plus_seen_nodes(graph, actions, operation, observations, features):
    return graph("Add", graph("Add", actions, observations), graph("Mul", features, 10.0))


class Spent:
    """Asks for 1 less what it has been given so far."""

    initial_state = np.zeros(1)

    def check(self, state, observations): ...

    def step(self, rows, states):
        return 1 - states, states

    def remember(self, states, actions):
        states += actions


def spent_nodes(graph, rows, operation, states):
    return graph("Sub", 1.0, states), states


def branching():
    return lambda actions, seen, features: actions if seen.max() < 0.5 else actions / 2


def centred():
    return lambda actions, observations, features: observations - observations.mean(axis=0)


def raising():
    """Adds 1 to what it sees, in place, and asks for that. It is plain or finishing."""
    return lambda *arrays: np.add(seen := arrays[len(arrays) // 2], 1, out=seen)


def at_most_seen(column=None):
    key = slice(None) if column is None else column
    return lambda actions, observations, features: np.minimum(actions, observations[:, key])


@hookimpl
def rlapps_operations():
    return [
        Operation("test-raising", 1, raising),
        Operation("test-at-most-seen", 1, at_most_seen),
        Operation("test-cap", 1, cap),
        Operation("test-plus-seen", 1, plus_seen, plus_seen_nodes),
        Operation("test-spent", 1, Spent),
        Operation("test-spent-nodes", 1, Spent, spent_nodes),
        Operation("test-branching", 1, branching),
        Operation("test-centred", 1, centred),
    ]


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    declare(folder := tmp_path_factory.mktemp("site"), "guards", __name__)
    with on_the_path(folder):
        yield


def capped(most):
    return stage("test-cap", most=most)


def times(factor):
    return stage("normalise", mean=np.zeros(1), scale=np.full(1, factor), clip=1e9)


def flat_out(problem, level=1.0, **stages):
    constant = stage("constant", values=np.full(1, level))
    return assemble(problem, [constant], ContinuousHead(noise=(0.0,)), **stages)


def served(problem, **stages):
    return problem.enclose(flat_out(problem.viewed, **stages)).act([0.0]).action[0]


def trained_on(problem):
    env = problem.viewed.env(1)
    env.reset(seeds(1, 0))
    return env.step(np.ones((1, 1))).rewards[0]


@pytest.mark.parametrize(
    "build",
    [
        lambda p: replace(with_view(p), guards=(capped(0.25),)),
        lambda p: replace(with_view(with_view(p)), guards=(capped(0.25),)),
        lambda p: with_view(with_view(p, after=[capped(0.25)]), before=[times(2.0)]),
        lambda p: with_view(replace(with_view(p), guards=(capped(0.25),)), after=[capped(0.5)]),
    ],
)
def test_a_limit_holds_in_training_and_serving_whatever_the_order(build):
    problem = build(gym_problem(Speeding))
    assert served(problem) == trained_on(problem) == 0.25


def test_an_agents_own_limit_survives_a_view():
    problem = with_view(replace(gym_problem(Speeding), guards=(capped(0.5),)))
    assert served(problem, after=[capped(0.125)]) == 0.125


def test_each_finishing_stage_reads_what_it_was_made_for(tmp_path):
    number, adding = Box(shape=(1,)), [stage("test-plus-seen")]
    whole = replace(gym_problem(Speeding), observations=number, actions=number)
    problem = with_view(whole, before=[times(2.0)], after=adding)
    inner = flat_out(problem.viewed, 0.0, before=[times(3.0)], after=adding)
    problem.enclose(inner).save(tmp_path / "policy")
    policy, expected = read_policy(tmp_path / "policy"), (2 + 10 * 6) + (1 + 10 * 2)
    graph = onnxruntime.InferenceSession(to_onnx(policy))
    assert policy.act([1.0]).action == expected
    assert graph.run(None, {"observation": np.ones((1, 1), np.float32)})[0] == expected


@pytest.mark.parametrize("name", ["test-spent", "test-spent-nodes"])
def test_a_graph_remembers_the_action_that_the_guard_let_through(name):
    number = Box(shape=(1,))
    problem = replace(gym_problem(Speeding), actions=number, guards=(capped(0.1),))
    policy = assemble(problem, [stage(name)], ContinuousHead(noise=(0.0,)))
    feed = {"observation": np.zeros((2, 1), np.float32), "state": np.float32([[0], [0.9375]])}
    actions, _, states = onnxruntime.InferenceSession(to_onnx(policy)).run(None, feed)
    assert actions[:, 0] == pytest.approx([0.1, 0.0625])
    assert states[:, 0] == pytest.approx([0.1, 1])
    assert float(actions[0, 0]) <= 0.1 < float(np.float32(0.1))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("test-branching", r"operation test-branching at test_guards.py, line \d+: .* np.where"),
        ("test-centred", "disagrees .* each row of a batch by itself"),
    ],
)
def test_a_guard_that_a_graph_would_not_keep_is_never_exported(name, message):
    number = Box(shape=(1,))
    problem = replace(gym_problem(Speeding), observations=number, guards=(stage(name),))
    with pytest.raises(UserError, match=message):
        to_onnx(flat_out(problem))


def test_a_teams_guard_holds_over_all_its_members(tmp_path):
    member = Member(Box(shape=(1,)), Box(shape=(1,), low=(0,), high=(1,)))
    problem = team_problem({"a": member, "b": member}, None, 1, guards=(capped(0.5),))
    members = {name: flat_out(its) for name, its in problem.members.items()}
    assemble_team(problem, members).save(tmp_path / "team")
    team = read_policy(tmp_path / "team")
    assert team.act({"a": [0], "b": [0]}).action == {"a": 0.25, "b": 0.25}
    assert team.decide(np.array([problem.example]), None, None, None).actions.sum() == 0.5
    assert not unguarded(problem, team)
    for alone in (lambda: team.member("a"), lambda: to_onnx(team)):
        with pytest.raises(UserError, match="would lose the team's guard"):
            alone()


@pytest.mark.parametrize("guards", [(), (capped(0.9),), (capped(0.5), capped(0.9))])
def test_the_runner_keeps_no_policy_without_its_tasks_guards(guards):
    rule = Baseline("rule", "", lambda problem: random_policy(replace(problem, guards=guards)))
    problem = replace(gym_problem(Speeding), guards=(capped(0.5),))
    task = Task("test/speed", "", lambda *_: problem, tuning=Tuning("ppo"), baselines=(rule,))
    setup = set_up(task, {}, ())
    with Runner(setup, make_plan(setup, "rule", None, 0, None, {}, "cpu")) as runner:
        with pytest.raises(UserError, match="does not end with test-cap"):
            list(runner.slices())
        assert not runner.best_file


def limited(guard):
    unit = Box(shape=(1,), low=(0,), high=(1,))
    return replace(gym_problem(Speeding), observations=unit, actions=unit, guards=(guard,))


@pytest.mark.parametrize("after", [[], [stage("test-raising")]])
def test_a_guard_sees_the_true_observation_though_operations_work_in_place(after):
    problem, head = limited(stage("test-at-most-seen")), ContinuousHead(noise=(0.1,))
    policy = assemble(problem, [stage("test-raising")], head, after=after)
    assert policy.act([0.25]).action == [0.25]
    session = onnxruntime.InferenceSession(to_onnx(policy))
    assert session.run(["action"], {"observation": np.float32([[0.25]])})[0] == [[0.25]]


def test_a_guard_that_broadcasts_across_rows_is_named():
    policy = random_policy(limited(stage("test-at-most-seen", column=0)))
    with pytest.raises(UserError, match=r"test-at-most-seen gives shape \(3, 3\), not \(3, 1\)"):
        policy.act_batch([[0.1], [0.2], [0.3]])


def test_a_limit_may_be_one_of_numpys_numbers(tmp_path):
    problem = limited(stage("test-cap", most=np.float32(0.25)))
    random_policy(problem).save(tmp_path / "policy")
    assert read_policy(tmp_path / "policy").act([0], explore=False).action == [0.25]


def test_float32_does_not_lift_a_served_action_over_its_limit():
    policy = flat_out(replace(limited(capped(0.3)), actions=Box(shape=(1,), dtype="float32")))
    assert 0.3 - 1e-7 < float(policy.act([0]).action[0]) <= 0.3 < float(np.float32(0.3))


def test_float32_does_not_drop_a_served_action_below_its_range():
    doses = Box(shape=(1,), low=(0.7,), high=(1,), dtype="float32")
    policy = flat_out(replace(limited(capped(0.0)), actions=doses))
    assert float(np.float32(0.7)) < 0.7 <= float(policy.act([0]).action[0]) < 0.7 + 1e-7

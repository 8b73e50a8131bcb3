import numpy as np
import pytest

from rlapps import UserError, load_policy
from rlapps.api import Box, Composite, Discrete, MultiDiscrete, Problem, Rule
from tests.plugin.installing import on_the_path, write

SOURCE = """
from rlapps.api import Rule, hookimpl

RLAPPS_API = 2

def order(observation, up_to):
    return up_to - observation[0]

def sign(observation):
    return "go" if observation["light"] == "green" and observation["cars"] < 7 else "wait"

@hookimpl
def rlapps_operations():
    return [Rule("order", order), Rule("sign", "plug_rules:sign"), Rule("echo", lambda seen: seen)]
"""
ORDER, SIGN, ECHO = (Rule(name, "") for name in ("order", "sign", "echo"))


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    with on_the_path(write(tmp_path_factory.mktemp("site"), rules=SOURCE)):
        yield


def reloaded(policy, tmp_path):
    policy.save(tmp_path / "rule.safetensors")
    return load_policy(tmp_path / "rule.safetensors")


def test_a_continuous_rule_keeps_its_parameters_and_its_range(tmp_path):
    problem = Problem(Box(shape=(1,)), Box(shape=(1,), low=(0,), high=(8,)), None, 1)
    policy = reloaded(ORDER(problem, up_to=np.int64(10)), tmp_path)
    orders = [d.action[0] for d in policy.act_batch([[6.5], [0], [12]])]
    assert orders == pytest.approx([3.5, 8, 0])
    assert policy.manifest.plugins == ("plug-rules",)


def test_a_rule_speaks_in_the_terms_of_the_spaces_and_obeys_a_mask(tmp_path):
    parts = Discrete(n=2, values=("red", "green")), Discrete(n=5, start=5)
    seen = Composite(keys=("light", "cars"), parts=parts)
    policy = reloaded(SIGN(Problem(seen, Discrete(n=2, values=("wait", "go")), None, 1)), tmp_path)
    assert policy.act({"light": "green", "cars": 6}).action == "go"
    assert policy.act({"light": "green", "cars": 7}).action == "wait"
    assert policy.act({"light": "green", "cars": 6}, mask=[True, False]).action == "wait"


def test_a_rule_may_make_several_choices():
    space = MultiDiscrete(shape=(2,), sizes=(3, 4), start=(0, -1))
    assert ECHO(Problem(space, space, None, 1)).act([2, 1]).action.tolist() == [2, 1]


def test_mistakes_in_a_rule_are_named():
    problem = Problem(Discrete(n=9), Discrete(n=2), None, 1)
    with pytest.raises(UserError, match="rule's action is 5, but must be an integer from 0 to 1"):
        ECHO(problem).act(5)
    with pytest.raises(UserError, match="Return it from rlapps_operations"):
        Rule("undeclared", "builtins:abs")(problem)
    with pytest.raises(UserError, match="is nan, but must be a finite number"):
        ORDER(Problem(Box(shape=(1,)), Box(shape=(1,)), None, 1), up_to=float("nan"))

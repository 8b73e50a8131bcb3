import numpy as np
import onnxruntime
import pandas as pd
import pytest

from rlapps.api import Box, Discrete, UserError, stage
from rlapps.api.policies import ContinuousHead, DiscreteHead, assemble
from rlapps.api.teams import Member, assemble_team, team_problem
from rlapps.policy.onnx_export import to_onnx
from rlapps.policy.reading import read_policy
from rlapps.serving import openapi
from rlapps.serving.pyfunc import PolicyModel
from rlapps.serving.replies import reply_to
from rlapps.spaces import plain

DOOR = Member(Box(shape=(1,)), Discrete(n=3), masked=True)
ARM = Member(Box(shape=(1,)), Box(shape=(1,), low=(0,), high=(10,)))
PROBLEM = team_problem({"left": DOOR, "right": DOOR, "arm": ARM}, None, 5, hidden=2)
ALL = [True] * 3


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """A door's logits are 0, x and its place. The arm moves by the change in what it sees."""
    logits = stage(
        "mlp",
        activation="tanh",
        weight0=np.array([[0.0, 1, 0], [0, 0, 0], [0, 0, 1]]),
        bias0=np.zeros(3),
    )
    policies = {
        name: assemble(
            PROBLEM.members[name],
            [stage("member-code", place=place, count=2), logits],
            DiscreteHead(scores="logits"),
        )
        for place, name in enumerate(["left", "right"])
    }
    change = stage("mlp", activation="tanh", weight0=np.array([[-1.0], [1.0]]), bias0=np.zeros(1))
    stages = [stage("frame-stack", frames=2, width=1), change]
    policies["arm"] = assemble(PROBLEM.members["arm"], stages, ContinuousHead(noise=(0.1,)))
    path = tmp_path_factory.mktemp("team") / "team.safetensors"
    assemble_team(PROBLEM, policies).save(path)
    return read_policy(path)


def test_what_members_share_is_stored_once(team):
    assert [call.id for call in team.manifest.operations].count("mlp") == 2


def test_a_member_decides_alone_as_it_does_with_the_others(team):
    seen, masks = {"left": [0.5], "right": [0.5], "arm": [1.0]}, {"left": ALL, "right": ALL}
    together = team.act(seen, masks, start=True)
    assert plain(together.action) == {"left": 1, "right": 2, "arm": [5.0]}
    assert together.state == {"arm": [1.0, 1.0]}
    assert team.act({"right": [0.5]}, {"right": ALL}) == ({"right": 2}, 1.0, {})
    assert team.member("left").act([0.5], [True, False, True]).action == 0
    assert team.act({"arm": [1.2]}, state=together.state).action["arm"] == pytest.approx([6.0])


def test_a_teams_scores_are_its_members(team):
    row = team.observations.encode({"left": [2], "right": [3], "arm": [0.5]})
    scores, states = team.scores(row[None], np.array([[1, 0.25]]))
    assert (scores.tolist(), states.tolist()) == ([[0, 2, 0, 0, 3, 1, 0.25]], [[1, 0.5]])


def test_a_probability_is_that_of_the_actions_that_were_asked_for(team):
    masks = {"left": [1, 1, 0], "right": [1, 0, 1]}
    probs = {"left": [0.25, 0.75, 0], "right": [1 / (1 + np.e), 0, np.e / (1 + np.e)]}
    for seed in range(10):
        seen, rng = dict.fromkeys(masks, (np.log(3),)), np.random.default_rng(seed)
        decision = team.act(seen, masks, explore=True, rng=rng)
        own = {name: probs[name][action] for name, action in decision.action.items()}
        assert decision.info["probabilities"] == pytest.approx(own)
        assert decision.probability == pytest.approx(own["left"] * own["right"])


def test_flat_batches_agree_with_requests_and_ignore_the_hidden_state(team):
    rng = np.random.default_rng(0)
    rows, masks = rng.normal(size=(40, 8)), rng.random((40, 6)) < 0.5
    rows[:, 3:6], masks[:, [0, 3]] = rng.random((40, 3)) < 0.7, True
    rows[:, 3] = 1
    batch = team.decide(rows, masks, team.initial_states(40), None)
    for row, mask, actions in zip(rows, masks, batch.actions, strict=True):
        seen = team.observations.decode(row)
        asked = team.act(seen, {"left": mask[:3], "right": mask[3:]}, start=True).action
        assert team.actions.encode(asked).tolist() == actions.tolist()


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"observation": [0.0]}, "must be an object with any of the members left, right, arm"),
        ({"observation": {}}, "observation is empty"),
        ({"observation": {"lefr": [0]}}, "Unknown member 'lefr'. Did you mean left"),
        ({"observation": {"left": [0]}}, "For left: mask is missing"),
        ({"observation": {"left": [0]}, "mask": ALL}, "mask is .* but must be an object"),
        ({"observation": {"arm": [0]}}, "For arm: state is missing"),
        ({"observation": {"arm": [0, 1]}, "start": True}, "For arm: observation has shape"),
        ({"observations": [{"arm": [0]}, {"arm": "x"}], "start": True}, "item 1 .* For arm"),
    ],
)
def test_a_bad_request_names_the_member(team, request_, message):
    with pytest.raises(UserError, match=message):
        reply_to(team, request_)


def test_requests_and_replies_fit_the_openapi_document(team):
    act = openapi.document({"team": team}, False, False)["paths"]["/v1/policies/team/act"]["post"]
    asked, told = (
        part["content"]["application/json"]["schema"]["oneOf"][0]["properties"]
        for part in (act["requestBody"], act["responses"]["200"])
    )
    for schema in (asked["observation"], asked["mask"], told["action"]):
        assert (list(schema["properties"]), schema["required"]) == (["left", "right", "arm"], [])
    assert asked["mask"]["properties"]["left"]["minItems"] == 3
    assert reply_to(team, openapi.example_request(team)).keys() == told.keys()


def test_the_pyfunc_model_takes_a_column_for_each_member(team):
    frame = pd.DataFrame({"left": [[2.0], [-2.0]], "mask": [{"left": ALL}] * 2})
    assert PolicyModel(team).predict(frame).tolist() == [{"left": 1}, {"left": 0}]


def test_a_teams_graph_has_inputs_and_outputs_for_each_member(team):
    session, one = onnxruntime.InferenceSession(to_onnx(team)), np.full((1, 1), 0.5, np.float32)
    feed = {f"{name}/observation": one for name in team.members}
    feed |= {"left/mask": [ALL], "right/mask": [ALL], "arm/state": np.float32([[1, 0.25]])}
    actions = session.run([f"{name}/action" for name in team.members], feed)
    assert [action.item() for action in actions] == [1, 2, 6.25]


def test_one_policy_may_steer_a_whole_team(tmp_path):
    problem = team_problem({"left": DOOR, "right": DOOR}, None, 5)
    scores = stage("constant", values=np.array([0.0, 1, 0, 0, 0, 1]))
    assemble(problem, [scores], DiscreteHead(scores="values")).save(tmp_path / "central")
    central = read_policy(tmp_path / "central")
    assert central.act({"left": [0], "right": [0]}, ALL * 2).action == {"left": 1, "right": 2}

"""Ordered choices, and actions with parts, from the learner to the file, the server and ONNX."""

import numpy as np
import onnxruntime
import orjson
import pytest
from gymnasium import spaces

from rlapps.agents.action_distribution import may_be_amounts
from rlapps.agents.on_policy_settings import PpoSettings
from rlapps.compiled.rng import seeds
from rlapps.errors import UserError
from rlapps.evaluation.episodes import play
from rlapps.policy.assembly import assemble, random_policy
from rlapps.policy.heads import ActionScores
from rlapps.policy.onnx_export import to_onnx
from rlapps.policy.rules import FollowsRule
from rlapps.policy.spec import stage
from rlapps.serving import openapi
from rlapps.serving.replies import reply_to
from rlapps.spaces import Composite, Discrete, MultiDiscrete, plain
from tests import envs
from tests.agents.shipment import FINE, Shipment, best, mask_of, shares
from tests.harness import learn, runner_for, setup_of, stopped_and_resumed

pytestmark = pytest.mark.slow

SEEN = [{"load": [load], "away": away} for load in (0.2, 0.5, 0.8) for away in range(3)]
MASKS = [mask_of(seen) for seen in SEEN]


@pytest.fixture(scope="module")
def shipper():
    return learn(Shipment, "ppo", 20_000, n_steps=32).policy


def amount():
    """Of 201 amounts, the best is in proportion to the observation."""
    return envs.OneStep(
        spaces.Box(0, 1, (1,)), spaces.Discrete(201), lambda o, a: -abs(a - 200 * o[0])
    )


def test_amounts_are_learned_far_sooner_than_as_labels():
    default, ordered, labels = (
        learn(amount, "ppo", 3000, n_steps=16, log_std_init=-1.5, **settings).score
        for settings in ({}, {"ordered": True}, {"ordered": False})
    )
    assert min(default, ordered) > labels / 2


def test_unrelated_labels_are_still_learned_by_default():
    answers = [17, 2, 29, 9, 0, 22]

    def make():
        return envs.OneStep(spaces.Discrete(6), spaces.Discrete(30), lambda o, a: a == answers[o])

    policy = learn(make, "ppo", 12_000, n_steps=32).policy
    assert [policy.act(seen).action for seen in range(6)] == answers


def test_few_choices_named_ones_and_buttons_are_not_taken_for_amounts():
    several = MultiDiscrete(shape=(2,), sizes=(3, 9), start=(0, 0))
    actions = Composite(parts=(Discrete(n=9), Discrete(n=9, name="port"), several))
    assert may_be_amounts(actions, from_images=False).tolist() == [True, False, False, True]
    assert may_be_amounts(actions, from_images=True).tolist() == [False, False, False, True]


def shaken(make, **settings):
    with runner_for(make, "ppo", n_envs=4, n_steps=8, **settings) as runner:
        ppo = runner.learner
        parameters = ppo.optimiser.adam.parameters
        parameters += np.random.default_rng(0).normal(0, 0.2, len(parameters))
        list(ppo.collect())
    return ppo


def probabilities(policy):
    scores = policy.scores(np.linspace(0, 1, 7)[:, None])[0]
    return policy.head.distribution(scores, None, explore=True)


@pytest.mark.parametrize("ordered", ["auto", True])
def test_the_file_has_the_probabilities_that_the_learner_sampled_by(ordered):
    ppo = shaken(amount, ordered=ordered, normalize_observations=False)
    policy, rollout = ppo.policy(), ppo.buffer.rollout
    probs = policy.head.distribution(policy.scores(ppo.buffer.inputs.astype(float))[0], None, True)
    taken = probs[np.arange(32), rollout.actions[:, 0].astype(int)]
    assert taken == pytest.approx(np.exp(rollout.log_probs), rel=1e-4)


@pytest.mark.parametrize(
    ("before", "after"),
    [(False, "auto"), ("auto", "auto"), (True, "auto"), (True, True), ("auto", False)],
)
def test_a_warm_start_keeps_the_probabilities_whatever_was_ordered(before, after):
    origin = shaken(amount, ordered=before).policy()
    with runner_for(amount, "ppo", origin=origin, ordered=after) as runner:
        started = runner.learner.policy()
    assert probabilities(started) == pytest.approx(probabilities(origin), rel=1e-3, abs=1e-9)


def test_free_preferences_are_not_dropped_in_silence():
    with pytest.raises(UserError, match="Leave ordered out"):
        runner_for(amount, "ppo", origin=shaken(amount, ordered=False).policy(), ordered=True)


def test_settings_that_were_stored_without_ordered_still_mean_labels():
    stored = PpoSettings().model_dump(mode="json")
    assert PpoSettings.model_validate(stored).ordered == "auto"
    del stored["ordered"]
    assert PpoSettings.model_validate(PpoSettings.from_stored(stored)).ordered is False


def test_every_part_of_an_action_is_learned(shipper):
    for seen, decision in zip(SEEN, shipper.act_batch(SEEN, MASKS), strict=True):
        assert shares(decision.action) == pytest.approx(shares(best(seen)), abs=0.11)
        assert plain(shipper.act(seen, mask_of(seen)).action) == plain(decision.action)


@pytest.mark.parametrize(
    "actions",
    [
        spaces.Tuple((spaces.Box(0, 1, (1,)), spaces.Dict(a=spaces.Box(-5, 5, (2,))))),
        spaces.Dict(a=spaces.Discrete(3, start=2), b=spaces.MultiBinary(2)),
        spaces.Tuple((spaces.Discrete(2), spaces.Box(0, 1, ()))),
    ],
    ids=["continuous", "discrete", "mixed"],
)
@pytest.mark.parametrize("agent", ["a2c", "reinforce"])
def test_parts_of_one_kind_or_of_both_train_and_export(actions, agent):
    def make():
        return envs.OneStep(spaces.Box(0, 1, (1,)), actions, lambda o, a: o[0])

    with runner_for(make, agent) as runner:
        runner.learner.advance(64)
        policy = runner.learner.policy()
    session = onnxruntime.InferenceSession(to_onnx(policy))
    exported = session.run(["action"], {"observation": np.float32([[0.5]])})[0]
    action = policy.act([0.5]).action
    expected = np.hstack([action["a"], action["b"]]) if isinstance(action, dict) else None
    expected = policy.actions.encode(action) if expected is None else expected
    assert exported[0] == pytest.approx(expected, abs=1e-5)


def test_exploring_keeps_to_masks_and_ranges_and_claims_no_probability(shipper):
    problem = setup_of(Shipment).problem
    for policy in (shipper.amended(explores=True), random_policy(problem)):
        assert play(problem, policy, seeds(50, 0)).returns.min() > -FINE
        decisions = policy.act_batch(SEEN[:1] * 50, MASKS[:1] * 50, rng=np.random.default_rng(0))
        assert len({float(d.action["bid"][0]) for d in decisions}) > 40
        assert {d.probability for d in decisions} == {None}
    assert {d.action["carrier"] for d in decisions} == {2, 3}
    with pytest.raises(UserError, match="mask is missing: this policy needs 26"):
        shipper.act(SEEN[0])


def test_onnx_gives_the_parts_side_by_side_in_their_own_numbers(shipper):
    session = onnxruntime.InferenceSession(to_onnx(shipper))
    masks = np.array(MASKS)
    masks[-1, -3:] = False
    rows = np.float32([shipper.observations.encode(seen) for seen in SEEN])
    actions, valid = session.run(None, {"observation": rows, "mask": masks})
    assert valid.tolist() == [True] * 8 + [False] and np.isnan(actions[-1]).all()
    for row, decision in zip(actions[:-1], shipper.act_batch(SEEN, MASKS), strict=False):
        assert row / (200, 10, 20, 1, 2) == pytest.approx(shares(decision.action), abs=1e-5)


def test_the_servers_reply_has_the_parts_and_fits_its_schema(shipper):
    act = openapi.document({"p": shipper}, False, False)["paths"]["/v1/policies/p/act"]["post"]
    reply = reply_to(shipper, act["requestBody"]["content"]["application/json"]["example"])
    reply = orjson.loads(orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY))
    assert set(reply["action"]) == {"bid", "carrier", "cargo"}
    described = orjson.dumps(act["responses"]["200"])
    assert orjson.dumps(shipper.actions.json_schema()) in described
    assert shipper.actions.encode(reply["action"]).shape == (5,)


def test_a_rule_may_give_parts_and_its_amounts_are_clipped():
    problem = setup_of(Shipment).problem
    described = [space.model_dump() for space in (problem.observations, problem.actions)]
    rule = FollowsRule(lambda seen: best(seen) | {"bid": [999]}, described)
    scores = rule(problem.observations.encode(SEEN[3]))
    head = ActionScores(problem.actions).head
    policy = assemble(problem, [stage("constant", values=scores)], head)
    action = plain(policy.act(SEEN[3], MASKS[3]).action)
    assert action == {"bid": [300], "carrier": 3, "cargo": [[6], [10, 1]]}


def test_a_run_with_parts_and_state_dependent_noise_resumes_exactly(tmp_path):
    settings = {"n_envs": 4, "n_steps": 16, "use_sde": True, "target_kl": 0.01}
    resumed, whole = stopped_and_resumed(tmp_path, Shipment, "ppo", 1500, **settings)
    assert resumed == whole

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from rlapps.agents.bandits import sequential
from rlapps.agents.bandits.learner import live_of
from rlapps.agents.bandits.model import RewardModel, Rounds
from rlapps.agents.bandits.settings import BanditSettings, LinearThompson, LinUcb, SquareCb
from rlapps.errors import UserError
from rlapps.policy.exploring import Explorer, inverse_gap, probability_of_being_best
from rlapps.policy.manifest import BanditHead
from rlapps.spaces import Box, Discrete
from rlapps.spaces.features import Candidates, Features
from tests import envs
from tests.harness import learn
from tests.logs.worlds import clicks, saved

ADS = Candidates(features=Features(names=("id", "price"), categories=("id",)))


def rounds(count, seed):
    rng = np.random.default_rng(seed)
    seen, chosen = (
        rng.normal(5, 2, (count, 2)),
        np.stack([rng.integers(1, 4, count), rng.random(count)], 1),
    )
    return Rounds(seen, chosen, seen[:, 0] * chosen[:, 1] + chosen[:, 0] + rng.normal(size=count))


def fitted(*batches):
    model = RewardModel.empty(Box(shape=(2,)), ADS)
    for batch in batches:
        model = model.grown(batch, batch.chosen[:, 0])
        model = model.plus(model.sums_of(batch))
    return model


def test_the_model_is_ridge_regression_on_shared_and_own_features():
    data, asked = rounds(60, 0), np.array([[4.0, 7.0, 1, 0.3, 2, 0.9, 99, 0.5]])
    model = fitted(data)
    operation, arrays = model.operation(deviations=True), model.arrays()

    def design(seen, chosen):
        x, z = model.x.encode.with_one(seen), model.z.encode.with_one(chosen)
        own = (chosen[:, :1] == [1, 2, 3, 99])[:, :, None] * x[:, None]
        return np.hstack([z[:, model.pairs[0]] * x[:, model.pairs[1]], own.reshape(len(x), -1)])

    table, query = (
        design(*data[:2]),
        design(np.tile(asked[:, :2], (3, 1)), asked[0, 2:].reshape(3, 2)),
    )
    covariance = np.linalg.inv(
        table.T @ table + np.diag([*arrays["shared_ridge"], *[*arrays["own_ridge"]] * 4])
    )
    query[:, : model.pairs.shape[1]] -= (common := query[:, : model.pairs.shape[1]].mean(axis=0))
    weights = covariance @ table.T @ data.rewards
    means, deviations = operation(asked)[0].T
    assert means == pytest.approx(query @ weights + common @ weights[: len(common)])
    # The new id has only its prior, beside what its features share with the others.
    assert deviations[2] > deviations[:2].max()


def live_for(model, settings):
    model = replace(model, actions=Candidates(features=ADS.features, slots=3))
    return live_of(model, settings, np.ones(1, np.uint64), np.zeros((1, 5)), np.zeros(3))


ASKED = np.array([4.0, 7.0, 1, 0.3, 2, 0.9, 99, 0.5])


def test_round_by_round_is_the_same_as_all_at_once():
    model, later = fitted(rounds(40, 0)), rounds(30, 1)
    live, whole = live_for(model, LinUcb()), model.plus(model.sums_of(later)).operation(True)
    for noted in np.column_stack(later[:3]):
        sequential.absorb(live, noted)
    sequential.predict(
        live._replace(fit=live.fit._replace(noise=whole.posterior.noise)), ASKED, [True] * 3
    )
    assert live.scores[:, :2] == pytest.approx(whole(ASKED))


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    "settings",
    [BanditSettings(epsilon=0.3), LinUcb(), LinearThompson(scale=9), SquareCb(gamma_scale=0.2)],
)
def test_training_draws_from_the_distribution_that_is_served(settings):
    model = fitted(rounds(40, 0))
    live, operation = live_for(model, settings), model.operation(True)
    count = sequential.predict(live, ASKED, [True] * 3)
    shares = np.bincount([sequential.draw(live, count) for _ in range(2000)], minlength=3) / 2000
    head = Explorer(settings.head(40, operation.posterior.noise), ADS)
    assert shares == pytest.approx(
        head.distribution(operation(ASKED[None]), None, True)[0], abs=0.035
    )


def test_growing_the_encoding_loses_nothing():
    first, later = rounds(40, 0), rounds(30, 1)
    later.observations[:] = 3 * later.observations + 9
    later.chosen[:5, 0] = 7
    both, asked = (
        Rounds(*map(np.concatenate, zip(first[:3], later[:3], strict=True))),
        np.array([[4.0, 7, 1, 0.3, 7, 0.9]]),
    )
    assert fitted(first, later).tuned().operation(True)(asked) == pytest.approx(
        fitted(both).tuned().operation(True)(asked)
    )


def test_the_rules_on_worked_examples():
    assert inverse_gap(np.array([[0.5, 0.3, -np.inf, 0.4]]), 10)[0] == pytest.approx(
        [0.55, 0.2, 0, 0.25]
    )
    probs = probability_of_being_best(np.array([[1.0, 0.0]]), np.array([[0.6, 0.8]]))
    assert probs[0, 0] == pytest.approx(norm.cdf(1), abs=2e-3)
    optimist = Explorer(BanditHead(rule="upper-bound", strength=2, epsilon=0.1), Discrete(n=2))
    scores = np.array([[[0.5, 0.01], [0.4, 0.1]]])
    assert optimist.distribution(scores, None, explore=True)[0] == pytest.approx([0.05, 0.95])
    assert optimist.greedy(scores, None).item() == 0


@given(
    st.sampled_from(["greedy", "upper-bound", "thompson", "inverse-gap"]),
    st.integers(0, 10**6),
    st.integers(-9, 9),
)
def test_every_legal_choice_keeps_its_floor(rule, seed, power):
    rng = np.random.default_rng(seed)
    scores, masks = abs(rng.normal(size=(5, 6, 2))) * 10.0**power, rng.random((5, 6)) < 0.6
    masks[:, seed % 6] = True
    probs = Explorer(BanditHead(rule=rule, epsilon=0.06), Discrete(n=6)).distribution(
        scores, masks, True
    )
    assert probs.sum(axis=1) == pytest.approx(1) and (probs[~masks] == 0).all()
    assert (probs[masks] >= 0.01 - 1e-12).all()


@pytest.mark.parametrize(
    ("agent", "least"),
    [
        ("epsilon-greedy", 0.9),
        ("linucb", 0.9),
        ("linear-thompson", 0.9),
        ("squarecb", 0.9),
        ("ucb", 0.6),
        ("thompson", 0.6),
    ],
)
@pytest.mark.slow
def test_bandits_learn_online(agent, least):
    def make():
        return envs.OneStep(
            spaces.Discrete(4),
            spaces.Discrete(3),
            lambda seen, action: float(action == 1 + (seen == 0)),
        )

    assert least < learn(make, agent, 1500).score < least + 0.3


@pytest.fixture(scope="module")
def priced(tmp_path_factory):
    """Old visitors click on dear things, and new ones on cheap things."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("priced") / "log.jsonl"
    frame, prices = clicks(4000), np.linspace(1, 100, 20).round()
    offers = rng.random((4000, 20)).argsort(axis=1)[:, :4]
    dearness = np.where(frame.segment == "old", prices[offers[:, 0]], 101 - prices[offers[:, 0]])
    frame = frame.assign(
        ad_id=offers[:, 0], propensity=0.25, click=1 * (rng.random(4000) < dearness / 200)
    )
    frame["candidates"] = [
        [{"id": int(i), "price": prices[i]} for i in sorted(offer)] for offer in offers
    ]
    return learn("ads/targeting", data=saved(frame, path)).policy


def test_a_new_candidate_is_judged_by_its_features(priced):
    offer = [
        {"id": "new-dear", "price": 95},
        {"id": "new-cheap", "price": 5},
        {"id": 9, "price": 48},
    ]
    chosen = [
        priced.act({"segment": who}, candidates=offer, explore=False).action
        for who in ("old", "new")
    ]
    assert chosen == ["new-dear", "new-cheap"]
    assert priced.act({"segment": "never seen"}, candidates=[7]) == (7, 1.0, None)


def test_reported_probabilities_are_true_whatever_else_is_in_the_batch(priced):
    offers = [[{"id": "a", "price": 50}, {"id": "b", "price": 55}], ["x", "y", "z"]] * 1500
    decisions = priced.act_batch(
        [{"segment": "old"}] * 3000, candidates=offers, rng=np.random.default_rng(0)
    )
    for action, prob in {d.action: d.probability for d in decisions}.items():
        assert sum(d.action == action for d in decisions) / 1500 == pytest.approx(prob, abs=0.04)
    alone = priced.act({"segment": "old"}, candidates=offers[0])
    assert alone.probability == pytest.approx(
        next(d.probability for d in decisions if d.action == alone.action)
    )


@pytest.mark.parametrize(
    ("observation", "candidates", "cause"),
    [
        ({"segmnt": "old"}, [1], "Did you mean segment"),
        ({}, None, "candidates is missing"),
        ({}, [1, "1"], "repeats the id"),
        ({}, [{"price": 3}], "has no id"),
        (
            {},
            [{"id": 1, "price": "3"}],
            r"candidates\[0\].price is '3', but must be a finite number",
        ),
    ],
)
def test_a_bad_request_names_its_fault(priced, observation, candidates, cause):
    with pytest.raises(UserError, match=cause):
        priced.act(observation, candidates=candidates)


def test_a_bandit_goes_on_from_a_newer_log_as_if_it_had_never_stopped(tmp_path):
    frame = clicks(500).assign(age=np.random.default_rng(0).normal(40, 9, 500))
    frame.loc[300::7, "ad_id"] = "scarves"

    def trained(rows, held_out, origin=None):
        path = saved(frame[:rows], tmp_path / f"{rows}.csv")
        return learn(
            "ads/targeting", data=path, options={"held_out": held_out}, origin=origin
        ).policy

    # Either way it learns from the first 400 rows, and from each of them once.
    at_once, in_two = trained(500, 0.2), trained(500, 1 / 3, trained(250, 0.2))
    seen = [{"segment": "old", "age": 30}] * 50
    first, second = (p.act_batch(seen, rng=np.random.default_rng(0)) for p in (at_once, in_two))
    assert [d.action for d in first] == [d.action for d in second]
    assert [d.probability for d in first] == pytest.approx([d.probability for d in second])

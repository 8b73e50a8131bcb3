import json

import numpy as np
import pytest

import rlapps
from rlapps.errors import UserError
from rlapps.logs.logged import open_log
from rlapps.logs.options import JudgingOptions
from tests.harness import learn
from tests.logs.worlds import corridor, saved

DRINKS = [
    {"_tag": name, "i": {"constant": 1, "id": name}, "j": [{"hot": hot}]}
    for name, hot in (("tea", "yes"), ("cola", "no"))
]


def event(id="e", action=2, cost=-2, prob=0.2, **more):
    return {
        "_label_cost": cost,
        "_label_probability": prob,
        "_label_Action": action,
        "_labelIndex": action - 1,
        "EventId": str(id),
        "a": [action, 3 - action],
        "p": [prob, 1 - prob],
        "c": {"User": [{"age": 30, "_name": "secret"}], "_multi": DRINKS},
    } | more


def unlabelled(**more):
    return {key: v for key, v in event().items() if not key.startswith("_label")} | more


@pytest.fixture
def written(tmp_path):
    def write(*events):
        (path := tmp_path / "events.json").write_text("\n".join(map(json.dumps, events)))
        return path

    return write


def read(path, **named):
    log = open_log([path], JudgingOptions(columns=named))
    return log.dataset(log.spaces(True), None), log


def test_actions_count_from_one_and_costs_are_minus_rewards(written):
    log, source = read(written(event(_ba=[1]), {"RewardValue": 1, "EventId": "lost"}))
    assert (log.rewards.tolist(), log.propensities.tolist()) == ([2], [0.2])
    assert log.observations.decode(log.observed([0])[0]) == {"User.age": 30}
    assert log.actions.features.decode(log.offers.catalogue[log.chosen([0])[0]])["id"] == "cola"
    assert "1 reward(s) came too late" in " ".join(source.notes)


@pytest.mark.parametrize(
    "same",
    [
        unlabelled(o=[{"v": 2}, {"ActionTaken": True}]),
        unlabelled(_label_cost=-2, p=[0.5, 0.5], _p=[0.2, 0.8]),
        unlabelled(_label={"Action": 2, "Cost": -2, "Probability": 0.2}),
        event(_original_label_cost=-2.0, o=[{"v": 1}, {"v": 1}]),
        event(c={"_multi": [{"_tag": "twin", "x": 1}, {"_tag": "twin", "x": 2}]}),
        event(c={"age": 30}),
        {
            "c": {"_multi": [{"x": 1}, {"x": 2}, {"x": 3}], "_slots": [{"_inc": [0, 2]}]},
            "_outcomes": [{"_label_cost": -2, "_a": [2, 0], "_p": [0.2, 0.8]}],
        },
    ],
)
def test_every_way_to_write_a_choice(written, same):
    log, _ = read(written(same))
    assert (log.rewards.tolist(), log.propensities.tolist()) == ([2], [0.2])
    assert (log.taken([0])[0, 0], log.actions.slots) == (1, 2)


def test_text_is_a_feature_and_a_continuous_action_is_an_amount(written):
    events = [
        {"_label_ca": {"cost": 1, "pdf_value": 3.0, "action": dose}, "c": {"_text": "a b"}}
        for dose in (0.5, 1.25)
    ]
    log, _ = read(written(*events))
    assert (log.taken([0, 1]).tolist(), log.propensities) == ([[0.5], [1.25]], None)
    assert log.observations.columns.names == ["_text"]


def test_only_what_was_shown_counts_and_each_event_once(written):
    deferred = {"DeferredAction": True}
    log, source = read(
        written(
            event(1, cost=-1, o=[{"ActionTaken": True}], **deferred),
            event(2, cost=-2, o=[{"DeferredAction": False}], **deferred),
            event(3, cost=-9, o=[{"v": 9, "ActionTaken": False}], **deferred),
            event(4, cost=-9, _skipLearn=True),
            event(5, cost=0),
            event(5, cost=-3),
            event(6, cost=-9, a=[]),
            event("used again", 1, -4),
            event("used again", 2, -5),
        )
    )
    assert log.rewards.tolist() == [1, 2, 3, 4, 5]
    assert sorted(source.left_out.values()) == [1, 1, 2]


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (event(action=3), "it chose action 3 of 2"),
        (event(pdrop=1), "pdrop is 1"),
        (event(_original_label_cost=-5), "_original_label_cost differs.*reward=_label_cost"),
        (unlabelled(o=[{"v": 1}, {"v": 2}]), "several outcomes in o"),
        (event(c={"_multi": [{"__aid": 1}, {"__aid": 2}]}), "__aid"),
        (event(c={"_multi": DRINKS, "_slots": [{}, {}]}), "_slots"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(written, wrong, cause):
    with pytest.raises(UserError, match=f"line 2: .*{cause}"):
        read(written(event(), wrong))


def test_the_user_may_vouch_for_the_label(written):
    log, _ = read(written(event(_original_label_cost=-5)), reward="_label_cost")
    assert log.rewards.tolist() == [2]


def thinned(count):
    """Tea earns 0.3 and cola 0.1. Most misses are dropped, and far more of cola's."""
    rng = np.random.default_rng(0)
    for id in range(count):
        action = 1 + (rng.random() < 0.3)
        click = rng.random() < (0.3, 0.1)[action - 1]
        pdrop = 0 if click else (0.5, 0.9375)[action - 1]
        if rng.random() >= pdrop:
            yield event(id, action, -int(click), (0.7, 0.3)[action - 1], pdrop=pdrop)


def test_dropped_events_are_made_up_for_in_every_estimate_and_in_learning(written):
    path = written(*thinned(12_000))
    result = rlapps.estimate("uniform", path)
    assert result.logged.low < 0.24 < result.logged.high < 0.27
    assert all(0.16 < e.low < 0.2 < e.high < 0.24 for e in result.estimates.values())
    assert not result.evaluation.measured.doubts
    policy = learn("ads/targeting", data=path).policy
    offers = [{"id": "tea", "j.hot": "yes"}, {"id": "cola", "j.hot": "no"}]
    assert policy.act({"User.age": 30}, candidates=offers, explore=False).action == "tea"


def test_the_logged_mean_is_that_of_vowpal_wabbit(written):
    vowpalwabbit = pytest.importorskip("vowpalwabbit")
    events = [*thinned(300), event("skipped", cost=-50, _skipLearn=True)]
    workspace, labels = vowpalwabbit.Workspace("--cb_adf --dsjson --quiet"), []
    for line in events[:-1]:
        examples = [each.get_label() for each in workspace.parse(json.dumps(line))]
        label = next(e for e in examples if e.costs and e.costs[0].probability > 0)
        labels.append((-label.costs[0].cost, label.weight))
    rewards, weights = np.transpose(labels)
    found = rlapps.estimate("uniform", written(*events)).logged.mean
    assert found == pytest.approx(np.average(rewards, weights=weights), rel=1e-5)


def test_weights_that_cannot_be_used_are_refused(tmp_path):
    frame = corridor(20).assign(sample_weight=lambda f: 1 + f.action)
    with pytest.raises(UserError, match="was thinned, as sample_weight shows"):
        read(saved(frame, tmp_path / "a.csv"))

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from rlapps.api import UserError, play, seeds
from rlapps.api.scoring import TEST, Sample, steps_of
from rlapps_dialogue import TRAIT
from rlapps_dialogue.acts import ACCEPTANCE, ASK, BEST_VENUE, OFFER
from rlapps_dialogue.caller import GOAL, at
from rlapps_dialogue.options import Options
from rlapps_dialogue.problem import problem
from rlapps_dialogue.rules import USUAL, tuned_rules


def said(value, confidence):
    return {"value": value, "confidence": confidence}


def test_the_tracker_agrees_with_bayes_rule_on_every_possible_goal(hotels):
    policy, rng = tuned_rules(built := hotels()), np.random.default_rng(0)
    venues = [
        [cell or "dontcare" for cell in row.split(",")[1:]] for row in hotels.text.splitlines()[1:]
    ]
    values = {
        name.split(".")[0]: known for name, known in built.observations.known.items() if "." in name
    }
    for _ in range(20):
        heard = {
            slot: said(str(rng.choice(values[slot])), rng.uniform(0.05, 0.95)) for slot in values
        }
        goals = Counter()
        for venue, cares in itertools.product(venues, itertools.product((0, 1), repeat=3)):
            goal = tuple(
                value if care else "dontcare" for value, care in zip(venue, cares, strict=True)
            )
            prob = 0.8 ** sum(cares) * 0.2 ** (3 - sum(cares))
            for wish, (slot, word) in zip(goal, heard.items(), strict=True):
                wrong = 0.3 * (1 - word["confidence"]) / (len(values[slot]) - 1)
                prob *= 0.7 * word["confidence"] if wish == word["value"] else wrong
            goals[goal] += prob
        (features,), _ = policy.features(
            built.observations.encode(heard)[None], policy.initial_states(1)
        )
        best = venues[int(features[BEST_VENUE])]
        happy = [
            c
            for goal, c in goals.items()
            if all(w in (v, "dontcare") for w, v in zip(goal, best, strict=True))
        ]
        assert features[ACCEPTANCE] == pytest.approx(sum(happy) / goals.total())


def test_a_call_by_name(hotels):
    policy = tuned_rules(hotels())
    opening = policy.act({"area": said("South", 0.95)}, start=True)
    assert (opening.action["act"], opening.action["venue"]) == ("ask", "")
    doubtful = policy.act({"stars": said(4, 0.3)}, state=opening.state)
    assert doubtful.action["act"] == "confirm"
    assert (doubtful.action["slot"], doubtful.action["value"]) in {
        ("stars", "4"),
        ("parking", "yes"),
    }
    offer = policy.act({"answer": "yes", "answer_confidence": 0.9}, state=doubtful.state)
    assert offer.action == {"act": "offer", "slot": "", "value": "", "venue": "Damson Court"}
    refusal = {"answer": "no", "stars": said("3", 0.99), "parking": said("no", 0.99)}
    assert policy.act(refusal, state=offer.state).action["venue"] == "Cedar Inn"


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"area": said("mars", 0.9)}, "area.value is no value"),
        ({"area": said("north", 90)}, "range of 0 to 1"),
        ({"answer": "maybe"}, '"yes" or "no"'),
    ],
)
def test_nonsense_is_refused(hotels, observation, message):
    with pytest.raises(UserError, match=message):
        tuned_rules(hotels()).act(observation, start=True)


def test_a_state_that_no_call_led_to_is_refused(hotels):
    policy = tuned_rules(hotels())
    with pytest.raises(UserError, match="state does not hold"):
        policy.act({}, state=[*policy.initial_state()[:-1], 99])


def test_callers_are_misheard_as_often_as_asked_and_confidence_tells(hotels):
    env = hotels(mishearing=0.4, dont_care=0.25).env(8000)
    env.reset(seeds(8000, 0))
    goals = env.world.states[:, at(0, GOAL)].astype(int)
    heard = env.step(np.array([ASK, 1, 0, 0])).observations
    right = heard[:, 0] == env.world.parameters.codes[goals]
    assert (right.mean(), np.mean(goals == 0)) == pytest.approx((0.6, 0.25), abs=0.02)
    area = mannwhitneyu(heard[right, 1], heard[~right, 1]).statistic / right.sum() / (~right).sum()
    assert area == pytest.approx(5 / 6, abs=0.02)


def test_only_a_venue_that_meets_every_wish_is_booked(hotels):
    env = hotels(wrong_offer_penalty=2).env(6000)
    env.reset(seeds(6000, 0))
    frame = env.step(np.array([OFFER, 0, 0, 1]))
    # The other five venues differ from the first in 2, 2, 2, 1 (and a blank) and 1 slots.
    assert frame.measures[:, 0].mean() == pytest.approx((1 + 3 * 0.2**2 + 2 * 0.2) / 6, abs=0.02)
    assert (frame.rewards == np.where(frame.measures[:, 0], 19, -3)).all()


def test_a_caller_who_is_never_offered_anything_hangs_up(hotels):
    built = hotels(patience=10)
    env, turns = built.env(500), np.zeros(500)
    env.reset(seeds(500, 0))
    while (waiting := turns == 0).any():
        lengths = env.stats.lengths + 1
        frame = env.step(np.array([ASK, 1, 0, 0]), waiting)
        turns[waiting & frame.terminated] = lengths[waiting & frame.terminated]
    assert (turns.min(), turns.max()) == (4, 8)  # From 5 to 15: 1 for asking, then 2 each time.


def test_the_chance_of_acceptance_is_calibrated_in_simulated_calls():
    built = problem(Options(tuning_turns=0), [])
    policy, pairs = tuned_rules(built), []
    states = policy.initial_states(1000)
    for step in steps_of(built, policy, seeds(1000, 0)):
        offers = step.decisions.actions[:, 0] == OFFER
        believed = policy.features(step.observations, states[step.episodes])[0][:, ACCEPTANCE]
        states[step.episodes] = step.decisions.states
        pairs += zip(
            believed[offers], step.env.frame.measures[step.env_ids[offers], 0], strict=True
        )
    believed, booked = np.mean(pairs, axis=0)
    assert believed == pytest.approx(booked, abs=0.04)


def test_tuning_improves_the_rules():
    built = problem(Options(tuning_turns=60_000), [])
    desk, sample = built.offers[TRAIT], Sample(TEST, 0, 3000)
    usual = play(built, desk.rules(USUAL), seeds(3000, TEST, 0))
    assert built.judge(tuned_rules(built), sample).score.low > usual.returns.mean()
    line = built.pictures(desk.rules(USUAL), sample)["bookings"].axes[0].lines[0]
    assert line.get_ydata()[-1] == pytest.approx(usual.measures["success"].mean())

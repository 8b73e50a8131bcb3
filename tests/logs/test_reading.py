import json

import gymnasium
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlapps
from rlapps.errors import UserError
from rlapps.logs.logged import open_log
from rlapps.logs.options import JudgingOptions
from rlapps.spaces import Box, Discrete
from rlapps.tables import delimited
from tests.harness import setup_of
from tests.logs.worlds import clicks, corridor, read, saved

ALL = slice(None)


def written(tmp_path, text, name="log.csv"):
    (path := tmp_path / name).write_text(text)
    return path


def decoded(log):
    ids = log.offers.catalogue[log.chosen(ALL), 0] if log.offers else log.taken(ALL)
    return log.observed(ALL).tolist(), ids.tolist(), log.rewards.tolist(), log.propensities.tolist()


def as_typed_in_germany(frame, path):
    frame = frame.assign(
        click=frame.click.astype(bool), timestamp=frame.timestamp.dt.strftime("%d.%m.%Y %H:%M")
    )
    frame.loc[3, ["segment", "ad_id"]] = frame.loc[3, ["segment", "ad_id"]].str.upper()
    frame = frame.rename(columns={"ad_id": "Ad ID", "propensity": "Propensity Score"})
    path.write_text("Export of March\n\n" + frame[::-1].to_csv(sep=";", decimal=",") + ";;;;;\n")
    return path


@pytest.mark.parametrize(
    ("name", "save"), [("a.parquet", saved), ("a.jsonl", saved), ("a.csv", as_typed_in_germany)]
)
def test_every_form_of_a_log_reads_the_same(tmp_path, name, save, monkeypatch):
    frame = clicks(60).assign(age=np.arange(60) % 7 + 0.5)
    expected = decoded(read(saved(frame, tmp_path / "clean.csv"), candidates=True))
    monkeypatch.setattr(delimited, "BLOCK", 400)
    assert decoded(read(save(frame, tmp_path / name), candidates=True)) == expected
    assert expected[2:] == (frame.click.tolist(), frame.propensity.tolist())


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b,1,0,3", "propensity is 0, but must be above 0"),
        ("b,1,25,3", "propensity is 25, but a probability is at most 1"),
        ("b,1,,3", "propensity is empty"),
        ("b,lots,0.5,3", "reward 'lots' is not a number"),
        (",1,0.5,3", "action is empty"),
        ("b,1,0.5,x3", "age 'x3' is not a number"),
    ],
)
def test_a_bad_row_gets_its_line_and_its_cause(tmp_path, row, cause):
    path = written(tmp_path, f"action,reward,propensity,age\na,0,0.5,1\n\na,0,0.5,2\n{row}\n")
    with pytest.raises(UserError, match=f"line 5: {cause}"):
        rlapps.estimate("uniform", path)


def test_other_formats_point_at_a_row_too(tmp_path):
    frame = clicks(9)
    frame.loc[6, "propensity"] = 1.5
    for name, place in (("a.parquet", "row 7"), ("a.jsonl", "line 7")):
        with pytest.raises(UserError, match=f"{place}: propensity is 1.5"):
            read(saved(frame, tmp_path / name))


def test_columns_can_be_named_and_other_outcomes_are_no_features(tmp_path):
    path = written(tmp_path, "banner,click,conversion,p,city\na,1,0,0.5,x\nb,0,0,0.25,y\n")
    with pytest.raises(UserError, match=r"no column for action.*--column action=NAME"):
        read(path)
    with pytest.raises(UserError, match="'click' and 'conversion' could each be the reward"):
        read(path, action="banner")
    log = read(path, True, action="banner", reward="click", propensity="p")
    assert (log.observations.names, log.propensities.tolist()) == (("city",), [0.5, 0.25])


def test_what_was_not_known_before_the_choice_is_no_feature(tmp_path):
    frame = clicks(400)
    frame = frame.assign(
        request=[f"r{i}" for i in range(400)],
        price=frame.ad_id.map({"boots": 90, "hats": 20, "tea": 4}),
        seconds_on_page=frame.click * np.arange(1, 401),
    )
    log = read(saved(frame, tmp_path / "a.csv"), candidates=True)
    assert log.observations.names == ("segment",)
    assert {c["id"]: c["price"] for c in log.actions.usual} == {"boots": 90, "hats": 20, "tea": 4}


def test_an_empty_reward_takes_the_default_or_is_counted(tmp_path):
    path = written(tmp_path, "action,reward\na,2\nb,\na,0\n")
    assert read(path, default=0.0).rewards.tolist() == [2, 0, 0]
    assert (
        "Left out: 1 decision(s) without a reward."
        in rlapps.estimate("uniform", path).evaluation.notes
    )
    with pytest.raises(UserError, match="line 3: reward is empty, and all others are 1"):
        read(written(tmp_path, "action,reward\na,1\nb,\n"))


@given(st.randoms(use_true_random=False))
def test_episodes_come_together_however_their_rows_are_mixed(tmp_path_factory, random):
    frame = corridor(4)
    frame["step"] = frame.groupby("episode").cumcount()
    mixed = frame.iloc[random.sample(range(len(frame)), len(frame))]
    log = read(saved(mixed, tmp_path_factory.getbasetemp() / "mixed.csv"))
    found = [part.tolist() for part in np.split(log.observed(ALL)[:, 0], log.starts[1:])]
    assert sorted(found) == sorted(rows.state.tolist() for _, rows in frame.groupby("episode"))


def test_a_time_limit_is_not_an_ending(tmp_path):
    text = "obs_0,obs_1,action,reward,next_obs_0,next_obs_1,done,timeout\n"
    text += "1,1.5,0,1,2,2.5,0,0\n2,2.5,1,1,3,3.5,0,1\n5,5.5,0,1,6,6.5,1,0\n"
    log = read(written(tmp_path, text))
    reached, _, going = log.arrivals(np.arange(3))
    assert (log.observations, log.actions) == (Box(shape=(2,)), Discrete(n=2))
    assert (reached[:2].tolist(), going.tolist()) == ([[2, 2.5], [3, 3.5]], [True, True, False])


def test_a_shuffled_transition_may_lead_to_state_0(tmp_path):
    text = "state,action,reward,next_state,done\n1,0,0,0,0\n2,1,0,1,0\n0,1,1,2,1\n"
    log = read(written(tmp_path, text))
    reached = log.arrivals(np.arange(2))[0]
    assert [log.observations.decode(row) for row in reached] == [
        log.observations.decode(row) for row in log.observed([2, 0])
    ]


def test_a_log_with_no_episodes_must_say_so(tmp_path):
    path = saved(corridor(30).rename(columns={"episode": "patient"}), tmp_path / "a.csv")
    with pytest.raises(UserError, match="--column episode=NAME"):
        setup_of("logs/episodes", path)
    assert setup_of("logs/episodes", path, columns={"episode": "patient"}).problem.max_steps > 1


def test_a_served_log_counts_an_open_episode_as_far_as_its_rewards_are_in(tmp_path):
    rows = [
        ("whole", 0, 1, "received", False), ("whole", 1, 2, "received", True),
        ("young", 0, 1, "received", False), ("young", 1, 5, "pending", True),
        ("silent", 0, None, "missing", True), ("open", 0, 1, "received", False),
    ]  # fmt: skip
    frame = pd.DataFrame(rows, columns=["episode", "step", "reward", "reward_status", "terminated"])
    log = open_log(
        [saved(frame.assign(observation="[0.5]", action="1"), tmp_path / "a.csv")], JudgingOptions()
    )
    found = log.dataset(log.spaces(False), None)
    assert (found.rewards.tolist(), found.censored.tolist()) == ([1, 2, 1, 1], [0, 0, 1, 1])
    assert log.left_out == {"inside the reward window": 1, "without a reward": 1}


@pytest.mark.filterwarnings("ignore")
def test_minari_sets_are_read_as_minari_wrote_them(tmp_path, monkeypatch):
    import minari

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, episodes = gymnasium.make("Pendulum-v1"), []
    for seed in range(3):
        seen, actions = [env.reset(seed=seed)[0]], np.float32([[-2], [-1], [0], [1], [seed]])
        steps = [env.step(action) for action in actions]
        episodes.append(
            minari.data_collector.EpisodeBuffer(
                observations=np.array(seen + [step[0] for step in steps]),
                actions=actions,
                rewards=[step[1] for step in steps],
                terminations=[False] * 5,
                truncations=[False] * 4 + [True],
                infos={},
            )
        )
    minari.create_dataset_from_buffers("swing/random-v0", episodes, env)
    log = read(tmp_path / "swing/random-v0")
    assert log.lengths.tolist() == [5, 5, 5] and log.bootstraps.all()
    assert np.array_equal(log.taken(ALL), np.vstack([e.actions for e in episodes]))
    assert np.array_equal(
        log.arrivals(np.arange(15))[0], np.vstack([e.observations[1:] for e in episodes])
    )

    assert rlapps.estimate("uniform", tmp_path / "swing/random-v0").verdict == "inconclusive"

    facts = tmp_path / "swing/random-v0/data/metadata.json"
    facts.write_text(
        json.dumps({k: v for k, v in json.loads(facts.read_text()).items() if k != "action_space"})
    )
    with pytest.raises(UserError, match="does not state its spaces"):
        read(tmp_path / "swing/random-v0")

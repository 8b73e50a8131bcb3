"""A heading takes a role only where its values fit it and the job uses it."""

import numpy as np
import pandas as pd
import pytest

import rlapps
from rlapps.errors import UserError
from rlapps.logs.logged import open_log
from rlapps.logs.options import EpisodeOptions, JudgingOptions
from rlapps_ads.targeting.problem import Options as AdOptions
from tests.logs.test_odd_logs import poles
from tests.logs.worlds import clicks, corridor, saved

ANY, EPISODES, ONE_STEP = JudgingOptions(), EpisodeOptions(), EpisodeOptions(one_step=True)
RNG = np.random.default_rng(0)
ROWS = 300
LOOKALIKES = [
    ("timeout", np.arange(ROWS) % 3 * 30),
    ("timeout", RNG.integers(2, size=ROWS)),
    ("timeouts", RNG.integers(5, size=ROWS)),
    ("done", RNG.choice(["t", "f"], ROWS)),
    ("done", RNG.random(ROWS).round(2)),
    ("terminal", RNG.choice(["A", "B", "5"], ROWS)),
    ("step", RNG.integers(1, 5, ROWS)),
    ("step", RNG.choice(["cart", "payment"], ROWS)),
    ("stage", RNG.integers(1, 5, ROWS)),
    ("mask", RNG.integers(2, size=ROWS)),
    ("candidates", RNG.integers(2, 9, ROWS)),
    ("spaces", RNG.integers(9, size=ROWS)),
    ("reward_status", RNG.choice(["gold", "silver"], ROWS)),
    ("date", RNG.choice(["first", "second"], ROWS)),
]


@pytest.fixture
def read(tmp_path):
    def reading(frame, options=ANY, **named):
        log = open_log(
            [saved(frame, tmp_path / "a.csv")], options.model_copy(update={"columns": named})
        )
        dataset = log.dataset(log.spaces(options.rows != "episodes"), None)
        return dataset, log.notes

    return reading


@pytest.mark.parametrize("vocabulary", [{}, {"ad_id": "action", "click": "reward"}])
@pytest.mark.parametrize("options", [ANY, ONE_STEP, AdOptions()])
def test_a_feature_with_the_name_of_a_role_stays_a_feature(read, options, vocabulary):
    frame = clicks(ROWS).drop(columns="timestamp").rename(columns=vocabulary)
    for heading, values in LOOKALIKES:
        log, _ = read(frame.assign(**{heading: values}), options)
        assert (log.ends, {*log.observations.names}) == (None, {"segment", heading}), values[:5]


@pytest.mark.parametrize("options", [ANY, AdOptions()])
def test_a_click_log_is_of_single_decisions_unless_the_user_says_otherwise(read, options):
    for heading, role, values in (
        ("step", "step", np.arange(ROWS) % 3),
        ("terminated", "terminated", np.arange(ROWS) % 3 == 2),
        ("episode", "episode", RNG.integers(100, size=ROWS)),
    ):
        frame = clicks(ROWS).assign(**{heading: values})
        log, notes = read(frame, options)
        assert log.ends is None and heading in log.observations.names
        assert f"--column {role}={heading}" in " ".join(notes)
        assert read(frame, **{role: heading})[0].ends is not None


def test_what_can_be_read_both_ways_is_asked_about(read):
    shows = clicks(ROWS).assign(episode=np.arange(ROWS) // 10)
    with pytest.raises(UserError, match=r"--column episode=episode.*--column episode= with no"):
        read(shows)
    assert read(shows, episode="")[0].ends is read(shows, AdOptions())[0].ends is None
    drift = pd.DataFrame({"x": RNG.normal(size=ROWS).cumsum(), "action": 1, "reward": 0})
    with pytest.raises(UserError, match="--column terminated=done"):
        read(drift.assign(done=RNG.integers(2, size=ROWS)))


@pytest.mark.parametrize("options", [ANY, EPISODES])
@pytest.mark.parametrize("heading", ["done", "terminal", "terminals", "terminated"])
def test_endings_alone_tell_episodes(read, options, heading):
    frame = poles(0).sort_values("episode", kind="stable")
    lengths, last = frame.groupby("episode").size(), frame.episode != frame.episode.shift(-1)
    log, _ = read(frame.drop(columns="episode").assign(**{heading: last}), options)
    assert log.lengths.tolist() == lengths.tolist() and log.propensities is not None


def test_time_limits_are_told_from_a_feature_called_timeout(read):
    frame = poles(0).sort_values("episode", kind="stable").groupby("episode").head(15)
    last, full = frame.episode != frame.episode.shift(-1), frame.groupby("episode").cumcount() == 14
    bare = frame.drop(columns="episode").assign(done=last & ~full)
    assert np.sum(read(bare.assign(timeout=full), EPISODES)[0].terminated) == sum(last & ~full)
    noise = RNG.integers(2, size=len(frame))
    with pytest.raises(UserError, match="--column truncated=timeout"):
        read(bare.assign(timeout=noise), EPISODES)
    log, _ = read(frame.assign(timeout=noise, stage=noise + 1), EPISODES)
    assert len(log.starts) == 200 and log.observations.names[-2:] == ("timeout", "stage")


def test_a_slip_in_a_real_role_gets_its_line(read):
    frame = corridor(100)
    frame = frame.assign(step=frame.groupby("episode").cumcount().astype(object), done=0)
    for heading, value, cause in (("step", "x", "not a number"), ("done", 7, "not a flag")):
        broken = frame.copy()
        broken.loc[3, heading] = value
        with pytest.raises(UserError, match=f"line 5: {heading} is {cause}"):
            read(broken, EPISODES)
    with pytest.raises(UserError, match=r"this step twice.*--column step="):
        read(pd.concat([frame, frame]), EPISODES)


def test_a_probability_is_a_propensity_only_if_it_can_be(read):
    frame = clicks(2000).rename(columns={"propensity": "probability"})
    assert read(frame)[0].propensities.tolist() == frame.probability.tolist()
    for values in (RNG.beta(1, 9, 2000), RNG.integers(100, size=2000), RNG.random(2000)):
        log, notes = read(frame.assign(probability=values))
        assert log.propensities is None and "probability" in log.observations.names
        assert "--column propensity=probability" in " ".join(notes)
    likely = frame.assign(probability=RNG.uniform(0.6, 1, 2000))
    with pytest.raises(UserError, match="--column propensity=probability"):
        read(likely)
    assert "probability" in read(likely, propensity="")[0].observations.names


def test_a_time_in_parts_orders_the_log_and_its_hour_is_still_a_feature(read):
    times = pd.Timestamp("2025-01-13") + pd.to_timedelta(np.arange(60) * 5, "h")
    frame = clicks(60).drop(columns="timestamp").assign(click=np.arange(60))
    for parts in (
        {"date": times.strftime("%d/%m/%Y"), "time": times.strftime("%I:%M %p")},
        {"year": times.year, "month": times.month, "day": times.day, "hour": times.hour},
        {"date": times.date, "hour": times.hour},
    ):
        log, _ = read(frame.assign(**parts).sample(frac=1, random_state=0))
        assert log.rewards.tolist() == [*range(60)]
    assert "hour" in log.observations.names
    daily = frame.assign(date="2025-01-13", watch_time=times.strftime("%H:%M"))
    assert read(daily)[0].rewards.tolist() == [*range(60)]


def test_the_logged_mean_is_by_decision(tmp_path):
    frame = clicks(ROWS).assign(timeout=RNG.integers(2, size=ROWS), step=np.arange(ROWS) % 4)
    result = rlapps.estimate("uniform", saved(frame, tmp_path / "a.csv"))
    assert (result.evaluation.count, result.logged.mean) == (ROWS, frame.click.mean())

"""Names that look like something else stay names, and amounts stay amounts."""

import json

import numpy as np
import pandas as pd
import pytest

import rlapps
from rlapps.errors import UserError
from rlapps.logs import collecting
from rlapps.logs.logged import open_log
from rlapps.logs.options import JudgingOptions
from rlapps.logs.sheets import Spaces
from rlapps.tables import delimited
from tests.harness import learn
from tests.logs.worlds import clicks, read, saved

ODD = ["[US] Spring", "{x}", '"quoted"', "none", "NA", "null", "1.10", "1.1", "007", "1e3", "true"]
SETS = [
    ODD,
    *(["1.10", "1.1"], ["1.10", "1.20"], ["1.0", "1.1", "1.10"], ["007", "7"], ["1e3", "2e3"]),
    *(["none", "NA", "null"], ["none", "10", "20"], ['"a"', '"b"'], ["[US]", "[UK]"]),
    *(["TRUE", "B"], ["4K", "8K"]),
]


def log_of(rows=66, **columns):
    cycled = {name: np.resize(np.array(cells, object), rows) for name, cells in columns.items()}
    return pd.DataFrame({"action": "a", "reward": 1, "propensity": 0.5} | cycled, range(rows))


def opened(*paths, **options):
    log = open_log(paths, JudgingOptions(**options))
    return log.dataset(log.spaces(True), None), " ".join(log.notes)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_actions_keep_their_spelling(tmp_path, name):
    for names in SETS:
        path = saved(log_of(action=names), tmp_path / name)
        assert {str(offer["id"]) for offer in read(path, True).actions.usual} == {*names}
        assert {*map(str, read(path).actions.values)} == {*names}
    for names in (ODD, ["1.10", "1.1"], ["007", "7"]):
        listed = saved(log_of(action=names, candidates=[json.dumps(names)]), tmp_path / name)
        assert read(listed).taken(slice(len(names)))[:, 0].tolist() == [*range(len(names))]


def test_categories_units_and_episodes_stay_apart(tmp_path):
    for names in (ODD, ["1.10", "1.1", "1.9"], ["007", "7", "8"], ["none", "NA", "null"]):
        frame = log_of(plan=names, user_id=np.repeat(names, len(names)), rows=242)
        log, _ = opened(saved(frame, tmp_path / "a.csv"))
        assert log.observations.categories == ("plan",) and log.units.max() + 1 == len(names)
        assert log.observed(slice(len(names))).tolist() == [
            log.observations.encode({"plan": name}).tolist() for name in names
        ]
        assert len(read(saved(log_of(episode=names), tmp_path / "a.csv")).starts) == len(names)


def test_a_policy_answers_with_the_names_that_it_learned(tmp_path):
    rng = np.random.default_rng(0)
    city, ad = rng.choice(ODD, (2, 6000))
    frame = pd.DataFrame({"city": city, "ad": ad, "click": np.where(city == ad, "t", "f")})
    path = saved(frame.assign(propensity=1 / len(ODD)), tmp_path / "a.csv")
    learn("ads/targeting", data=path).policy.save(tmp_path / "p.safetensors")
    policy = rlapps.load_policy(tmp_path / "p.safetensors")
    assert [policy.act({"city": name}, explore=False).action for name in ODD] == ODD
    assert rlapps.estimate(policy, path).estimates["dr"].mean > 0.7


def test_prices_are_the_same_choices_with_or_without_their_zeros(tmp_path):
    padded, short = (
        saved(log_of(action=prices), tmp_path / f"{i}.csv")
        for i, prices in enumerate((["4.90", "5.00", "7.25"], ["4.9", "5", "7.25"]))
    )
    for candidates in (True, False):
        for first, second in ((padded, short), (short, padded)):
            own = read(first, candidates)
            spaces = Spaces(observations=own.observations, actions=own.actions)
            other = open_log([second], JudgingOptions()).dataset(spaces, None)
            assert other.chosen([0, 1, 2]).tolist() == own.chosen([0, 1, 2]).tolist()
            assert not candidates or (other.offers.catalogue == own.offers.catalogue).all()


def test_a_flag_is_the_same_however_it_is_spelled(tmp_path):
    spellings = [("t", "f"), ("true", "false"), ("TRUE", "FALSE"), ("1", "0"), ("Yes", "No")]
    paths = [
        saved(log_of(reward=pair, vip=pair), tmp_path / f"{i}.csv")
        for i, pair in enumerate(spellings)
    ]
    for some in (paths, paths[::-1], paths[3:] + paths[:3], paths[:1]):
        log, _ = opened(*some)
        assert log.rewards.tolist() == [1, 0] * 33 * len(some)
        seen = log.observed(slice(None))
        assert seen.tolist() == seen[:2].tolist() * 33 * len(some) and seen[0] != seen[1]
    spaces = Spaces(observations=log.observations, actions=log.actions)
    for path in paths:
        other = open_log([path], JudgingOptions()).dataset(spaces, None)
        assert other.observed([0, 1]).tolist() == seen[:2].tolist()
    assert [log.observations.encode({"vip": v})[0] for v in (True, "f")] == [*seen[:2, 0]]
    sexes, _ = opened(saved(log_of(sex=["f", "m"]), tmp_path / "a.csv"))
    assert {*sexes.observations.known["sex"]} == {"f", "m"}


@pytest.mark.parametrize("band", ["65+", "<18", "18-24", "65 or older", ">= 90"])
def test_a_band_makes_categories_however_late_it_comes(tmp_path, monkeypatch, band):
    monkeypatch.setattr(delimited, "BLOCK", 1000)
    ages = [*np.arange(399) % 20 + 25, band]
    log, notes = opened(saved(log_of(400, age=ages), tmp_path / "a.csv"))
    assert f"age is read as categories, since it has '{band}'" in notes
    expected = [log.observations.encode({"age": age})[0] for age in (25, band)]
    assert log.observed([0, 399])[:, 0].tolist() == expected


def test_a_limit_of_measurement_does_not_cost_a_quantity_its_order(tmp_path):
    log, notes = opened(
        saved(log_of(500, crp=["<0.5", *np.arange(5, 504) / 8]), tmp_path / "a.csv")
    )
    assert log.observed([0, 1])[:, 0].tolist() == [0.5, 0.625] and "counts as its bound" in notes


def test_a_typo_in_a_quantity_gets_its_line_and_the_option(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 1000)
    path = saved(log_of(400, age=[*np.arange(399) % 20, "2o"]), tmp_path / "a.csv")
    with pytest.raises(UserError, match=r"line 401: age '2o' is not a number.*categories=age"):
        opened(path)
    assert opened(path, categories="age")[0].observations.categories == ("age",)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.38M", "950.5K", "12"], [1_380_000, 950_500, 12]),
        (["8,746.6", "12", "1,234,567"], [8746.6, 12, 1_234_567]),
        (["$1,200.50", "(3.5)", "12%"], [1200.5, -3.5, 0.12]),
        (["1.5", "NA", "-"], [1.5, np.nan, np.nan]),
        (["1M", "3M", "6M"], None),
        (["1", "2", "other"], None),
        (["02134", "10001", "94103"], None),
        (["1.2.3", "1.10.0", "2.0"], None),
    ],
)
def test_which_columns_are_amounts(tmp_path, cells, numbers):
    log, _ = opened(saved(log_of(size=cells), tmp_path / "a.csv"))
    assert log.observations.categories == (() if numbers else ("size",))
    if numbers:
        assert log.observed([0, 1, 2])[:, 0] == pytest.approx(numbers, nan_ok=True)


@pytest.mark.parametrize(
    "form", ["+44 7700 900{:03}", "+447700900{:03}", "(555) 010-0{:03}", "555-010-0{:03}"]
)
def test_telephone_numbers_are_no_amounts_and_no_features(tmp_path, form):
    for count in (10, 66):
        path = saved(log_of(contact=[form.format(i) for i in range(count)]), tmp_path / "a.csv")
        assert opened(path)[0].observations.names == ()


def test_a_log_with_no_features_teaches_the_best_action(tmp_path):
    frame = clicks(3000, logging=np.full((2, 3), 1 / 3), rates=np.array([[0.1, 0.4, 0.1]] * 2))
    path = saved(frame[["ad_id", "click", "propensity"]], tmp_path / "a.csv")
    for task, options in (("ads/targeting", {}), ("logs/episodes", {"one_step": True})):
        policy = learn(task, data=path, options=options).policy
        assert policy.act({}, explore=False).action == "hats"


def test_a_large_log_rounds_only_what_loses_nothing_by_it(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 2**18)
    monkeypatch.setattr(collecting, "_EXACT_CELLS", 0)
    rng = np.random.default_rng(0)
    x, count = rng.normal(size=20_000), rng.integers(10**9, size=20_000)
    path = saved(log_of(20_000, x=x, latitude=51 + x / 1e4, count=count), tmp_path / "a.csv")
    found = opened(path)[0].observed(slice(None))
    assert found.T.tolist() == [count.tolist(), (51 + x / 1e4).tolist(), np.float32(x).tolist()]

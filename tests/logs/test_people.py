"""A policy that learned from a log may be shared, so it must give nobody away."""

import numpy as np
import pandas as pd
import pytest

import rlapps
from rlapps.spaces.features import category_code
from tests.harness import learn, setup_of
from tests.logs.worlds import saved, trial

RNG = np.random.default_rng(0)
WHO = RNG.integers(80, size=2400)


def gives_away(policy, value):
    """In words, or as the hash that a guess could be checked against."""
    code = category_code(value)
    hashed = any((array == code).any() for array in policy.tensors.values())
    return hashed or str(value).encode() in policy.to_bytes()


@pytest.mark.parametrize(
    ("task", "options"), [("ads/targeting", {}), ("logs/episodes", {"one_step": True})]
)
@pytest.mark.parametrize(
    ("heading", "spelling"),
    [
        ("email", "p{}@example.org"),
        ("reached at", "p{}@example.org"),
        ("Full Name", "Person Number{}"),
        ("patient", "Person Number{}"),
        ("CustomerID", "7700{}11"),
        ("tel", "+44 7700 9000{}"),
    ],
)
def test_no_person_becomes_a_feature(tmp_path, task, options, heading, spelling):
    names = [spelling.format(i) for i in WHO]
    frame = trial(RNG.random(2400) < 0.5, WHO % 2, **{heading: names}).drop(columns="x")
    trained = learn(task, data=saved(frame, tmp_path / "a.parquet"), options=options)
    assert not any(gives_away(trained.policy, name) for name in set(names))
    assert heading in " ".join(trained.setup.problem.notes)


def test_a_name_that_only_one_episode_has_is_personal_under_any_heading(home, tmp_path):
    rows = [
        (i, f"Person Number{i}", "abc"[i % 3], RNG.integers(2), RNG.random())
        for i in range(20)
        for _ in range(10)
    ]
    frame = pd.DataFrame(rows, columns=["episode", "who", "ward", "action", "reward"])
    result = rlapps.train("logs/episodes", data=saved(frame, tmp_path / "a.csv"))
    assert rlapps.load_policy(result.policy).observations.values == ("a", "b", "c")
    rlapps.report(result.policy, output=tmp_path / "report.html")
    stored = [tmp_path / "report.html", *filter(lambda path: path.is_file(), home.rglob("*"))]
    assert not any(b"Person Number" in path.read_bytes() for path in stored)


def test_a_thing_gets_an_effect_once_many_units_have_shown_it(tmp_path):
    """Shop 0 is everyone's. Each other shop has one customer."""
    shops = np.where(RNG.random(2400) < 0.6, "shop0x", [f"shop{i + 1}x" for i in WHO])
    path = saved(
        trial(RNG.random(2400) < 0.5, WHO % 2, user_id=WHO, shop=shops), tmp_path / "a.csv"
    )
    trained = learn("ads/targeting", data=path)
    assert [shop for shop in set(shops) if gives_away(trained.policy, shop)] == ["shop0x"]
    assert b"shop0x" not in trained.policy.to_bytes()
    assert "personal=shop" in " ".join(trained.setup.problem.notes)
    assert setup_of("ads/targeting", path, personal="shop").problem.observations.names == ("x",)


def test_a_few_kinds_of_customer_are_no_people(tmp_path):
    kinds = np.array(["new", "returning"])[WHO % 2]
    frame = trial(WHO < 40, WHO % 3 == 0, None, customer=kinds, email=WHO % 2, price_per_unit=WHO)
    seen = setup_of("ads/targeting", saved(frame, tmp_path / "a.csv")).problem.observations
    assert seen.names == ("customer", "email", "price_per_unit", "x")


def test_rows_that_name_no_episode_do_not_all_belong_to_one(tmp_path):
    frame = trial(WHO < 40, WHO % 3 == 0, None, topic=[f"t{i % 8}" for i in WHO], episode=None)
    seen = setup_of("ads/targeting", saved(frame, tmp_path / "a.csv")).problem.observations
    assert seen.names == ("topic", "x")


@pytest.mark.parametrize(
    "column",
    [
        {"note": ["ring Person Number7", *["none", "urgent"] * 1199, "none"]},
        {"patient_name": [f"Person Number{i % 4}" for i in WHO]},
        {"state": [f"Person Number{i}" for i in WHO]},
        {"observation": [{"x": 1, f"Number{i}@example.org": 1} for i in WHO]},
        {
            "candidates": [
                [
                    {"id": a, "seller_name": "Person Number1", "mail": f"Number{i}@example.org"}
                    for a in "AB"
                ]
                for i in WHO
            ]
        },
    ],
)
def test_nor_does_one_get_in_by_a_side_door(tmp_path, column):
    frame = trial(WHO < 40, WHO % 3 == 0, **column).drop(columns="x")
    options = {"one_step": True}
    trained = learn(
        "logs/episodes", "thompson", data=saved(frame, tmp_path / "a.jsonl"), options=options
    )
    assert (
        b"Number" not in trained.policy.to_bytes() + " ".join(trained.setup.problem.notes).encode()
    )


def test_days_since_an_e_mail_are_a_feature(tmp_path):
    frame = trial(WHO % 2, WHO % 3 == 0, None, days_since_email=WHO, years_at_address=WHO // 3)
    seen = setup_of("ads/targeting", saved(frame, tmp_path / "a.csv")).problem.observations
    assert seen.names == ("days_since_email", "x", "years_at_address")

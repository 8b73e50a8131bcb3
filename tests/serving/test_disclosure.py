"""Policies as version 0.3.0 wrote them from logs of people. All values are invented."""

import getpass
import json
import socket
from pathlib import Path

import pytest

import rlapps
from rlapps.policy.assembly import random_policy
from rlapps.serving.disclosure import Disclosure, anonymous
from rlapps.serving.pyfunc import PolicyModel
from rlapps.spaces import Composite, Discrete
from rlapps.spaces.features import Candidates, Features, category_code
from rlapps.tasks.problem import Problem
from tests.harness import serving

EMAILS = tuple(f"person{i}@example.org" for i in range(9))
HASHES = {"log_marks": [["a8828cca3d4f2c30", 512, 70]], "patients": ["015271f608"]}
HASHES |= {"diary_days": [4815162342], "seen": [[19000, [4815162342]]], "mine": ["017d53d1c6"]}
SECRETS = ["person0@", "person1@", "Invented", "a8828cca3d4f", "015271f608", "4815162342"]
SECRETS += ["017d53d1c6", f"{int(category_code(EMAILS[0])):x}"]


def choice(*values, name=""):
    return Discrete(n=len(values), values=values, name=name)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, two = tmp_path_factory.mktemp("old"), choice("Free Shipping", "No Offer")
    people, illnesses = choice("Invented One", "Invented Two"), choice("copd", "flu")
    known = {"email": EMAILS[:2], "city": ("New York", "Oslo")}
    visitor = Features(names=("email", "city"), categories=("email", "city"), known=known)
    ids = Features(names=("id",), categories=("id",))
    spaces = {
        "emails": (choice(*EMAILS, name="email"), two),
        "named": (Composite(parts=(people, illnesses), keys=("x", "diagnosis")), two),
        "ads": (visitor, Candidates(features=ids, usual=({"id": "sale"},))),
    }
    for name, pair in spaces.items():
        policy = random_policy(Problem(*pair, None, 1))
        example = tuple(visitor.example) if name == "ads" else None
        policy = policy.amended(facts=HASHES | {"zone": "UTC"}, example=example)
        policy.save(folder / f"{name}.safetensors")
    return {name: folder / f"{name}.safetensors" for name in spaces}


def test_they_act_as_before_and_the_server_shows_nobody(files, home):
    with serving(*files.values(), "--log-decisions") as client:
        seen = [client.process.log(), client.get("/openapi.json").text]
        for name in files:
            told = client.get(f"/v1/policies/{name}").json()
            assert (told["facts"], len(told["withheld"])) == ({"zone": "UTC"}, 1)
            path = f"/v1/policies/{name}/act"
            id = client.post(path, json=told["example"]).json()["decision_id"]
            wrong = {"x": "?", "diagnosis": "flu"} if name == "named" else "?"
            last = {"decision_id": id, "reward": 1, "final_observation": wrong}
            errors = [client.post("/v1/rewards", json=last)]
            errors += [client.post(path, json={"observation": wrong})]
            errors += [client.post(path, json={"observations": [wrong]})]
            assert [error.status_code for error in errors] == [422] * 3
            seen += [json.dumps(told), *(error.text for error in errors)]
        assert client.post("/v1/policies/emails/act", json={"observation": EMAILS[3]}).is_success
    text = "".join(seen)
    assert [secret for secret in SECRETS if secret in text] == []
    assert all(name in text for name in ("copd", "New York", "Free Shipping", "sale"))


def test_mlflows_adapter_lists_nobody(files):
    with pytest.raises(rlapps.UserError, match="one of 9 values, which are withheld"):
        PolicyModel(rlapps.load_policy(files["emails"])).predict(["?"])


@pytest.mark.parametrize(
    ("heading", "values", "withheld"),
    [
        ("patient", ("ann", "bob"), True),
        ("userID", (1001, 1002), True),
        ("context.first_name", ("Ann",), True),
        ("x", ("Doe, Jane", "Émile van Dijk", "none"), True),
        ("x", ("none", "+44 7700 900081"), True),
        ("x", ("192.0.2.1", "192.0.2.2"), True),
        ("x", ("123e4567-e89b-12d3-a456-426614174000",), True),
        ("x", tuple(f"u{i}" for i in range(51)), True),
        ("x", tuple(range(51)), False),
        ("country", tuple(f"c{i}" for i in range(51)), False),
        ("customer_type", ("new", "returning"), False),
        ("product_name", ("Red Shoe", "Blue Hat"), False),
        ("email", ("opened", "ignored"), False),
        ("x", ("London", "Paris", "New York"), False),
    ],
)
def test_which_values_may_identify_a_person(heading, values, withheld):
    public = Disclosure(choice(*values, name=heading), Discrete(n=2), from_log=True)
    assert public.observations.values == (() if withheld else values)


def test_text_loses_the_users_home_name_and_host():
    user, host = getpass.getuser(), socket.gethostname()
    text = (
        f"{Path.home()}/a.csv /home/ann/b /scratch/{user}/c {user}@{host} a@b.org pole@production"
    )
    assert anonymous(text) == "~/a.csv ~/b /scratch/USER/c USER@HOST (withheld) pole@production"

"""Asking a game's policy for moves: in Python, over HTTP, in a terminal and in a tournament."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rlapps.api import UserError
from rlapps.api.games import game_task
from rlapps.policy.reading import read_policy
from tests.harness import runner_for, serving


def saved(folder, name, *arguments, **settings):
    with runner_for(*arguments, **settings) as runner:
        runner.learner.advance(runner.job.steps)
        runner._stamped(runner.learner.policy()).save(path := folder / f"{name}.safetensors")
    return path


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    folder, budget = tmp_path_factory.mktemp("four"), {"simulations": 300, "max_simulations": 10**6}
    return saved(folder, "four", "games/connect-four", "mcts", **budget)


@pytest.fixture(scope="module")
def gammon(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("bg"), "gammon", "games/backgammon", None, 50, hidden=8)


def test_a_decision_is_still_three_values_and_tells_more(four):
    decision = read_policy(four).act("414")  # O is to move.
    action, probability, state = decision
    assert (action, probability, state) == (decision.info["moves"][0]["move"], 1.0, None)
    winning = read_policy(four).act([1, 2, 1, 2, 1, 2])
    assert (winning.action, winning.info["value"]) == ("1", 1.0)
    assert winning.info["position"] == "......./......./X....../XO...../XO...../XO....."


def test_the_budget_is_spent_and_capped(four):
    policy = read_policy(four)
    moves = policy.act("", options={"simulations": 50}).info["moves"]
    assert sum(move["visits"] for move in moves) == 50
    for options, named in (
        ({"simulations": 10**6 + 1}, "cap of 1000000"),
        ({"simulations": True}, "whole number"),
        ({"simulation": 5}, "Did you mean simulations"),
        ([5], "must be an object"),
    ):
        with pytest.raises(UserError, match=named):
            policy.act("", options=options)
    with pytest.raises(UserError, match="mask does not apply"):
        policy.act("", [True] * 7)
    with pytest.raises(UserError, match="Split this one"):
        policy.act_batch([""] * 101, options={"simulations": 10**6})


def test_a_batch_gives_the_answers_of_single_requests(four, gammon, tmp_path):
    guided = saved(tmp_path, "guided", "games/tic-tac-toe", None, 128, simulations=20)
    for path, positions in (
        (four, ["", "44", "4453"]),
        (gammon, [["31"], "4HPwATDgc/ABMA 66"]),
        (guided, ["", "b2", "a1 c3"]),
    ):
        policy = read_policy(path)
        singles, batch = [*map(policy.act, positions)], policy.act_batch(positions)
        assert [(d, d.info) for d in singles] == [(d, d.info) for d in batch]


def test_exploring_reports_the_chance_that_it_drew_with():
    policy, rng = game_task("games/tic-tac-toe")[1]["perfect"](), np.random.default_rng(0)
    replies = [policy.act("b2", rng=rng) for _ in range(60)]
    assert {(d.action, d.probability) for d in replies} == {
        (c, 0.25) for c in ("a1", "a3", "c1", "c3")
    }


def test_backgammon_needs_its_dice_and_tells_of_gammons(gammon):
    policy = read_policy(gammon)
    with pytest.raises(UserError, match="Chance is to move"):
        policy.act("4HPwATDgc/ABMA")
    info = policy.act(["31", "8/5 6/5", "62"], options={"lookahead": 1}).info
    more = info["win_2"] + info["win_3"] - info["lose_2"] - info["lose_3"]
    assert info["value"] == pytest.approx(2 * info["win"] - 1 + more, abs=1e-3)


@pytest.mark.slow
def test_a_served_search_holds_up_no_other_request(four):
    with serving(four) as client, ThreadPoolExecutor() as pool:
        url, told = "/v1/policies/four/act", client.get("/v1/policies/four").json()
        assert told["options"]["simulations"]["default"] == 300
        assert client.post(url, json=told["example"]).json()["action"] in "1234567"
        assert "simulations" in client.get("/openapi.json").text
        for observation, named in (("4444444", "Move 7: '4'"), ("1212121", "game is over")):
            refusal = client.post(url, json={"observation": observation})
            assert refusal.status_code == 422 and named in refusal.json()["detail"]

        long = {"observations": [""] * 2, "options": {"simulations": 10**6}}
        search, answered = pool.submit(client.post, url, json=long), 0
        while not search.done() and answered < 20:
            assert client.post(url, json={"observation": "121212"}).json()["info"]["value"] == 1
            answered += 1
        assert not search.done()
        moves = search.result().json()["infos"][1]["moves"]
        assert sum(move["visits"] for move in moves) == 10**6


def test_a_game_in_the_terminal_has_hints_and_undo(four, cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("undo\n9\n7\nundo\nhint\n1\n\n"))
    out = cli("games", "play", four, "--position", "121212").out
    for expected in ("nothing to take back", "'9' is not legal", "four plays 2", "four wins"):
        assert expected in out
    assert out.index("Took back: 7, 2.") < out.index("1    +1.00") < out.index("You win.")
    assert "│ X O · · · · · │" in out and out.endswith("Moves: 1\n")


def test_an_undo_cannot_change_the_dice(gammon, cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("8/5 6/5\nundo\n24/20\n"))
    out = cli("games", "play", gammon, "--position", "4HPwATDgc/ABMA 31").out
    first, second = (line.split(" and ")[0] for line in out.splitlines() if " rolls " in line)
    assert first == second


def test_the_arena_ranks_policies_and_baselines(four, cli):
    weak = f"{four},simulations=8"
    result = cli("games", "arena", "random", weak, four, "--games", 40, "--json").json
    assert [player["id"] for player in result["players"]] == [str(four), weak, "random"]
    best, _, worst = (player["elo"] for player in result["players"])
    assert worst["high"] < 0 < best["low"]
    assert all(m["won"] + m["drawn"] + m["lost"] == 40 for m in result["matches"])
    assert "95% interval" in cli("games", "arena", "heur", "bench", "--task", "games/othello").out


def test_a_long_match_of_a_small_game_stays_fair_and_counts_no_game_twice(cli, tmp_path):
    task = "--task", "games/tic-tac-toe", "--games", 4000, "--json"
    (match,) = cli("games", "arena", "perfect", "random", *task).json["matches"]
    assert match["lost"] == 0 and match["won"] > 2400
    fixed = saved(tmp_path, "fixed", "games/tic-tac-toe", "td-self-play", 10)
    (match,) = cli("games", "arena", fixed, f"{fixed},lookahead=2", *task).json["matches"]
    assert match["won"] + match["drawn"] + match["lost"] == 2 * 252  # Positions after three moves.


def test_the_arenas_mistakes_are_named(four, gammon, cli):
    for arguments, named in (
        ([four], "two or more"),
        ([four, gammon], "plays backgammon"),
        ([four, "pubeval"], "These can: uct, random"),
        (["heur", "bench"], "--task"),
        ([four, "random,simulations=5"], "takes none"),
        ([four, "random", "--games", 3], "even"),
        (["random", "uct", "--task", "classic/cliff"], "not a two-player game"),
    ):
        assert named in cli("games", "arena", *arguments, ok=False).err

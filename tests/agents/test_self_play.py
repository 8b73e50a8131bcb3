"""The agents for games learn a game that they have never heard of, and resume exactly."""

from dataclasses import replace

import numpy as np
import pytest

from rlapps.api import Baseline, Operation, Task, Tuning, UserError, stage
from rlapps.api.games import (
    CHANCE,
    MOVE,
    OVER,
    Board,
    Game,
    Moves,
    Status,
    game_problem,
    random_player,
)
from rlapps.plugin.host import host
from tests.harness import learn, runner_for, stopped_and_resumed


class Heap(Game):
    """Take one to three stones; the last one wins. So leave a multiple of four.

    With a `gamble`, a fourth move tosses a coin for the game, which wins three times in ten.
    """

    name, slots, longest, move_form, has_chance = "heap", 4, 20, "1", True
    board = Board(1, 14, 1, pieces=1, extras=1)

    def __init__(self, gamble):
        self.gamble = gamble

    def start(self, count):
        return np.tile([13, 0, 0], (count, 1))  # Stones, side, and whether a coin is in the air.

    def status(self, states):
        stones, sides, tossed = states.T.copy()
        phases = np.where(tossed, CHANCE, np.where(stones, MOVE, OVER))
        return Status(phases, sides, (2.0 * sides - 1) * (phases == OVER))

    def legal(self, states):
        each = [
            [(0, 0.3), (1, 0.7)] if tossed else [(code, 1.0) for code in range(4) if code < min(stones, 3) or (code == 3 and stones and self.gamble)]
            for stones, _, tossed in states.tolist()
        ]  # fmt: skip
        codes, odds = np.reshape([pair for pairs in each for pair in pairs], (-1, 2)).T
        return Moves(codes.astype(int), odds.copy(), np.cumsum([0, *map(len, each)]))

    def play(self, states, codes):
        stones, sides, tossed = states.T
        left = np.where(tossed, 0, np.where(codes == 3, stones, stones - codes - 1))
        return np.column_stack([left, np.where(tossed, sides ^ codes, 1 - sides), codes == 3])

    def encode(self, states):
        features = np.zeros((len(states), self.board.size), np.int8)
        features[np.arange(len(states)), np.where(states[:, 2], 14, states[:, 0])] = 1
        return features

    def move_text(self, state, code):
        return ["1", "2", "3", "toss"][code]

    def read_position(self, text):
        return np.array([int(text), 0, 0])

    def draw(self, state, viewer):
        return "o" * state[0]


@pytest.fixture(autouse=True)
def _a_plugin_with_a_game(monkeypatch):
    for id, gamble in (("test/heap", False), ("test/gamble", True)):

        def problem(options, data, gamble=gamble):
            return game_problem(
                stage("heap", gamble=gamble), {"random": random_player}, "random", plies=2
            )

        task = Task(
            id, "", problem, Tuning("mcts"), (Baseline("random", "", random_player),), episodes=16
        )
        monkeypatch.setitem(host().tasks, id, task)
    monkeypatch.setitem(host().operations, "heap@1", Operation("heap", 1, Heap))
    monkeypatch.setitem(host()._owners, ("operation", "heap@1"), host().owner("agent", "mcts"))


def assert_plays_perfectly(policy, most=13):
    heaps = [stones for stones in range(1, most) if stones % 4]
    decisions = policy.act_batch([str(stones) for stones in heaps])
    assert [int(decision.action) for decision in decisions] == [stones % 4 for stones in heaps]


TD = {"random_plies": 3, "epsilon": 0.2, "learning_rate": 0.1, "hidden": 32}
SMALL = {"net_arch": 32, "n_games": 64, "batch_size": 64, "training_simulations": 8}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "steps", "settings"),
    [
        ("td-self-play", 3000, TD),
        ("td-self-play", 3000, TD | {"network": "structured", "units_per_region": 8}),
        ("td-self-play", 3000, TD | {"network": "n-tuples", "margins": True, "style_noise": 0.3}),
        ("td-self-play", 2000, TD | {"training_lookahead": 1, "lookahead": 1}),
        ("td-self-play", 2000, TD | {"training_lookahead": 1, "lookahead": 1, "td_leaf": True}),
        ("alphazero", 5000, SMALL | {"simulations": 10, "learning_rate": 0.02}),
    ],
)
def test_self_play_finds_the_winning_strategy(agent, steps, settings):
    policy = learn("test/heap", agent, steps, **settings).policy
    assert_plays_perfectly(policy)
    assert policy.act("9").info["value"] > 0.3 > 0 > policy.act("8").info["value"]


def test_search_alone_finds_it_too():
    assert_plays_perfectly(learn("test/heap", "mcts", simulations=300).policy, 8)


@pytest.mark.parametrize(
    ("agent", "steps", "settings"),
    [
        ("td-self-play", 3000, TD | {"lookahead": 1}),
        ("alphazero", 2000, SMALL | {"simulations": 400}),
        ("mcts", 1, {"simulations": 400}),
    ],
)
def test_a_gamble_is_taken_only_where_the_game_is_lost(agent, steps, settings):
    with runner_for("test/gamble", agent, steps, **settings) as runner:
        runner.learner.advance(steps)
        policy = runner.learner.policy()
    assert [policy.act(stones).action for stones in "34"] == ["3", "toss"]
    assert policy.act("4").info["value"] == pytest.approx(0.3 - 0.7, abs=0.15)


def test_td_against_a_fixed_opponent_learns_that_it_blunders():
    """Left with four stones, a random player always loses. Left with three, two times in three."""
    policy = learn("test/heap", "td-self-play", 6000, opponent="fixed", **TD).policy
    values = {move["move"]: move["value"] for move in policy.act("5").info["moves"]}
    assert values == pytest.approx({"1": 1, "2": 1 / 3, "3": 0}, abs=0.25)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_agents_that_know_no_games_beat_a_fixed_opponent(agent):
    settings = {
        "net_arch": 32,
        "n_envs": 32,
        "normalize_observations": False,
        "learning_rate": 0.01,
    }
    assert_plays_perfectly(learn("test/heap", agent, 15_000, **settings).policy, 7)


@pytest.mark.parametrize(
    ("task", "agent", "steps", "settings"),
    [
        ("test/gamble", "td-self-play", 600, {"opponent": "fixed"}),
        ("games/backgammon", "td-self-play", 40, {"n_games": 4, "hidden": 8}),
        ("games/tic-tac-toe", "alphazero", 1500, SMALL | {"buffer_size": 300}),
        ("test/gamble", "alphazero", 400, SMALL | {"blocks": 1, "filters": 4, "replays": 1}),
        pytest.param(
            "test/gamble", "ppo", 600, {"n_envs": 4, "n_steps": 8}, marks=pytest.mark.slow
        ),
    ],
)
def test_a_resumed_run_ends_with_the_same_bytes(
    task, agent, steps, settings, tmp_path, monkeypatch
):
    monkeypatch.setitem(host().tasks, task, replace(host().tasks[task], episodes=2))
    resumed, expected = stopped_and_resumed(tmp_path, task, agent, steps, **settings)
    assert resumed == expected


@pytest.mark.parametrize(("agent", "settings"), [("td-self-play", TD), ("alphazero", SMALL)])
def test_training_can_start_from_a_policy(agent, settings):
    origin = learn("test/heap", agent, 200, **settings).policy
    with runner_for("test/heap", origin=origin, seed=1) as runner:
        weights = runner.learner.policy().tensors
    assert all((weights[name] == array).all() for name, array in origin.tensors.items())


def test_mistakes_in_settings_are_named():
    with pytest.raises(UserError, match="td_leaf needs a training_lookahead"):
        runner_for("test/heap", "td-self-play", td_leaf=True)
    with pytest.raises(UserError, match="needs a two-player game"):
        runner_for("classic/cliff", "alphazero")
    with pytest.raises(UserError, match="no longer finite"):
        learn("test/heap", "td-self-play", 500, learning_rate=1e30)

"""The tasks: their referees, openings and scores, and the games that other engines run."""

from dataclasses import replace

import numpy as np
import pyspiel
import pytest

from rlapps.api import UserError, seeds
from rlapps.api.games import GAME, Entrant, game_task, openings, play_match
from rlapps.api.scoring import TEST, VALIDATION, Sample
from rlapps.evaluation.matches import share_of_points
from rlapps.plugin.descriptors import load
from rlapps.plugin.host import host
from rlapps.policy.reading import read_policy
from rlapps.training.plan import recipe_for
from rlapps_games import published
from rlapps_games.elo import ratings
from rlapps_games.othello import Othello
from tests.harness import learn, runner_for, setup_of, stopped_and_resumed

TINY = {"net_arch": 8, "n_games": 4, "batch_size": 8, "replays": 2}
TINY |= {"training_simulations": 2, "simulations": 2}


def test_othello_is_scored_on_its_236_openings_and_never_twice_on_one():
    game, rng = Othello(), np.random.default_rng(0)
    for count, discs in ((236, 8), (237, 9)):
        features = game.encode(openings(game, 4, count, rng, deepen=True))
        assert len(np.unique(features, axis=0)) == count
        assert (features[:, :128].sum(axis=1) == discs).all()


@pytest.mark.parametrize("name", ["heur", "bench"])
def test_a_square_weight_player_takes_the_heaviest_position(name):
    policy, weights = game_task("games/othello")[1][name](), getattr(published, name.upper())
    state, played = pyspiel.load_game("othello").new_initial_state(), []
    while not state.is_terminal():
        side = state.current_player()

        def weight(action, state=state, side=side):
            _, own, other = np.reshape(state.child(action).observation_tensor(side), (3, 64))
            return weights.dot(own - other)

        best = max(state.legal_actions(), key=weight)
        assert policy.act(played).action == state.action_to_string(best)
        played.append(state.action_to_string(best))
        state.apply_action(best)


def test_a_player_gets_exactly_half_against_itself():
    problem, players = game_task("games/othello")
    assert problem.judge(players["bench"](), Sample(TEST, 0, 472)).score.mean == 0.5
    first, again, other = (
        problem.judge(players["heur"](), Sample(stream, 0, 60)).samples
        for stream in (TEST, TEST, VALIDATION)
    )
    assert (first == again).all() and (first != other).any()


@pytest.mark.parametrize("game", ["checkers", "go", "openspiel", "connect-four"])
@pytest.mark.parametrize("agent", ["alphazero", "mcts"])
def test_a_default_player_searches_no_more_than_its_referee(game, agent):
    task, agent = host().task(f"games/{game}"), host().agents[agent]
    referee = game_task(task.id)[1][task.baselines[0].id]()
    ours = load(agent.settings)(**recipe_for(task.tuning, agent)[1]).simulations
    assert ours <= referee.manifest.options["simulations"].default


def test_a_result_says_how_far_each_side_searched():
    problem, players = game_task("games/openspiel", {"game": "tic_tac_toe"})
    hasty = players["openspiel-mcts"]().with_options({"simulations": 7})
    metrics = problem.judge(hasty, Sample(TEST, 0, 2)).metrics
    assert (metrics["simulations"], metrics["referee_simulations"]) == (7, 100)


def test_gnu_backgammon_wins_three_games_in_four_against_pubeval():
    problem, players = game_task("games/backgammon")
    metrics = problem.judge(players["gnubg"](), Sample(TEST, 0, 400)).metrics
    assert metrics["games_won"] == pytest.approx(0.74, abs=0.06)


def test_gammons_weigh_more_in_the_share_and_draws_are_halved():
    assert share_of_points(np.array([2.0, -1, -3, 0, 1]))[0].mean == pytest.approx(3.5 / 8)
    sweep = share_of_points(np.ones(40))[0]
    assert (sweep.low, sweep.high) == pytest.approx((0.025 ** (1 / 40), 1))


def test_perfect_play_draws_with_itself_and_never_loses():
    problem, players = game_task("games/tic-tac-toe")
    perfect, starts = Entrant(players["perfect"]()), problem.offers[GAME].game.start(100)
    assert not play_match(perfect, perfect, starts, 200, 0)[0].any()
    assert play_match(perfect, Entrant(players["random"]()), starts, 200, 0)[0].min() == 0


@pytest.mark.slow
def test_the_default_tic_tac_toe_run_never_loses():
    runner = learn("games/tic-tac-toe", steps=6000)
    assert runner.score == 0.5


def test_elo_recovers_known_ratings_with_the_textbook_interval():
    truth = np.array([-200, 0, 200])
    results = {
        (i, j): np.arange(10_000) < 10_000 / (1 + 10 ** ((truth[j] - truth[i]) / 400))
        for i, j in ((0, 1), (0, 2), (1, 2))
    }
    assert [rating.mean for rating in ratings(3, results)] == pytest.approx(truth, abs=0.5)
    even, _ = ratings(2, {(0, 1): np.arange(400) % 2})
    # The gap's deviation is 400 / ln(10) / sqrt(n p q), and each rating has half of it.
    assert even.high == pytest.approx(1.96 * 173.7 / 10 / 2, rel=0.01)
    assert 0 < ratings(2, {(0, 1): np.ones(50)})[0].low < 1000


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("checkers", {}),
        ("go", {"size": 4}),
        ("chess", {}),
        ("openspiel", {"game": "pig(winscore=10)"}),
    ],
)
def test_openspiels_games_train_resume_and_answer(task, options, tmp_path):
    arguments = f"games/{task}", "alphazero", 80
    with runner_for(*arguments, options=options, **TINY) as first:
        first.learner.advance(40)
        first.save(tmp_path / "checkpoint")
        first.learner.advance(40)
    with runner_for(*arguments, options=options, **TINY) as second:
        second.restore(tmp_path / "checkpoint")
        second.learner.advance(40)
    second.learner.policy().save(tmp_path / "policy")
    assert (tmp_path / "policy").read_bytes() == first.learner.policy().to_bytes()
    policy, game = read_policy(tmp_path / "policy"), first.learner.game
    decision = policy.act(game.example)
    assert game.read([*game.example, decision.action]) is not None
    assert -1 <= decision.info["value"] <= 1


def test_openspiels_search_beats_random_play_at_checkers():
    problem, players = game_task("games/checkers", {"referee": "random"})
    theirs = Entrant(players["openspiel-mcts"](), {"simulations": 30})
    starts = problem.offers[GAME].game.start(3)
    assert play_match(theirs, Entrant(players["random"]()), starts, 6, 0)[0].mean() >= 0.5


def test_the_material_player_mates_or_else_takes_the_most():
    policy = game_task("games/chess")[1]["material"]()
    assert policy.act("f3 e5 g4").action == "Qh4#"
    assert policy.act("4k3/8/8/2q1n3/3P4/8/8/4K3 w - - 0 1").action == "dxc5"


def test_the_opponents_environment_pays_the_outcome_to_either_side():
    """The first free cell wins 0.78 as X and 0.44 as O against random play, by enumeration."""
    problem = setup_of("games/tic-tac-toe", opponent="random").problem.viewed
    env = problem.env(3000)
    env.plies = 0
    frame = env.reset(seeds(3000, 0))
    second, active, rewards = frame.observations.any(axis=1), np.ones(3000, bool), np.zeros(3000)
    while active.any():
        env.step(frame.masks.argmax(axis=1)[:, None], active)
        rewards += frame.rewards * active
        active &= ~frame.terminated

    def wins(board, ours):
        lines = ["012", "345", "678", "036", "147", "258", "048", "246"]
        free = [i for i in range(9) if not board[i]]
        won = [board[int(line[0])] for line in lines if len({board[int(i)] for i in line}) == 1]
        if any(won) or not free:
            return float(1 in won)
        cells = free[:1] if ours else free
        return np.mean([wins([*board[:i], 2 - ours, *board[i + 1 :]], not ours) for i in cells])

    assert (rewards[~second] > 0).mean() == pytest.approx(wins([0] * 9, True), abs=0.04)
    assert (rewards[second] > 0).mean() == pytest.approx(wins([0] * 9, False), abs=0.04)


@pytest.mark.parametrize(
    ("game", "planes", "actions"),
    [("Breakout", 4, 3), ("space-invaders", 6, 4), ("seaquest", 10, 6)],
)
def test_minatar_has_its_published_shapes(game, planes, actions):
    problem = setup_of("games/minatar", game=game).problem
    assert (problem.observations.shape, problem.actions.n) == ((10, 10, planes), actions)


def test_atari_learns_from_signs_and_is_scored_in_points():
    """Ms. Pac-Man's dots are worth ten points each."""
    setup = setup_of("games/atari", game="Ms. Pac-Man")
    assert (setup.problem.observations.shape, setup.problem.actions.n) == ((84, 84), 9)
    env = setup.problem.env(1)
    frame, totals = env.reset(seeds(1, 0)), np.zeros(2)
    for _ in range(100):
        env.step(np.array([[3.0]]))
        totals += frame.rewards[0], frame.measures[0, 0]
    env.close()
    assert totals[1] == 10 * totals[0] > 0
    with pytest.raises(UserError, match="Did you mean pong"):
        setup_of("games/atari", game="pongg")


@pytest.mark.slow
def test_minatar_resumes_bit_for_bit(tmp_path, monkeypatch):
    monkeypatch.setitem(
        host().tasks, "games/minatar", replace(host().tasks["games/minatar"], episodes=2)
    )
    settings = {"n_envs": 2, "n_steps": 50, "options": {"max_episode_steps": 30}}
    resumed, expected = stopped_and_resumed(tmp_path, "games/minatar", "ppo", 500, **settings)
    assert resumed == expected


@pytest.mark.slow
def test_atari_trains_resumes_and_answers(tmp_path):
    arguments, settings = ("games/atari", "ppo", 64), {"n_envs": 2, "n_steps": 16, "net_arch": 8}
    with runner_for(*arguments, **settings) as first:
        first.learner.advance(32)
        first.save(tmp_path / "checkpoint")
        first.learner.advance(32)
    with runner_for(*arguments, **settings) as second:
        second.restore(tmp_path / "checkpoint")
        assert second.learner.advance(32).steps == 64
    policy = second.learner.policy()
    assert policy.to_bytes() == first.learner.policy().to_bytes()
    assert policy.act(np.zeros((84, 84), np.uint8), start=True).action in range(4)

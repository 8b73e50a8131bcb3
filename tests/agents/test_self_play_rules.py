"""The update rules and searches of the agents for games, against worked examples and torch."""

import numpy as np
import pytest
import torch

from rlapps.agents.self_play import outcomes
from rlapps.agents.self_play.alphazero import loss_gradient
from rlapps.agents.self_play.lookahead import Expectiminimax
from rlapps.agents.self_play.n_tuples import new_n_tuples
from rlapps.agents.self_play.replay import PositionBuffer, Positions, revise
from rlapps.agents.self_play.residual import ResidualTower
from rlapps.agents.self_play.search import distinct_moves, halving_schedule
from rlapps.agents.self_play.td import lambda_returns
from rlapps.agents.self_play.value_network import new_value_network, region_links
from rlapps.envs.game import Moves
from rlapps.envs.game_env import random_starts
from rlapps.nn import torch_layers
from rlapps.nn.architecture import Architecture, Tower
from rlapps.policy.operations import Mlp
from rlapps_games.backgammon import Backgammon
from rlapps_games.othello import Othello
from rlapps_games.tic_tac_toe import TicTacToe


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def dense_network(game, rng):
    links = np.ones((game.board.size, 8), np.float32)
    return new_value_network(game.board, links, outcomes.width(game.stakes), rng)


def test_lambda_returns_are_cut_at_a_random_move_and_turned_to_the_side_to_move():
    best, targets = np.array([[0.9], [0.2], [0.4], [0.6]]), np.zeros((4, 1))
    greedy, sides = np.array([True, True, False, True]), np.array([1, 0, 1, 0])
    lambda_returns(best, greedy, sides, np.array([1.0]), 0.5, targets)
    # From the end: 1; half of 0.6 and 1; 0.4, as the next move was random; half of 0.2 and 0.4.
    assert targets[:, 0] == pytest.approx([1 - 0.3, 0.4, 1 - 0.8, 1.0])


def test_a_gammon_for_one_side_is_a_lost_gammon_for_the_other():
    probs = np.zeros((2, 5))
    outcomes.for_side_0(None, np.array([2, 2]), np.array([1, 0]), np.array([2.0, -3.0]), probs)
    assert probs.tolist() == [[1, 1, 0, 0, 0], [0, 0, 0, 1, 1]]
    outcomes.turn_over(probs[0])
    assert outcomes.points(probs).tolist() == [-2, -3]


def test_value_targets_stop_at_the_game_before():
    values, returns = np.array([[0.4], [0.3], [0.8]]), np.full((3, 1), 9.0)
    ended = np.array([[True], [True], [False]])  # The buffer has wrapped: row 0 is the newest.
    revise(values, ended, returns, 4, np.array([-1.0]), 0.5)
    assert returns[:, 0] == pytest.approx([-0.3, 9.0, 0.25])


def test_the_value_network_predicts_and_learns_as_torch_does(rng):
    game = Backgammon()
    network, features = (
        dense_network(game, rng),
        game.encode(random_starts(game, np.arange(30), rng)),
    )
    weights = [torch.tensor(array, requires_grad=True) for array in network.arrays.values()]
    inputs = torch.tensor(features / 16).float()
    logits = (inputs @ weights[0] + weights[1]).relu() @ weights[2].T + weights[3]
    assert network(features, np.array([0, 7, 30])) == pytest.approx(logits.detach(), abs=1e-5)

    targets = rng.random((1, 5))
    loss = torch.nn.functional.binary_cross_entropy_with_logits
    loss(logits[-1:], torch.tensor(targets).float(), reduction="sum").backward()
    network.learn(features[-1:], targets, 0.1)
    for array, weight in zip(network.arrays.values(), weights, strict=True):
        assert array == pytest.approx((weight - 0.1 * weight.grad).detach(), abs=1e-5)


def test_a_structured_unit_keeps_to_its_region(rng):
    game = Othello()
    network = new_value_network(game.board, region_links(game.board, 1), 1, rng)
    network.learn(game.encode(random_starts(game, np.arange(55), rng)), rng.random((55, 1)), 0.1)
    first_row = network.arrays["inner"][:128, 0].reshape(8, 8, 2).any(axis=2)
    assert first_row[0].all() and not first_row[1:].any()


def test_n_tuples_learn_every_image_of_a_position_at_once(rng):
    game = Othello()
    tuples, features = (
        new_n_tuples(game.board, 1),
        game.encode(random_starts(game, np.full(9, 40), rng)),
    )
    tuples.check(game.board, 1)
    for _ in range(40):
        tuples.learn(features, np.linspace(0.1, 0.9, 9)[:, None], 0.03)
    for order in game.board.feature_orders:
        logits = tuples(features.take(order, axis=1), None)[:, 0]
        assert 1 / (1 + np.exp(-logits)) == pytest.approx(np.linspace(0.1, 0.9, 9), abs=0.02)


def test_weights_that_do_not_fit_are_refused_before_compiled_code_reads_them(rng):
    tuples = new_n_tuples(Othello.board, 1)
    tuples.arrays["table"] = tuples.arrays["table"][:-1]
    for predictor in (tuples, dense_network(TicTacToe(), rng)):
        with pytest.raises(ValueError, match="not fit"):
            predictor.check(Othello.board, 1)


def test_a_full_lookahead_is_minimax(rng):
    """After a corner, only the centre holds the draw."""
    game = TicTacToe()
    evaluator = Expectiminimax(game, dense_network(game, rng))
    moves, _, evaluation = evaluator.options(np.array([game.read(["a3"])]), 7)
    assert outcomes.points(evaluation.probs).tolist() == [float(code != 4) for code in moves.codes]
    assert (
        game.status(evaluation.leaves).outcomes.tolist()
        == outcomes.points(evaluation.probs).tolist()
    )


def test_lookahead_averages_over_the_dice(rng):
    """A last checker on the six-point comes off with 27 rolls of 36. If not, we win."""
    game, state = Backgammon(), np.zeros((1, 56), np.int8)
    state[0, [0, 1, 26, 32, 53, 54]] = 12, 3, 14, 1, 2, 1
    _, _, evaluation = Expectiminimax(game, dense_network(game, rng)).options(state, 2)
    assert evaluation.probs[0] == pytest.approx([9 / 36, 0, 0, 0, 0])


def test_sequential_halving_follows_the_paper():
    """Figure 1 of Danihelka et al.: 16 moves get 3 visits each, then 8 get 6 more, then 4 get 12."""
    counts = np.bincount(halving_schedule(16, 200)[15])
    assert counts[:21].tolist() == [16] * 3 + [8] * 6 + [4] * 12
    assert counts[21:].max() == 2
    assert halving_schedule(16, 200)[0].tolist() == list(range(200))


def test_mirrored_moves_are_searched_once():
    game = TicTacToe()
    moves = distinct_moves(game, np.array([game.read(text) for text in ("", "a3", "a3 b3")]))
    assert np.diff(moves.starts).tolist() == [3, 5, 7]


def test_the_alphazero_gradient_is_torchs(rng):
    legal = rng.random((6, 5)) < 0.6
    legal[:, 0] = True
    policies = rng.random((6, 5)) * legal
    batch = Positions(None, legal, policies / policies.sum(1, keepdims=True), rng.uniform(-1, 1, 6))
    outputs = torch.tensor(rng.standard_normal((6, 6)), requires_grad=True)
    logits = outputs[:, :-1].masked_fill(torch.tensor(~legal), -1e9)
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor(batch.policies))
    wins = torch.tensor(1 + batch.values) / 2
    (
        loss + torch.nn.functional.binary_cross_entropy_with_logits(2 * outputs[:, -1], wins)
    ).backward()
    assert loss_gradient(outputs.detach().numpy(), batch)[0] == pytest.approx(outputs.grad.numpy())


def test_replayed_targets_are_mirrored_with_their_boards(rng):
    game = TicTacToe()
    buffer, states = PositionBuffer(game, 50, 100), random_starts(game, np.full(50, 3), rng)
    for _ in range(3):
        moves = game.legal(states)
        policy = moves.shares(np.where(moves.codes == 4, 1e6, 1.0))
        given = game.encode(states), -1, moves, policy, np.full(50, 0.5), game.status(states)
        buffer.add(*given, 0.8)
    batch = buffer.sample(200, rng)
    assert (batch.legal == ~batch.features[:, :18].reshape(-1, 9, 2).any(axis=2)).all()
    assert not batch.policies[~batch.legal].any()
    assert (batch.policies[batch.legal[:, 4], 4] > 0.99).all()
    assert batch.values == pytest.approx(-0.5)


def test_the_residual_tower_is_the_same_in_training_and_in_the_policy(rng):
    shape = Architecture(64, (7,), 3, relu=True, tower=Tower(4, 5, 3, blocks=2, filters=6))
    flat, inputs = rng.normal(0, 0.3, shape.size).astype(np.float32), rng.standard_normal((5, 64))
    tower, mlp = shape.stages(flat)
    ours = Mlp("relu", **mlp.arrays)(ResidualTower(**tower.call.config, **tower.arrays)(inputs))
    theirs, _ = torch_layers.run(shape, torch.tensor(flat), torch.tensor(inputs).float())
    assert ours == pytest.approx(theirs.numpy(), rel=1e-3, abs=1e-3)


def test_moves_are_drawn_by_their_weights(rng):
    moves = Moves(np.zeros(30_000), np.ones(30_000), np.arange(0, 30_001, 3))
    shares = np.bincount(moves.drawn(np.tile([1.0, 0.0, 3.0], 10_000), rng) % 3) / 10_000
    assert shares == pytest.approx([0.25, 0, 0.75], abs=0.015)

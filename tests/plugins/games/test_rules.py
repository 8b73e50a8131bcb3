"""The rules, move for move against OpenSpiel and GNU Backgammon, and by perft."""

import gnubg_nn
import numpy as np
import pyspiel
import pytest

from rlapps.api.games import CHANCE, MOVE, OVER
from rlapps_games import backgammon_rules, published
from rlapps_games.backgammon import Backgammon, halves
from rlapps_games.backgammon_players import Pubeval
from rlapps_games.checkers import Checkers
from rlapps_games.chess import Chess
from rlapps_games.connect_four import ConnectFour
from rlapps_games.go import Go, liberties
from rlapps_games.othello import Othello
from rlapps_games.tic_tac_toe import TicTacToe


def random_games(game, count, seed=0):
    """Yields the open games' numbers, positions, legal moves, chosen codes and next positions."""
    rng, numbers = np.random.default_rng(seed), np.arange(count)
    states = game.settle(game.start(count), rng)
    while len(states):
        moves = game.legal(states)
        codes = moves.codes[moves.drawn(moves.odds, rng)]
        following = game.play(states, codes)
        yield numbers, states, moves, codes, following
        going = game.status(following).phases != OVER
        states, numbers = game.settle(following[going], rng), numbers[going]


@pytest.mark.parametrize(
    ("make", "counts"),
    [
        (TicTacToe, [9, 72, 504, 3024, 15120, 54720, 148176, 200448, 127872]),
        (ConnectFour, [7, 49, 343, 2401, 16807, 117649, 823536]),
        (Othello, [4, 12, 56, 244, 1396, 8200, 55092, 390216]),
        (Checkers, [7, 49, 302, 1469, 7361, 36768]),
        (Chess, [20, 400, 8902]),
    ],
)
def test_perft_gives_the_published_counts(make, counts):
    game = make()
    states = game.start(1)
    for expected in counts:
        moves = game.legal(states)
        states = game.play(states[moves.owners], moves.codes)
        assert len(states) == expected


@pytest.mark.parametrize(
    ("make", "name"),
    [(TicTacToe, "tic_tac_toe"), (ConnectFour, "connect_four"), (Othello, "othello")],
)
def test_random_games_match_openspiel(make, name):
    game, referee = make(), pyspiel.load_game(name)
    theirs = [referee.new_initial_state() for _ in range(2000)]
    for numbers, states, moves, codes, following in random_games(game, len(theirs)):
        same = [theirs[number] for number in numbers]
        legal = [state.legal_actions() for state in same]
        assert np.diff(moves.starts).tolist() == [len(actions) for actions in legal]
        assert moves.codes.tolist() == [action for actions in legal for action in actions]
        assert game.status(states).sides.tolist() == [state.current_player() for state in same]
        for state, code in zip(same, codes.tolist(), strict=True):
            state.apply_action(code)
        status = game.status(following)
        assert (status.phases == OVER).tolist() == [state.is_terminal() for state in same]
        assert status.outcomes.tolist() == [state.returns()[0] for state in same]
    assert all(state.is_terminal() for state in theirs)


def gnubg_board(state):
    return [half[1:].tolist() for half in halves(state)[::-1]]


def position_keys(counts):
    """As `gnubg_nn.key_of_board`, which is too slow for millions: each count in unary, then a 0."""
    ends = (counts + 1).cumsum(axis=1, dtype=np.int8)
    bits = np.arange(80, dtype=np.int8) < ends[:, -1:]
    np.put_along_axis(bits, ends - 1, False, axis=1)
    packed = np.packbits(bits, axis=1, bitorder="little")
    letters = np.stack([packed >> 4, packed & 15], axis=2).reshape(-1, 20) + np.uint32(ord("A"))
    return letters.view("U20")[:, 0].tolist()


def test_backgammon_has_the_moves_of_gnu_backgammon_each_once():
    game, checked = Backgammon(), 0
    for _, states, moves, _, _ in random_games(game, 2000):
        children = game.play(states[moves.owners], moves.codes)
        both = children[:, :52].reshape(-1, 2, 26)[:, :, 1:]
        movers = states[moves.owners, backgammon_rules.SIDE]
        both[movers == 0] = both[movers == 0][:, ::-1]
        keys = position_keys(both.reshape(-1, 50))
        for i, state in enumerate(states):
            board, dice = gnubg_board(state), state[53:55].tolist()
            expected = gnubg_nn.moves(board, *dice) or [gnubg_nn.key_of_board(board)]
            assert sorted(keys[moves.starts[i] : moves.starts[i + 1]]) == sorted(expected)
            checked += 1
    assert checked > 150_000


def test_backgammon_dice_are_fair_and_the_opening_roll_is_no_double():
    game, rng = Backgammon(), np.random.default_rng(0)
    opening = game.settle(game.start(3000), rng)
    assert (opening[:, 53] > opening[:, 54]).all()
    later = game.at_random(opening, rng)
    assert (game.status(later).phases == CHANCE).all()
    rolled = game.settle(later, rng)
    assert (game.status(rolled).phases == MOVE).all()
    assert (rolled[:, 53] == rolled[:, 54]).mean() == pytest.approx(1 / 6, abs=0.02)
    assert rolled[:, 53:55].sum(axis=1).mean() == pytest.approx(7, abs=0.15)


@pytest.mark.parametrize(
    ("loser", "points"),
    [({0: 1, 24: 14}, 1), ({18: 15}, 2), ({19: 1, 6: 14}, 3), ({25: 1, 6: 14}, 3)],
)
def test_gammons_and_backgammons_count_two_and_three(loser, points):
    for winner in (0, 1):
        state = np.zeros(56, np.int8)
        state[26 * winner], state[52] = 15, 1 - winner
        state[[26 * (1 - winner) + point for point in loser]] = list(loser.values())
        assert Backgammon().status(state[None]).outcomes == [points * (1 - 2 * winner)]


def test_pubeval_scores_as_its_copy_in_gnu_backgammon():
    game, player = Backgammon(), Pubeval(published.PUBEVAL_CONTACT, published.PUBEVAL_RACE)
    player.game = game
    for _, states, _, _, _ in random_games(game, 30):
        weighed = player.weigh(states, {}, None)
        chosen = game.play(states, weighed.moves.codes[weighed.moves.best(weighed.scores)])
        for state, ours in zip(states, chosen, strict=True):
            other, own = board = gnubg_board(state)
            steps = gnubg_nn.pub_best_move(board, *state[53:55].tolist())
            for source, to in zip(steps[::2], steps[1::2], strict=False):
                own[source] -= 1
                if to >= 0:
                    own[to] += 1
                    other[24], other[23 - to] = other[24] + other[23 - to], 0
            assert gnubg_board(ours) == [own, other]


@pytest.mark.parametrize("make", [TicTacToe, ConnectFour, Othello, lambda: Go(5, 7.5)])
def test_a_mirrored_game_has_the_mirrored_features(make):
    game = make()
    history = [(states, codes) for _, states, _, codes, _ in random_games(game, 1)]
    for symmetry, order in zip(game.board.symmetries, game.board.feature_orders, strict=True):
        images = np.argsort(symmetry.slots)
        mirrored = game.start(1)
        if (game.encode(mirrored)[:, order] != game.encode(mirrored)).any():
            continue  # Othello's start has only four of its board's eight symmetries.
        for states, codes in history:
            assert (game.encode(mirrored) == game.encode(states)[:, order]).all()
            mirrored = game.play(mirrored, images[codes])


def test_connect_four_marks_the_cells_that_would_win():
    game = ConnectFour()
    for _, states, moves, _, _ in random_games(game, 100):
        wins = game.status(game.play(states[moves.owners], moves.codes)).outcomes != 0
        planes = game.encode(states)[:, :210].reshape(-1, 6, 7, 5)
        marked = (planes[..., 2] & planes[..., 4]).any(axis=1)
        assert (marked[moves.owners, moves.codes] == wins).all()


def test_an_othello_margin_is_the_lead_in_discs():
    game = Othello()
    wiped = game.read("d3c3b3d2e1d6d7e3f4")  # The shortest game that there is.
    full = [game.read("X" * 24 + "O" * 40 + side) for side in "XO"]
    assert game.margins(np.array([wiped, *full])).tolist() == [1, -0.25, -0.25]


def test_a_group_counts_each_liberty_once():
    stones = np.array([[1, 1, 0, 2, 1, 0, 0, 2, 0]], np.int8)
    assert liberties(stones, 3).tolist() == [[2, 2, 0, 1, 2, 0, 0, 2, 0]]


@pytest.mark.parametrize("make", [Checkers, Chess])
def test_both_sides_see_the_opening_alike(make):
    game = make()
    moves = {"checkers": ["11-15", "22-18"], "chess": ["e4", "e5"]}[game.name]
    first, second = (
        game.encode(np.array([game.read(moves[:n])])).reshape(-1)[: 64 * game.board.planes]
        for n in (0, 1)
    )
    own = slice(game.board.planes // 2)
    assert (first.reshape(64, -1)[:, own] == second.reshape(64, -1)[:, own]).all()
    assert (first != second).sum() == 2

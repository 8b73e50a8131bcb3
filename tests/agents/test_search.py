import numpy as np
import pytest

from rlapps.agents.search import generation, search


def test_it_finds_the_top_of_a_bowl_under_noise_that_a_generation_shares():
    def fitness(members, rng):
        return rng.normal(0, 100) - ((members - [3, -0.02]) ** 2 / [1, 1e-4]).sum(axis=1)

    found = search(fitness, [0, 0], [1, 0.01], pairs=8, generations=60)
    assert found == pytest.approx([3, -0.02], rel=0.01)


def test_each_row_of_the_start_is_a_search_of_its_own():
    tops = np.array([[1.0], [-2.0]])
    found = search(lambda m, _: -abs(m - tops).sum(axis=2), [[0], [0]], 1, pairs=6, generations=60)
    assert found == pytest.approx(tops, abs=0.01)


def test_the_direction_is_uphill_whatever_the_unit_of_fitness():
    def direction(unit):
        rng = np.random.default_rng(0)
        return generation(lambda m, _: unit * m @ [3, 4], np.zeros(2), 0.1, 2000, rng).direction()

    assert direction(1) / np.linalg.norm(direction(1)) == pytest.approx([0.6, 0.8], abs=0.03)
    assert direction(1e6) == pytest.approx(direction(1))

import numpy as np
import pytest
from scipy.stats import rankdata

from rlapps.agents.evolution import centred_ranks, run_population
from rlapps.compiled.jit import compiled
from tests import envs
from tests.harness import learn, runner_for


def test_each_member_of_a_batch_runs_on_its_own_weights():
    rng = np.random.default_rng(0)
    members, inputs = (
        rng.normal(size=(3, 4 * 5 + 6 * 2)).astype("f4"),
        rng.normal(size=(6, 3)).astype("f4"),
    )
    outputs = compiled(run_population)(np.array([3, 5, 2]), False, members, inputs)
    for row, weights in enumerate(members.repeat(2, axis=0)):
        hidden = np.tanh(inputs[row] @ weights[:15].reshape(3, 5) + weights[15:20])
        assert outputs[row] == pytest.approx(
            hidden @ weights[20:30].reshape(5, 2) + weights[30:], abs=1e-5
        )


def test_ranks_are_centred_and_shared_by_ties():
    fitness = np.array([3.0, -1, 3, 1e9, 0])
    assert centred_ranks(fitness) == pytest.approx((rankdata(fitness) - 1) / 4 - 0.5)


def test_children_mix_their_parents_genes_and_elites_pass_unchanged():
    with runner_for("classic/cartpole", "genetic", mutation_rate=0, crossover_rate=1) as runner:
        runner.learner.advance(1)
        parents = runner.learner.members.copy()
        runner.learner.advance(1)
    inherited = runner.learner.members[:, None] == parents
    assert inherited.any(axis=1).all()
    whole = inherited.all(axis=2).any(axis=1)
    assert whole[:2].all()
    assert not whole[2:].all()


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["genetic", "evolution-strategy"])
def test_it_learns_discrete_masked_and_continuous_actions(agent):
    assert learn("classic/cartpole", agent, 300_000).score > 475
    assert learn(envs.masked, agent, 4000, episodes=4).policy.act(0, [1, 1, 0, 1]).action == 3
    assert learn(envs.dose, agent, 3000).score == 3

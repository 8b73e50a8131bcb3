import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlapps.agents.inputs import new_moments, update_moments
from rlapps.compiled.jit import compiled
from rlapps.nn import dense
from rlapps.nn.matmul import matmul
from rlapps.nn.optimisers import adam_step, new_adam

sizes = st.sampled_from([1, 2, 4, 5, 6, 7, 13, 16, 17, 64, 65, 300])


@pytest.mark.parametrize("turned", [(False, False), (True, False), (False, True)])
@given(sizes, sizes, sizes)
def test_matmul_matches_numpy_in_every_shape(turned, rows, inner, columns):
    rng = np.random.default_rng(rows * inner * columns)
    shapes = (rows, inner), (inner, columns)
    left, right = (
        np.asarray(rng.normal(size=shape), np.float32, order="F" if turn else "C")
        for shape, turn in zip(shapes, turned, strict=True)
    )
    guarded = np.full((rows + 2, columns), np.nan, np.float32)
    compiled(matmul)(left, right, guarded[1:-1])
    assert np.allclose(guarded[1:-1], left.astype(float) @ right, atol=1e-4)
    assert np.isnan(guarded[[0, -1]]).all()


def test_the_fast_tanh_is_tanh():
    values = np.float32([*np.linspace(-12, 12, 9999), 1e30, -1e30, np.nan])
    expected = np.tanh(values)
    compiled(dense.activate)(values, False)
    assert np.allclose(values, expected, rtol=0, atol=1.5e-6, equal_nan=True)


def test_clipping_and_adam_match_torch():
    rng, adam = np.random.default_rng(0), new_adam(50)
    theirs = torch.zeros(50, requires_grad=True)
    optimiser = torch.optim.Adam([theirs], lr=0.01, eps=1e-5)
    for scale in (1, 0.001, 10, 0.1):
        adam.gradients[:] = scale * rng.normal(size=50)
        theirs.grad = torch.tensor(adam.gradients)
        torch.nn.utils.clip_grad_norm_([theirs], 0.5)
        optimiser.step()
        compiled(adam_step)(adam, 0.01, 0.5, 1e-5)
    assert adam.parameters == pytest.approx(theirs.detach().numpy(), abs=1e-7)


def test_running_moments_stay_exact_far_from_zero():
    rows = 1e9 + np.random.default_rng(0).normal(size=(600, 2))
    moments = new_moments(np.array([True, False]))
    for batch in np.split(rows, 20):
        compiled(update_moments)(moments, batch)
    assert moments.mean == pytest.approx([rows[:, 0].mean(), 0], abs=1e-5)
    assert moments.scale == pytest.approx([1 / rows[:, 0].std(), 1], rel=1e-5)


def test_a_column_that_never_varied_does_not_magnify_later_noise():
    moments = new_moments(np.array([True]))
    compiled(update_moments)(moments, np.full((50, 1), 0.1))
    assert moments.scale == 1

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rlapps.envs.gym_spaces import flattener, from_gymnasium
from rlapps.errors import UserError
from rlapps.spaces import Box, Discrete, plain

leaves = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 9), start=st.integers(-5, 5)),
    st.builds(spaces.MultiBinary, st.sampled_from([1, 3, [2, 2]])),
    st.builds(spaces.MultiDiscrete, st.just([3, 4]), start=st.sampled_from([None, [-2, 7]])),
    st.builds(
        spaces.Box,
        st.sampled_from([-np.inf, -2.0]),
        st.just(0.7),
        st.sampled_from([(), (3,), (2, 20)]),
    ),
)
any_space = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("abc"), inner, min_size=1).map(spaces.Dict)
    ),
    max_leaves=5,
)


@given(any_space, st.integers(0, 99))
def test_gymnasium_values_survive_the_flat_form(space, seed):
    space.seed(seed)
    ours, value = from_gymnasium(space), space.sample()
    row = ours.encode(value)
    assert np.array_equal(row, flattener(space)(value))
    assert np.array_equal(spaces.flatten(space, ours.decode(row)), spaces.flatten(space, value))
    assert np.array_equal(ours.encode(plain(ours.decode(row))), row)


GLUCOSE = Box(
    shape=(2,),
    low=(0, -np.inf),
    high=(1000, np.inf),
    names=("glucose", "trend"),
    units=("mg/dL", ""),
)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([1e9, 0], r"\(glucose\) is 1e\+09, outside its range of 0 to 1000 mg/dL"),
        ([100, np.nan], r"\(trend\) is nan, but must be a finite number"),
        ([100, 1e300], "must be a finite number"),
        ([100], r"shape \[1\], but must have shape \[2\]"),
        (["100", 0], "must be numbers"),
        ([True, 0.5], "must be numbers"),
        ([[1], [2, 3]], "must be numbers"),
        ([10**400, 0], "too large"),
        ({"glucose": 100}, "lacks trend"),
        ({"glucose": 100, "trend": 0, "age": 3}, "has no feature 'age'"),
    ],
)
def test_a_bad_observation_is_refused_by_name(value, cause):
    with pytest.raises(UserError, match=cause):
        GLUCOSE.encode(value)


def test_named_features_come_in_any_order():
    assert GLUCOSE.encode({"trend": -1, "glucose": 90}).tolist() == [90, -1]


def test_a_bound_that_float32_rounded_down_still_admits_its_decimal():
    assert from_gymnasium(spaces.Box(0, 0.7, (1,))).encode([0.7]) == [0.7]


@pytest.mark.parametrize("value", [1, 5, 2.5, True, "2", None, [2]])
def test_a_discrete_space_takes_only_its_own_integers(value):
    with pytest.raises(UserError, match="an integer from 2 to 4"):
        Discrete(n=3, start=2).encode(value)


def test_numbered_values_are_never_read_as_positions():
    assert Discrete(n=2, values=(10, 0)).encode(0) == [1]
    with pytest.raises(UserError, match="one of 10, 0"):
        Discrete(n=2, values=(10, 0)).encode(1)

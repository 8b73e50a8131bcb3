import json
import pickle
from collections import OrderedDict

import numpy as np
import pytest
from hypothesis import given, strategies
from hypothesis.extra.numpy import array_shapes, arrays

from rlapps import UserError
from rlapps.importing.normalisers import normaliser_of
from rlapps.importing.pickles import array_of, items_of, parsed


@given(
    arrays(strategies.sampled_from(["<f4", ">f8", "u1", "i8"]), array_shapes(min_dims=0)),
    strategies.sampled_from([3, 4, 5]),
)
def test_the_numbers_in_a_pickle_are_read_as_pickle_wrote_them(array, protocol):
    contents = pickle.dumps([OrderedDict(a=array, b=array.T), array.flat[0], array], protocol)
    mapping, first, again = parsed(contents)
    for read, written in zip(
        [*items_of(mapping).values(), first, again],
        [array, array.T, array.flat[0], array],
        strict=True,
    ):
        np.testing.assert_array_equal(array_of(read), written.astype(float), strict=True)


def test_statistics_may_come_as_json_or_npz(tmp_path):
    text = json.dumps(
        {"obs_rms": {"mean": [1, 2], "var": [3, 15], "count": 9}, "epsilon": 1, "clip_obs": 5}
    )
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / "s.json").write_text(text, encoding)
        means, scales, clip = normaliser_of(tmp_path / "s.json")
        assert (means[""].tolist(), scales[""].tolist(), clip) == ([1, 2], [0.5, 0.25], 5)
    np.savez(tmp_path / "s.npz", **{"stock.mean": [7], "stock.var": [4]})
    means, scales, clip = normaliser_of(tmp_path / "s.npz")
    assert (means["stock"][0], scales["stock"][0], clip) == pytest.approx((7, 0.5, 10))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"mean": [1]}, "needs mean and var"),
        ({"mean": [1], "var": [1], "clip": 5}, "may have clip_obs"),
        ({"mean": [1], "var": [-1]}, "no variance below 0"),
        ({"mean": [None], "var": [1]}, "finite"),
        ({"mean": [1, 2], "var": [1]}, "one shape"),
        ({"mean": "many", "var": [1]}, "not all numbers"),
        ({"mean": [1], "var": [1], "clip_obs": 0}, "clip_obs above 0"),
    ],
)
def test_unsound_statistics_are_refused(values, words):
    with pytest.raises(UserError, match=words):
        normaliser_of(values)

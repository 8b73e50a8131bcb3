import os
import subprocess
import sys

import numpy as np
from scipy import stats

from rlapps.compiled.jit import compiled, kernel
from rlapps.compiled.rng import normal, scramble, seeds, uniform

LOOP = """
from rlapps.compiled.jit import compiled, kernel
from helper import gain

@kernel
def loop(x):
    return gain(x)

entry = compiled(loop)
print(entry(1.0), sum(entry.stats.cache_hits.values()))
"""


def test_the_disk_cache_is_used_and_notices_an_edit_in_another_file(tmp_path):
    def run(factor):
        helper = (
            f"from rlapps.compiled.jit import kernel\n@kernel\ndef gain(x): return {factor} * x"
        )
        (tmp_path / "helper.py").write_text(helper)
        (tmp_path / "loop.py").write_text(LOOP)
        environment = os.environ | {"RLAPPS_CACHE": str(tmp_path / "cache")}
        command = [sys.executable, "-B", tmp_path / "loop.py"]
        return subprocess.check_output(command, env=environment, text=True).split()

    assert [run(2), run(2), run(3)] == [["2.0", "0"], ["2.0", "1"], ["3.0", "0"]]


def test_the_generator_is_splitmix64():
    # Its published first output for the seed 0.
    assert compiled(scramble)(np.uint64(0x9E3779B97F4A7C15)) == 0xE220A8397B1DCDAF


@kernel
def fill(draw, rng, out):
    for i in range(len(out)):
        out[i] = draw(rng)


def test_draws_follow_their_distributions():
    for draw, name in ((uniform, "uniform"), (normal, "norm")):
        out = np.zeros(50_000)
        compiled(fill, draw)(seeds(1, 7), out)
        assert stats.kstest(out, name).pvalue > 0.01

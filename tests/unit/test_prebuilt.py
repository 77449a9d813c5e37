"""Choosing among kernels that were compiled ahead. tests/lab runs the real ones on other CPUs."""

import os
import subprocess
import sys

from rescheduler.runtime import prebuilt

KERNEL = """
from rescheduler.runtime.jit import kernel

@kernel
def double(x):
    return 2 * x
"""
CALL = """
import numba, tiny
tiny.double({})
print(numba.config.CPU_NAME, len(tiny.double.stats.cache_hits))
"""


def test_a_target_needs_every_one_of_its_features():
    every = dict.fromkeys(prebuilt.TARGETS["x86-64-v3"].split(), True)
    assert prebuilt.runnable(every) == ["x86-64-v3", "generic"]
    for feature in every:
        assert prebuilt.runnable(every | {feature: False}) == ["generic"]
    assert prebuilt.runnable({"neon": True}) == ["generic"]


def test_built_kernels_are_loaded_and_never_written_to(tmp_path):
    (tmp_path / "tiny.py").write_text(KERNEL)
    kernels = tmp_path / "kernels"

    def python(script, cache=tmp_path / "cache"):
        folders = {prebuilt.FOLDER: kernels, "PYTHONPATH": tmp_path, "NUMBA_CACHE_DIR": cache}
        command = sys.executable, "-c", script
        done = subprocess.run(command, env=os.environ | folders, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.split(), done.stderr

    def contents():
        return {path: path.read_bytes() for path in kernels.rglob("*") if path.is_file()}

    built, _ = python(f"from rescheduler.runtime.prebuilt import build; build({CALL.format(1)!r})")
    best = next(target for target in prebuilt.TARGETS if target in built)
    assert "generic" in built
    before = contents()
    assert python(CALL.format(1)) == ([best, "1"], "")
    # A kernel that was not built is compiled, and kept in the cache.
    assert python(CALL.format(1.5)) == ([best, "0"], "")
    assert python(CALL.format(1.5)) == ([best, "1"], "")
    assert contents() == before

    output, complaints = python(CALL.format(1), cache=tmp_path / "tiny.py" / "no folder")
    assert output == [best, "0"]
    assert "Set NUMBA_CACHE_DIR" in complaints

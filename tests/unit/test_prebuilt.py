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
# Root may write to any folder, so this stands in for a read-only mount.
READ_ONLY = """
import errno, tempfile
def refuse(**_): raise OSError(errno.EROFS, "Read-only file system")
tempfile.TemporaryFile = refuse
"""


def test_a_target_needs_every_one_of_its_features():
    every = dict.fromkeys(prebuilt.TARGETS["x86-64-v3"].split(), True)
    assert prebuilt.runnable(every) == ["x86-64-v3", "generic"]
    for feature in every:
        assert prebuilt.runnable(every | {feature: False}) == ["generic"]
    assert prebuilt.runnable({"neon": True}) == ["generic"]


def test_built_kernels_are_loaded_and_a_missing_one_is_compiled_with_a_warning(tmp_path):
    (tmp_path / "tiny.py").write_text(KERNEL)
    kernels = tmp_path / "kernels"

    def python(script):
        environment = os.environ | {prebuilt.FOLDER: str(kernels), "PYTHONPATH": str(tmp_path)}
        command = sys.executable, "-c", script
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.split(), done.stderr

    built, _ = python(f"from rescheduler.runtime.prebuilt import build; build({CALL.format(1)!r})")
    best = next(target for target in prebuilt.TARGETS if target in built)
    assert "generic" in built
    assert python(READ_ONLY + CALL.format(1)) == ([best, "1"], "")
    output, complaints = python(READ_ONLY + CALL.format(1.5))
    assert output == [best, "0"]
    assert "The kernel double was compiled just now" in complaints

"""Builds and loads the kernels that are compiled into the image.

The image has a read-only root, and its CPU is not known at build time. So `python -m
rescheduler.runtime.prebuilt` compiles them into $RESCHEDULER_KERNELS, once for each target. This
extends numba's private cache classes, so the image locks numba's version.
"""

import logging
import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding  # type: ignore[import-untyped]
from numba.core import caching

log = logging.getLogger(__name__)

FOLDER = "RESCHEDULER_KERNELS"
# LLVM's name of each CPU, best first, and the features that its code may use.
TARGETS = {
    "x86-64-v3": "avx avx2 bmi bmi2 cx16 f16c fma lzcnt movbe popcnt sahf sse4.2 ssse3 xsave",
    "generic": "",
}
_WARM_UP = "from rescheduler.planner import warm_up; warm_up()"


def runnable(features: Mapping[str, bool]) -> list[str]:
    """Returns the targets that a CPU with these features can run, best first."""
    return [name for name, needs in TARGETS.items() if all(map(features.get, needs.split()))]


def _runnable_here() -> list[str]:
    try:
        # LLVM also asks whether the kernel saves the wide registers.
        return runnable(binding.get_host_cpu_features())
    except RuntimeError:
        return runnable({})


def _aimed_at(target: str) -> dict[str, str]:
    # Unless it is told otherwise, numba adds this CPU's features to any name.
    return {"NUMBA_CPU_NAME": target, "NUMBA_CPU_FEATURES": ""}


def choose() -> Path | None:
    """Aims numba at the best target that was built and that this CPU runs, and gives its folder.

    It must come before the first kernel is defined.
    """
    if not (root := os.environ.get(FOLDER)):
        return None
    named = os.environ.get("NUMBA_CPU_NAME")
    for target in [named] if named else _runnable_here():
        if (folder := Path(root, target)).is_dir():
            os.environ.update(_aimed_at(target))
            numba.config.reload_config()
            return folder
    return None


class _Locator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> "_Locator":
        """Returns a locator even for a read-only folder, which numba's own would skip."""
        return cls(function, file)


class _Format(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class Cache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache in `numba.config.CACHE_DIR`, which may be read-only."""

    _impl_class = _Format

    def save_overload(self, signature: object, compiled: object) -> None:
        """Saves a compiled kernel, or logs a warning if the cache is read-only."""
        try:
            super().save_overload(signature, compiled)
        except OSError:
            name = self._py_func.__name__
            log.warning("The kernel %s was compiled just now, since the image lacks it", name)


def build(warm_up: str = _WARM_UP) -> None:
    """Compiles the kernels for each target that this machine can run.

    Warming up runs them, so a builder with no AVX2 makes only the generic ones.
    """
    builders = []
    for target in _runnable_here():
        Path(os.environ[FOLDER], target).mkdir(parents=True, exist_ok=True)
        command = sys.executable, "-c", warm_up
        builders.append(subprocess.Popen(command, env=os.environ | _aimed_at(target)))
    if failed := sum(builder.wait() != 0 for builder in builders):
        sys.exit(f"The kernels did not compile for {failed} of {len(builders)} CPUs.")


if __name__ == "__main__":
    build()

"""The kernels that are compiled into the image.

The image's CPU is not known at build time. So `python -m rescheduler.runtime.prebuilt` compiles
them into $RESCHEDULER_KERNELS once for each target, and a process takes the best that it can run.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import numba
from llvmlite import binding  # type: ignore[import-untyped]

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


def aim() -> Path | None:
    """Aims numba at the best target that was built and that this CPU runs, and gives its folder.

    It must come before the first kernel is defined.
    """
    if not (root := os.environ.get(FOLDER)):
        return None
    named = os.environ.get("NUMBA_CPU_NAME")
    for target in [named] if named else _runnable_here():
        if (folder := Path(root, target)).is_dir():
            numba.config.CPU_NAME = target
            # Unless it is told otherwise, numba adds this CPU's features to any name.
            numba.config.CPU_FEATURES = ""
            return folder
    return None


def link(built: Path, cache: Path) -> None:
    """Links built kernels into a cache, since numba reads only from a folder that it can write."""
    for file in built.rglob("*.nb[ci]"):
        linked = cache / file.relative_to(built)
        linked.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            linked.symlink_to(file.absolute())


def build(warm_up: str = _WARM_UP) -> None:
    """Compiles the kernels for each target that this machine can run.

    Warming up runs them, so a builder with no AVX2 makes only the generic ones.
    """
    environment = dict(os.environ, NUMBA_CPU_FEATURES="")
    root = Path(environment.pop(FOLDER))
    builders = []
    for target in _runnable_here():
        aimed = environment | {"NUMBA_CPU_NAME": target, "NUMBA_CACHE_DIR": str(root / target)}
        builders.append(subprocess.Popen([sys.executable, "-c", warm_up], env=aimed))
    if failed := sum(builder.wait() != 0 for builder in builders):
        sys.exit(f"The kernels did not compile for {failed} of {len(builders)} CPUs.")


if __name__ == "__main__":
    build()

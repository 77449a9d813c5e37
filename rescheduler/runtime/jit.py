"""How kernels are compiled, and where the compiled code is kept."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.cpu import CPUTargetOptions
from numba.extending import register_jitable

from rescheduler.runtime import prebuilt

_F = TypeVar("_F", bound=Callable[..., Any])

# Kernels allocate nothing. Counting references to the model's arrays would cost more than most
# of them do, so it is off where numba has the switch.
_OPTIONS = {"nogil": True, "error_model": "numpy"} | (
    {"_nrt": False} if hasattr(CPUTargetOptions, "_nrt") else {}
)
# Enough to vectorise sums and minima. Kernels meet no NaN and no infinity.
_FAST = {"nnan", "ninf", "nsz", "reassoc", "contract"}
_PREBUILT = prebuilt.choose()


@cache
def _cache_folder() -> str:
    """Named after all kernels' source: numba would miss a change in a file that one calls into."""
    here = Path(__file__)
    digest = hashlib.sha256(here.read_bytes())
    digest.update(b"checked" * bool(numba.config.BOUNDSCHECK))
    for source in sorted((here.parents[1] / "planner" / "kernels").glob("*.py")):
        digest.update(source.read_bytes())
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    base = os.environ.get("NUMBA_CACHE_DIR") or os.path.join(user, "rescheduler", "kernels")
    return os.path.join(_PREBUILT or base, digest.hexdigest()[:16])


def _compile(function: _F, **options: Any) -> _F:
    compiled = numba.njit(fastmath=_FAST, **_OPTIONS, **options)(function)
    if hasattr(compiled, "enable_caching"):
        theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_folder()
        try:
            if _PREBUILT:
                compiled._cache = prebuilt.Cache(function)
            else:
                compiled.enable_caching()
        except RuntimeError:
            pass  # Nowhere to write, so this process compiles for itself.
        finally:
            numba.config.CACHE_DIR = theirs
    return cast(_F, compiled)


def kernel(function: _F) -> _F:
    """Marks a kernel that Python calls. It is compiled on first use, and releases the GIL."""
    return _compile(function)


def inner(function: _F, **more: Any) -> _F:
    """Marks a kernel that only kernels call. With no Python entry it compiles twice as fast."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **more}
    return cast(_F, numba.njit(fastmath=_FAST, **_OPTIONS, **options)(function))


def inline(function: _F) -> _F:
    """Marks a hot inner kernel, since a call would copy the description of every array it gets."""
    return inner(function, forceinline=True)


def anywhere(function: _F) -> _F:
    """Marks a small function of numbers that both Python and kernels may call."""
    return cast(_F, register_jitable(forceinline=True, error_model="numpy")(function))

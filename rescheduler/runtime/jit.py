"""How kernels are compiled, and where the compiled code is kept."""

import gc
import hashlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from rescheduler.runtime import lowering, prebuilt
from rescheduler.runtime.cores import usable_cores

_F = TypeVar("_F", bound=Callable[..., Any])

# Kernels allocate nothing, so they need not count references to arrays.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}
# Enough to vectorise sums and minima. Kernels meet no NaN and no infinity.
_FAST = {"nnan", "ninf", "nsz", "reassoc", "contract"}
_PREBUILT = prebuilt.choose()
_HELPER = "from rescheduler.runtime.jit import _help; _help()"


@cache
def _cache_folder(kernels: Path) -> str:
    """Named after a folder's source: numba would miss a change in a file that one calls into."""
    digest = hashlib.sha256(b"checked" * bool(numba.config.BOUNDSCHECK))
    own = (Path(__file__).with_name(name) for name in ("jit.py", "lowering.py", "bundle.py"))
    for source in (*own, *sorted(kernels.glob("*.py"))):
        digest.update(source.read_bytes())
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    base = os.environ.get("NUMBA_CACHE_DIR") or os.path.join(user, "rescheduler", "kernels")
    return os.path.join(_PREBUILT or base, digest.hexdigest()[:16])


def kernel(function: _F) -> _F:
    """Marks a kernel that Python calls. It is compiled on first use, and releases the GIL."""
    options = {"no_cfunc_wrapper": True, "pipeline_class": lowering.Compiler, **_OPTIONS}
    compiled = numba.njit(fastmath=_FAST, **options)(function)
    if hasattr(compiled, "enable_caching"):
        folder = _cache_folder(Path(function.__code__.co_filename).parent)
        theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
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


def inner(function: _F) -> _F:
    """Marks a function that only kernels call."""
    lowering.register(function, fastmath=_FAST, **_OPTIONS)
    return function


def inline(function: _F) -> _F:
    """Marks one that is copied into each caller, to be optimised for the arguments there."""
    lowering.register(function, fastmath=_FAST, forceinline=True, **_OPTIONS)
    return function


def anywhere(function: _F) -> _F:
    """Marks a small function of numbers that gives the same in Python and in kernels."""
    lowering.register(function, **_OPTIONS)
    return function


def compile_ahead(*calls: Sequence[Any]) -> None:
    """Compiles or loads kernels, each of which is given with arguments of the types that it takes.

    On a first run, a second process works from the end of the list, and fills the cache.
    """
    folder = calls[0][0].stats.cache_path
    cold = folder and not _PREBUILT and not any(Path(folder).glob("*.nbi"))
    with _helper(calls[::-1] if cold and usable_cores() > 1 else ()):
        _compile(calls)


def _compile(calls: Sequence[Sequence[Any]]) -> None:
    collecting = gc.isenabled()
    gc.disable()
    try:
        for compiled, *arguments in calls:
            compiled.compile(tuple(map(numba.typeof, arguments)))
    finally:
        if collecting:
            gc.enable()


@contextmanager
def _helper(calls: Sequence[Sequence[Any]]) -> Iterator[None]:
    if not calls:
        yield
        return
    named = [(each.py_func.__module__, each.__name__, *arguments) for each, *arguments in calls]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command, quiet = [sys.executable, "-P", "-c", _HELPER], subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=quiet, env=environment) as helper:
        try:
            assert helper.stdin
            helper.stdin.write(pickle.dumps(named))
            helper.stdin.close()
            yield
        finally:
            helper.kill()


def _help() -> None:
    named = pickle.load(sys.stdin.buffer)
    _compile([(getattr(import_module(module), name), *rest) for module, name, *rest in named])

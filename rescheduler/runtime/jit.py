"""How kernels are compiled, and where the compiled code is kept."""

import hashlib
import inspect
import logging
import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import extending, types

from rescheduler.runtime import prebuilt

log = logging.getLogger(__name__)

_F = TypeVar("_F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Enough to vectorise sums and minima. Kernels meet no NaN and no infinity.
_FAST = {"nnan", "ninf", "nsz", "reassoc", "contract"}
_PREBUILT = prebuilt.aim()


@cache
def _cache_folder(kernels: Path) -> Path:
    """Returns the cache of a folder's kernels, with the image's in it if there are any.

    It is named after their source, since numba would miss a change in a file that one calls into.
    """
    digest = hashlib.sha256(b"checked" * bool(numba.config.BOUNDSCHECK))
    own = (Path(__file__).with_name(name) for name in ("jit.py", "bundle.py"))
    for source in (*own, *sorted(kernels.glob("*.py"))):
        digest.update(source.read_bytes())
    name = digest.hexdigest()[:16]
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    base = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(user, "rescheduler", "kernels"))
    if _PREBUILT is None:
        return base / name
    folder = base / _PREBUILT.name / name
    try:
        prebuilt.link(_PREBUILT / name, folder)
    except OSError as error:
        log.warning(
            "The image's kernels must be compiled again (%s). "
            "Set NUMBA_CACHE_DIR to a folder that can be written.",
            error,
        )
    return folder


def kernel(function: _F) -> _F:
    """Marks a kernel that Python calls. It is compiled on first use, and releases the GIL."""
    theirs = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_cache_folder(Path(function.__code__.co_filename).parent))
    try:
        return cast(_F, numba.njit(cache=True, fastmath=_FAST, **_OPTIONS)(function))
    except RuntimeError:
        # Numba found nowhere to write, so this process compiles for itself.
        return cast(_F, numba.njit(fastmath=_FAST, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = theirs


# Each of these sets both options, since numba would take a missing one from the first caller.
def inner(function: _F) -> _F:
    """Marks a function that only kernels call."""
    _register(function, fastmath=_FAST, forceinline=False)
    return function


def inline(function: _F) -> _F:
    """Marks one that is copied into each caller, to be optimised for the arguments there."""
    _register(function, fastmath=_FAST, forceinline=True)
    return function


def anywhere(function: _F) -> _F:
    """Marks a small function of numbers that gives the same in Python and in kernels."""
    _register(function, fastmath=False, forceinline=False)
    return function


def _widened(kind: Any) -> Any:
    """Takes every integer as int64, so that no literal or width makes a function compile again."""
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) else kind


def _register(function: Callable[..., Any], **options: Any) -> None:
    """Lets kernels call a Python function, with positional arguments. It takes njit's options."""
    compiled = numba.njit(no_cpython_wrapper=True, **_OPTIONS, **options)(function)

    @extending.type_callable(function)  # type: ignore[untyped-decorator]
    def _signature(context: Any) -> Any:
        def typer(*arguments: Any) -> Any:
            widened = tuple(map(_widened, arguments))
            compiled.compile(widened)
            return next(each for each in compiled.nopython_signatures if each.args == widened)

        typer.pysig = inspect.signature(function)  # type: ignore[attr-defined]
        return typer

    @extending.lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def _call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_function(numba.typeof(compiled), signature)(builder, values)


def compile_ahead(*calls: Sequence[Any]) -> None:
    """Compiles or loads kernels, each given with arguments of the types that it takes."""
    for compiled, *arguments in calls:
        compiled.compile(tuple(map(numba.typeof, arguments)))

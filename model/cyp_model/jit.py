"""How kernels are compiled: cached, without the GIL, and never parallel, so any thread may call them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np
from numba import config

from cyp_model.kernel_cache import KernelCache
from cyp_model.kernel_linking import KernelDispatcher

Function = TypeVar("Function", bound=Callable[..., Any])

# Passing a literal 0 to a kernel would compile a second copy of it.
ZERO: Any = np.int64(0)

# Full fastmath would also assume that NaN never occurs, which defeats the checks for it.
_REORDER_SUMS = {"reassoc", "contract"}


def kernel(function: Function) -> Function:
    """Compiles a function when it is first called."""
    return _compile(function, fastmath=_REORDER_SUMS, forceinline=False)


def leaf(function: Function) -> Function:
    """A kernel that allocates no array, and so skips the atomic reference counts on its arguments."""
    return _compile(function, fastmath=_REORDER_SUMS, _nrt=False, forceinline=True)


def subroutine(function: Function) -> Function:
    """A leaf that is large, and so is compiled once for all the places that call it."""
    return _compile(function, fastmath=_REORDER_SUMS, _nrt=False, forceinline=False)


def exact_leaf(function: Function) -> Function:
    """A leaf whose sums keep their order, so that every kernel that inlines it gets the same last digit."""
    return _compile(function, fastmath=False, _nrt=False, forceinline=True)


def exact_subroutine(function: Function) -> Function:
    """A subroutine whose sums keep their order."""
    return _compile(function, fastmath=False, _nrt=False, forceinline=False)


def _compile(function: Function, **options: Any) -> Function:
    if config.DISABLE_JIT:
        return function
    dispatcher = KernelDispatcher(
        function, {"nopython": True, "nogil": True, "error_model": "numpy"} | options
    )
    with suppress(OSError):  # Code from a zip file or a prompt is compiled each time.
        dispatcher._cache = KernelCache(dispatcher)
    return cast(Function, dispatcher)

"""How kernels are compiled: cached, without the GIL, and never parallel, so any thread may call them."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# Passing a literal 0 to a kernel would compile a second copy of it.
ZERO: Any = np.int64(0)

# Full fastmath would also assume that NaN never occurs, which defeats the checks for it.
_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def kernel(function: Function) -> Function:
    return cast(Function, njit(**_OPTIONS)(function))


def leaf(function: Function) -> Function:
    """A kernel that allocates no array, and so skips the atomic reference counts on its arguments."""
    return cast(Function, njit(_nrt=False, forceinline=True, **_OPTIONS)(function))


def exact_leaf(function: Function) -> Function:
    """A leaf whose sums keep their order, so that every kernel that inlines it gets the same last digit."""
    options = {**_OPTIONS, "fastmath": False}
    return cast(Function, njit(_nrt=False, forceinline=True, **options)(function))

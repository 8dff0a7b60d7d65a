"""The one way that Photic compiles a kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, overload

import numba

from photic.dsp.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """`numba.njit`: cached, releasing the GIL, and dividing by zero as NumPy does.

    Kernels are serial: numba's threading layers abort when two threads enter them.
    """
    if function is None:
        return lambda function: kernel(function, **options)
    compiled = numba.njit(**{"nogil": True, "error_model": "numpy", **options})(function)
    with suppress(RuntimeError):  # A read-only install with no writable home has nowhere for a cache.
        compiled._cache = KernelCache(function)
    return compiled

"""The one way that Photic compiles a kernel."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, overload

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """`numba.njit`: cached, releasing the GIL, and dividing by zero as NumPy does.

    The cache misses edits to callees in other files, so keep a kernel's callees beside it.
    Kernels are serial: numba's threading layers abort when two threads enter them.
    """
    if function is None:
        return lambda function: kernel(function, **options)
    compiled = numba.njit(**{"nogil": True, "error_model": "numpy", **options})(function)
    with suppress(RuntimeError):  # A read-only install with no writable home has nowhere for a cache.
        compiled.enable_caching()
    return compiled


def forget_compiled() -> None:
    """Discard the cached code of every kernel imported so far, so that the next call compiles it."""
    for name, module in list(sys.modules.items()):
        if name.startswith("photic."):
            for value in vars(module).values():
                if isinstance(value, numba.core.dispatcher.Dispatcher):
                    value.recompile()

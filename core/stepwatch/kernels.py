"""The one way to compile a hot loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, free of the GIL, with IEEE arithmetic (dividing by zero does not raise).

    Numba's cache notices changes to a kernel's own file only. After editing a kernel or a constant that another
    file's kernel uses, run `make clean`.
    """
    return _compiled(function)


def lean_kernel(function: Function) -> Function:
    """A kernel that makes no array, and so can pass arrays around without counting references to them.

    That counting is atomic, and can take most of the time of a loop that calls small kernels.
    """
    return _compiled(function, _nrt=False, no_cfunc_wrapper=True, forceinline=True)


def _compiled(function: Function, **options: bool) -> Function:
    try:
        return cast(Function, numba.njit(function, nogil=True, error_model="numpy", cache=True, **options))
    except RuntimeError:
        # Neither the installation nor the user's cache folder is writable.
        return cast(Function, numba.njit(function, nogil=True, error_model="numpy", **options))

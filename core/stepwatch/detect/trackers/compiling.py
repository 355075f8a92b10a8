"""How the trackers are compiled."""

import zlib
from pathlib import Path
from typing import Final, cast

from numba.extending import register_jitable

from stepwatch.detect import findings
from stepwatch.kernels import Function, lean_kernel

_SOURCES: Final = (Path(findings.__file__), *sorted(Path(__file__).parent.rglob("*.py")))
_DIGEST: Final = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))


def entry(function: Function) -> Function:
    """A kernel that Python calls.

    Numba names its cache after the function and checks only that function's own file, so without the digest an
    upgrade would go on running the old rules.
    """
    function.__qualname__ += f"_{_DIGEST:08x}"
    return lean_kernel(function)


def part(function: Function) -> Function:
    """A function that only kernels call. With no way in from Python and no cache of its own, it compiles faster."""
    options = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, register_jitable(**options)(function))

"""How every Numba kernel is compiled.

Kernels are serial and release the GIL, so parallelism is across starts and fits. The fast-math flags leave out those
that would hide NaN and infinity. A kernel may call those of another file if it imports them by name.
"""

import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.extending import is_jitted

_FLAGS = {"contract", "reassoc", "nsz", "arcp"}


def kernel(function: Callable[..., Any], flags: set[str] = _FLAGS) -> Any:
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": flags}
    # Numba's cache notices changes in a kernel's own file only. Its entries go by name, so the name tells of the rest.
    function.__qualname__ += f"_{_checksum(_called_from(function.__module__)):x}"
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the home folder can be written to, as in some containers.
        return njit(**options)(function)


def finite_kernel(function: Callable[..., Any]) -> Any:
    """For inner loops with min or max, which vectorise only if no NaN can occur. Callers check their input."""
    return kernel(function, {*_FLAGS, "nnan", "ninf"})


def _called_from(module: str) -> tuple[str, ...]:
    """The other modules whose compiled code `module` has imported."""
    names = vars(sys.modules[module])
    homes = {value.__module__ for value in names.values() if is_jitted(value)}
    return tuple(sorted((homes | ({"dynbci.lanes"} if "LANES" in names else set())) - {module}))


@cache
def _checksum(modules: tuple[str, ...]) -> int:
    sources = [(Path(sys.modules[name].__file__ or "").read_bytes(), _checksum(_called_from(name))) for name in modules]
    return zlib.crc32(repr(sources).encode())

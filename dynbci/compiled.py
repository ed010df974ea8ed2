"""How every Numba kernel is compiled.

Kernels are serial and release the GIL, so parallelism is across starts and fits. The fast-math flags leave out those
that would hide NaN and infinity. A cached kernel does not notice changes in other files: keep its helpers beside it.
"""

from collections.abc import Callable
from typing import Any

from numba import njit

_FLAGS = {"contract", "reassoc", "nsz", "arcp"}


def kernel(function: Callable[..., Any], flags: set[str] = _FLAGS) -> Any:
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": flags}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the home folder can be written to, as in some containers.
        return njit(**options)(function)


def finite_kernel(function: Callable[..., Any]) -> Any:
    """For inner loops with min or max, which vectorise only if no NaN can occur. Callers check their input."""
    return kernel(function, {*_FLAGS, "nnan", "ninf"})

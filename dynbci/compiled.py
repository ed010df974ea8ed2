"""How every Numba kernel is compiled.

Kernels are serial and release the GIL, so parallelism is across starts and fits. The fast-math flags leave out those
that would hide NaN and infinity. A cached kernel does not notice changes in other files: keep its helpers beside it.
"""

from numba import njit

_FLAGS = {"contract", "reassoc", "nsz", "arcp"}

kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath=_FLAGS)

#: For inner loops with min or max, which vectorise only if no NaN can occur. Callers check their input.
finite_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={*_FLAGS, "nnan", "ninf"})

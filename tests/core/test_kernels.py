"""The lattice's products against NumPy's, at every size of row, and the cache of kernels that span files."""

import os
import subprocess
import sys

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dynbci.engines.gaussians import banded_product
from dynbci.engines.products import BLOCK, expectations, over_cells
from dynbci.lanes import LANES

seeded = settings(max_examples=60, deadline=None, derandomize=True, database=None)
sizes = st.integers(1, 2 * LANES + 3)


@seeded
@given(sizes, sizes, sizes, st.sampled_from([np.float32, np.float64]))
def test_sums_over_cells_equal_a_matrix_product(cells, height, width, dtype):
    rng = np.random.default_rng([cells, height, width])
    left, right = (rng.random((2, cells, size)).astype(dtype) for size in (height, width))
    right[:, : cells // 3] = 1
    rows, columns = np.zeros((2, -(-height // BLOCK), 2), int), np.zeros((2, -(-width // LANES), 2), int)
    rows[..., 1], columns[...] = cells, (cells // 3, cells)
    np.testing.assert_allclose(over_cells(left, right, 1.0, rows, columns), left.mT @ right, rtol=1e-5, atol=1e-5)


@seeded
@given(sizes, sizes, st.integers(1, 9), st.integers(1, 9))
def test_expectations_equal_a_double_sum(height, width, down, across):
    rng = np.random.default_rng([height, width, down, across])
    fields = rng.random((3, 2, height, width), np.float32)
    fields[0, 0], fields[1, :, : height // 2], fields[2, :, 1 + height // 2 :, : width // 2] = 0, 0, 0
    rows, columns = rng.random((2, down, height), np.float32), rng.random((2, across, width), np.float32)
    row_of, column_of = rng.integers(down, size=11), rng.integers(across, size=11)
    due = np.einsum("fsrc,snr,snc->fsn", fields, rows[:, row_of], columns[:, column_of])
    np.testing.assert_allclose(expectations(fields, rows, columns, row_of, column_of), due, rtol=1e-5)


@seeded
@given(sizes, sizes)
def test_a_banded_product_equals_the_dense_one(height, width):
    rng, bands, dense = np.random.default_rng([height, width]), [], []
    for size in (height, width):
        taps = min(size, 5)
        starts, weights = rng.integers(size - taps + 1, size=size + 2), rng.random((size + 2, taps), np.float32)
        np.put_along_axis(matrix := np.zeros((size + 2, size)), starts[:, None] + np.arange(taps), weights, 1)
        bands, dense = [*bands, starts, weights], [*dense, matrix]
    field = rng.random((height, 1, width), np.float32)
    np.testing.assert_allclose(banded_product(*bands, field)[:, 0], dense[0] @ field[:, 0] @ dense[1].T, rtol=1e-5)


def test_a_cached_kernel_notices_a_change_in_the_file_of_one_that_it_calls(tmp_path):
    head = "from dynbci.compiled import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"
    (tmp_path / "outer.py").write_text(head.format("from inner import inner", "outer", "inner()"))
    script = "import outer; print(outer.outer(), sum(outer.outer.stats.cache_hits.values()))"
    environment, printed = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}, []
    for value in (1, None, 22):
        if value:
            (tmp_path / "inner.py").write_text(head.format("", "inner", value))
        printed += [subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment).split()]
    assert printed == [[b"1", b"0"], [b"1", b"1"], [b"22", b"0"]]

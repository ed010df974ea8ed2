"""An install that its user cannot write to."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import dynbci

SCRIPT = """
import numpy as np, dynbci
from dynbci.engines.gaussians import flushed
print(dynbci.__file__, flushed(np.float32([1e-9, 1])).tolist(), sum(flushed.stats.cache_hits.values()))
"""


def run(folder, home):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_CACHE")}
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "LOCALAPPDATA", "USERPROFILE"), str(home))
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=folder, env=kept | places, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.startswith(str(folder.resolve())), done.stderr
    return done.stdout.split(maxsplit=1)[1].strip()


def test_kernels_are_cached_at_home_or_else_compiled_anew(tmp_path):
    shutil.copytree(Path(dynbci.__file__).parent, tmp_path / "dynbci", ignore=shutil.ignore_patterns("__pycache__"))
    # A file in a folder's place stops even an administrator from writing there.
    for blocked in (*(path.parent / "__pycache__" for path in tmp_path.rglob("__init__.py")), tmp_path / "no-home"):
        blocked.touch()
    assert [run(tmp_path, tmp_path / "home") for _ in range(2)] == ["[0.0, 1.0] 0", "[0.0, 1.0] 1"]
    assert run(tmp_path, tmp_path / "no-home") == "[0.0, 1.0] 0"

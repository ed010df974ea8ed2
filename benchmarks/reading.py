"""Time and peak memory of reading simulated trials, beside pandas.read_csv, which checks nothing.

    python benchmarks/reading.py [ROWS]

Each reading runs in a fresh process. Times are CPU seconds; memory is the whole process's (not on Windows).
"""

import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from dynbci import read_trials

BUTTONS = np.arange(-21, 22, 6)
CASES = ("buttons", "semicolons and decimal commas", "every number distinct")


def write(case: str, rows: int, path: Path) -> None:
    rng = np.random.default_rng(0)
    distinct = case == "every number distinct"
    s_a, s_v, response = rng.uniform(-21, 21, (3, rows)) if distinct else rng.choice(BUTTONS, (3, rows))
    rt = rng.lognormal(-0.3, 0.3, rows).round(15 if distinct else 4)
    table = pd.DataFrame({"participant": np.arange(rows) * 100 // rows, "s_a": s_a, "s_v": s_v, "response": response})
    table = table.assign(
        report=rng.choice(["A", "V"], rows), rt=rt, instruction=rng.choice(["speed", "accuracy"], rows)
    )
    table.to_csv(path, index=False, **style(case))


def style(case: str) -> dict[str, str]:
    return {"sep": ";", "decimal": ","} if "commas" in case else {}


def measure(case: str, path: Path) -> str:
    start = time.process_time()
    rows = read_trials(path).sizes["trial"]
    ours = time.process_time() - start
    memory = ""
    if sys.platform != "win32":
        import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        memory = f", {peak:.0f} MB"
    start = time.process_time()
    pd.read_csv(path, **style(case))
    return f"{case}: {rows:,} rows in {ours:.1f} s ({ours / (time.process_time() - start):.1f}x read_csv){memory}"


if __name__ == "__main__":
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        for case in CASES:
            pool.apply(write, (case, rows, Path(folder) / "trials.csv"))
            print(pool.apply(measure, (case, Path(folder) / "trials.csv")))

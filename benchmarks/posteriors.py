"""The CPU time of `sample_posterior`, and whether its stated error is the spread of the evidence between seeds.

    python benchmarks/posteriors.py --against ../dynbci-0.2.0

With --against, another checkout runs the same calls on the same simulated trials, and the ratio is printed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import dynbci

PARAMS = {"sigma_a": 8, "sigma_v": 3, "p_common": 0.5, "mu_p": 0, "sigma_p": 12, "lapse": 0.02}
LATENCY = {"latency_median": 0.4, "latency_shape": 0.25}
STATIC, DYNAMIC = dynbci.StaticObserver("mean"), dynbci.DynamicObserver(sample_duration=0.625)
#: The observer that is fitted, the one that is simulated, its values, and whether the 512 trials have RTs.
CASES = {
    "choices": (STATIC, STATIC, PARAMS, False),
    "static": (STATIC, STATIC, PARAMS | LATENCY, True),
    "dynamic": (DYNAMIC, DYNAMIC, PARAMS | LATENCY | {"criterion": 0.05}, True),
    "plateau": (DYNAMIC, STATIC, PARAMS | LATENCY, True),  # any criterion past a cliff fits as well
}


def measured(case: str, path: Path, seeds: int) -> list[dict[str, float]]:
    fit = dynbci.fit(CASES[case][0], dynbci.read_trials(path), workers=1)
    fit.predictions.to_dataset()  # the first use of xarray's indexes imports much
    sample_posterior = dynbci.sample_posterior  # and so does this
    rows = []
    for seed in range(seeds):
        start, found = time.process_time(), sample_posterior(fit, seed=seed)
        names = ("evaluations", "log_evidence", "error", "reliable")
        row = {"seconds": time.process_time() - start, "parameters": fit.n_parameters}
        rows.append(row | {name: float(getattr(found, name)) for name in names})
    return rows


def shown(label: str, rows: list[dict[str, float]]) -> float:
    mean = {name: np.mean([row[name] for row in rows]) for name in rows[0]}
    spread = f", SD {np.std([row['log_evidence'] for row in rows], ddof=1):.3f}" if len(rows) > 1 else ""
    text = "{parameters:.0f} parameters, {seconds:.1f} s, {evaluations:,.0f} evaluations, {reliable:.0%} reliable, "
    print(f"{label}: {text}evidence {{log_evidence:.2f}} +- {{error:.3f}}{spread}".format(**mean), flush=True)
    return float(mean["seconds"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--against", type=Path, help="another checkout, which gets one seed")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trials", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for case in arguments.cases:
        if arguments.trials:
            print(json.dumps(measured(case, arguments.trials, 1)))
            continue
        with tempfile.TemporaryDirectory() as folder:
            (_, model, params, timed), path = CASES[case], Path(folder, "trials.csv")
            trials = dynbci.simulate(model, params, dynbci.Design([-9, -3, 3, 9], timed=timed), 16, seed=1)
            trials.to_dataframe()[["s_a", "s_v", "report", "response", *["rt"] * timed]].to_csv(path, index=False)
            now = shown(case, measured(case, path, arguments.seeds))
            if arguments.against:
                command = [sys.executable, __file__, case, "--trials", str(path)]
                output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(arguments.against)})
                print(f"  ratio {now / shown('  the other checkout', json.loads(output)):.2f}", flush=True)

"""Wall time and peak memory of every feature, through the API and the command line, at three sizes.

    python benchmarks/everything.py [--only fit] [--size small]

Each figure comes from a fresh process; those of the API leave out its start. "large" is ten times "usual" in trials or
participants, and has more conditions, buttons and samples. The designs are uneven, and nothing was tuned to them.
For numerical error see likelihood.py, and for the BCI Toolbox toolbox.py. It needs psutil.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import psutil

#: Locations, trials per condition, samples, participants.
SIZES = {"small": (3, 10, 4, 2), "usual": (6, 28, 8, 3), "large": (12, 70, 16, 30)}
SET_UP = """
import time, numpy as np, pandas as pd, dynbci
from dynbci.report.example_values import example_params
design = dynbci.Design(locations={locations})
model, static = dynbci.DynamicObserver(sample_duration={step}), dynbci.StaticObserver()
params = example_params(model, design)
trials = dynbci.simulate(model, params, design, {repeats}, seed=1)
dynbci.log_likelihood(model, params | {{"sigma_a": params["sigma_a"] * 1.01}}, trials)
dynbci.simulate, dynbci.read_trials, dynbci.fit, dynbci.compare, dynbci.run_study, dynbci.sample_posterior
"""
SIDES = """
side, sampler = dynbci.Design({locations}, response="side"), dynbci.SamplingObserver(s_max=50)
trials = dynbci.simulate(sampler, example_params(sampler, side), side, {repeats})
"""
#: What to prepare, and what to time.
API = {
    "read": ("", "dynbci.read_trials('group.csv')"),
    "simulate": ("", "dynbci.simulate(model, params, design, {repeats})"),
    "predict": ("", "dynbci.predict(model, params, design)"),
    "likelihood": ("", "dynbci.log_likelihood(model, params, trials)"),
    "fit dynamic": ("", "dynbci.fit(model, trials)"),
    "fit static": ("", "dynbci.fit(static, trials)"),
    "fit sampling": (SIDES, "dynbci.fit(sampler, trials)"),
    "posterior": ("fit = dynbci.fit(dynbci.StaticObserver('mean'), trials)", "dynbci.sample_posterior(fit)"),
    "compare": (
        "table = pd.DataFrame(np.random.default_rng(0).normal(size=({people} * 5, 32)))",
        "dynbci.compare(table)",
    ),
    "study": ("", "dynbci.run_study('group.csv', 'api', models=[static], report=False, progress=False)"),
    "store": ("", "dynbci.load_study('api/results.h5').save('copy.h5')"),
    "report": ("result = dynbci.load_study('api/results.h5')", "dynbci.write_report(result, 'report')"),
    "explorer redraw": ("explorer = dynbci.Explorer(); explorer.set(sigma_a=12)", "explorer.set(sigma_a=13)"),
}
SIMULATE = "simulate --locations={listed} --repeats {repeats} --sample-duration {step}"
CLI = {
    "start": "--help",
    "simulate": SIMULATE + " --out one.csv --overwrite",
    "read": "check group.csv",
    "fit dynamic": "fit one.csv --sample-duration {step}",
    "fit static": "fit one.csv --observer static",
    "study": "study group.csv --sample-duration 2.5 --out cli",
}


def measured(arguments, folder):
    """The output, the wall time and the peak memory in MB of a command with its children."""
    with tempfile.TemporaryFile("w+") as output:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen([sys.executable, *arguments], cwd=folder, stdout=output, stderr=output)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
            time.sleep(0.02)
        output.seek(0)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, output.read())
        return output.read(), time.perf_counter() - start, peak / 1e6


@click.command(help=__doc__)
@click.option("--only", multiple=True, help="Features whose name has this text. Store and report need study.")
@click.option("--size", "sizes", multiple=True, type=click.Choice(list(SIZES)), default=list(SIZES))
def main(only, sizes):
    for size in sizes:
        count, repeats, samples, people = SIZES[size]
        locations = (np.random.default_rng(count).uniform(3, 7, count).cumsum() - 2.5 * count).round(1).tolist()
        values = {"locations": locations, "listed": ",".join(map(str, locations)), "step": 2.5 / samples}
        values |= {"repeats": repeats, "people": people}
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for ending in ("--out one.csv", f"--out group.csv --participants {people} --repeats 10"):
                measured(["-m", "dynbci", *f"{SIMULATE} {ending}".format(**values).split()], folder)
            for interface, features in (("API", API), ("CLI", CLI)):
                for feature, job in features.items():
                    if only and not any(text in feature for text in only):
                        continue
                    if interface == "API":
                        timed = f"start = time.perf_counter()\n{job[1]}\nprint(time.perf_counter() - start)"
                        output, _, memory = measured(["-c", f"{SET_UP}{job[0]}\n{timed}".format(**values)], folder)
                        seconds = float(output.split()[-1])
                    else:
                        _, seconds, memory = measured(["-m", "dynbci", *job.format(**values).split()], folder)
                    print(f"{size:6} {interface} {feature:16} {seconds:8.3f} s {memory:6.0f} MB", flush=True)


if __name__ == "__main__":
    main()

"""Wall time, peak memory and numerical error of every feature, through the API and the command line, at three sizes.

    python benchmarks/everything.py [--only fit] [--size small]

Each figure comes from a fresh process; those of the API leave out its start. "large" is ten times "usual" in trials or
participants, and has more conditions, buttons and samples. The designs are uneven, and nothing was tuned to them.
"anywhere" draws parameters from the whole default ranges. Errors are in nats, against a finer solve. Without --only it
ends with toolbox.py --quick, if the BCI Toolbox is installed. It needs psutil.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import click
import numpy as np
import psutil

HERE = Path(__file__).parent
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
ANYWHERE = f"""
import sys; sys.path.append({str(HERE)!r})
from likelihood import corner, errors
cases = [corner(index, round(2.5 / model.sample_duration), design) for index in range(8)]
[dynbci.predict(*case, design, resolution=0.5) for case in cases]
"""
BINNED = """
from dynbci.estimation.api import bind
bound = bind(model, dynbci.simulate(model, params, design, {{repeats}} * {times}))
values = bound.space.resolve(params | {{{{"sigma_a": params["sigma_a"] * 1.02}}}})
bound.log_likelihood(values | {{{{"sigma_v": values["sigma_v"] * 1.02}}}})
"""
FINER = "abs(result - dynbci.log_likelihood(model, params, trials, resolution=2))"
#: What to prepare, what to time, and the numerical error of its `result`.
API = {
    "read": ("", "dynbci.read_trials('group.csv')"),
    "simulate": ("", "dynbci.simulate(model, params, design, {repeats})"),
    # A first labelled array makes xarray import Dask, where that is installed.
    "predict": ("dynbci.predict(model, params, design, resolution=0.5)", "dynbci.predict(model, params, design)"),
    "predict 8 anywhere": (
        ANYWHERE,
        "[dynbci.predict(*case, design) for case in cases]",
        "max(errors(*case, design, 1.7)[1] for case in cases)",
    ),
    "likelihood": ("", "dynbci.log_likelihood(model, params, trials)", FINER),
    "likelihood binned": (BINNED.format(times=1), "bound.log_likelihood(values)"),
    "the same, trials x30": (BINNED.format(times=30), "bound.log_likelihood(values)"),
    "fit dynamic": ("", "dynbci.fit(model, trials)", "result.numerical_error"),
    "fit static": ("", "dynbci.fit(static, trials)", "result.numerical_error"),
    "fit sampling": (SIDES, "dynbci.fit(sampler, trials)", "result.numerical_error"),
    "posterior": (
        "fit = dynbci.fit(dynbci.StaticObserver('mean'), trials)",
        "dynbci.sample_posterior(fit)",
        "result.error",
    ),
    "compare": (
        "table = pd.DataFrame(np.random.default_rng(0).normal(size=({people} * 5, 32)))",
        "dynbci.compare(table)",
    ),
    "study": ("", "dynbci.run_study('group.csv', 'api', models=[static], report=False, progress=False)"),
    "study, group x10": (
        "group = pd.read_csv('group.csv').drop(columns='dynbci_task')\n"
        "group = pd.concat(group.assign(participant=group.participant + n * 100) for n in range(10))",
        "dynbci.run_study(group, 'ten', models=[static], report=False, progress=False)",
    ),
    "store": ("", "dynbci.load_study('api/results.h5').save('copy.h5')"),
    "report": ("result = dynbci.load_study('api/results.h5')", "dynbci.write_report(result, 'report')"),
    "explorer redraw": ("explorer = dynbci.Explorer(); explorer.set(sigma_a=12)", "explorer.set(sigma_a=13)"),
}
SIMULATE = "simulate --locations={listed} --sample-duration {step}"
CLI = {
    "start": "--help",
    "simulate": SIMULATE + " --repeats {repeats} --out one.csv --overwrite",
    "read": "check group.csv",
    "fit dynamic": "fit one.csv --sample-duration {step}",
    "fit static": "fit one.csv --observer static",
    "fit and figures": "fit one.csv --observer static --readout mean --out fits",
    "posterior": "posterior fits/participant-1.h5",
    "study": "study group.csv --sample-duration 2.5 --readout mean --out cli",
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
@click.option(
    "--only", multiple=True, help="Features whose name has this text. Later ones need the files of earlier ones."
)
@click.option("--size", "sizes", multiple=True, type=click.Choice(list(SIZES)), default=list(SIZES))
def main(only, sizes):
    for size in sizes:
        count, repeats, samples, people = SIZES[size]
        locations = (np.random.default_rng(count).uniform(3, 7, count).cumsum() - 2.5 * count).round(1).tolist()
        values = {"locations": locations, "listed": ",".join(map(str, locations)), "step": 2.5 / samples}
        values |= {"repeats": repeats, "people": people}
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for ending in (
                f"--out one.csv --repeats {repeats}",
                f"--out group.csv --participants {people} --repeats 10",
            ):
                measured(["-m", "dynbci", *f"{SIMULATE} {ending}".format(**values).split()], folder)
            for interface, features in (("API", API), ("CLI", CLI)):
                for feature, job in features.items():
                    if (only and not any(text in feature for text in only)) or ("x10" in feature and people > 10):
                        continue
                    error = ""
                    if interface == "API":
                        timed = f"start = time.perf_counter()\nresult = {job[1]}\n"
                        timed += f"print(time.perf_counter() - start, {job[2] if job[2:] else 'np.nan'})"
                        output, _, memory = measured(["-c", f"{SET_UP}{job[0]}\n{timed}".format(**values)], folder)
                        seconds, nats = map(float, output.split()[-2:])
                        error = "" if np.isnan(nats) else f"error {nats:.2f}"
                    else:
                        _, seconds, memory = measured(["-m", "dynbci", *job.format(**values).split()], folder)
                    print(f"{size:6} {interface} {feature:20} {seconds:8.3f} s {memory:6.0f} MB {error}", flush=True)
    if not only and find_spec("bcitoolbox"):
        subprocess.run([sys.executable, HERE / "toolbox.py", "--quick"], check=True)


if __name__ == "__main__":
    main()

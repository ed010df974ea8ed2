"""The default study's time and optima, beside those of another checkout such as the last release.

    python benchmarks/study.py OTHER_CHECKOUT
    python benchmarks/study.py OTHER_CHECKOUT --trials cao2019.csv --by sigma_a aud_reliability

Both fit the same participants on one worker, after compiling their kernels. Without --trials, these are simulated in
the dynamic paper's design.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import pandas as pd

HERE = Path(__file__).parents[1]
STUDY = """
import json, sys, time, dynbci, xarray
path, by, count = json.loads(sys.argv[1])
people = list(dynbci.split_participants(dynbci.read_trials(path)).values())[:count]
for model in dynbci.make_family(people[0], sample_durations=[1.25]).models.values():
    dynbci.fit(model, people[0].isel(trial=slice(0, None, 40)), workers=1)
start = time.process_time()
table = dynbci.run_study(xarray.concat(people, "trial"), by=by, workers=1, progress=False).table
table.assign(seconds=time.process_time() - start).to_csv("table.csv")
"""


@click.command(help=__doc__)
@click.argument("other", type=click.Path(exists=True, resolve_path=True))
@click.option("--trials", type=click.Path(exists=True, resolve_path=True))
@click.option("--by", nargs=2, multiple=True, help="A parameter, and the column that it varies by.")
@click.option("--participants", default=1, help="How many, from the first on.")
def main(other, trials, by, participants):
    with tempfile.TemporaryDirectory() as folder:

        def run(checkout, *arguments):
            environment = os.environ | {"PYTHONPATH": str(checkout)}
            subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)

        if not trials:
            run(other, "-m", "dynbci", "simulate", "--out", trials := "trials.csv", "--participants", str(participants))
        tables, splits = [], {name: [column] for name, column in by} or None
        for checkout in (other, HERE):
            run(checkout, "-c", STUDY, json.dumps([trials, splits, participants]))
            tables.append(table := pd.read_csv(Path(folder, "table.csv"), index_col=["participant", "model"]))
            print(f"{checkout}: {len(table)} fits in {table['seconds'].iloc[0]:.0f} s of CPU time", flush=True)
    theirs, ours = tables
    gains = (ours["log_likelihood"] - theirs["log_likelihood"]).dropna()
    print(f"This checkout takes {ours['seconds'].iloc[0] / theirs['seconds'].iloc[0]:.2f} of the other's time.")
    print(f"Its {len(gains)} shared fits end higher by {gains.min():.1f} to {gains.max():.1f} nats, or", end=" ")
    print(f"{gains.median():.1f} at the median. {(gains < -1).sum()} end over 1 nat lower.")


if __name__ == "__main__":
    main()

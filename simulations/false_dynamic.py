"""How often a study calls a static truth dynamic.

    python simulations/false_dynamic.py OUT                      # all default models: hours, and it resumes
    python simulations/false_dynamic.py OUT --pool 3 --dynamic entropy_change/map/0.3125s

Each simulated participant is a static observer in the dynamic paper's design. Its RTs come from one of the latencies
below, which never depend on the choice. A pool of participants per latency is fitted once, and studies are drawn from
it with replacement. A rate is only as good as its pool: read it beside the pool's own counts.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import dynbci
from dynbci.files import write_csv
from dynbci.report.example_values import PAPER_LOCATIONS

DESIGN = dynbci.Design(locations=PAPER_LOCATIONS)
TYPICAL = {"sigma_a": 8.0, "sigma_v": 2.5, "p_common": 0.5, "sigma_p": 18.0, "lapse": 0.02}
SPREAD = 0.2  # the SD of the log of each parameter across participants; half of it for their speed


def lognormal(rng, heard, auditory, visual):
    """`auditory` and `visual` are the median and shape of each report. `heard` marks the auditory ones."""
    median, shape = np.where(heard[:, None], auditory, visual).T
    return rng.lognormal(np.log(median), shape)


def plain(rng, heard):
    return lognormal(rng, heard, (0.7, 0.28), (0.6, 0.28))


def by_report(rng, heard):
    return lognormal(rng, heard, (0.8, 0.38), (0.5, 0.2))


def hump(disparity):
    return np.exp(-(((disparity - 15) / 9) ** 2))


#: Seconds, from a generator, which trials are auditory reports (a), and their disparities in degrees (d).
LATENCIES = {
    "lognormal": lambda rng, a, d: plain(rng, a),
    "shifted lognormal": lambda rng, a, d: 0.31 + lognormal(rng, a, (0.4, 0.5), (0.3, 0.5)),
    "ex-Gaussian": lambda rng, a, d: rng.normal(0.5 + 0.08 * a, 0.06) + rng.exponential(0.2, len(a)),
    "shifted gamma": lambda rng, a, d: 0.3 + rng.gamma(3, 0.11 + 0.04 * a),
    "shape by report": lambda rng, a, d: by_report(rng, a),
    "shift by report": lambda rng, a, d: 0.15 + 0.3 * a + lognormal(rng, a, (0.4, 0.5), (0.35, 0.35)),
    "rising": lambda rng, a, d: plain(rng, a) * (1 + 0.3 * d / 42),
    "rising, auditory": lambda rng, a, d: by_report(rng, a) * (1 + 0.4 * a * d / 42),
    "humped": lambda rng, a, d: plain(rng, a) * (1 + 0.15 * hump(d)),
    "humped, auditory": lambda rng, a, d: by_report(rng, a) * (1 + 0.25 * a * hump(d)),
    "humped, auditory, one shape": lambda rng, a, d: plain(rng, a) * (1 + 0.25 * a * hump(d)),
}


def participant(latency: str, number: int, readout: str, repeats: int, seed: int) -> xr.Dataset:
    rng = np.random.default_rng([seed, list(LATENCIES).index(latency), number])
    params = {name: value * rng.lognormal(0, SPREAD) for name, value in TYPICAL.items()}
    params |= {"p_common": min(params["p_common"], 0.9), "mu_p": 0, "latency_median": 0.5, "latency_shape": 0.25}
    params |= {"n_samples": 5} if readout == "sampling" else {}
    name = f"{latency} {number}"
    trials = dynbci.simulate(dynbci.StaticObserver(readout), params, DESIGN, repeats, rng, participant=name)
    heard, disparity = trials["report"].values == "A", np.abs(trials["s_a"] - trials["s_v"]).values
    rts = rng.lognormal(0, SPREAD / 2) * LATENCIES[latency](rng, heard, disparity)
    return trials.assign(rt=trials["rt"].where(trials["lapsed"], rts))


def rates(evidence: pd.DataFrame, levels: pd.Series, size: int, studies: int, seed: int) -> dict[str, float]:
    """What the pool `evidence` says, and the shares of studies of `size` participants that find for "dynamic"."""
    pool = dynbci.compare(evidence, levels=levels).log_evidence
    lead = pool["dynamic"] - pool["static"]
    draws = np.random.default_rng(seed).integers(len(pool), size=(studies, size))
    found = pd.DataFrame(
        [dynbci.compare(pool.iloc[rows].reset_index(drop=True)).table.loc["dynamic"] for rows in draws]
    )
    return {
        "pool": len(pool),
        "dynamic in pool": (lead > 0).sum(),
        "least lead": lead.min(),
        "greatest lead": lead.max(),
        "PXP > 0.95": (found["pxp"] > 0.95).mean(),
        "more frequent": (found["frequency"] > 0.5).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--pool", type=int, default=20, help="simulated participants per latency")
    parser.add_argument("--latency", action="append", choices=LATENCIES, help="repeatable; default: all")
    parser.add_argument("--dynamic", action="append", metavar="MODEL", help="repeatable; default: all 24")
    parser.add_argument("--readout", default="map", help="of the truth; the dynamic models mimic map and mean best")
    parser.add_argument("--repeats", type=int, default=16, help="trials per condition")
    parser.add_argument("--size", type=int, default=15, help="participants per study")
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()

    family = dynbci.make_family(DESIGN)
    dynamic, latencies = given.dynamic or family.dynamic, given.latency or list(LATENCIES)
    if unknown := set(dynamic) - set(family.dynamic):
        parser.error(f"unknown model {min(unknown)}; choose from: {', '.join(family.dynamic)}")
    people = [
        participant(latency, number, given.readout, given.repeats, given.seed)
        for latency in latencies
        for number in range(given.pool)
    ]
    models = {name: family.models[name] for name in (*dynamic, *family.static)}
    result = dynbci.run_study(
        xr.concat(people, "trial"), given.out, models=models, seed=given.seed, workers=given.workers, report=False
    )
    evidence, levels = result.log_evidence(), result.family.table["dynamics"]
    without = levels.drop([name for name in family.static if models[name].options])
    rows = [
        {"latency": latency, "rivals": rivals} | rates(own, among, given.size, given.studies, given.seed)
        for latency, own in evidence.groupby(lambda name: name.rpartition(" ")[0], sort=False)
        for rivals, among in (("default", levels), ("plain latency", without))
    ]
    write_csv(pd.DataFrame(rows), given.out / "rates.csv", overwrite=True)
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.2f}".format))


if __name__ == "__main__":
    main()

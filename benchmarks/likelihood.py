"""The dynamic observer's likelihood and simulator against brute force, its options' cost, and its numerical error.

    python benchmarks/likelihood.py [--corners 100]

Times are CPU time on one thread, on the paper's design with 2,048 trials. Brute force takes 10,000 trials a condition.
"""

import time
from dataclasses import replace

import click
import numpy as np
from brute_force import seconds_per_trial
from threadpoolctl import threadpool_limits

import dynbci
from dynbci.estimation.api import bind_design
from dynbci.estimation.search.guesses import stopping_criteria
from dynbci.report.example_values import EXAMPLE, PAPER_LOCATIONS

DESIGN = dynbci.Design(locations=PAPER_LOCATIONS)
RULES = ("map_threshold", "map_change", "entropy_threshold", "entropy_change")
MODELS = [
    ("map_threshold", "map", 1, {"sigma_a": 7, "sigma_v": 2}),
    ("entropy_change", "mean", 4, {"sigma_a": 11, "criterion": 0.04}),
    ("entropy_change", "map", 8, {}),
    ("map_threshold", "map", 8, {"sigma_v": 5, "criterion": 0.06}),
    ("map_change", "map", 8, {"sigma_v": 6, "criterion": 0.006}),
    ("entropy_threshold", "mean", 16, {"sigma_a": 18, "sigma_v": 8, "criterion": 0.31}),
    ("entropy_change", "map", 32, {"sigma_a": 22, "sigma_v": 7, "criterion": 0.009}),
]
OPTIONS = [
    ({"leak": True}, {"leak": 0.15}),
    ({"stop_noise": True}, {"stop_noise": 0.005}),
    ({"urgency": True}, {"urgency": 0.2}),
    ({"stimulus_duration": 0.9}, {}),
    ({"rule": "entropy_absolute_change"}, {}),
    ({"rule": "causal_threshold"}, {"criterion": 0.8}),
]


def cpu(action, *arguments):
    start = time.process_time()
    action(*arguments)
    return time.process_time() - start


def seconds(model, params):
    """Of `log_likelihood`, at noise levels that differ from call to call so that nothing is remembered."""
    trials = dynbci.simulate(model, params, DESIGN, repeats=16)
    moved = [params | {key: params[key] * (1 + i / 1000) for key in ("sigma_a", "sigma_v")} for i in range(12)]
    return np.median([cpu(dynbci.log_likelihood, model, values, trials) for values in moved])


def errors(model, params):
    """Against a solve at resolution 3: the total variation, and the RMS error in nats over draws of 2,048 trials."""
    usual, fine = (dynbci.predict(model, params, DESIGN, resolution=r).values.reshape(128, -1) for r in (1, 3))
    gaps = np.log(usual / fine)
    means, squares = (fine * gaps).sum(1), (fine * gaps**2).sum(1)
    return np.abs(usual - fine).sum(1).mean() / 2, np.sqrt((16 * means.sum()) ** 2 + 16 * (squares - means**2).sum())


def corner(index):
    """Values from anywhere in the default ranges, some at a bound, mostly with a criterion that splits the trials."""
    rng = np.random.default_rng(index)
    model = dynbci.DynamicObserver(rule=RULES[index % 4], readout=("map", "mean")[index // 4 % 2])
    likelihood = bind_design(model, DESIGN)
    x = rng.random(len(likelihood.space.free))
    params = likelihood.space.params(np.where(rng.random(len(x)) < 0.15, x.round(), x))
    if rng.random() < 0.7:
        params["criterion"] = np.clip(rng.uniform(*sorted(stopping_criteria(likelihood, params, index % 128, 3))), 0, 1)
    return model, EXAMPLE | {key: value for key, value in params.items() if not key.startswith("la")}


@click.command(help=__doc__)
@click.option("--corners", default=100)
def main(corners):
    ratios = []
    for rule, readout, samples, changes in MODELS:
        model, params = (
            dynbci.DynamicObserver(rule=rule, readout=readout, sample_duration=2.5 / samples),
            EXAMPLE | changes,
        )
        ours, baseline = seconds(model, params), seconds_per_trial(model, params)
        simulator = baseline * 128 * 300 / cpu(dynbci.simulate, model, params, DESIGN, 300)
        ratios.append((baseline * 128 * 10_000 / ours, simulator))
        print(f"{model.name:36} {ours * 1e3:5.1f} ms, {ratios[-1][0]:5.0f}x; simulator {simulator:.1f}x;", end=" ")
        print("total variation {:.4f}, error {:.2f} nats".format(*errors(model, params)))
    print("Geometric means: likelihood {:.0f}x, simulator {:.1f}x".format(*np.exp(np.log(ratios).mean(0))))

    plain = dynbci.DynamicObserver()
    for option, values in OPTIONS:
        model, params = replace(plain, **option), EXAMPLE | values
        print(f"{model.name:44} {seconds(model, params) / seconds(plain, EXAMPLE):4.1f}x the plain cost;", end=" ")
        print("total variation {:.4f}, error {:.2f} nats".format(*errors(model, params)))

    if corners:
        usual, cases = seconds(plain, EXAMPLE), [corner(index) for index in range(corners)]
        nats = np.array([errors(*case)[1] for case in cases])
        slowest = max(cpu(dynbci.predict, *case, DESIGN) for case in cases) / usual
        print(f"Corners: median error {np.median(nats):.2f} nats, worst {nats.max():.1f},", end=" ")
        print(f"{(nats > 1).sum()} of {corners} above 1; the slowest takes {slowest:.1f}x the usual time")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

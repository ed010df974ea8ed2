"""Whether the default search reaches the values that made the data, under each of the paper's rules.

    python benchmarks/optima.py [--participants 8]

Each simulated participant has 2,048 trials of the paper's design. A fit below the truth has missed the optimum.
"""

import click
import numpy as np

import dynbci
from dynbci.report.example_values import EXAMPLE, PAPER_LOCATIONS

CASES = [
    ("map_threshold", "map", {"sigma_a": 12, "sigma_v": 5, "criterion": 0.07}),
    ("entropy_threshold", "mean", {"sigma_v": 6, "criterion": 0.33}),
    ("map_change", "map", {"sigma_v": 6, "criterion": 0.006}),
    ("entropy_change", "map", {}),
]


@click.command(help=__doc__)
@click.option("--participants", default=8)
def main(participants):
    for rule, readout, changes in CASES:
        model, gains = dynbci.DynamicObserver(rule, readout=readout), []
        for seed in range(participants):
            rng = np.random.default_rng([3, seed])
            truth = {name: value * rng.lognormal(0, 0.05) for name, value in (EXAMPLE | changes).items()}
            trials = dynbci.simulate(model, truth, dynbci.Design(PAPER_LOCATIONS), 16, rng)
            gains.append(dynbci.fit(model, trials, seed).log_likelihood - dynbci.log_likelihood(model, truth, trials))
        print(f"{model.name}: nats above the truth: {np.round(gains, 1).tolist()}", flush=True)


if __name__ == "__main__":
    main()

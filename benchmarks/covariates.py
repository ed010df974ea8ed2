"""What a continuous covariate costs, as a ratio to the plain likelihood, and how exact its interpolation is.

python benchmarks/covariates.py
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import dynbci
from dynbci.estimation.api import bind

PARAMS = {
    "sigma_a": 8,
    "sigma_v": 3,
    "p_common": 0.5,
    "mu_p": 0,
    "sigma_p": 12,
    "lapse": 0.02,
    "bias_a": 0,
    "bias_v": 0,
}
PARAMS |= {"latency_median": 0.4, "latency_shape": 0.25}
#: On the link's scale, for a covariate from -1 to 1.
SLOPES = {"latency_median": 0.3, "bias_a": 2.0, "p_common": 1.0, "sigma_a": 0.4, "lapse": 1.0, "criterion": 0.4}
OBSERVERS = {
    "dynamic": (dynbci.DynamicObserver(bias=True), PARAMS | {"criterion": 0.025}),
    "static": (dynbci.StaticObserver("mean", bias=True), PARAMS),
}
TRIALS, LEVELS = 2048, 32


def ratio(*calls: tuple[Callable[[dict[str, float]], Any], dict[str, float]]) -> float:
    """The second call's median time over the first's. They take turns, at ever other values."""
    times = np.empty((30, 2))
    for turn, step in enumerate(np.linspace(1.001, 1.02, len(times))):
        for index, (function, params) in enumerate(calls):
            function(params)  # `log_likelihood` remembers the binding of one model only
            values, start = {key: value * step for key, value in params.items()}, time.process_time()
            function(values)
            times[turn, index] = time.process_time() - start
    return float(np.median(times[:, 1] / times[:, 0]))


def main() -> None:
    design = dynbci.Design([-9, -3, 3, 9], factors={"x": np.linspace(-1, 1, LEVELS)})
    print(f"{TRIALS:,} trials\nobserver  parameter        ratio  error (nats)")
    for label, (plain, params) in OBSERVERS.items():
        for name in (name for name in SLOPES if name in params):
            model, values = replace(plain, by={name: "~ x"}), params | {f"{name}:x": SLOPES[name]}
            levelled = dynbci.simulate(model, values, design, TRIALS // len(design), seed=1)
            link, x = bind(model, levelled).space.link(name), design.conditions["x"].unique()
            exact = params | {name: dict(zip(x, link.moved(params[name], SLOPES[name] * x), strict=True))}
            error = dynbci.log_likelihood(model, values, levelled)
            error -= dynbci.log_likelihood(replace(plain, by={name: ["x"]}), exact, levelled)
            # For the times, every trial has a value of its own.
            trials = levelled.assign(x=("trial", np.random.default_rng(1).uniform(-1, 1, TRIALS)))
            pairs = (plain, params), (model, values)
            calls = [(partial(dynbci.log_likelihood, each, trials=trials), at) for each, at in pairs]
            print(f"{label:10}{name:16}{ratio(*calls):6.2f}{error:14.3f}")


if __name__ == "__main__":
    main()

"""The cost of the sampling observer's likelihood and posterior, and how well its evidences repeat.

    python benchmarks/left_right.py [--baseline FILE.py] [--participants 2]

Times are CPU time on one thread. The baseline sums the generative model on a grid: by default the tests' oracle, or
the `p_right(s_a, s_v, s_max, **params)` of another file.
"""

import argparse
import runpy
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import dynbci
from dynbci.estimation.api import bind
from dynbci.observers.warp import warp

TOOLS = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "side_tools.py"))
PARAMS, TASK = TOOLS["PARAMS"], TOOLS["TASK"]
FAMILY = ({}, {"n_samples": np.inf}, {"n_samples": np.inf, "categorical_bias": 0})


def oracle(s_a, s_v, s_max, lapse, lapse_bias, warp_alpha, warp_power, **params):
    internal = warp(np.array([s_a, s_v]), s_max, warp_alpha, warp_power)
    return lapse * lapse_bias + (1 - lapse) * TOOLS["summed_p_right"](*internal, **params)


def timed(action, times=1):
    start = time.process_time()
    for _ in range(times):
        result = action()
    return (time.process_time() - start) / times, result


def likelihoods(baseline):
    model = dynbci.SamplingObserver()
    trials = dynbci.simulate(model, PARAMS, TASK, repeats=40, seed=1)
    bound, ours = bind(model, trials), dynbci.predict(model, PARAMS, TASK).sel(response=1).values
    slow, theirs = timed(lambda: [baseline(s_a, s_v, 20, **PARAMS) for s_a, s_v in TASK.conditions.values])
    print(f"baseline, 20 conditions: {slow:.2f} s; largest difference {np.abs(ours - theirs).max():.5f}")
    calls = {
        "dynbci.log_likelihood": lambda: dynbci.log_likelihood(model, PARAMS, trials),
        "within a fit": lambda: bound.log_likelihood(PARAMS),
    }
    for name, call in calls.items():
        seconds = timed(call, 500)[0]
        print(f"{name}: {seconds * 1e3:.2f} ms, {slow / seconds:,.0f}x the baseline")


def posteriors(participants):
    seconds, gaps, sound = [], [], []
    for participant in range(participants):
        trials = dynbci.simulate(dynbci.SamplingObserver(), PARAMS, TASK, repeats=40, seed=participant)
        for fixed in FAMILY:
            model = dynbci.SamplingObserver(parameters=fixed)
            runs = [timed(lambda m=model, t=trials, s=seed: dynbci.sample_posterior(m, t, seed=s)) for seed in (0, 1)]
            seconds += [cost for cost, _ in runs]
            sound += [posterior.reliable for _, posterior in runs]
            gaps.append(abs(runs[0][1].log_evidence - runs[1][1].log_evidence))
    print(f"fit, MAP, posterior and evidence: {np.mean(seconds):.1f} s each, {sum(sound)} of {len(sound)} reliable")
    print(f"20 participants x 3 models at that rate: {np.mean(seconds):.1f} core-minutes")
    print(f"largest difference in log evidence between two seeds: {max(gaps):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--baseline", type=Path)
    parser.add_argument("--participants", type=int, default=2, help="simulated; 0 skips the posteriors")
    args = parser.parse_args()
    with threadpool_limits(1):
        likelihoods(runpy.run_path(str(args.baseline))["p_right"] if args.baseline else oracle)
        if args.participants:
            posteriors(args.participants)

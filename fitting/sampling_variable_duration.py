"""Figures 7 and 8 of Shivkumar, Cappelloni, Maddox & Haefner, from one real participant and simulated observers.

    python fitting/sampling_variable_duration.py staircases.csv --out results/variable-duration

The table has the columns participant, s_a, s_v, response and duration. Cappelloni et al. (2020) publish one
participant on GitHub, in maddoxlab/cappelloni_2022. The paper's group is not there, so the group here is simulated:
its figures show what the analysis finds in a known truth, and are no evidence about people.
"""

from functools import partial

import numpy as np
import pandas as pd
import sampling_common as common

import dynbci
from dynbci.data.trials import level_label
from dynbci.files import refuse_existing, write_csv
from dynbci.report import style
from dynbci.report.psychometric import CUES, draw_fit

SHARED = {"sigma_a": ["duration"], "lapse": ["duration"]}
MODELS = {
    "varying": dynbci.SamplingObserver(s_max=20, by=SHARED | {"n_samples": ["duration"]}),
    "constant": dynbci.SamplingObserver(s_max=20, by=SHARED),
    "exact": dynbci.SamplingObserver(s_max=20, by=SHARED, parameters={"n_samples": np.inf}),
}
SIGMA_A = {0.1: 0.2, 0.3: 0.14, 1.0: 0.1}
N_SAMPLES = {0.1: 1, 0.3: 4, 1.0: 30}
TYPICAL = {"sigma_v": 0.02, "sigma_p": 0.5, "p_common": 0.7, "categorical_bias": 0, "lapse": 0.03, "lapse_bias": 0.5}


def simulated_observer(seed, index):
    rng = np.random.default_rng([seed, index])
    scale = rng.lognormal(0, 0.25)
    own = {"sigma_a": {duration: scale * sigma for duration, sigma in SIGMA_A.items()}, "mu_p": rng.normal(0, 0.1)}
    params = TYPICAL | own | {"n_samples": N_SAMPLES, "warp_alpha": 0.7, "warp_power": 1}
    factors, model = {"duration": list(SIGMA_A)}, MODELS["varying"]
    trials = dynbci.simulate_staircases(model, params, 130, rng, factors=factors, participant=f"simulated {index + 1}")
    return dynbci.fit_map(model, trials, seed=seed, restarts=4)


def durations(result):
    return np.unique(result.trials["duration"].values)


def draw_samples(ax, posterior):
    """The prior of n_samples is uniform in its logarithm, so this histogram is the marginal likelihood, rescaled."""
    edges = np.geomspace(1, 100, 6)
    for index, duration in enumerate(durations(posterior)):
        counts = np.histogram(posterior.samples[f"n_samples[{level_label(duration)}]"], edges)[0]
        ax.stairs(counts / counts.mean(), edges, baseline=None, color=f"C{index}", label=f"{duration:g} s")
    ax.set(xscale="log", xlabel="n_samples", ylabel="Relative marginal likelihood", ylim=(0, None))
    ax.legend(fontsize=7, title="UNRELIABLE" if posterior.evidence_faults else None)


def draw_by_duration(ax, values, label):
    ax.plot(values, color="black", alpha=0.25, linewidth=0.7)
    ax.plot(values.mean(axis=1), "o-", color="black")
    ax.set(xscale="log", xlabel="Duration (s)", ylabel=label)


def figure_7(posterior, factors, group):
    levels = durations(posterior)
    figure, axes = style.wrapped_panels(len(levels) + 4, 4, (3.4, 2.9))
    for ax, duration in zip(axes, levels, strict=False):
        draw_fit(ax, posterior, {"duration": duration})
        ax.set(xlabel="Tone position", ylabel='P("right")')
        style.title(ax, f"A. Real participant, {duration:g} s")
    evidence, noise, samples, share = axes[len(levels) :]
    common.draw_factors(evidence, factors, "Real participant")
    draw_samples(samples, posterior)
    central = dynbci.Design(conditions={"s_a": [1], "s_v": [0]}, factors={"duration": list(SIGMA_A)}, response="side")
    tables = [dynbci.psychometric(each.model, each.params, central).set_index("duration") for each in group]
    shares, thresholds = (
        pd.concat([at[name] for at in tables], axis=1, ignore_index=True)
        for name in ("approximation_share", "empirical_threshold")
    )
    draw_by_duration(noise, thresholds * (1 - shares), "sigma_a (MAP)")
    draw_by_duration(share, shares, "Threshold due to approximation")
    titles = ("B. n_samples by duration", "C. Simulated observers", "D. Real participant", "Supplement 1. Simulated")
    for ax, text in zip(axes[len(levels) :], titles, strict=True):
        style.title(ax, text)
    style.legend(figure, {cue: CUES[cue] for cue in ("central", "matched")})
    return figure


def figure_8(posterior, factors):
    figure, axes = style.wrapped_panels(5, 3, (3.8, 3.0))
    for ax, duration in zip(axes, SIGMA_A, strict=False):
        common.draw_aggregate(None, ax, posterior, {"duration": duration})
        style.title(ax, f"A. {duration:g} s, simulated with n_samples = {N_SAMPLES[duration]}")
    common.draw_factors(axes[3], factors, "Aggregate")
    draw_samples(axes[4], posterior)
    style.title(axes[3], "B. n_samples by duration")
    style.title(axes[4], "C. Number of samples")
    figure.suptitle("The aggregate of simulated observers", fontsize=10)
    return figure


def main():
    parser = common.study_parser(__doc__)
    parser.add_argument("--observers", type=int, default=6, help="how many to simulate")
    parser.add_argument("--budget", type=int, default=200_000, help="likelihood evaluations per posterior, at most")
    args = parser.parse_args()
    refuse_existing(args.out / "evidences.csv", args.overwrite)

    real = dynbci.read_trials(args.data)
    group = common.run_all([partial(simulated_observer, args.seed, at) for at in range(args.observers)], args.workers)
    pooled = dynbci.aggregate_trials(group, bin_width=0.5)
    jobs = {("real", name): (model, real) for name, model in MODELS.items()}
    jobs |= {("simulated", name): (dynbci.aggregate_model(model), pooled) for name, model in MODELS.items()}
    sample = partial(common.cached_posterior, args.out, seed=args.seed, ess=200, budget=args.budget, chains=False)
    calls = [partial(sample, f"{name}-{args.budget}", *job) for (_, name), job in jobs.items()]
    posteriors = dict(zip(jobs, common.run_all(calls, args.workers), strict=True))
    evidences = pd.DataFrame(
        {"observer": who, "model": name, **common.evidence_row(posterior)}
        for (who, name), posterior in posteriors.items()
    )
    factors = common.log_factors(evidences, "observer", "varying")

    write_csv(evidences, args.out / "evidences.csv", args.overwrite)
    figures = {
        "7": figure_7(posteriors["real", "varying"], factors.loc[["real"]], group),
        "8": figure_8(posteriors["simulated", "varying"], factors.loc[["simulated"]]),
    }
    for name, figure in figures.items():
        style.save_figure(figure, args.out / f"figure-{name}.png", args.overwrite)
    print(evidences.round(2), "Log Bayes factor of n_samples by duration:", factors.round(2), sep="\n")


if __name__ == "__main__":
    main()

"""What the two fitting studies of the sampling paper share: their cache, their workers and their panels."""

from pathlib import Path

import numpy as np
import pandas as pd

import dynbci
from dynbci.data.trials import fingerprint
from dynbci.estimation.evidence import SUBSTANTIAL
from dynbci.estimation.psychometric import observed
from dynbci.files import write_csv
from dynbci.report import style
from dynbci.report.psychometric import curves, markers
from dynbci.study.pools import open_pool

COLOURS = ("#0072B2", "#D55E00", "#009E73")


def run_all(calls, workers):
    with open_pool(workers) as pool:
        outcomes = sorted(pool(calls), key=lambda outcome: outcome.position)
    if errors := [outcome.error for outcome in outcomes if outcome.error]:
        raise SystemExit("\n".join(errors))
    return [outcome.value for outcome in outcomes]


def cached_posterior(folder: Path, name, model, trials, **settings):
    """The posterior, from an earlier run on the same trials if there is one."""
    path = folder / "cache" / f"{fingerprint(trials)[:12]}-{name}-{settings['seed']}.nc"
    if not path.exists():
        dynbci.sample_posterior(model, trials, **settings).save(path)
    return dynbci.load_posterior(path)


def cached_table(folder: Path, name, posterior, compute):
    """A table that follows from `posterior`."""
    path = folder / "cache" / f"{posterior.fingerprint[:12]}-{name}-{posterior.seed}.csv"
    if not path.exists():
        write_csv(compute(), path)
    return pd.read_csv(path)


def evidence_row(posterior):
    evidence = dynbci.log_evidence(posterior)
    return {"log_evidence": evidence.value, "error": evidence.error, "reliable": evidence.reliable}


def log_factors(evidences, index, first):
    """The log Bayes factor of the model `first` against each other one. Unreliable evidences give none."""
    sound = evidences.assign(log_evidence=evidences["log_evidence"].where(evidences["reliable"]))
    wide = sound.pivot(index=index, columns="model", values="log_evidence")
    return wide.drop(columns=first).rsub(wide[first], axis=0)


def draw_factors(ax, factors, what):
    for column, colour in zip(factors, COLOURS, strict=False):
        ax.plot(np.arange(len(factors)) + 1, factors[column] / np.log(10), "o", color=colour, label=f"against {column}")
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    ax.axhline(SUBSTANTIAL / np.log(10), color=style.GREY, linewidth=0.8, linestyle=":")
    ax.set(xlabel=what, ylabel="log10 Bayes factor")
    ax.locator_params("x", integer=True)
    ax.legend(fontsize=7)


def draw_profiles(ax, profiles, by, colour="black", label=None):
    """The likelihood of n_samples relative to its mean, for each of `by` and on average."""
    sound = profiles[profiles["reliable"]].pivot(index="n_samples", columns=by, values="log_evidence")
    relative = np.exp(sound - sound.max())
    relative /= relative.mean()
    ax.plot(relative, color=colour, alpha=0.25, linewidth=0.7)
    ax.plot(relative.mean(axis=1), color=colour, linewidth=2, label=label)
    ax.set(xscale="log", xlabel="n_samples", ylabel="Relative marginal likelihood")


def draw_aggregate(top, bottom, posterior, levels=None):
    """Both curves of an aggregate observer, and their difference."""
    data = observed(posterior.model, posterior.trials)
    for name, level in (levels or {}).items():
        data = data[data[name] == level]
    reach = np.quantile(np.repeat(data["s_a"].abs(), data["n_trials"].round().astype(int)), 0.95)
    tones, edges, draws = np.linspace(-reach, reach, 81), np.linspace(-reach, reach, 11), posterior.draws(200)
    points, lines = {}, {}
    for cue, rows, colour in zip(("central", "matched"), (data["s_v"] == 0, data["s_v"] > 0), COLOURS, strict=False):
        points[cue] = markers(data[rows & (data["s_a"].abs() < reach)], edges)
        lines[cue] = curves(posterior.model, draws, tones, cue, levels)
        if top:
            top.errorbar(*points[cue].T.values, fmt="o", color=colour, markersize=3.5)
            top.plot(tones, lines[cue].mean(axis=0), color=colour, label=cue)
            top.set(xlabel="Aligned tone position", ylabel='P("right")')
            top.legend(fontsize=7)
    central, matched = points["central"].align(points["matched"], join="inner")
    error, gain = np.hypot(central["error"], matched["error"]), lines["matched"] - lines["central"]
    bottom.errorbar(central["s_a"], matched["p"] - central["p"], error, fmt="o", color="black", markersize=3.5)
    bottom.plot(tones, gain.mean(axis=0), color="black")
    bottom.fill_between(tones, *np.quantile(gain, [0.16, 0.84], axis=0), color="black", alpha=0.15, linewidth=0)
    bottom.axhline(0, color=style.GREY, linestyle=":")
    bottom.set(xlabel="Aligned tone position", ylabel="Matched minus central")

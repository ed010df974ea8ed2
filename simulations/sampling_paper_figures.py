"""The simulated figures of Shivkumar, Cappelloni, Maddox & Haefner: 2 (G to J), 3 (D, E and its supplement) and 4A.

    python simulations/sampling_paper_figures.py --out figures

The power analysis takes about two core-minutes; `--simulations 0` leaves it out.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr

import dynbci
from dynbci.engines.closed_forms import bias_and_threshold
from dynbci.files import refuse_existing, write_csv
from dynbci.report import style
from dynbci.report.psychometric import CUES, curves, draw_curve

MODEL = dynbci.SamplingObserver(s_max=20)
IDEAL = {
    **{"sigma_a": 0.2, "sigma_v": 0.05, "mu_p": 0.0, "sigma_p": 0.4, "p_common": 0.3, "categorical_bias": 0.0},
    **{"n_samples": np.inf, "lapse": 0.02, "lapse_bias": 0.5, "warp_alpha": 1.0, "warp_power": 1.0},
}
SUBOPTIMAL = IDEAL | {"n_samples": 1.0, "categorical_bias": 0.05, "mu_p": -0.05}
TONES = np.linspace(-10, 10, 101)
PAPER = dynbci.Design([side * 10 / 2**step for side in (-1, 1) for step in range(5)], response="side")
COLOURS = ("#0072B2", "#009E73", "#D55E00")


def binary(**changed):
    """The closed-form bias and threshold of the binary task, on arrays of parameters."""
    values = IDEAL | changed
    names = ("sigma_a", "sigma_v", "mu_p", "sigma_p", "p_common", "categorical_bias", "n_samples")
    return bias_and_threshold(np.array(np.broadcast_arrays(0.0, np.nan, *(values[name] for name in names))))


def figure_2():
    """Solid and dashed curves belong to the two marked observers on one contour."""
    figure, ((biases, slopes), (bias_map, slope_map)) = style.panels(2, 2, (4.2, 3.4))
    mu_p, beta = np.meshgrid(np.linspace(-0.5, 0.5, 201), np.linspace(-0.5, 0.5, 201))
    impossible = np.abs(beta + ndtr(mu_p / IDEAL["sigma_p"]) - 0.5) >= 0.5
    bias_map.contourf(mu_p, beta, impossible, [0.5, 1.5], colors="none", hatches=["///"])
    levels = (-0.1, 0.0, 0.1)
    surface = np.ma.array(binary(mu_p=mu_p, categorical_bias=beta)[0], mask=impossible)
    bias_map.clabel(bias_map.contour(mu_p, beta, surface, levels, colors=COLOURS), fontsize=8)
    n_samples, sigma_a = np.meshgrid(np.geomspace(1, 100, 101), np.geomspace(0.05, 0.5, 101))
    thresholds = (0.1, 0.2, 0.4)
    slope_map.set(xlabel="n_samples", ylabel="sigma_a", xscale="log")
    surface = binary(n_samples=n_samples, sigma_a=sigma_a)[1]
    slope_map.clabel(slope_map.contour(n_samples, sigma_a, surface, thresholds, colors=COLOURS), fontsize=8)
    for level, threshold, colour in zip(levels, thresholds, COLOURS, strict=True):
        for mu, n, line in ((-0.25, 1.0, "-"), (0.25, 100.0, "--")):
            bias = with_empirical_bias(mu, level)
            sigma = brentq(lambda at, n=n, goal=threshold: binary(n_samples=n, sigma_a=at)[1] - goal, 0.01, 1)
            shown = {"color": colour, "linestyle": line}
            draw_curve(biases, MODEL, [IDEAL | bias], TONES, "no visual cue", **shown)
            draw_curve(slopes, MODEL, [IDEAL | {"n_samples": n, "sigma_a": sigma}], TONES, "no visual cue", **shown)
            bias_map.plot(mu, bias["categorical_bias"], "o", color=colour, clip_on=False)
            slope_map.plot(n, sigma, "o", color=colour, clip_on=False)
    for ax in (biases, slopes):
        ax.set(xlabel="Tone position (deg)", ylabel='P("right")')
    bias_map.set(xlabel="Perceptual bias, mu_p", ylabel="categorical_bias")
    titles = ("G. Exact curves of the dots in I", "H. Exact curves of the dots in J")
    for ax, text in zip(
        figure.axes, (*titles, "I. Empirical bias (hatched: impossible)", "J. Empirical threshold"), strict=True
    ):
        style.title(ax, text)
    return figure


def with_empirical_bias(mu_p, goal):
    natural = ndtr(mu_p / IDEAL["sigma_p"])
    found = brentq(lambda at: binary(mu_p=mu_p, categorical_bias=at)[0] - goal, 1e-6 - natural, 1 - 1e-6 - natural)
    return {"mu_p": mu_p, "categorical_bias": found}


def draw_both(ax, params):
    draw_curve(ax, MODEL, [params], TONES, "central")
    draw_curve(ax, MODEL, [params], TONES, "matched", linestyle="--")
    ax.set(xlabel="Tone position (deg)", ylabel='P("right")')


def figure_4a():
    # The biases compensate where the central curve passes through one half at the midline.
    def at_midline(bias):
        return curves(MODEL, [IDEAL | {"mu_p": 0.25, "categorical_bias": bias}], np.zeros(1), "central")[0, 0]

    signatures = {
        "Perceptual bias": {"mu_p": 0.25},
        "Categorical bias": {"categorical_bias": 0.1},
        "Compensatory biases": {"mu_p": 0.25, "categorical_bias": brentq(lambda at: at_midline(at) - 0.5, -0.5, 0)},
        "Approximate inference": {"n_samples": 1.0},
    }
    figure, axes = style.panels(2, 4, sharey="row")
    for (top, bottom), (name, changed) in zip(axes.T, signatures.items(), strict=True):
        draw_both(top, IDEAL | changed)
        central, matched = (curves(MODEL, [IDEAL | changed], TONES, cue)[0] for cue in ("central", "matched"))
        bottom.plot(TONES, matched - central, color="black")
        bottom.set(xlabel="Tone position (deg)", ylabel="Matched minus central")
        style.title(top, name)
    style.legend(figure, {cue: CUES[cue] for cue in ("central", "matched")})
    return figure


def power(args):
    """Lapses and the warp are taken as known, which keeps the run short."""
    known = {name: IDEAL[name] for name in ("lapse", "lapse_bias", "warp_alpha", "warp_power")}
    rivals = {"approximate inference": {"n_samples": np.inf}, "categorical bias": {"categorical_bias": 0.0}}
    full, tables = dynbci.SamplingObserver(parameters=known), []
    settings = {"simulations": args.simulations, "seed": args.seed, "workers": args.workers, "progress": True}
    for effect, fixed in rivals.items():
        rival = dynbci.SamplingObserver(parameters=known | fixed)
        tables.append(
            dynbci.power_analysis(full, SUBOPTIMAL, rival, PAPER, args.repeats, **settings).table.assign(effect=effect)
        )
    return pd.concat(tables)


def figure_3(table):
    figure, axes = style.panels(1, 1 if table is None else 3, (3.8, 3.0))
    draw_both(axes[0, 0], SUBOPTIMAL)
    style.title(axes[0, 0], "D. The simulated observer")
    style.legend(figure, {cue: CUES[cue] for cue in ("central", "matched")})
    for ax, (criterion, text) in zip(
        axes[0, 1:], (("bayes_factor", "E. Bayes factor"), ("aic", "Supplement 1. AIC")), strict=False
    ):
        for index, (effect, rows) in enumerate(table[table["criterion"] == criterion].groupby("effect")):
            spread = [rows["power"] - rows["low"], rows["high"] - rows["power"]]
            shown = {"linestyle": style.model_line(index), "color": "black", "marker": "os"[index], "elinewidth": 0.6}
            ax.errorbar(rows["trials"] * 1.06**index, rows["power"], spread, label=effect, **shown)
        ax.set(xscale="log", xlabel="Trials", ylabel="P(substantial evidence), 95% interval", ylim=(-0.03, 1.03))
        ax.set_xticks(table["trials"].unique(), table["trials"].unique())
        ax.minorticks_off()
        ax.legend(fontsize=7)
        style.title(ax, text)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--simulations", type=int, default=10, help="experiments per point of the power curves")
    parser.add_argument("--repeats", type=int, nargs="+", default=[10, 40, 400], help="per condition, of 20")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--overwrite", action="store_true")
    args = parser.parse_args()
    paths = {name: args.out / f"sampling-{name}.png" for name in ("2", "3", "4a")}
    for path in (*paths.values(), args.out / "sampling-power.csv"):
        refuse_existing(path, args.overwrite)
    table = power(args) if args.simulations else None
    if table is not None:
        write_csv(table, args.out / "sampling-power.csv", args.overwrite)
        print(table.round(2).to_string(index=False))
    for name, figure in {"2": figure_2(), "3": figure_3(table), "4a": figure_4a()}.items():
        style.save_figure(figure, paths[name], args.overwrite)


if __name__ == "__main__":
    main()

"""The figure of a posterior over parameters."""

import numpy as np
from matplotlib.figure import Figure

from dynbci.estimation.bayes.posterior import Posterior
from dynbci.report import style


def plot_marginals(posterior: Posterior) -> Figure:
    """Each free parameter's posterior, one outline per chain, with the MAP."""
    figure, axes = style.wrapped_panels(len(posterior.priors), 4, (2.5, 1.9))
    for ax, key in zip(axes, posterior.priors, strict=True):
        chains = posterior.samples[key].values
        low, high = np.quantile(chains, [0.002, 0.998])
        for chain in chains:
            ax.hist(chain, 24, range=(low, high), histtype="step", color=style.BLUE, alpha=0.6)
        ax.axvline(posterior.map[key], color=style.GREY, linestyle="--", linewidth=1)
        ax.set_yticks([])
        style.title(ax, style.plain(key))
    verdict = "" if posterior.reliable else "UNRELIABLE: the diagnostics failed. "
    figure.suptitle(f"{verdict}Posterior by chain; the dashed line is the MAP", fontsize=10)
    return figure

"""A stopping rule of your own: respond once one button holds enough of the posterior."""

import dynbci


def best_button(belief):
    return belief.button_masses.max(axis=-1)


design = dynbci.Design(locations=[-9, -3, 3, 9], reports=["A"])
model = dynbci.DynamicObserver(rule=dynbci.Rule(best_button, criterion=(0, 1)), readout="mean", sample_duration=0.625)
truth = dict(sigma_a=8, sigma_v=3, p_common=0.5, mu_p=0, sigma_p=15, criterion=0.6)
truth |= dict(lapse=0.02, latency_median=0.4, latency_shape=0.25)

trials = dynbci.simulate(model, truth, design, repeats=50, seed=1)
fit = dynbci.fit(model, trials, seed=1)
print(fit)
dynbci.save_figure(dynbci.plot_histogram(trials, [fit]), "own_rule.png")

"""Fit a criterion per instruction to a simulated participant."""

import dynbci

design = dynbci.Design(locations=[-9, -3, 3, 9], reports=["A"], factors={"instruction": ["speed", "accuracy"]})
model = dynbci.DynamicObserver(
    rule="entropy_change",
    readout="map",
    sample_duration=0.625,
    by={"criterion": ["instruction"]},
    parameters={"mu_p": 0, "sigma_p": 15},
)
truth = dict(sigma_a=8, sigma_v=3, p_common=0.5, lapse=0.02, latency_median=0.4, latency_shape=0.25)
truth["criterion"] = {"speed": 0.08, "accuracy": 0.04}

trials = dynbci.simulate(model, truth, design, repeats=30, seed=1)
print(dynbci.fit(model, trials, seed=1))

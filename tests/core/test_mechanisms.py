"""Each mechanism's parameter comes back from simulated trials."""

import pytest
from core_tools import BASE

import dynbci

DESIGN = dynbci.Design(locations=[-12, 0, 12], reports=["A"])
KNOWN = {name: BASE[name] for name in ("mu_p", "sigma_p", "sigma_v", "lapse")}


@pytest.mark.parametrize(("option", "value"), [("leak", 0.25), ("stop_noise", 0.02), ("urgency", 0.4)])
def test_recovery(option, value):
    model = dynbci.DynamicObserver(rule="entropy_change", sample_duration=0.625, parameters=KNOWN, **{option: True})
    truth = BASE | {"criterion": 0.03, option: value}
    trials = dynbci.simulate(model, truth, DESIGN, repeats=500, seed=2)
    fit = dynbci.fit(model, trials, workers=1)
    assert fit.log_likelihood > dynbci.log_likelihood(model, truth, trials)
    assert abs(fit.params[option] - value) < 3 * fit.standard_errors[option] < value / 2

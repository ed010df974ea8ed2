"""`log_likelihood` remembers how it binned the last trials, and must notice any change."""

import numpy as np
import pytest
from core_tools import BASE, SMALL

import dynbci
from dynbci.estimation.api import bind
from dynbci.estimation.recent import recently_bound

MODEL = dynbci.StaticObserver(readout="mean")


def test_a_change_in_place_is_noticed():
    trials = dynbci.simulate(MODEL, BASE, SMALL, repeats=5)
    first = recently_bound(bind, MODEL, trials)
    assert recently_bound(bind, dynbci.StaticObserver(readout="mean"), trials) is first
    for name, value in (("rt", 1.9), ("report", "V")):
        before = dynbci.log_likelihood(MODEL, BASE, trials)
        trials[name].values[5] = value
        likelihood = bind(MODEL, trials)
        due = likelihood.log_likelihood(likelihood.space.resolve(BASE))
        assert dynbci.log_likelihood(MODEL, BASE, trials) == due != before


def test_a_change_in_a_users_code_is_noticed():
    offset = np.zeros(1)
    model = dynbci.StaticObserver(readout=lambda belief: belief.mean + offset[0])
    trials = dynbci.simulate(model, BASE, SMALL, repeats=5)
    before = dynbci.log_likelihood(model, BASE, trials)
    offset[0] = 5
    assert dynbci.log_likelihood(model, BASE, trials) < before - 10


def test_models_that_differ_only_in_a_formulas_coding_are_told_apart():
    model = dynbci.StaticObserver(readout="mean", by={"sigma_a": "~ center(x)"})
    trials = dynbci.simulate(MODEL, BASE, SMALL, repeats=5)
    x = np.arange(trials.sizes["trial"]) % 2.0
    here, elsewhere = (bind(model, trials.assign(x=("trial", x + offset))).model for offset in (0, 2))
    trials, params = trials.assign(x=("trial", x)), BASE | {"sigma_a:center(x)": 0.5}
    dynbci.log_likelihood(here, params, trials)
    # Centred on values that are higher by 2, the slope takes 1 off the logarithm.
    lowered = params | {"sigma_a": BASE["sigma_a"] / np.e}
    assert dynbci.log_likelihood(elsewhere, params, trials) == pytest.approx(
        dynbci.log_likelihood(here, lowered, trials)
    )

"""K-fold cross-validation of maximum-likelihood fits."""

import numpy as np
import pandas as pd
import pytest
from core_tools import SENSORY

import dynbci

# Every response is right unless the trial lapses, so the lapse rate has a closed form.
KNOWN = SENSORY | {"sigma_a": 0.3, "sigma_v": 0.3, "p_common": 0.0}
MODEL = dynbci.StaticObserver(readout="mean", parameters=KNOWN)
FRAME = pd.DataFrame({"s_a": 3, "s_v": 3, "report": "A", "response": [3] * 34 + [-3] * 6})


def test_leaving_out_each_trial_matches_the_closed_form():
    fit = dynbci.fit(MODEL, dynbci.read_trials(FRAME, buttons=[-3, 3]))
    expected = 34 * np.log(33 / 39) + 6 * np.log(5 / 39)
    assert dynbci.log_evidence(fit, "kfold_fit", folds=40).value == pytest.approx(expected, abs=0.1)


def test_a_study_deals_the_same_folds_to_every_model():
    models = [MODEL, dynbci.StaticObserver(readout="map", parameters=KNOWN)]
    trials = dynbci.read_trials(FRAME, buttons=[-3, 3])
    result = dynbci.run_study(trials, models=models, evidence="kfold_fit", workers=1, progress=False)
    assert np.ptp(result.log_evidence().to_numpy()) < 0.01

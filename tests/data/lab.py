"""Made-up trials for the tests of reading."""

import itertools

import numpy as np
import pandas as pd

LOCATIONS = (-15.0, -5.0, 5.0, 15.0)


def table(locations=LOCATIONS, buttons=None, repeats=2, participants=("007", "Zoë"), seed=0):
    """A crossed design whose responses scatter around the reported stimulus."""
    rng, buttons = np.random.default_rng(seed), np.array(buttons or locations, dtype=float)
    rows = itertools.product(participants, range(repeats), locations, locations, "AV")
    frame = pd.DataFrame(rows, columns=["participant", "block", "s_a", "s_v", "report"])
    felt = frame["s_a"].where(frame["report"] == "A", frame["s_v"]) + rng.normal(0, np.ptp(buttons) / 5, len(frame))
    frame["response"] = buttons[np.abs(felt.to_numpy()[:, None] - buttons).argmin(axis=1)]
    frame["rt"] = rng.integers(300, 2000, len(frame)) / 1000
    return frame.drop(columns="block")


def assert_holds(trials, frame):
    """Every column of `frame` is in `trials`, row for row."""
    for name, column in frame.items():
        np.testing.assert_array_equal(trials[name].values, column.to_numpy(), err_msg=name)

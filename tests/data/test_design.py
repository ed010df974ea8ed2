import numpy as np
import pandas as pd
import pytest
import xarray as xr
from data.lab import LOCATIONS, table

from dynbci import Design, InputError, read_trials
from dynbci.data.task import Task
from dynbci.data.trials import fingerprint, level_label
from dynbci.files import read_hdf5, write_hdf5


def test_crossing():
    design = Design(LOCATIONS, unisensory=True, factors={"instruction": ["speed", "accuracy"]})
    assert list(design.conditions) == ["s_a", "s_v", "report", "instruction"]
    assert len(design.conditions.drop_duplicates()) == len(design) == (4 * 4 * 2 + 4 + 4) * 2
    assert set(design.conditions.loc[design.conditions["s_a"].isna(), "report"]) == {"V"}
    assert design.task == Task(buttons=LOCATIONS)
    assert Design([-2, 2], response="side").conditions.values.tolist() == [[-2, 0], [2, 0], [-2, 2], [2, 2]]


def test_from_trials_counts_repeats():
    frame = table(repeats=3).iloc[1:].assign(hand="left")
    design = Design.from_trials(read_trials(frame, window=2, bins=8), ["hand"])
    assert sorted(design.conditions["repeats"]) == [5] + [6] * 31
    assert design.task == Task(buttons=LOCATIONS, window=2, bins=8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either locations or conditions"),
        ({"locations": []}, "at least one"),
        ({"locations": [1, 1, 2]}, "none twice"),
        ({"locations": [1, np.nan]}, "finite numbers"),
        ({"locations": [1]}, "2 to 256 buttons"),
        ({"locations": [1, 2], "reports": ["T"]}, "report other than"),
        ({"locations": [1, 2], "window": -1}, "window"),
        ({"locations": [1, 2], "bins": 2.5}, "bins"),
        ({"locations": [1, 2], "factors": {"rt": [1]}}, "name of another column"),
        ({"locations": [1, 2], "factors": {"f": "abc"}}, "distinct levels"),
        ({"locations": range(100_000)}, "too large for memory"),
        ({"locations": range(200)}, "too large for memory"),
        ({"locations": [1, 2], "factors": {name: range(200) for name in "xyz"}}, "too large for memory"),
        ({"conditions": {"s_a": [1, np.nan], "s_v": [2, 1], "report": "A"}}, "absent stimulus"),
        ({"conditions": {"s_a": [1], "s_v": [2], "repeats": 0.5}}, "whole number"),
        ({"conditions": {"s_a": ["near"]}}, "numbers in s_a"),
    ],
)
def test_bad_designs(options, message):
    with pytest.raises(InputError, match=message):
        Design(**options)


def test_task_follows_the_variables():
    trials = read_trials(table())
    assert not Task.of(trials.drop_vars("rt")).timed
    for source in (xr.Dataset(), table()):
        with pytest.raises(InputError, match="read_trials"):
            Task.of(source)


def test_fingerprint(tmp_path):
    frame = table().assign(hand=np.tile(["left", None], 64))
    frame.loc[0, "s_v"] = np.nan
    trials = read_trials(frame)
    write_hdf5(xr.DataTree(trials), tmp_path / "t.h5", "trials")
    stored = read_hdf5(tmp_path / "t.h5", "trials").to_dataset()
    shuffled = read_trials(frame.sample(frac=1, random_state=0))
    assert fingerprint(trials, ["hand"]) == fingerprint(stored, ["hand"]) == fingerprint(shuffled, ["hand"])
    others = [frame.assign(rt=frame["rt"].to_numpy()[::-1]), frame[1:], pd.concat([frame, frame[:1]])]
    prints = [fingerprint(trials), fingerprint(trials, ["hand"]), fingerprint(read_trials(frame, bins=32))]
    assert len({*prints, *(fingerprint(read_trials(other)) for other in others)}) == 6


def test_level_label():
    values = [9.09, 2.0, np.int64(3), np.nan, None, "007", -0.0, 0.1 + 0.2, 1234567890123.0]
    assert list(map(level_label, values)) == ["9.09", "2", "3", "", "", "007", "0", "0.3", "1234567890123"]

"""Small, cheap studies for the tests of the runner."""

import os
import time
from pathlib import Path

import xarray as xr

import dynbci
from dynbci import Readout, StaticObserver

FIXED = {"mu_p": 0, "sigma_p": 10, "lapse": 0.02, "sigma_v": 2}
DESIGN = dynbci.Design(locations=[-6, 0, 6], timed=False, factors={"cue": ["dim", "loud"]})
MODELS = [StaticObserver(readout, parameters=FIXED) for readout in ("mean", "fusion", "segregation")]


def simulated(*participants):
    params = {"sigma_a": 4, "p_common": 0.5}
    parts = [
        dynbci.simulate(MODELS[0], params, DESIGN, 4, sum(name.encode()), participant=name) for name in participants
    ]
    return xr.concat(parts, "trial")


def gated(folder):
    """An observer that notes its process in `folder`, and then waits for as long as the file `closed` stands there."""

    def waiting(belief):
        Path(folder, f"{os.getpid()}.pid").touch()
        while Path(folder, "closed").exists():
            time.sleep(0.02)
        return belief.mean

    return StaticObserver(Readout(waiting), parameters=FIXED)


def processes(folder):
    return [int(path.stem) for path in Path(folder).glob("*.pid")]


def wait_for(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "The awaited state never came."
        time.sleep(0.02)

"""Commands that start from a stored fit take the user's code in every form that made one."""

import pytest
from click.testing import CliRunner
from study_tools import simulated

import dynbci
from dynbci.cli import main
from dynbci.cli.stored import load_plugins

CODE = """
import dynbci

def halved(belief):
    return belief.mean / 2

class Mine(dynbci.RaceObserver):
    pass

NUMBER = 3
"""
HELD = [f"--fix={pair}" for pair in ("mu_p=0", "sigma_p=10", "lapse=0.02", "sigma_v=2", "p_common=0.5")]


@pytest.fixture
def code(tmp_path):
    (tmp_path / "own.py").write_text(CODE)
    return tmp_path / "own.py"


def invoke(*words):
    return CliRunner().invoke(main, [str(word) for word in words])


def test_a_bare_function_serves_the_fit_that_was_made_with_it(tmp_path, code):
    simulated("a").reset_coords(drop=True).to_dataframe().to_csv(trials := tmp_path / "trials.csv", index=False)
    own, fit = f"{code}:halved", tmp_path / "fits" / "participant-a.h5"
    made = invoke("fit", trials, "--observer=static", "--readout", own, *HELD, "--no-figures", "--out", fit.parent)
    assert made.exit_code == 0, made.output
    for command in (["latents", fit, "--out", tmp_path / "hidden.csv"], ["posterior", fit, "--ess=200"]):
        assert "needs your readout 'halved'" in invoke(*command).output
        assert (found := invoke(*command, "--plugin", own)).exit_code == 0, found.output


def test_an_observer_needs_no_entry_and_anything_else_is_refused(code):
    assert load_plugins([f"{code}:Mine"]) == []
    for text in (f"{code}:NUMBER", "halved"):
        with pytest.raises(dynbci.InputError, match=r"FILE\.py:NAME"):
            load_plugins([text])

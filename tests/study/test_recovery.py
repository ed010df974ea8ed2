from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner

import dynbci
from dynbci import Design, InputError, StaticObserver, Truth
from dynbci.cli import main
from dynbci.study import jobs

DESIGN = Design([-9, -3, 3, 9], timed=False)
FIXED = {"mu_p": 0, "sigma_p": 15, "lapse": 0.03}
MEAN, FUSION = (StaticObserver(readout, parameters=FIXED) for readout in ("mean", "fusion"))
TRUTH = Truth(MEAN, {"sigma_a": (3, 10), "sigma_v": 2.5, "p_common": (0.2, 0.7)}, DESIGN)
QUIET = {"workers": 1, "progress": False}
SIZE = {"simulations": 6, "repeats": 40}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("recovery")


@pytest.fixture(scope="module")
def recovery(folder):
    return dynbci.recover(TRUTH, folder, rivals=[FUSION], **SIZE, **QUIET)


def test_parameters_are_recovered_and_summarised(recovery):
    own = recovery.parameters.query("model == 'static/mean' and parameter == 'sigma_a'")
    assert own["true"].between(3, 10).all()
    assert own["true"].nunique() == 6
    errors = (own["estimate"] - own["true"]).to_numpy()
    assert (np.abs(errors) < 4 * own["standard_error"]).all()
    summary = recovery.summary.set_index(["model", "parameter"]).loc["static/mean"]
    assert summary.loc["sigma_a", "bias"] == pytest.approx(errors.mean())
    assert summary.loc["sigma_a", "rmse"] == pytest.approx(np.linalg.norm(errors) / np.sqrt(6))
    assert summary.loc["sigma_a", "coverage"] == (np.abs(errors) < 1.96 * own["standard_error"]).mean()
    assert np.isnan(summary.loc["sigma_v", "rank_correlation"])


def test_a_rival_generates_at_its_fits_to_the_truth(recovery):
    assert recovery.generated["static/fusion #2"][1] == recovery.fits["static/mean #2"]["static/fusion"].params
    assert recovery.confusion().to_numpy().tolist() == [[6, 0], [0, 6]]


def test_the_confusion_matrix_has_true_models_in_rows(recovery):
    relabelled = recovery.generated | {"static/fusion #1": recovery.generated["static/mean #1"]}
    assert replace(recovery, generated=relabelled).confusion().to_numpy().tolist() == [[6, 1], [0, 5]]


def test_a_failed_fit_leaves_its_simulation_out_and_says_so(recovery):
    first, second = recovery.studies
    fits = first.fits | {"static/mean #1": {"static/fusion": first.fits["static/mean #1"]["static/fusion"]}}
    broken = replace(recovery, studies=[replace(first, fits=fits), second])
    assert broken.confusion().to_numpy().tolist() == [[5, 0], [0, 6]]
    assert "leave out 1 " in broken.warnings[0]


def test_a_second_run_resumes_and_clears_what_no_longer_holds(recovery, folder, monkeypatch):
    table = pd.read_csv(folder / "recovery_confusion.csv").query("evidence == 'bic'")
    assert table["simulations"].tolist() == [6, 0, 0, 6]
    assert (folder / "recovery_figures" / "confusion-1.pdf").exists()
    monkeypatch.setattr(jobs, "fit", lambda *_, **__: pytest.fail("fitted again"))
    fewer = dynbci.recover(TRUTH, folder, simulations=3, repeats=40, **QUIET)
    pd.testing.assert_frame_equal(fewer.parameters, recovery.parameters[:9], atol=0.01)
    assert [path.name for path in (folder / "recovery_figures").iterdir()] == ["parameters-1.pdf"]
    assert not (folder / "recovery_confusion.csv").exists()


def test_a_study_is_recovered_in_its_participants_own_designs(tmp_path):
    design = Design([-9, -3, 3, 9], timed=False, factors={"noise": ["low", "high"]})
    split = replace(MEAN, by={"sigma_a": ["noise"]})
    params = {"sigma_a[low]": 2, "sigma_a[high]": 9, "sigma_v": 2.5, "p_common": 0.5}
    trials = xr.concat([dynbci.simulate(split, params, design, n, n, participant=f"p{n}") for n in (8, 12)], "trial")
    factors = {"noise": {"one": {}, "two": {"by": {"sigma_a": ["noise"]}}}}
    keywords = {"factors": factors, "model": {"readout": "mean"}, "parameters": FIXED, "report": False}
    study = dynbci.run_study(trials, tmp_path, **keywords, **QUIET)
    before = (tmp_path / "fits.csv").read_bytes()
    options = ["--out", str(tmp_path), "--model", "all", "--simulations", "2", "--workers", "1", "--quiet"]
    run = CliRunner().invoke(main, ["recover", str(tmp_path / "results.h5"), *options])
    assert run.exit_code == 0, run.output
    assert (tmp_path / "fits.csv").read_bytes() == before
    assert pd.read_csv(tmp_path / "recovery_fits.csv")["n_trials"].tolist() == [512, 512, 768, 768] * 2
    true = pd.read_csv(tmp_path / "recovery_parameters.csv").query("parameter == 'sigma_a[high]'")["true"]
    assert true.tolist() == pytest.approx(study.table["sigma_a[high]"].dropna().tolist())
    by_factor = pd.read_csv(tmp_path / "recovery_confusion.csv").query("factor == 'noise' and evidence == 'bic'")
    assert by_factor.query("true == best")["simulations"].tolist() == [2, 2]
    best_only = dynbci.recover(study, tmp_path, simulations=2, **QUIET)
    assert list(best_only.family.models) == [study.best()["p8"]]


def test_truths_may_differ_in_their_buttons():
    wide = Truth(FUSION, {"sigma_a": 9, "sigma_v": 7}, Design([-20, 0, 20], timed=False))
    found = dynbci.recover([TRUTH, wide], simulations=1, repeats=30, **QUIET)
    assert set(found.fits["static/fusion #1"]["static/mean"].design.task.buttons) == {-20, 0, 20}
    assert found.confusion().to_numpy().trace() == 2


def test_the_command_draws_from_ranges(tmp_path):
    model = "--observer static --readout fusion --choice-only --locations -9,0,9 --fix mu_p=0 --fix sigma_p=15"
    options = f"{model} --range sigma_a=4,5 -p sigma_v=3 --simulations 2 --workers 1 --quiet".split()
    run = CliRunner().invoke(main, ["recover", "--out", str(tmp_path), *options])
    assert run.exit_code == 0, run.output
    true = pd.read_csv(tmp_path / "recovery_parameters.csv").set_index("parameter")["true"]
    assert true["sigma_a"].between(4, 5, inclusive="neither").all()
    assert true["sigma_v"].tolist() == [3, 3]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "Give repeats"),
        ({"repeats": 2, "simulations": 0}, "simulations"),
        ({"repeats": 2, "simulations": 10**7}, "limit"),
        ({"repeats": 10**7}, "too many"),
        ({"repeats": 2, "rivals": [FUSION], "confusion": False}, "Rivals"),
        ({"repeats": 2, "models": "all"}, "study"),
    ],
)
def test_bad_requests_are_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        dynbci.recover(TRUTH, **keywords, **QUIET)


@pytest.mark.parametrize("given", [(0.7, 0.2), (0.2, 1.5), (0.1, 0.2, 0.3), ("a", "b")])
def test_a_bad_range_is_refused_by_name(given):
    with pytest.raises(InputError, match="p_common"):
        replace(TRUTH, params={**TRUTH.params, "p_common": given})


def test_a_users_files_are_not_replaced(tmp_path):
    (tmp_path / "recovery_summary.csv").write_text("mine")
    with pytest.raises(InputError, match="exists"):
        dynbci.recover(TRUTH, tmp_path, **SIZE, **QUIET)

import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

import dynbci
from dynbci.cli import COMMANDS, main
from dynbci.cli.design_options import make_design
from dynbci.data.task import Task

SMALL = "--locations -9,0,9 --observer static --readout mean"
QUICK = "--observer static --readout mean --fix mu_p=0 --fix sigma_p=8 --fix lapse=0.02 --workers 1"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, code=0):
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("options", "design"),
    [
        ("--buttons -40,-4,4,12 --window 1 --bins 20", {"buttons": [-40, -4, 4, 12], "window": 1, "bins": 20}),
        ("--response continuous --unity --choice-only", {"response": "continuous", "unity": True, "timed": False}),
        ("--both --unisensory --window 6", {"both": True, "unisensory": True, "window": 6}),
        ("--response none", {"response": "none"}),
        ("--observer sampling", {"response": "side"}),
    ],
)
def test_a_simulated_file_reads_back_with_its_task(options, design):
    run(f"simulate --out t.csv --locations -9,1,9 --participants 2 --repeats 3 {options}")
    expected = dynbci.Design([-9, 1, 9], **design)
    parts = dynbci.split_participants(dynbci.read_trials("t.csv"))
    assert [Task.of(part) for part in parts.values()] == [expected.task] * 2
    assert [part.sizes["trial"] for part in parts.values()] == [3 * len(expected)] * 2


def test_simulations_repeat_with_the_seed_and_differ_between_participants():
    tables = []
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert "sigma_a=5," in run(f"simulate --out {name}.csv {SMALL} -p sigma_a=5 --participants 2 --seed {seed}")
        tables.append(pd.read_csv(f"{name}.csv"))
    assert tables[0].equals(tables[1]) and not tables[0].equals(tables[2])
    assert tables[0]["rt"].is_unique
    assert "exists" in run("simulate --out a.csv", 1)


def test_fit_recovers_saves_and_refuses_to_overwrite(tmp_path):
    levels = "--factor noise=low,high --by sigma_a=noise -p sigma_a[low]=3 -p sigma_a[high]=8"
    run(f"simulate --out t.csv {SMALL} {levels} --window 4 --repeats 60 --participants 2")
    table = pd.read_csv("t.csv")
    table.assign(participant=table["participant"].map({1: "../=x", 2: "P2"})).to_csv("t.csv", index=False)
    command = f"fit t.csv {QUICK} --by sigma_a=noise --by latency_median= --bound p_common=0.2,0.8 --out fits"
    assert "participant ../=x" in run(f"{command} --no-figures")
    rows = pd.read_csv("fits/fits.csv")
    assert rows["sigma_a[low]"].tolist() == pytest.approx([3, 3], rel=0.25)
    assert rows["sigma_a[high]"].tolist() == pytest.approx([8, 8], rel=0.25)
    assert len(list(tmp_path.rglob("*.h5"))) == len(list(tmp_path.glob("fits/*.h5"))) == 2
    fit = dynbci.load_fit("fits/participant-P2.h5")
    assert (fit.model.deadline_in(fit.design.task), fit.bounds["p_common"], fit.params["mu_p"]) == (4, (0.2, 0.8), 0)
    assert fit.log_likelihood == pytest.approx(rows["log_likelihood"][1]) and "latency_median" in fit.params

    assert "fits.csv exists" in run(command, 1)
    (tmp_path / "fits/fits.csv").unlink()
    assert "participant-P2.h5 exists" in run(f"{command} --participant P2", 1)
    run(f"{command} --participant P2 --overwrite")
    assert {path.name.split(".")[1] for path in tmp_path.glob("fits/*.pdf")} == {"bias", "histogram", "choices", "rt"}


def test_a_plugin_file_reaches_parallel_workers_and_one_failure_spares_the_rest(tmp_path):
    (tmp_path / "mine.py").write_text("def halfway(belief):\n    return (belief.mean + belief.fused_mean) / 2\n")
    run(f"simulate --out t.csv {SMALL} --participants 2")
    table = pd.read_csv("t.csv")
    table.assign(rt=table["rt"].where(table["participant"] == 1, 2.6)).to_csv("t.csv", index=False)
    options = QUICK.replace("--readout mean", "--readout mine.py:halfway").replace("--workers 1", "--workers 2")
    command = f"fit t.csv {options} --window 2.5 --out fits --no-figures"
    done = subprocess.run([sys.executable, "-m", "dynbci", *command.split()], capture_output=True, text=True)
    assert done.returncode == 1 and "Participant 2: No usable trials" in done.stderr
    assert pd.read_csv("fits/fits.csv")["model"].tolist() == ["static/halfway"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit t.csv --rule entropy", "Choose from: map_threshold"),
        ("fit t.csv --observer static --leak --rule map_change", "static observer does not take --rule, --leak"),
        ("fit t.csv --fix lapse=0 --bound lapse=0,1", "only one of"),
        ("fit t.csv --fix lapse", "NAME=VALUE"),
        ("fit t.csv --bound lapse=0,x", "not a list of numbers"),
        ("fit t.csv --by sigma_a=colour", "'colour'"),
        ("fit t.csv --participant 7", "Unknown participant '7'"),
        ("fit t.csv --sample-duration 0", "sample_duration must be above 0"),
        ("fit t.csv --rule absent.py:mine", "absent.py"),
        ("fit absent.csv", "absent.csv"),
        ("simulate --out u.csv -p sigma_a=-1", "sigma_a must be above 0"),
        ("simulate --out u.csv -p sigma=1", "Unknown parameter 'sigma'"),
        ("simulate --out u.csv --repeats 100000000", "too many for memory"),
        ("explore --participant 1", "need a file"),
        ("explore t.csv --observer sampling", "DynamicObserver and StaticObserver"),
    ],
)
def test_bad_input_gets_a_message_that_names_the_cause(line, cause, tmp_path):
    run(f"simulate --out t.csv {SMALL}")
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code in (1, 2) and cause in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_the_default_design_is_the_papers():
    assert make_design({}).task == dynbci.Design([-21, -15, -9, -3, 3, 9, 15, 21]).task


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_its_short_help(command):
    result = CliRunner().invoke(main, [command, "-h"])
    assert result.exit_code == 0 and "Usage:" in result.output

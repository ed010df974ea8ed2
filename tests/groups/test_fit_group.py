"""The hierarchical fit, against quadrature, and from a file to its stored results."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from scipy import stats
from scipy.special import betaln, expit, logit

import dynbci
from dynbci import InputError
from dynbci.cli import main
from dynbci.comparison.contrasts import paired_contrasts
from dynbci.workers import pool

SIZE, TRIALS = 8, 30


@dataclass(frozen=True, kw_only=True)
class Coin(dynbci.DecisionObserver):
    """It presses the second button with the probability `p`, so its likelihood is binomial."""

    decision_parts = (dynbci.Part([dynbci.Parameter("p", (0.0, 1.0), (0.15, 0.9), limits=(0.0, 1.0))]),)

    def decision_times(self, task):
        return np.zeros(1)

    def decide(self, values, task, conditions):
        return np.tile([1 - values["p"], values["p"]], (len(conditions["s_a"]), 1, 1))


COIN = Coin(parameters={"lapse": 0})
QUIET = {"workers": 1, "progress": False}


def table_of(seconds):
    rows = [
        (
            f"p{who}",
            ("control", "patient")[who % 2],
            20 + 3 * who,
            -1,
            1,
            "A",
            1 if trial < count else -1,
            "ab"[trial % 2],
        )
        for who, count in enumerate(seconds)
        for trial in range(TRIALS)
    ]
    return pd.DataFrame(rows, columns=["participant", "group", "age", "s_a", "s_v", "report", "response", "context"])


SECONDS = np.array([22, 30, 26, 29, 18, 30, 27, 26])  # two participants are at the bound


@pytest.fixture(scope="module")
def trials():
    return dynbci.read_trials(table_of(SECONDS), buttons=[-1, 1])


@pytest.fixture(scope="module")
def fitted(trials, tmp_path_factory):
    out = tmp_path_factory.mktemp("group")
    return dynbci.fit_group(COIN, trials, {"p": "~ group"}, seed=1, out=out, **QUIET), out


def test_the_effect_and_the_evidence_are_those_of_quadrature(fitted):
    group, centre, scale = fitted[0], logit([0.15, 0.9]).mean(), np.ptp(logit([0.15, 0.9]))
    means, effects, sds = np.arange(-2, 8, 0.1), np.arange(-4, 9, 0.1), np.arange(0.025, 5, 0.05)
    levels, (nodes, weights) = np.arange(-7, 13, 0.05), np.polynomial.hermite_e.hermegauss(60)
    p = expit(levels[:, None, None] + sds[:, None] * nodes)
    density = stats.norm.pdf(means, centre, scale)[:, None, None] * stats.norm.pdf(effects, 0, scale)[:, None]
    density = density * stats.halfnorm.pdf(sds, scale=scale / 2) * 0.1 * 0.1 * 0.05
    for who, count in enumerate(SECONDS):
        at = np.rint((means[:, None] + (who % 2 - 0.5) * effects - levels[0]) / 0.05).astype(int)
        density = density * ((p**count * (1 - p) ** (TRIALS - count)) @ weights / weights.sum())[at]
    due = np.interp([0.5, 0.025, 0.975], density.sum((0, 2)).cumsum() / density.sum(), effects + 0.05)
    row = group.effects.set_index("term").loc["group[T.patient]"]
    assert group.reliable and row["link"] == "logit"
    assert row[["estimate", "lower", "upper"]].tolist() == pytest.approx(due, abs=0.3 * row["sd"])
    assert abs(group.log_evidence - math.log(density.sum())) < 3 * group.error < 0.75
    assert row["baseline"] + row["change"] == pytest.approx(expit(logit(row["baseline"]) + row["estimate"]), abs=0.02)
    assert group.alone["p1"].params["p"] > 0.999 > group.fits["p1"].params["p"] > group.fits["p7"].params["p"] > 26 / 30


def test_it_is_stored_whole_and_resumes_without_work(fitted, trials, monkeypatch):
    group, out = fitted
    loaded = dynbci.load_group(out)
    for name in ("effects", "population", "table"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(group, name), check_dtype=False)
    assert repr(loaded) == repr(group) and loaded.samples.equals(group.samples)
    assert xr.load_dataset(out / "group.h5")["estimate"].values == pytest.approx(group.effects["estimate"])
    assert list(pd.read_csv(out / "participants.csv"))[:3] == ["participant", "group", "age"]
    assert "group[T.patient]" in (out / "group.html").read_text(encoding="utf-8").replace("<wbr>", "")
    monkeypatch.setattr(pool, "attempt", lambda *_: pytest.fail("work was done again"))
    again = dynbci.fit_group(COIN, trials, {"p": "~ group"}, seed=1, out=out, report=False, **QUIET)
    assert again.effects.equals(group.effects)


def test_a_dask_cluster_gives_the_same_effects(fitted, trials):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, worker_dashboard_address=None, **local) as cluster:
        address = cluster.scheduler_address
        found = dynbci.fit_group(COIN, trials, {"p": "~ group"}, seed=1, scheduler=address, progress=False)
    assert found.effects.equals(fitted[0].effects)


def test_levels_and_a_formula_give_the_same_effects_and_interaction():
    rng, parts = np.random.default_rng(0), []
    design = dynbci.Design([-1, 1], reports="A", timed=False, factors={"context": ["a", "b"]})
    for who in range(SIZE):
        values = {"p": {"a": 0.3, "b": expit(logit(0.3) + (0.5, 2.0)[who % 2])}}
        own = dynbci.simulate(replace(COIN, by={"p": ["context"]}), values, design, 100, rng, participant=f"p{who}")
        parts.append(own.assign(group=("trial", np.full(800, "xy"[who % 2], object))))
    between = {"p": ["group"], "p:context": "~ C(group)"}
    for entry in (["context"], "~ context"):
        found = dynbci.fit_group(replace(COIN, by={"p": entry}), xr.concat(parts, "trial"), between, **QUIET).effects
        assert found["term"].tolist() == ["Intercept", "C(group)[T.y]", "context[T.b]", "context[T.b]:C(group)[T.y]"]
        assert found["estimate"].tolist() == pytest.approx([logit(0.3), 0, 0.5, 1.5], abs=0.25)


@pytest.mark.parametrize(
    ("between", "message"),
    [
        ({"q": "~ group"}, "Unknown free parameter in between: 'q'"),
        ({"p": "~ score"}, "names the column 'score'"),
        ({"p": "~ context"}, "'context' in between varies within participant p0"),
        ({"p": "~ age + {age / 12}"}, "age / 12 .* collinear with age"),
        ({"p": "~ gappy"}, "'gappy' in between is empty for participant p7"),
        ({"p": "~ C(age)"}, "Too few participants"),
        ("~ group", "between maps parameters"),
    ],
)
def test_a_bad_regression_is_named(between, message, trials):
    with pytest.raises(InputError, match=message):
        dynbci.fit_group(COIN, trials.assign(gappy=trials["age"].where(trials["age"] < 40)), between, **QUIET)


def test_a_group_in_by_and_two_participants_are_refused(trials):
    with pytest.raises(InputError, match="'group' is the same throughout each participant"):
        dynbci.fit_group(replace(COIN, by={"p": ["group"]}), trials, **QUIET)
    with pytest.raises(InputError, match="Too few participants"):
        dynbci.fit_group(COIN, trials.isel(trial=slice(2 * TRIALS)), **QUIET)


def test_the_command_takes_a_study_file(tmp_path):
    table_of(SECONDS[:4] - 8).to_csv(tmp_path / "trials.csv", index=False)
    (tmp_path / "study.toml").write_text(
        '[data]\npath = "trials.csv"\nbuttons = [-1, 1]\n[model]\nobserver = "static"\nreadout = "mean"\n'
        '[parameters]\nsigma_a = 1\nsigma_v = 0.5\nmu_p = 0\nsigma_p = 3\n[between]\np_common = "~ group"\n'
    )
    command = ["group", str(tmp_path / "study.toml"), "--fix", "lapse=0.02", "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(main, [*command, "--workers", "1", "--no-report", "--quiet"])
    assert result.exit_code == 0, result.output
    effects = pd.read_csv(tmp_path / "out" / "effects.csv")
    assert effects["term"].tolist() == ["Intercept", "group[T.patient]"] and effects["estimate"][1] > 0


def test_contrasts_carry_errors_and_cross_groups(trials):
    study = dynbci.run_study(trials, models=[replace(COIN, by={"p": ["group"]})], **QUIET)
    assert study.table["group"].tolist() == ["control", "patient"] * 4
    fits = [replace(own["Coin"], standard_errors=dict.fromkeys(own["Coin"].free, 0.01)) for own in study.fits.values()]
    row, due = paired_contrasts(fits).iloc[0], stats.ttest_ind(SECONDS[1::2], SECONDS[::2], equal_var=False)
    assert [row["t"], row["p"]] == pytest.approx([due.statistic, due.pvalue], rel=0.02)
    # Estimates stuck at a bound agree, which says nothing.
    model, keys = replace(COIN, by={"p": ["context"]}), ["p[a]", "p[b]"]
    stuck = {"params": dict.fromkeys(keys, 1.0), "bounds": dict.fromkeys(keys, (0, 1)), "standard_errors": {}}
    row = paired_contrasts([replace(fit, model=model, **stuck) for fit in fits]).iloc[0]
    assert row["low"] < -0.3 and row["high"] > 0.3


def test_model_frequencies_between_groups_are_those_of_counting():
    winners, groups = np.array([0] * 9 + [1] + [0] * 2 + [1] * 8), dict(enumerate(["a"] * 10 + ["b"] * 10))
    comparison = dynbci.compare(pd.DataFrame(50.0 * np.eye(2)[winners], columns=["static", "dynamic"]))
    found = dynbci.compare_groups(comparison, groups)
    assert found.log_bayes_factor == pytest.approx(betaln(10, 2) + betaln(3, 9) - betaln(12, 10))
    assert found.table.loc["static"].tolist() == pytest.approx([10 / 12, 3 / 12])
    with pytest.raises(InputError, match="no group: 19"):
        dynbci.compare_groups(comparison, dict(list(groups.items())[:-1]))
